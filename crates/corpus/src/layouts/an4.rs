//! AN4: `etc/an4_SPLIT.transcription` of `<s> TEXT </s> (ID)` lines, and `wav/*/SPEAKER/ID.sph`.

use std::path::Path;

use voxmill_base::{Error, Result};

use super::Layout;
use super::audio_files::AudioFiles;
use crate::builder::Builder;
use crate::formats::keyed::KeyedFile;
use crate::listing::Listing;
use crate::paths::Roots;
use crate::{Row, SourceKind};

const TRANSCRIPTS: &str = ".transcription";

pub const LAYOUT: Layout = Layout {
    kind: SourceKind::An4,
    is_at: |folder| Listing::finds(&folder.join("etc"), &[TRANSCRIPTS], 0),
    read,
};

fn read(folder: &Path, _: &Roots, builder: &mut Builder<'_>) -> Result<()> {
    let listings = Listing::walk(folder, "wav/", builder.context)?;
    let mut audio = AudioFiles::new(&listings, builder);
    for name in Listing::of(folder, "etc/")?.ending_in(TRANSCRIPTS) {
        let split = name.trim_end_matches(TRANSCRIPTS).rsplit('_').next();
        let file = KeyedFile::read(&folder.join("etc").join(name), builder)?;
        for (line, text) in file.lines() {
            let row = text.strip_suffix(')').and_then(|text| text.rsplit_once('(')).map(|(text, id)| {
                let text = text.trim().trim_start_matches("<s>").trim_end_matches("</s>").trim();
                let row = Row::new(id, audio.claim_or(id, "wav/", "sph"), Some(text));
                Row { speaker: id.split('-').nth(1).map(Into::into), split: split.map(Into::into), ..row }
            });
            let wrong = || {
                Error::malformed("expected a transcript, then its id in brackets")
                    .with_remedy("correct the line")
            };
            builder.push(&file.path, line, row.ok_or_else(wrong))?;
        }
    }
    audio.report_unclaimed(builder);
    Ok(())
}
