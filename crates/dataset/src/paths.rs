//! The one spelling of a path, by which a dataset's place is recorded and its caches are found.

use std::path::{Component, Path, PathBuf};

use voxmill_base::{Result, ResultExt};

/// An absolute path with no links in it, even if its last parts do not exist yet.
pub fn real(path: &Path) -> Result<PathBuf> {
    if voxmill_store::is_remote(path) {
        return Ok(path.to_owned());
    }
    let absolute = std::path::absolute(path).in_file(path)?;
    let found = absolute.ancestors().find_map(|known| Some((known, known.canonicalize().ok()?)));
    let Some((known, mut real)) = found else { return Ok(absolute) };
    for part in absolute.components().skip(known.components().count()) {
        if part == Component::ParentDir {
            real.pop();
        } else {
            real.push(part);
        }
    }
    Ok(real)
}
