//! No job writes over what it reads.

use std::path::Path;

use crate::{Error, Result};

/// Fails if `output` is one of `inputs`, under any name.
pub fn keep_apart(output: &Path, inputs: &[impl AsRef<Path>]) -> Result<()> {
    let Ok(real) = output.canonicalize() else { return Ok(()) };
    if inputs.iter().any(|input| input.as_ref().canonicalize().is_ok_and(|input| input == real)) {
        return Err(Error::usage("is an input, and would be overwritten")
            .with_remedy("choose another output")
            .in_file(output));
    }
    Ok(())
}
