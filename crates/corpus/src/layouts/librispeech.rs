//! LibriSpeech: `SPLIT/SPEAKER/CHAPTER/`, with `ID.flac` and one `*.trans.txt` of `ID TEXT` lines.

use std::path::Path;

use voxmill_base::Result;

use super::Layout;
use super::audio_files::{AudioFiles, chapters};
use crate::builder::Builder;
use crate::formats::keyed::KeyedFile;
use crate::listing::Listing;
use crate::paths::Roots;
use crate::{Row, SourceKind};

const TRANSCRIPTS: &str = ".trans.txt";

pub const LAYOUT: Layout =
    Layout { kind: SourceKind::Librispeech, is_at: |folder| Listing::finds(folder, &[TRANSCRIPTS], 3), read };

fn read(folder: &Path, _: &Roots, builder: &mut Builder<'_>) -> Result<()> {
    let (root, chapters) = chapters(folder, builder)?;
    builder.extend_from_files(&chapters, |chapter, builder| {
        let mut audio = AudioFiles::new(std::slice::from_ref(chapter), builder);
        for name in chapter.ending_in(TRANSCRIPTS) {
            let file = KeyedFile::read(&folder.join(&chapter.prefix).join(name), builder)?;
            for entry in file.entries() {
                let row = Row {
                    speaker: entry.key.split_once('-').map(|(speaker, _)| speaker.into()),
                    split: chapter.ancestor(&root, 2).map(Into::into),
                    ..Row::new(
                        entry.key,
                        audio.claim_or(entry.key, &chapter.prefix, "flac"),
                        Some(entry.value),
                    )
                };
                builder.push(&file.path, entry.line, Ok(row))?;
            }
        }
        audio.report_unclaimed(builder);
        Ok(())
    })
}
