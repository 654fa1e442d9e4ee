//! `check` and `stats`.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use voxmill::corpus::AnySource;
use voxmill::jobs;
use voxmill::jobs::check::{CheckJob, CheckSettings};
use voxmill::jobs::parts::Share;

use crate::{job, manifest, tokenizer, values};

/// The findings of `voxmill check`, or one share of it.
#[pyfunction]
#[pyo3(signature = (source, *, threads=None, **options))]
fn check<'py>(
    py: Python<'py>,
    #[pyo3(from_py_with = manifest::source)] source: AnySource,
    threads: Option<usize>,
    options: Option<&Bound<'_, PyDict>>,
) -> PyResult<Bound<'py, PyAny>> {
    let _tokenizer = tokenizer::as_file(options)?;
    let share: Share = values::take(options)?;
    let settings = CheckSettings {
        options: values::take(options)?,
        rules: values::take(options)?,
        write: values::take(options)?,
        normalization: values::take(options)?,
        read: values::options(options)?,
    };
    let outcome =
        job::run(py, threads, |context| share.run(context, || CheckJob::plan(&source, &settings, context)))?;
    values::to_python(py, &outcome)
}

/// A corpus's hours, speakers, distributions and padding, with the options of `voxmill stats`.
#[pyfunction]
#[pyo3(signature = (source, *, threads=None, **options))]
fn stats<'py>(
    py: Python<'py>,
    #[pyo3(from_py_with = manifest::source)] source: AnySource,
    threads: Option<usize>,
    options: Option<&Bound<'_, PyDict>>,
) -> PyResult<Bound<'py, PyAny>> {
    let _tokenizer = tokenizer::as_file(options)?;
    let settings = jobs::stats::StatsSettings {
        options: values::take(options)?,
        normalization: values::take(options)?,
        read: values::options(options)?,
    };
    values::to_python(py, &job::run(py, threads, |context| jobs::stats::stats(&source, &settings, context))?)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(check, module)?)?;
    module.add_function(wrap_pyfunction!(stats, module)?)
}
