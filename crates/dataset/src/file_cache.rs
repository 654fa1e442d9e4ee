//! Caches of a file, or an object in a store, that is not part of a dataset.

use std::io::Write;
use std::path::Path;

use arrow_buffer::Buffer;
use voxmill_base::url::is_remote;
use voxmill_base::{Context, Result, ResultExt};

use super::cache;

/// The bytes that `build` writes, kept as `name` in the user's cache folder for `source`, and
/// mapped. They must start with `head`: a cache that does not is stale, and is replaced.
pub fn cache_for_file(
    source: &Path,
    name: &str,
    head: &[u8],
    context: &Context,
    build: &dyn Fn(&mut dyn Write) -> Result<()>,
) -> Result<Buffer> {
    let real = if is_remote(source) { source.to_owned() } else { source.canonicalize().in_file(source)? };
    let folders = cache::folders(&real);
    cache::open_or_build(
        &folders[1..],
        name,
        context,
        |bytes, _| bytes.starts_with(head).then_some(bytes),
        build,
    )
}
