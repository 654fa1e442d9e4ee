//! LJSpeech: `metadata.csv` of `ID|TEXT|NORMALISED TEXT` lines with no header, and `wavs/ID.wav`.

use std::path::Path;

use voxmill_base::text_file::{TextReader, trim};
use voxmill_base::{Error, Result};

use super::listing::AudioFiles;
use super::{Layout, Listing, audio_stem};
use crate::builder::Builder;
use crate::fields::USUAL;
use crate::formats::keyed::KeyedFile;
use crate::paths::Roots;
use crate::{ReadOptions, Row, SourceKind, Value};

pub const LAYOUT: Layout = Layout { kind: SourceKind::Ljspeech, is_at, read };

fn is_at(folder: &Path) -> bool {
    // Any byte is a character in this encoding, and only the ASCII ones matter here.
    let first_block = || TextReader::open(folder.join("metadata.csv"), Some("latin1")).ok()?.next()?.ok();
    folder.join("wavs").is_dir()
        && first_block().is_some_and(|block| {
            let first = block.lines().map(|(_, line)| line).find(|line| !trim(line).is_empty());
            let cells: Vec<&str> = first.unwrap_or_default().split('|').collect();
            cells.len() > 1 && USUAL.require(&cells[..1], &ReadOptions::default()).is_err()
        })
}

fn read(folder: &Path, _: &Roots, builder: &mut Builder<'_>) -> Result<()> {
    let listings = Listing::walk(folder, "wavs/", builder.context)?;
    let mut audio = AudioFiles::new(&listings, builder);
    let file = KeyedFile::read(&folder.join("metadata.csv"), builder)?;
    let mut width = None;
    for (line, text) in file.lines() {
        let cells: Vec<&str> = text.split('|').map(trim).collect();
        if cells.iter().all(|cell| cell.is_empty()) {
            continue;
        }
        let expected = *width.get_or_insert(cells.len().clamp(2, 3));
        let row = if cells.len() == expected {
            let name = cells[0].trim_start_matches("wavs/");
            let id = audio_stem(name).unwrap_or(name);
            let normalised = cells.get(2).copied().filter(|text| !text.is_empty());
            let mut row = Row::new(id, audio.claim_or(id, "wavs/", "wav"), normalised.or(Some(cells[1])));
            row.custom.extend(normalised.map(|_| ("original_text".into(), Value::Text(cells[1].into()))));
            Ok(row)
        } else {
            let error = Error::malformed(format!("{} fields between bars, not {expected}", cells.len()));
            Err(error.with_remedy("write ID|TEXT|NORMALISED TEXT"))
        };
        builder.push(&file.path, line, row)?;
    }
    audio.report_unclaimed(builder);
    Ok(())
}
