//! A Kaldi data directory: `wav.scp`, `segments`, `text`, `feats.scp`, and every `utt2*` and `spk2*`.

mod decoding;
pub mod tables;
pub mod write;

use std::path::Path;

use indexmap::IndexMap;
use voxmill_base::text_file::{self, trim, words};
use voxmill_base::{Error, Result, ResultExt};

pub use self::decoding::Decoding;
use super::keyed::{Entry, KeyedFile};
use crate::builder::Builder;
use crate::fields::kaldi::{FRAME_SHIFT, USUAL_FRAME_SHIFT, parse_frame_shift};
use crate::fields::{RowMaker, VOXMILL, between, seconds};
use crate::listing::Listing;
use crate::paths::{self, Roots};
use crate::{FaultKind, Row, Value};

const ROWS_PER_PART: usize = 4096;
const MAIN_FILES: [&str; 5] = ["wav.scp", "segments", "text", "feats.scp", "reco2dur"];

/// Whether `file`, which lists some rows, is any of a Kaldi directory's lists of utterances.
pub fn lists_utterances(file: &Path) -> bool {
    ["segments", "wav.scp", "feats.scp"].iter().any(|name| file.ends_with(name))
}

/// Whether a file of this name is read.
pub fn is_table(name: &str) -> bool {
    let is_map = (name.starts_with("utt2") || name.starts_with("spk2")) && !name.contains(['.', '~']);
    MAIN_FILES.contains(&name) || is_map && name != "spk2utt"
}

/// The shift that the directory states, if it does.
pub fn read_frame_shift(folder: &Path) -> Result<Option<f64>> {
    let path = folder.join(FRAME_SHIFT);
    let read = || parse_frame_shift(trim(&text_file::read(&path, None)?)).in_file(&path);
    path.is_file().then(read).transpose()
}

struct Table<'a> {
    name: &'a str,
    path: &'a Path,
    entries: IndexMap<&'a str, Entry<'a>, foldhash::fast::RandomState>,
}

impl<'a> Table<'a> {
    fn new(name: &'a str, file: &'a KeyedFile, builder: &mut Builder<'_>) -> Result<Self> {
        let mut entries = IndexMap::default();
        for entry in file.entries() {
            let first: &mut Entry<'_> = entries.entry(entry.key).or_insert(entry);
            if first.line != entry.line {
                let error = Error::malformed(format!(
                    "duplicate id, first used at {}:{}",
                    file.path.display(),
                    first.line
                ));
                let error = error.with_remedy("keep one line").for_utterance(entry.key);
                builder.fault(FaultKind::DuplicateId, error.in_file(&file.path).at_line(entry.line))?;
            }
        }
        Ok(Self { name, path: &file.path, entries })
    }

    fn blame(&self, entry: &Entry<'_>, error: Error) -> Error {
        error.for_utterance(entry.key).in_file(self.path).at_line(entry.line)
    }
}

struct Directory<'a> {
    tables: &'a [Table<'a>],
    /// The one that lists the utterances.
    list: &'a Table<'a>,
    recordings: Option<&'a Table<'a>>,
    /// Kaldi's way to say that speakers are unknown is to call each by its utterance.
    speakers_known: bool,
    frame_shift: Option<f64>,
}

pub fn read(folder: &Path, roots: &Roots, builder: &mut Builder<'_>) -> Result<()> {
    let names: Vec<String> =
        Listing::of(folder, "")?.files.into_iter().filter(|name| is_table(name)).collect();
    let files =
        names.iter().map(|name| KeyedFile::read(&folder.join(name), builder)).collect::<Result<Vec<_>>>()?;
    let tables = names.iter().zip(&files).map(|(name, file)| Table::new(name, file, builder));
    let tables = tables.collect::<Result<Vec<_>>>()?;
    let find = |name: &str| tables.iter().find(|table| table.name == name);
    let recordings = find("wav.scp");
    let list = recordings.map(|recordings| find("segments").unwrap_or(recordings)).or(find("feats.scp"));
    let list = list.ok_or_else(|| Error::lookup("a Kaldi data directory needs wav.scp or feats.scp"))?;
    let speakers_known =
        find("utt2spk").is_some_and(|table| table.entries.values().any(|entry| entry.key != entry.value));
    let frame_shift = if find("feats.scp").is_some() { read_frame_shift(folder)? } else { None };
    builder.inputs.extend(frame_shift.map(|_| folder.join(FRAME_SHIFT)));
    let directory = Directory { tables: &tables, list, recordings, speakers_known, frame_shift };

    let maker = RowMaker { dialect: &VOXMILL, options: builder.options, roots };
    let entries: Vec<&Entry<'_>> = list.entries.values().collect();
    builder.extend(entries.chunks(ROWS_PER_PART).map(Ok), |part, builder| {
        for entry in part {
            let row = directory.row(entry, builder).and_then(|mut row| maker.expand(&mut row).map(|()| row));
            builder.push(list.path, entry.line, row.map_err(|error| error.for_utterance(entry.key)))?;
        }
        Ok(())
    })?;
    directory.report_strays(builder)
}

