//! One language of Common Voice: `SPLIT.tsv` and `clips/`.

use std::path::Path;

use voxmill_base::{Result, option_name};

use super::{Layout, is_wanted};
use crate::SourceKind;
use crate::builder::Builder;
use crate::fields::{RowMaker, USUAL};
use crate::formats::delimited;
use crate::listing::Listing;
use crate::manifest::no_such_split;
use crate::paths::Roots;

/// The last three overlap the first three or are unchecked, so they are read only when named.
const SPLITS: [&str; 6] = ["train", "dev", "test", "validated", "invalidated", "other"];

pub const LAYOUT: Layout = Layout {
    kind: SourceKind::CommonVoice,
    is_at: |folder| {
        folder.join("clips").is_dir()
            && SPLITS.iter().any(|split| folder.join(format!("{split}.tsv")).is_file())
    },
    read,
};

fn read(folder: &Path, roots: &Roots, builder: &mut Builder<'_>) -> Result<()> {
    let (listing, options) = (Listing::of(folder, "")?, builder.options);
    let present: Vec<&str> =
        SPLITS.into_iter().filter(|split| listing.has(&format!("{split}.tsv"))).collect();
    let is_read = |split: &&str| {
        if options.splits.is_empty() { SPLITS[..3].contains(split) } else { is_wanted(split, builder) }
    };
    let splits: Vec<&str> = present.iter().copied().filter(is_read).collect();
    if splits.is_empty() {
        return Err(no_such_split(options.splits.first().map_or("train", String::as_str), &present));
    }
    for split in present.iter().filter(|split| options.splits.is_empty() && !splits.contains(split)) {
        builder.tally.count(
            format!("lists left out, since they are read only when {} names them", option_name("splits")),
            split,
        );
    }
    for split in splits {
        let maker = RowMaker { dialect: &USUAL, options, roots };
        delimited::read(&folder.join(format!("{split}.tsv")), maker, builder, |row| {
            row.split = Some(split.to_owned().into())
        })?;
    }
    Ok(())
}
