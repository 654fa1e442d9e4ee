//! LibriTTS: `SPLIT/SPEAKER/CHAPTER/`, with `ID.wav`, `ID.normalized.txt`, `ID.original.txt` and a
//! `*.trans.tsv` of both texts.

use std::path::Path;

use voxmill_base::Result;

use super::Layout;
use super::audio_files::{AudioFiles, chapters};
use super::sidecar::read_transcript;
use crate::builder::Builder;
use crate::formats::keyed::{KeyedFile, columns};
use crate::listing::Listing;
use crate::paths::Roots;
use crate::{Row, SourceKind, Value};

const TABLE: &str = ".trans.tsv";
const NORMALIZED: &str = ".normalized.txt";

pub const LAYOUT: Layout = Layout {
    kind: SourceKind::Libritts,
    is_at: |folder| Listing::finds(folder, &[TABLE, NORMALIZED], 3),
    read,
};

fn read(folder: &Path, _: &Roots, builder: &mut Builder<'_>) -> Result<()> {
    let (root, chapters) = chapters(folder, builder)?;
    builder.extend_from_files(&chapters, |chapter, builder| {
        let mut audio = AudioFiles::new(std::slice::from_ref(chapter), builder);
        let path = |name: &str| folder.join(&chapter.prefix).join(name);
        let mut push =
            |builder: &mut Builder<'_>, file: &Path, line, id: &str, text: &str, original: Option<&str>| {
                let mut row = Row::new(id, audio.claim_or(id, &chapter.prefix, "wav"), Some(text));
                row.speaker = id.split_once('_').map(|(speaker, _)| speaker.into());
                row.split = chapter.ancestor(&root, 2).map(Into::into);
                row.custom
                    .extend(original.map(|original| ("original_text".into(), Value::Text(original.into()))));
                builder.push(file, line, Ok(row))
            };
        if let Some(name) = chapter.ending_in(TABLE).next() {
            let file = KeyedFile::read(&path(name), builder)?;
            for (line, text) in file.lines() {
                match columns(text, ["the id", "the original text", "the normalised text"]) {
                    Ok([id, original, text]) => {
                        let (id, original) = (id.unwrap_or_default(), original.unwrap_or_default());
                        push(
                            builder,
                            &file.path,
                            line,
                            &id,
                            text.as_ref().unwrap_or(&original),
                            Some(&original),
                        )?;
                    }
                    Err(error) => builder.push(&file.path, line, Err(error))?,
                }
            }
        } else {
            for id in chapter.files.iter().filter_map(|name| name.strip_suffix(NORMALIZED)) {
                let (file, other) = (path(&[id, NORMALIZED].concat()), format!("{id}.original.txt"));
                let original =
                    chapter.has(&other).then(|| read_transcript(&path(&other), builder)).transpose()?;
                let text = read_transcript(&file, builder)?;
                push(builder, &file, 1, id, &text, original.as_deref())?;
            }
        }
        audio.report_unclaimed(builder);
        Ok(())
    })
}
