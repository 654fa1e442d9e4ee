//! LJSpeech: `metadata.csv` of `ID|TEXT|NORMALISED TEXT` lines with no header, and `wavs/ID.wav`.
//! Corpora made in its image often have a speaker in second or third place.

use std::path::Path;
use std::sync::Mutex;

use voxmill_base::Result;
use voxmill_base::text_file::TextReader;

use super::Layout;
use super::audio_files::AudioFiles;
use crate::builder::Builder;
use crate::fields::{RowMaker, USUAL};
use crate::file_names::audio_stem;
use crate::formats::delimited;
use crate::formats::header::is_title;
use crate::formats::keyed::cells;
use crate::listing::Listing;
use crate::paths::Roots;
use crate::{ReadOptions, SourceKind};

pub const LAYOUT: Layout = Layout { kind: SourceKind::Ljspeech, is_at, read };

fn is_at(folder: &Path) -> bool {
    // Any byte is a character in this encoding, and only the ASCII ones matter here.
    let first_block = || TextReader::open(folder.join("metadata.csv"), Some("latin1")).ok()?.next()?.ok();
    folder.join("wavs").is_dir()
        && first_block().is_some_and(|block| {
            let first = block.lines().take(30).find(|(_, line)| !is_title(line, b'|'));
            first.is_some_and(|(_, line)| USUAL.require(&cells(line, b'|'), &ReadOptions::default()).is_err())
        })
}

fn read(folder: &Path, roots: &Roots, builder: &mut Builder<'_>) -> Result<()> {
    let listings = Listing::walk(folder, "wavs/", builder.context)?;
    let files = Mutex::new(AudioFiles::new(&listings, builder));
    let maker = RowMaker { dialect: &USUAL, options: builder.options, roots };
    delimited::read(&folder.join("metadata.csv"), maker, builder, |row| {
        let Some(audio) = row.audio.take() else { return };
        let name = audio.trim_start_matches("wavs/");
        let stem = audio_stem(name).unwrap_or(name);
        row.audio =
            Some(files.lock().expect("claiming does not panic").claim_or(stem, "wavs/", "wav").into());
        row.id.get_or_insert_with(|| stem.to_owned().into());
    })?;
    files.into_inner().expect("claiming does not panic").report_unclaimed(builder);
    Ok(())
}
