//! A Hugging Face dataset's files: `SPLIT-00000-of-00002.parquet`, or `SPLIT/0000.parquet`.

use std::path::Path;

use voxmill_base::Result;

use super::folder::split_of;
use super::{Layout, Listing, audio_stem, is_wanted};
use crate::SourceKind;
use crate::builder::Builder;
use crate::fields::{RowMaker, USUAL};
use crate::formats::parquet;
use crate::paths::Roots;

const EXTENSION: &str = ".parquet";

pub const LAYOUT: Layout = Layout { kind: SourceKind::Parquet, is_at, read };

/// Tables that lie beside audio files only describe them.
fn is_at(folder: &Path) -> bool {
    let holds_tables = |listing: &Listing| listing.ending_in(EXTENSION).next().is_some();
    let Ok(own) = Listing::of(folder, "") else { return false };
    let inner = own.folders.iter().take(16).filter_map(|name| Listing::of(folder, name).ok());
    let listings: Vec<Listing> = inner.collect();
    let all = || listings.iter().chain([&own]);
    all().any(holds_tables)
        && !all().flat_map(|listing| &listing.files).any(|name| audio_stem(name).is_some())
}

fn read(folder: &Path, roots: &Roots, builder: &mut Builder<'_>) -> Result<()> {
    let maker = RowMaker { dialect: &USUAL, options: builder.options, roots };
    for listing in Listing::walk(folder, "", builder.context)? {
        for name in listing.ending_in(EXTENSION) {
            let stem = name.trim_end_matches(EXTENSION);
            let numbered = stem
                .rsplit_once("-of-")
                .and_then(|(first, _)| first.rsplit_once('-'))
                .map(|(split, _)| split);
            let own = format!("{stem}/");
            let parent = format!("{}/", listing.ancestor(Path::new(""), 0).unwrap_or_default());
            let split = split_of(&parent).or(numbered).or(split_of(&own));
            if split.is_none_or(|split| is_wanted(split, builder)) {
                parquet::read(&folder.join(&listing.prefix).join(name), maker, split, builder)?;
            }
        }
    }
    Ok(())
}
