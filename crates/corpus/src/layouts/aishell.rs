//! AISHELL-1: `transcript/aishell_transcript*.txt` of `ID TEXT` lines, and `wav/SPLIT/SPEAKER/ID.wav`.

use std::path::Path;

use voxmill_base::{Error, Result};

use super::Layout;
use super::audio_files::AudioFiles;
use crate::builder::Builder;
use crate::formats::keyed::KeyedFile;
use crate::listing::Listing;
use crate::paths::Roots;
use crate::{Row, SourceKind};

pub const LAYOUT: Layout =
    Layout { kind: SourceKind::Aishell, is_at: |folder| transcripts(folder).is_some(), read };

fn transcripts(folder: &Path) -> Option<String> {
    let names = Listing::of(folder, "transcript/").ok()?.files;
    names.into_iter().find(|name| name.starts_with("aishell_transcript") && name.ends_with(".txt"))
}

fn read(folder: &Path, _: &Roots, builder: &mut Builder<'_>) -> Result<()> {
    let name =
        transcripts(folder).ok_or_else(|| Error::lookup("there is no transcript/aishell_transcript*.txt"))?;
    let file = KeyedFile::read(&folder.join("transcript").join(name), builder)?;
    let listings = Listing::walk(folder, "wav/", builder.context)?;
    if listings.len() == 1 && listings[0].ending_in(".tar.gz").next().is_some() {
        return Err(Error::unsupported("the audio is still in archives")
            .with_remedy("unpack each wav/*.tar.gz in wav/"));
    }
    let mut audio = AudioFiles::new(&listings, builder);
    for entry in file.entries() {
        let mut row = Row::new(entry.key, format!("wav/{}.wav", entry.key), Some(entry.value));
        if let Some((listing, path)) = audio.claim(entry.key) {
            let mut above =
                listing.prefix.split_terminator('/').skip(1).collect::<Vec<_>>().into_iter().rev();
            (row.audio, row.speaker, row.split) =
                (Some(path.into()), above.next().map(Into::into), above.next().map(Into::into));
        }
        builder.push(&file.path, entry.line, Ok(row))?;
    }
    audio.report_unclaimed(builder);
    Ok(())
}
