//! LJSpeech: `metadata.csv` of `ID|TEXT|NORMALISED TEXT` lines with no header, and `wavs/ID.wav`.

use std::borrow::Cow;
use std::path::Path;

use voxmill_base::text_file::{TextReader, trim};
use voxmill_base::{Error, Result};

use super::listing::AudioFiles;
use super::{Layout, Listing, audio_stem};
use crate::builder::Builder;
use crate::fields::USUAL;
use crate::formats::keyed::{KeyedFile, cells};
use crate::paths::Roots;
use crate::{ReadOptions, Row, SourceKind, Value};

pub const LAYOUT: Layout = Layout { kind: SourceKind::Ljspeech, is_at, read };

fn is_at(folder: &Path) -> bool {
    // Any byte is a character in this encoding, and only the ASCII ones matter here.
    let first_block = || TextReader::open(folder.join("metadata.csv"), Some("latin1")).ok()?.next()?.ok();
    folder.join("wavs").is_dir()
        && first_block().is_some_and(|block| {
            let first =
                block.lines().take(30).map(|(_, line)| cells(line, b'|')).find(|cells| is_record(cells));
            first.is_some_and(|cells| USUAL.require(&cells[..1], &ReadOptions::default()).is_err())
        })
}

/// Whether this is more than a title.
fn is_record(cells: &[Cow<'_, str>]) -> bool {
    cells.iter().filter(|cell| !cell.is_empty()).count() > 1
}

fn read(folder: &Path, _: &Roots, builder: &mut Builder<'_>) -> Result<()> {
    let listings = Listing::walk(folder, "wavs/", builder.context)?;
    let mut audio = AudioFiles::new(&listings, builder);
    let file = KeyedFile::read(&folder.join("metadata.csv"), builder)?;
    let records = || {
        file.lines()
            .map(|(line, text)| (line, cells(text, b'|')))
            .filter(|(_, cells)| cells.iter().any(|cell| !cell.is_empty()))
    };
    // Corpora made in this one's image often have a speaker in third place.
    let is_name =
        |cells: &[Cow<'_, str>]| cells.get(2).is_some_and(|third| !third.is_empty() && !third.contains(' '));
    let has_speakers = records().all(|(_, cells)| !is_record(&cells) || is_name(&cells))
        && records().any(|(_, cells)| is_name(&cells) && cells[1].contains(' '));
    if has_speakers {
        builder.context.note(format!("{}: the third field is taken for the speaker", file.path.display()));
    }
    let mut begun = false;
    for (line, cells) in records() {
        let name = cells[0].trim_start_matches("wavs/");
        let id = audio_stem(name).unwrap_or(name);
        let path = audio.claim(id).map(|(_, path)| path);
        begun |= path.is_some() || is_record(&cells);
        if !begun {
            builder.tally.count(format!("{}: skipped lines above the rows", file.path.display()), id);
            continue;
        }
        let row = if cells.len() > 1 && cells.iter().skip(3).all(|cell| cell.is_empty()) {
            let mut row = Row::new(id, path.unwrap_or_else(|| format!("wavs/{id}.wav")), Some(&cells[1]));
            match cells.get(2).map(|third| trim(third)).filter(|third| !third.is_empty()) {
                Some(speaker) if has_speakers => row.speaker = Some(speaker.into()),
                Some(normalised) => {
                    row.text = Some(normalised.into());
                    row.keep("original_text", Value::Text(Cow::Borrowed(&cells[1])));
                }
                None => {}
            }
            Ok(row)
        } else {
            let error = Error::malformed(format!("{} fields between bars, not 2 or 3", cells.len()));
            Err(error.with_remedy("write ID|TEXT|NORMALISED TEXT"))
        };
        builder.push(&file.path, line, row)?;
    }
    audio.report_unclaimed(builder);
    Ok(())
}
