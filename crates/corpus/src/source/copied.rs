//! Reads a source through a local copy, whose own place then shows nowhere.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use voxmill_base::{Context, Error, Result};

use super::Read;
use crate::{ReadOptions, RowFault, StoredLabels, paths};

/// The rows of `copy`, a file or a folder, with `name` in its place in all paths and errors.
pub fn read(
    copy: &Path,
    name: &Path,
    options: &ReadOptions,
    context: &Context,
    collect_faults: bool,
) -> Result<Read> {
    let copy = &paths::real(copy)?;
    let moved = |path: &Path| -> Option<PathBuf> {
        let rest = path.strip_prefix(copy).ok()?;
        Some(if rest.as_os_str().is_empty() { name.to_owned() } else { name.join(rest) })
    };
    let renamed = |error: Error| {
        let Some(path) = error.path().and_then(moved) else { return error };
        let message = error.message().replace(&*copy.to_string_lossy(), &name.to_string_lossy());
        let mut new = Error::new(error.kind(), message).in_file(path);
        new = error.line().into_iter().fold(new, Error::at_line);
        new = error.utterance().into_iter().fold(new, Error::for_utterance);
        error.remedy().into_iter().fold(new, Error::with_remedy)
    };
    let rename = |path: &mut PathBuf| *path = moved(path).unwrap_or_else(|| std::mem::take(path));
    let (mut manifest, faults) = super::read_path(copy, options, context, collect_faults).map_err(renamed)?;
    Arc::make_mut(&mut manifest.table).files.iter_mut().for_each(|(_, file)| rename(file));
    manifest.change_origin(|origin| {
        origin.inputs.iter_mut().chain([&mut origin.roots.folder]).for_each(rename);
        origin.merged_labels = Some(StoredLabels::default());
    });
    let faults = faults.into_iter().map(|RowFault { kind, error }| RowFault { kind, error: renamed(error) });
    Ok((manifest, faults.collect()))
}
