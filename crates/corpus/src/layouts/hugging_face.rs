//! A Hugging Face dataset's Parquet files, such as `data/SPLIT-00000-of-00002.parquet`.

use std::path::Path;

use voxmill_base::Result;

use super::metadata::{METADATA, report_unlisted};
use super::{Layout, is_wanted};
use crate::SourceKind;
use crate::builder::Builder;
use crate::fields::{RowMaker, USUAL};
use crate::file_names::audio_stem;
use crate::formats::parquet;
use crate::listing::Listing;
use crate::paths::Roots;
use crate::split_names::keyword;
use crate::split_names::splits_of;

const EXTENSION: &str = ".parquet";
/// How many directories down the files are looked for, and how many subdirectories of each.
const DEPTH: usize = 4;
const BREADTH: usize = 16;

pub const LAYOUT: Layout = Layout { kind: SourceKind::Parquet, is_at, read };

/// Tables that lie beside audio files only describe them.
fn is_at(folder: &Path) -> bool {
    let mut listings = Vec::new();
    look_into(folder, "", 0, &mut listings);
    let is_shard = |name: &String| !METADATA.contains(&name.as_str());
    listings.iter().any(|listing| listing.ending_in(EXTENSION).any(is_shard))
        && !listings.iter().any(Listing::has_audio)
}

/// Below the first level, only the directories of splits are followed.
fn look_into(folder: &Path, prefix: &str, depth: usize, listings: &mut Vec<Listing>) {
    let Ok(listing) = Listing::of(folder, prefix) else { return };
    if !listing.has_audio() {
        let is_followed = |inner: &String| depth == 0 || depth < DEPTH && keyword(inner).is_some();
        for inner in
            listing.folders.iter().map(|name| listing.path(name) + "/").filter(is_followed).take(BREADTH)
        {
            if listings.last().is_some_and(Listing::has_audio) {
                return;
            }
            look_into(folder, &inner, depth + 1, listings);
        }
    }
    listings.push(listing);
}

fn read(folder: &Path, roots: &Roots, builder: &mut Builder<'_>) -> Result<()> {
    let maker = RowMaker { dialect: &USUAL, options: builder.options, roots };
    let listings = Listing::walk(folder, "", builder.context)?;
    let tables: Vec<String> = listings
        .iter()
        .flat_map(|listing| listing.ending_in(EXTENSION).map(|name| listing.path(name)))
        .collect();
    let splits = splits_of(&tables, builder.options);
    for (table, split) in tables.iter().zip(&splits) {
        if split.is_none_or(|split| is_wanted(split, builder)) {
            parquet::read(&folder.join(table), maker, *split, builder, |row| roots.complete(row))?;
        }
    }
    let audio: Vec<String> = listings.iter().flat_map(Listing::audio_paths).collect();
    if !audio.is_empty() && builder.options.splits.is_empty() {
        report_unlisted(&audio, roots, builder);
    }
    for listing in &listings {
        listing.report_others(
            |name| name.ends_with(EXTENSION) || audio_stem(name).is_some(),
            &mut builder.tally,
        );
    }
    Ok(())
}
