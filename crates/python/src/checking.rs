//! `check` and `stats`.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use voxmill::jobs;
use voxmill::jobs::check::{CheckSettings, Part};

use crate::{job, values};

fn check_settings(options: Option<&Bound<'_, PyDict>>) -> PyResult<CheckSettings> {
    Ok(CheckSettings {
        options: values::take(options)?,
        rules: values::take(options)?,
        write: values::take(options)?,
        normalization: values::take(options)?,
        read: values::options(options)?,
    })
}

/// The findings of `voxmill check`, made here or joined from what `check_part` gave.
#[pyfunction]
#[pyo3(signature = (source, parts, *, threads=None, **options))]
fn check<'py>(
    py: Python<'py>,
    source: PathBuf,
    parts: Option<Vec<String>>,
    threads: Option<usize>,
    options: Option<&Bound<'_, PyDict>>,
) -> PyResult<Bound<'py, PyAny>> {
    let settings = check_settings(options)?;
    let findings = job::run(py, threads, |context| {
        let parts: Option<voxmill::Result<_>> =
            parts.map(|parts| parts.iter().map(|json| Part::from_json(json.as_bytes())).collect());
        jobs::check::check_from(&source, &settings, parts.transpose()?, context)
    })?;
    values::to_python(py, &findings)
}

/// Checks the part `I/N` of a source.
#[pyfunction]
#[pyo3(signature = (source, which, *, threads=None, **options))]
fn check_part(
    py: Python<'_>,
    source: PathBuf,
    which: &str,
    threads: Option<usize>,
    options: Option<&Bound<'_, PyDict>>,
) -> PyResult<String> {
    let settings = check_settings(options)?;
    job::run(py, threads, |context| jobs::check::check_part(&source, &settings, which, context)?.to_json())
}

/// A corpus's hours, speakers, distributions and padding, with the options of `voxmill stats`.
#[pyfunction]
#[pyo3(signature = (source, *, threads=None, **options))]
fn stats<'py>(
    py: Python<'py>,
    source: PathBuf,
    threads: Option<usize>,
    options: Option<&Bound<'_, PyDict>>,
) -> PyResult<Bound<'py, PyAny>> {
    let settings = jobs::stats::StatsSettings {
        options: values::take(options)?,
        normalization: values::take(options)?,
        read: values::options(options)?,
    };
    values::to_python(py, &job::run(py, threads, |context| jobs::stats::stats(&source, &settings, context))?)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(check, module)?)?;
    module.add_function(wrap_pyfunction!(check_part, module)?)?;
    module.add_function(wrap_pyfunction!(stats, module)?)
}
