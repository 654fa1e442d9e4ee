//! Tar shards, and sources in object stores.

mod index;
mod members;
pub(crate) mod mirror;
mod nemo;
mod webdataset;
mod write;

use std::path::Path;

use voxmill_base::{Context, Error, Result, option};
use voxmill_store::{files, is_remote};

pub use self::write::ShardWriter;
use crate::source::Read;
use crate::{Dataset, ReadOptions};

/// The folder of a dataset that holds the work of an unfinished `pack`.
pub const PACK_SCRATCH: &str = ".voxmill/pack";
/// The file in [`PACK_SCRATCH`] that is written before any shard, and says whose they are.
pub const PACK_CLAIM: &str = "job.json";

/// Reads `source` if it is a URL or some tars.
pub(crate) fn read(
    source: &Path,
    options: &ReadOptions,
    context: &Context,
    collect_faults: bool,
) -> Result<Option<Read>> {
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
    index::read(source, options, context, collect_faults).map(Some)
}
