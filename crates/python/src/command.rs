//! The `voxmill` command, for the package's console script.

use std::ffi::OsString;

use pyo3::prelude::*;
use voxmill::base::spelling::Spelling;

/// Runs a command line, program name first, and returns its exit status.
#[pyfunction]
fn run(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    Spelling::Flags.choose();
    let status = py.detach(|| voxmill_cli::run(arguments));
    Spelling::Keywords.choose();
    status
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(run, module)?)
}
