//! A Hugging Face dataset's files: `SPLIT-00000-of-00002.parquet`, or `SPLIT/0000.parquet`.

use std::path::Path;

use voxmill_base::Result;

use super::{Layout, Listing, audio_stem, is_wanted, splits_of};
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
    let listings = Listing::walk(folder, "", builder.context)?;
    let tables: Vec<String> = listings
        .iter()
        .flat_map(|listing| listing.ending_in(EXTENSION).map(|name| listing.path(name)))
        .collect();
    for (table, split) in tables.iter().zip(splits_of(&tables, builder.options)) {
        if split.is_none_or(|split| is_wanted(split, builder)) {
            parquet::read(&folder.join(table), maker, split, builder)?;
        }
    }
    Ok(())
}
