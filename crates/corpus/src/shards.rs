//! Tar shards, and sources in object stores.

mod choice;
mod hub_folder;
mod index;
mod lists;
pub(crate) mod members;
pub(crate) mod mirror;
mod nemo;
mod patterns;
mod webdataset;
mod write;

use std::path::{Path, PathBuf};

use voxmill_base::{Context, Error, Result, option};
use voxmill_store::{files, hub, is_remote};

use self::index::Parts;
pub use self::write::{ShardWriter, StoredAudio};
use crate::listing::Listing;
use crate::source::{self, Read, archive};
use crate::{Dataset, Manifest, ReadOptions, SourceKind};

/// The folder of a dataset that holds the work of an unfinished `pack`.
pub const PACK_SCRATCH: &str = ".voxmill/pack";
/// The file in [`PACK_SCRATCH`] that is written before any shard, and says whose they are.
pub const PACK_CLAIM: &str = "job.json";

/// Reads `source` if it is a URL, a pattern or some tars.
pub(crate) fn read(
    given: &Path,
    options: &ReadOptions,
    context: &Context,
    collect_faults: bool,
) -> Result<Option<Read>> {
    if archive::is_named(given) {
        return Err(archive::only_for_pack().in_file(given));
    }
    let source = &*hub::pinned(given)?;
    if let Some(parts) = patterns::expand(source)? {
        return read_several(source, &parts, options, context, collect_faults).map(Some);
    }
    if let Some(tars) = lists::read(source, options, context)? {
        return index::read(source, Parts::Listed(&tars), options, context, collect_faults).map(Some);
    }
    let is_url = is_remote(source);
    if is_url && let Some(read) = mirror::read(source, options, context, collect_faults)? {
        return Ok(Some(read));
    }
    let is_unfinished = match is_url {
        true => !index::is_named(source) && files::size(&source.join(PACK_SCRATCH).join(PACK_CLAIM)).is_ok(),
        false => source.join(PACK_SCRATCH).exists() && !source.join(Dataset::DESCRIPTION).exists(),
    };
    if is_unfinished {
        let error = Error::malformed("the packed dataset is unfinished");
        return Err(error
            .with_remedy(format!(
                "run voxmill pack again, or with {} after its parts",
                option("finish").set(true)
            ))
            .in_file(source));
    }
    if !is_url && !index::is_at(source, options.from) {
        return Ok(None);
    }
    if hub::is_hub(source) && !index::is_named(source) && options.from != Some(SourceKind::Tars) {
        let listings = Listing::walk(source, "", context)?;
        if listings.iter().any(Listing::has_audio) {
            return hub_folder::read((given, source), &listings, options, context, collect_faults).map(Some);
        }
    }
    index::read(source, Parts::Named(&[source.to_owned()]), options, context, collect_faults).map(Some)
}

/// Reads the `parts` that the pattern `source` stands for.
fn read_several(
    source: &Path,
    parts: &[PathBuf],
    options: &ReadOptions,
    context: &Context,
    collect_faults: bool,
) -> Result<Read> {
    if let Some(missing) = parts.iter().find(|part| !is_remote(part) && !part.exists()) {
        let error = Error::lookup(format!("the pattern names {}, which is not there", missing.display()));
        return Err(error.with_remedy("correct the pattern").in_file(source));
    }
    if parts.iter().all(|part| index::is_at(part, options.from)) {
        return index::read(source, Parts::Named(parts), options, context, collect_faults);
    }
    let (mut manifests, mut faults) = (Vec::new(), Vec::new());
    for part in parts {
        let (manifest, own) = source::read_path(part, options, context, collect_faults)?;
        manifests.push(manifest);
        faults.extend(own);
    }
    let mut merged = Manifest::merge(&manifests, false, context)?;
    merged.change_origin(|origin| origin.inputs.insert(0, source.to_owned()));
    Ok((merged, faults))
}
