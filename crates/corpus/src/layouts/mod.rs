//! Corpora as they are published. A layout is one file with a `LAYOUT`, listed in [`ALL`].

mod aishell;
mod an4;
pub mod annotations;
mod audio_files;
mod common_voice;
pub mod dataset_card;
mod folder;
mod gigaspeech;
pub mod hugging_face;
mod librispeech;
mod libritts;
mod ljspeech;
mod metadata;
mod mls;
mod pairs;
pub mod sidecar;
mod speech_commands;

use std::path::{Path, PathBuf};

use voxmill_base::{Context, Error, Result};

use crate::builder::Builder;
use crate::listing::Listing;
use crate::paths::Roots;
use crate::{Dataset, ReadOptions, SourceKind, formats};

pub struct Layout {
    pub kind: SourceKind,
    pub is_at: fn(&Path) -> bool,
    /// Adds the rows, with paths that start at the folder. A transcript whose audio is not there
    /// gets the path that it should have, for probing to report.
    pub read: fn(&Path, &Roots, &mut Builder<'_>) -> Result<()>,
}

/// In the order of trying, cheapest to recognise first.
pub static ALL: [Layout; 13] = [
    Layout {
        kind: SourceKind::Kaldi,
        is_at: |folder| folder.join("wav.scp").is_file() || folder.join("feats.scp").is_file(),
        read: formats::kaldi::read,
    },
    gigaspeech::GIGASPEECH,
    gigaspeech::WENETSPEECH,
    common_voice::LAYOUT,
    aishell::LAYOUT,
    ljspeech::LAYOUT,
    mls::LAYOUT,
    an4::LAYOUT,
    speech_commands::LAYOUT,
    librispeech::LAYOUT,
    libritts::LAYOUT,
    hugging_face::LAYOUT,
    folder::LAYOUT,
];

/// The kind of a folder, and the folder itself or the one corpus inside it.
pub fn recognise(
    folder: &Path,
    given: Option<SourceKind>,
    context: &Context,
) -> Result<(SourceKind, PathBuf)> {
    let kind_at = |folder: &Path| {
        let layout = || {
            ALL.iter()
                .filter(|layout| given.is_none_or(|kind| kind == layout.kind))
                .find(|layout| (layout.is_at)(folder))
        };
        (given.is_none() && Dataset::is_at(folder))
            .then_some(SourceKind::Prepared)
            .or_else(|| Some(layout()?.kind))
    };
    if let Some(kind) = kind_at(folder) {
        return Ok((kind, folder.to_owned()));
    }
    // Archives unpack into a folder or two of their own, such as `cv-corpus-17.0/en`.
    let mut outer = folder.to_owned();
    let mut has_more = false;
    for _ in 0..3 {
        let listing = Listing::of(&outer, "")?;
        let inner =
            listing.folders.iter().map(|name| outer.join(name)).filter(|inner| !Dataset::is_at(inner));
        let inner: Vec<PathBuf> = inner.collect();
        let corpora = inner.iter().take(64).filter_map(|inner| Some((kind_at(inner)?, inner.clone())));
        let mut corpora: Vec<_> = corpora.filter(|(kind, _)| *kind != SourceKind::Folder).collect();
        match (corpora.len(), &inner[..]) {
            (0, [only]) => {
                has_more |= listing.has_audio();
                outer = only.clone();
            }
            (0, _) => break,
            (1, _) => {
                if has_more || inner.len() > 1 || listing.has_audio() {
                    context
                        .note(format!("reading only {}, the one corpus recognised", corpora[0].1.display()));
                }
                return Ok(corpora.remove(0));
            }
            _ => {
                let names: Vec<_> = corpora.iter().map(|(_, folder)| folder.display().to_string()).collect();
                let error = Error::unsupported(format!("holds several corpora: {}", names.join(", ")));
                return Err(error
                    .with_remedy("name one of them, or join them with voxmill merge")
                    .in_file(folder));
            }
        }
    }
    Ok((given.unwrap_or(SourceKind::Folder), folder.to_owned()))
}

/// The layout whose list of utterances is the file `path`, if it makes no sense alone.
pub fn of_listing(path: &Path, options: &ReadOptions) -> Option<SourceKind> {
    let is_ljspeech = options.from.is_none()
        && options.header.is_empty()
        && path.ends_with("metadata.csv")
        && (ljspeech::LAYOUT.is_at)(voxmill_base::atomic::folder_of(path));
    is_ljspeech.then_some(SourceKind::Ljspeech)
}

/// Whether the options ask for this split.
fn is_wanted(split: &str, builder: &Builder<'_>) -> bool {
    let patterns = &builder.options.splits;
    patterns.is_empty() || patterns.iter().any(|pattern| crate::paths::matches_pattern(pattern, split))
}