impl<'a> Directory<'a> {
    fn row(&self, entry: &Entry<'a>, builder: &mut Builder<'_>) -> Result<Row<'a>> {
        let mut row = Row { id: Some(entry.key.into()), ..Row::default() };
        let segmented = self.list.name == "segments";
        let recording = if segmented { read_segment(entry, &mut row)? } else { entry.key };
        if let Some(recordings) = self.recordings {
            let missing = || {
                Error::lookup(format!("its recording {recording:?} is not in wav.scp"))
                    .with_remedy("add it there")
            };
            let (audio, offset) =
                paths::split_offset(recordings.entries.get(recording).ok_or_else(missing)?.value);
            row.byte_offset = offset;
            // Once a command has made one channel of several, a segment cannot name another.
            match Decoding::undo(audio).filter(|_| row.channel.is_none() || !audio.contains("pan=")) {
                Some((audio, channel)) => {
                    (row.audio, row.channel) = (Some(audio.into()), row.channel.or(channel))
                }
                None => row.audio = Some(audio.into()),
            }
        }
        let (mut speaker, mut by_speaker) = (None, Vec::new());
        for table in self.tables.iter().filter(|table| !["wav.scp", "segments"].contains(&table.name)) {
            if let Some(field) = table.name.strip_prefix("spk2") {
                by_speaker.push((field, table));
                continue;
            }
            let Some(found) = table.entries.get(entry.key) else {
                if ["text", "utt2spk", "feats.scp", "utt2dur"].contains(&table.name) {
                    builder
                        .tally
                        .count(format!("utterances missing from {}", table.path.display()), entry.key);
                }
                continue;
            };
            let value = found.value;
            match table.name {
                "text" => row.text = Some(value.into()),
                "feats.scp" => row.features = Some(value.into()),
                "utt2spk" => speaker = Some(value),
                "utt2lang" => row.language = Some(value.into()),
                "utt2split" => row.split = Some(value.into()),
                "utt2dur" | "reco2dur" if segmented => {}
                "utt2dur" | "reco2dur" => {
                    row.duration = Some(time(value).map_err(|error| table.blame(found, error))?)
                }
                "utt2num_frames" => row.keep(
                    "num_frames",
                    value.parse::<u64>().map_or(Value::Text(value.into()), Value::number),
                ),
                name => row.keep(&name["utt2".len()..], Value::Text(value.into())),
            }
        }
        for (field, table) in by_speaker {
            if let Some(found) = speaker.and_then(|speaker| table.entries.get(speaker)) {
                row.keep(field, Value::Text(found.value.into()));
            }
        }
        row.speaker = speaker.filter(|speaker| self.speakers_known && !speaker.is_empty()).map(Into::into);
        if let Some(shift) = self.frame_shift.filter(|_| row.features.is_some()) {
            apply_frame_shift(&mut row, shift);
        }
        Ok(row)
    }

    /// Reports the ids that other files have and the list of utterances does not.
    fn report_strays(&self, builder: &mut Builder<'_>) -> Result<()> {
        for table in self.tables.iter().filter(|table| ["text", "utt2spk", "feats.scp"].contains(&table.name))
        {
            for entry in table.entries.values().filter(|entry| !self.list.entries.contains_key(entry.key)) {
                if table.name == "text" {
                    let error = Error::lookup(format!("has a transcript, but is not in {}", self.list.name));
                    builder.fault(
                        FaultKind::MissingAudio,
                        table.blame(entry, error.with_remedy("add it there, or remove this line")),
                    )?;
                } else {
                    builder.tally.count(
                        format!("ids in {} that {} lacks", table.path.display(), self.list.name),
                        entry.key,
                    );
                }
            }
        }
        Ok(())
    }
}

/// Keeps a shift that is not the usual one, and gives a row with only features its duration.
fn apply_frame_shift(row: &mut Row<'_>, shift: f64) {
    if row.audio.is_none() && row.duration.is_none() {
        let frames = row.get("num_frames").and_then(|frames| frames.as_str().parse::<u32>().ok());
        row.duration = frames.and_then(|frames| between(0.0, f64::from(frames) * shift));
    }
    if shift != USUAL_FRAME_SHIFT {
        row.keep(FRAME_SHIFT, Value::seconds(shift));
    }
}

/// Reads `recording start end [channel]`, and returns the recording.
fn read_segment<'a>(entry: &Entry<'a>, row: &mut Row<'a>) -> Result<&'a str> {
    let fields: Vec<&str> = words(entry.value).take(5).collect();
    let (&[recording, start, end] | &[recording, start, end, _]) = &fields[..] else {
        return Err(Error::malformed("expected an utterance, a recording, a start and an end")
            .with_remedy("correct the line"));
    };
    let offset = *row.offset.insert(time(start)?);
    // An end of -1 is the end of the recording.
    if end.parse() != Ok(-1.0) {
        let backwards = || {
            Error::malformed(format!("ends at {end} s, before its start at {start} s"))
                .with_remedy("correct the times")
        };
        row.duration = Some(between(offset, time(end)?).ok_or_else(backwards)?);
    }
    let not_a_channel = |_| Error::malformed("the fifth field is not a channel number");
    row.channel = fields
        .get(3)
        .map(|channel| channel.parse::<u8>().map(u16::from).map_err(not_a_channel))
        .transpose()?;
    if recording != entry.key {
        row.keep("recording_id", Value::Text(recording.into()));
    }
    Ok(recording)
}

fn time(text: &str) -> Result<f64> {
    seconds(text).ok_or_else(|| {
        Error::malformed(format!("{text:?} is not a number of seconds")).with_remedy("correct it")
    })
}
