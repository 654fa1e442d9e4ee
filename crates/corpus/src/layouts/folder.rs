//! Any folder of audio, with a `.txt` or `.lab` beside each file or a `metadata.csv` for them all.

use std::path::Path;

use foldhash::{HashMap, HashSet};
use voxmill_base::{Error, Result};

use super::sidecar::{read_transcript, transcript_stem};
use super::{Layout, Listing, audio_stem};
use crate::builder::Builder;
use crate::fields::{RowMaker, USUAL};
use crate::formats::{delimited, jsonl};
use crate::paths::Roots;
use crate::{FaultKind, Row, SourceKind};

const METADATA: [&str; 3] = ["metadata.csv", "metadata.tsv", "metadata.jsonl"];
const FILES_PER_PART: usize = 256;

/// Any folder that is nothing else is read this way, whether or not it has metadata.
pub const LAYOUT: Layout = Layout {
    kind: SourceKind::Folder,
    is_at: |folder| METADATA.iter().any(|name| folder.join(name).is_file()),
    read,
};

fn read(folder: &Path, roots: &Roots, builder: &mut Builder<'_>) -> Result<()> {
    let listings = Listing::walk(folder, "", builder.context)?;
    let tables = listings
        .iter()
        .filter_map(|listing| Some((listing, METADATA.into_iter().find(|name| listing.has(name))?)));
    let tables: Vec<_> = tables.collect();
    if !listings.iter().flat_map(|listing| &listing.files).any(|name| audio_stem(name).is_some())
        && tables.is_empty()
    {
        let error = Error::lookup("the folder holds no audio files, and no corpus that voxmill knows");
        return Err(error.with_remedy("name the corpus's own folder, or a manifest file"));
    }
    if tables.is_empty() {
        return read_pairs(folder, &listings, builder);
    }
    for (listing, name) in tables {
        let (path, maker) = (
            folder.join(&listing.prefix).join(name),
            RowMaker { dialect: &USUAL, options: builder.options, roots },
        );
        let adjust = |row: &mut Row<'_>| {
            if let Some(audio) = row.audio.as_mut().filter(|audio| Path::new(&***audio).is_relative()) {
                *audio = [&listing.prefix, audio.trim_start_matches("./")].concat().into();
                row.split = row.split.take().or_else(|| split_of(audio).map(|split| split.to_owned().into()));
            }
        };
        if name.ends_with(".jsonl") {
            jsonl::read(&path, maker, builder, adjust)
        } else {
            delimited::read(&path, maker, builder, adjust)
        }?;
    }
    let table = &builder.table;
    let listed: HashSet<_> =
        (0..table.len).filter_map(|row| roots.resolve(table.audio.text(row)?).ok()).collect();
    for listing in &listings {
        let paths = listing
            .files
            .iter()
            .filter(|name| audio_stem(name).is_some())
            .map(|name| [&listing.prefix, &**name].concat());
        for path in paths.filter(|path| !listed.contains(&roots.folder.join(path))) {
            builder.tally.count("audio files left out for not being in the metadata", &path);
        }
    }
    Ok(())
}

/// The first folder of `path`, if it is named like a split.
pub fn split_of(path: &str) -> Option<&str> {
    let (first, _) = path.split_once('/')?;
    let word = first.split(|c: char| !c.is_alphabetic()).next()?.to_lowercase();
    let known = ["train", "training", "dev", "val", "valid", "validation", "eval", "test", "testing"];
    known.contains(&&*word).then_some(first)
}

fn read_pairs(folder: &Path, listings: &[Listing], builder: &mut Builder<'_>) -> Result<()> {
    let mut pairs = Vec::new();
    for listing in listings {
        // Of a `.lab` and a `.txt`, the later name wins.
        let transcripts: HashMap<_, _> =
            listing.files.iter().filter_map(|name| Some((transcript_stem(name)?, name))).collect();
        let first = pairs.len();
        let audio = listing.files.iter().filter_map(|name| Some((name, audio_stem(name)?)));
        pairs.extend(audio.map(|(name, stem)| (listing, name, stem, transcripts.get(stem).copied())));
        let paired: HashSet<&str> =
            pairs[first..].iter().filter(|pair| pair.3.is_some()).map(|pair| pair.2).collect();
        for (name, stem) in listing.files.iter().filter_map(|name| Some((name, transcript_stem(name)?))) {
            let about_corpus = ["readme", "licen", "copying", "notes"]
                .iter()
                .any(|word| stem.to_lowercase().starts_with(word));
            let id = [&listing.prefix, stem].concat();
            if paired.contains(stem) || about_corpus {
            } else if paired.is_empty() {
                builder.tally.count(
                    "text files that are beside no audio of their name",
                    &[&listing.prefix, &**name].concat(),
                );
            } else {
                let error = Error::lookup("a transcript with no audio file of its name")
                    .with_remedy("restore the audio, or remove it");
                builder.fault(
                    FaultKind::MissingAudio,
                    error.for_utterance(&id).in_file(folder.join(&listing.prefix).join(name)),
                )?;
            }
        }
    }
    let transcribed = pairs.iter().any(|pair| pair.3.is_some());
    builder.extend(pairs.chunks(FILES_PER_PART).map(Ok), |pairs, builder| {
        for &(listing, name, stem, transcript) in pairs {
            let (id, audio) = ([&listing.prefix, stem].concat(), [&listing.prefix, &**name].concat());
            if transcribed && transcript.is_none() {
                builder.tally.count("audio files with no transcript", &audio);
            }
            let text = transcript
                .map(|name| read_transcript(&folder.join(&listing.prefix).join(name), builder))
                .transpose();
            let row = text.map(|text| Row {
                text: text.map(Into::into),
                split: split_of(&listing.prefix).map(Into::into),
                ..Row::new(id, audio, None)
            });
            builder.push(folder, 0, row)?;
        }
        Ok(())
    })
}
