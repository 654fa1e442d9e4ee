//! Multilingual LibriSpeech: `SPLIT/transcripts.txt` of `ID TEXT` lines, and
//! `SPLIT/audio/SPEAKER/BOOK/ID.flac` or `.opus`.

use std::path::Path;

use voxmill_base::Result;

use super::audio_files::AudioFiles;
use super::{Layout, is_wanted};
use crate::builder::Builder;
use crate::formats::keyed::{KeyedFile, columns};
use crate::listing::Listing;
use crate::paths::Roots;
use crate::{Row, SourceKind};

pub const LAYOUT: Layout =
    Layout { kind: SourceKind::Mls, is_at: |folder| splits(folder).next().is_some(), read };

/// The prefix of each split; an empty one if `folder` is itself a split.
fn splits(folder: &Path) -> impl Iterator<Item = &'static str> {
    let is_split = |split: &Path| split.join("transcripts.txt").is_file() && split.join("audio").is_dir();
    ["", "train/", "dev/", "test/"].into_iter().filter(move |prefix| is_split(&folder.join(prefix)))
}

fn read(folder: &Path, roots: &Roots, builder: &mut Builder<'_>) -> Result<()> {
    for prefix in splits(folder) {
        let own = Listing { prefix: prefix.to_owned(), ..Listing::default() };
        let split = own.ancestor(&roots.folder, 0).unwrap_or_default();
        if !is_wanted(split, builder) {
            continue;
        }
        let language = own.ancestor(&roots.folder, 1).and_then(|corpus| corpus.strip_prefix("mls_"));
        let listings = Listing::walk(folder, &format!("{prefix}audio/"), builder.context)?;
        let mut audio = AudioFiles::new(&listings, builder);
        let file = KeyedFile::read(&folder.join(prefix).join("transcripts.txt"), builder)?;
        for (line, text) in file.lines() {
            let row = columns(text, ["the id", "the text"]).map(|[id, text]| {
                let id = id.unwrap_or_default();
                Row {
                    speaker: id.split_once('_').map(|(speaker, _)| speaker.to_owned().into()),
                    language: language.map(|language| language.trim_end_matches("_opus").into()),
                    split: Some(split.into()),
                    audio: Some(audio.claim_or(&id, &listings[0].prefix, "flac").into()),
                    text: Some(text.unwrap_or_default()),
                    id: Some(id),
                    ..Row::default()
                }
            });
            builder.push(&file.path, line, row)?;
        }
        audio.report_unclaimed(builder);
    }
    Ok(())
}
