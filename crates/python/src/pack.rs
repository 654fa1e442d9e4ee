//! `pack`, or one share of it.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use voxmill::corpus::AnySource;
use voxmill::jobs::pack_source;
use voxmill::jobs::parts::Share;

use crate::{job, manifest, values};

/// Write indexed tar shards, with the options of `voxmill pack`.
#[pyfunction]
#[pyo3(signature = (source, dest, *, threads=None, **options))]
fn pack<'py>(
    py: Python<'py>,
    #[pyo3(from_py_with = manifest::source)] source: AnySource,
    dest: PathBuf,
    threads: Option<usize>,
    options: Option<&Bound<'_, PyDict>>,
) -> PyResult<Bound<'py, PyAny>> {
    let (share, own, read) =
        (values::take::<Share>(options)?, values::take(options)?, values::options(options)?);
    let outcome =
        job::run(py, threads, |context| pack_source(&source, &dest, (&own, &read), &share, context))?;
    values::to_python(py, &outcome)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(pack, module)?)
}
