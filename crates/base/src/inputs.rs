//! No job writes over what it reads.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::{Error, Result};

/// What a job reads, for checking many outputs against.
pub struct Inputs(HashSet<PathBuf>);

impl Inputs {
    /// Those of `paths` that exist.
    pub fn new(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        Self(paths.into_iter().filter_map(|path| path.as_ref().canonicalize().ok()).collect())
    }

    /// Fails if `output` is one of them, under any name.
    pub fn refuse(&self, output: &Path) -> Result<()> {
        if output.canonicalize().is_ok_and(|real| self.0.contains(&real)) {
            return Err(Error::usage("is an input, and would be overwritten")
                .with_remedy("choose another output")
                .in_file(output));
        }
        Ok(())
    }
}

/// [`Inputs::refuse`] for one output. `inputs` are not looked at unless it exists.
pub fn keep_apart(output: &Path, inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
    if output.exists() { Inputs::new(inputs).refuse(output) } else { Ok(()) }
}
