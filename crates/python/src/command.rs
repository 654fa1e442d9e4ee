//! The `voxmill` command, for the package's console script.

use std::ffi::OsString;

use pyo3::prelude::*;

/// Runs a command line, program name first, and returns its exit status.
#[pyfunction]
fn run(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| voxmill_cli::run(arguments))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(run, module)?)
}
