//! The recordings of a Kaldi data directory: `wav.scp`, with what makes each readable to Kaldi.

use std::collections::BTreeMap;

use foldhash::HashMap;
use rayon::prelude::*;
use voxmill_audio::AudioInfo;
use voxmill_base::text_file::{is_whitespace, trim};
use voxmill_base::{Context, Error, Result};
use voxmill_store::{Location, is_remote};

use crate::formats::kaldi::Decoding;
use crate::formats::writer::{cannot_hold, require_file};
use crate::tally::Tally;
use crate::{Manifest, Row, paths};

/// What the header of a row's recording says that it needs, if that could be read.
pub type Need = Option<Decoding>;

/// The [`Need`] of each row, with no regard to its channel. Each file is opened once.
pub fn needs(manifest: &Manifest, context: &Context) -> Result<Vec<Need>> {
    let (table, mut known, mut firsts) = (&*manifest.table, HashMap::default(), Vec::new());
    let mut recording_of = |row: usize| {
        let at = manifest.at(row);
        *known.entry((table.audio.raw(at), table.embedded(at).map(|clip| clip.address()))).or_insert_with(
            || {
                firsts.push(row);
                firsts.len() - 1
            },
        )
    };
    let recordings: Vec<usize> = (0..manifest.len()).map(&mut recording_of).collect();
    context.begin("reading headers", Some(firsts.len() as u64));
    let need =
        |row: &usize| context.advance(1).map(|()| manifest.location(*row).ok().and_then(|at| need(&at)));
    let needs: Vec<Need> = context.install(|| firsts.par_iter().map(need).collect::<Result<_>>())?;
    Ok(recordings.into_iter().map(|recording| needs[recording]).collect())
}

fn need(location: &Location) -> Need {
    // Someone wrote a command or an archive for Kaldi already, and Kaldi reads no object store.
    match location {
        Location::File(path) if !is_remote(path) => {}
        Location::Memory { .. } | Location::Cell(_) => {}
        _ => return None,
    }
    let AudioInfo { channels, codec, .. } = voxmill_audio::probe(location).ok()?;
    let blob = location.open().ok()?;
    Some(match *blob.get(0, 22).ok()? {
        _ if channels > 1 => Decoding::Mean(channels),
        [b'R', b'I', b'F', b'F', ..] if codec == "pcm_s16le" => Decoding::None,
        // Five bits of the stream's header hold one less than the bits of a sample.
        [b'f', b'L', b'a', b'C', .., high, low] if (high & 1) << 4 | low >> 4 == 15 => Decoding::Flac,
        _ => Decoding::Ffmpeg,
    })
}

#[derive(Default)]
pub struct Recordings {
    /// The line of `wav.scp` for each recording id, and the reverse.
    lines: BTreeMap<String, String>,
    ids: HashMap<String, String>,
}

impl Recordings {
    /// Adds the row's recording, and returns its id: the row's own unless there are `segments`.
    pub fn add(&mut self, row: &Row<'_>, need: Need, segmented: bool, tally: &mut Tally) -> Result<String> {
        let (id, line) = (row.id.as_deref().unwrap_or_default(), line(row, need, tally)?);
        if !segmented {
            self.lines.insert(id.to_owned(), line);
            return Ok(id.to_owned());
        }
        let recording = self.ids.entry(line.clone()).or_insert_with(|| {
            let given = row.get("recording_id").map(|id| id.as_str().to_owned());
            let given = given.filter(|id| !id.is_empty() && !id.contains(is_whitespace));
            let of_channel =
                given.as_ref().zip(row.channel).map(|(given, channel)| format!("{given}-{channel}"));
            let numbered = (2..).map(|number| format!("{id}-{number}"));
            let mut names = given.into_iter().chain(of_channel).chain([id.to_owned()]).chain(numbered);
            let name = names.find(|name| !self.lines.contains_key(name)).expect("the names never end");
            self.lines.insert(name.clone(), line);
            name
        });
        Ok(recording.clone())
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// The text of `wav.scp`.
    pub fn text(&self) -> String {
        self.lines.iter().map(|(id, audio)| format!("{id} {audio}\n")).collect()
    }
}

/// The row's audio as `wav.scp` has it.
fn line(row: &Row<'_>, need: Need, tally: &mut Tally) -> Result<String> {
    let audio = row.audio.as_deref().unwrap_or_default();
    let odd_path = || -> Error { cannot_hold("Kaldi", "this path") };
    if audio.contains(['\n', '\r']) || trim(audio) != audio {
        return Err(odd_path());
    }
    if let (Some(offset), None) = (row.byte_offset, row.byte_length) {
        return match row.channel {
            None => Ok(format!("{audio}:{offset}")),
            Some(_) => Err(cannot_hold("Kaldi", "one channel of a recording in an archive")),
        };
    }
    let is_command = paths::command(audio).is_some();
    if !is_command {
        require_file(row, "Kaldi")?;
    }
    let decoding = match (row.channel, need) {
        (Some(channel), None | Some(Decoding::Mean(_))) | (Some(channel @ 1..), _) => {
            Decoding::Channel(channel)
        }
        (_, Some(need)) => need,
        (None, None) if is_command => Decoding::None,
        (None, None) => {
            let reason =
                "utterances whose audio could not be opened, and is taken to be mono and what its name says";
            tally.count(reason, row.id.as_deref().unwrap_or_default());
            Decoding::by_name(audio)
        }
    };
    decoding.apply(audio).ok_or_else(odd_path)
}
