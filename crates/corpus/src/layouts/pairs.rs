//! Audio files that each have a transcript in a file of its own: `a.txt` or `a.wav.txt` beside
//! `a.wav`, or in a parallel tree, as VCTK has `txt/p1/a.txt` for `wav48/p1/a.wav`. A file
//! with no transcript may have [annotations](super::annotations).

use std::path::Path;

use foldhash::{HashMap, HashSet};
use voxmill_base::{Error, Result};
use voxmill_store::disk;

use super::annotations::{AnnotationFile, Annotations};
use super::sidecar::read_transcript;
use crate::builder::Builder;
use crate::file_names::{audio_stem, is_about_corpus, transcript_stem};
use crate::listing::Listing;
use crate::{FaultKind, Row};

const FILES_PER_PART: usize = 256;
const ANNOTATED_FILES_PER_PART: usize = 8;
/// The names of a directory whose tree mirrors that of the audio.
const TEXT_DIRECTORIES: [&str; 8] =
    ["txt", "text", "texts", "lab", "transcript", "transcripts", "transcription", "transcriptions"];

/// A file's directory, as a [`Listing::prefix`], and its name.
type File<'a> = (&'a str, &'a str);

pub fn read(folder: &Path, listings: &[Listing], builder: &mut Builder<'_>) -> Result<()> {
    // Annotations that are named take the place of whatever lies beside the audio.
    let labelled = if builder.options.supervisions.is_some() { &[] } else { listings };
    let transcripts = Transcripts::new(labelled);
    let files =
        listings.iter().flat_map(|listing| listing.files.iter().map(|name| (&*listing.prefix, &**name)));
    let pairs: Vec<(File<'_>, Option<File<'_>>)> =
        files.filter_map(|audio| Some((audio, transcripts.of(audio, audio_stem(audio.1)?)))).collect();
    let used: HashSet<File<'_>> = pairs.iter().filter_map(|(_, transcript)| *transcript).collect();
    for listing in labelled {
        report_unused(folder, listing, &used, builder)?;
    }
    let files: Vec<_> = labelled.iter().flat_map(|listing| AnnotationFile::among(folder, listing)).collect();
    let audio =
        pairs.iter().map(|((prefix, name), transcript)| ([*prefix, *name].concat(), transcript.is_some()));
    let annotations = Annotations::beside(files, audio, builder)?;
    let per_part = if annotations.is_empty() { FILES_PER_PART } else { ANNOTATED_FILES_PER_PART };
    builder.extend((0..).step_by(per_part).zip(pairs.chunks(per_part)).map(Ok), |(first, pairs), builder| {
        let read = |(prefix, name): File<'_>| read_transcript(&folder.join(prefix).join(name), builder);
        let texts = disk::map_here(pairs, |(_, transcript)| Ok(transcript.map(read)))?;
        for ((at, &((prefix, name), transcript)), text) in (first..).zip(pairs).zip(texts) {
            let audio = [prefix, name].concat();
            if annotations.cover(at) {
                annotations.push_rows(at, Row { audio: Some(audio.into()), ..Row::default() }, builder)?;
                continue;
            }
            if transcript.is_none() && !(used.is_empty() && annotations.is_empty()) {
                builder.tally.count("audio files with no transcript", &audio);
            }
            let row = |text: Option<String>| Row {
                audio: Some(audio.into()),
                text: text.map(Into::into),
                ..Row::default()
            };
            builder.push(folder, 0, text.transpose().map(row))?;
        }
        Ok(())
    })
}

/// Among audio files that have transcripts, a transcript without audio is a fault.
fn report_unused(
    folder: &Path,
    listing: &Listing,
    used: &HashSet<File<'_>>,
    builder: &mut Builder<'_>,
) -> Result<()> {
    let texts = listing.files.iter().filter_map(|name| Some((name.as_str(), transcript_stem(name)?)));
    let (paired, unused): (Vec<_>, Vec<_>) =
        texts.partition(|(name, _)| used.contains(&(&*listing.prefix, *name)));
    if unused.is_empty() {
        return Ok(());
    }
    let stems: HashSet<&str> = listing.files.iter().filter_map(|name| audio_stem(name)).collect();
    for (name, stem) in unused.into_iter().filter(|(name, _)| !is_about_corpus(name)) {
        if stems.contains(stem) || audio_stem(stem).is_some() && listing.has(stem) {
            builder.tally.count("transcripts left out, since their audio has another", &listing.path(name));
        } else if paired.is_empty() || stems.is_empty() {
            builder.tally.count("text files that are beside no audio of their name", &listing.path(name));
        } else {
            let error = Error::lookup("a transcript with no audio file of its name")
                .with_remedy("restore the audio, or remove it");
            let error = error.for_utterance(&listing.path(stem)).in_file(folder.join(listing.path(name)));
            builder.fault(FaultKind::MissingAudio, error)?;
        }
    }
    Ok(())
}

/// The text files of a source. Of a `.lab` and a `.txt`, the later name wins.
#[derive(Default)]
struct Transcripts<'a> {
    /// By directory and stem.
    beside: HashMap<(&'a str, &'a str), File<'a>>,
    /// By the directories above and below one of [`TEXT_DIRECTORIES`], and stem.
    mirrored: HashMap<(&'a str, &'a str, &'a str), File<'a>>,
}

impl<'a> Transcripts<'a> {
    fn new(listings: &'a [Listing]) -> Self {
        let mut transcripts = Self::default();
        for listing in listings {
            let prefix = listing.prefix.as_str();
            let is_for_text =
                |name: &str| TEXT_DIRECTORIES.iter().any(|known| known.eq_ignore_ascii_case(name));
            let mirror = levels(prefix).filter(|(_, name, _)| is_for_text(name)).last();
            let mirror = mirror.filter(|_| !listing.has_audio());
            for (name, stem) in
                listing.files.iter().filter_map(|name| Some((&**name, transcript_stem(name)?)))
            {
                match mirror {
                    Some((above, _, below)) => {
                        transcripts.mirrored.insert((above, below, stem), (prefix, name))
                    }
                    None => transcripts.beside.insert((prefix, stem), (prefix, name)),
                };
            }
        }
        transcripts
    }

    fn of(&self, (prefix, name): File<'a>, stem: &'a str) -> Option<File<'a>> {
        let beside = [name, stem].into_iter().find_map(|stem| self.beside.get(&(prefix, stem)));
        if beside.is_some() || self.mirrored.is_empty() {
            return beside.copied();
        }
        // The text's directory is either added to the audio's path, or takes the place of one in it.
        let added = levels(prefix).map(|(above, ..)| (above, &prefix[above.len()..])).chain([(prefix, "")]);
        let mut places = added.chain(levels(prefix).map(|(above, _, below)| (above, below)));
        // VCTK recorded each sentence with two microphones.
        let sentence = stem.strip_suffix("_mic1").or(stem.strip_suffix("_mic2")).unwrap_or(stem);
        places.find_map(|(above, below)| {
            [name, stem, sentence]
                .into_iter()
                .find_map(|stem| self.mirrored.get(&(above, below, stem)).copied())
        })
    }
}

/// Each directory of `prefix`, between those above it and those below it.
fn levels(prefix: &str) -> impl Iterator<Item = (&str, &str, &str)> {
    prefix.split_terminator('/').scan(0, move |next, name| {
        let start = std::mem::replace(next, *next + name.len() + 1);
        Some((&prefix[..start], name, &prefix[*next..]))
    })
}
