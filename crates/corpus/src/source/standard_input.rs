//! A manifest on standard input. Readers look at a file's start twice, so it is saved first.

use std::io::{self, IsTerminal};
use std::path::Path;
use std::sync::Arc;

use voxmill_base::{Context, Error, Result, ResultExt};

use super::Read;
use crate::{ReadOptions, RowFault, StoredLabels};

/// Stands for the file in messages.
const NAME: &str = "<stdin>";

/// Relative paths start at the working directory, unless the options say otherwise.
pub fn read(options: &ReadOptions, context: &Context, collect_faults: bool) -> Result<Read> {
    if io::stdin().is_terminal() {
        return Err(
            Error::usage("- is standard input, which is a terminal").with_remedy("pipe a manifest in")
        );
    }
    let folder = tempfile::tempdir().in_file(std::env::temp_dir())?;
    let path = folder.path().join("stdin");
    let mut file = std::fs::File::create(&path).in_file(&path)?;
    if io::copy(&mut io::stdin().lock(), &mut file).in_file(&path)? == 0 {
        let error = Error::malformed("standard input is empty");
        return Err(error.with_remedy("see that the command before this one wrote rows"));
    }
    let audio_root = Some(options.audio_root.clone().unwrap_or_else(|| ".".into()));
    let options = ReadOptions { audio_root, ..options.clone() };
    let (mut manifest, faults) =
        super::read_path(&path, &options, context, collect_faults).map_err(|error| renamed(error, &path))?;
    let files = Arc::make_mut(&mut manifest.table).files.iter_mut();
    files.filter(|(_, file)| *file == path).for_each(|(_, file)| *file = NAME.into());
    manifest.change_origin(|origin| {
        origin.inputs[0] = NAME.into();
        origin.merged_labels = Some(StoredLabels::default());
    });
    let faults =
        faults.into_iter().map(|RowFault { kind, error }| RowFault { kind, error: renamed(error, &path) });
    Ok((manifest, faults.collect()))
}

/// `error`, without the name of the `saved` copy.
fn renamed(error: Error, saved: &Path) -> Error {
    if error.path() != Some(saved) {
        return error;
    }
    let mut new =
        Error::new(error.kind(), error.message().replace(&*saved.to_string_lossy(), NAME)).in_file(NAME);
    new = error.line().into_iter().fold(new, Error::at_line);
    new = error.utterance().into_iter().fold(new, Error::for_utterance);
    error.remedy().into_iter().fold(new, Error::with_remedy)
}
