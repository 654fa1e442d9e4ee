//! The native half of `voxmill.dataio`.

use std::path::{Path, PathBuf};

use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyDict, PyFloat, PyList, PyString};
use voxmill::Error;
use voxmill::base::{atomic, text_file};
use voxmill::corpus::speechbrain::{self, Cell, Rows};

use crate::error::{OrRaise, to_exception};

const ROWS_BETWEEN_SIGNAL_CHECKS: usize = 1 << 14;

/// A dict of rows by id, each a dict.
struct Dicts<'py> {
    replacements: Bound<'py, PyAny>,
    rows: Bound<'py, PyDict>,
    names: Vec<Bound<'py, PyString>>,
    /// Copying a dict that has the keys spares each row from growing its own.
    blank: Bound<'py, PyDict>,
}

impl<'py> Rows for Dicts<'py> {
    type Value = Bound<'py, PyAny>;
    type Error = PyErr;

    fn error(error: Error) -> PyErr {
        to_exception(error)
    }

    fn replacement(&mut self, name: &str) -> PyResult<Option<String>> {
        match self.replacements.get_item(name) {
            Err(error) if error.is_instance_of::<PyKeyError>(self.rows.py()) => Ok(None),
            value => value?.str()?.extract().map(Some),
        }
    }

    fn set_columns(&mut self, names: &[&str]) -> PyResult<()> {
        let py = self.rows.py();
        self.names = names.iter().map(|name| PyString::intern(py, name)).collect();
        self.names.iter().try_for_each(|name| self.blank.set_item(name, py.None()))
    }

    fn value(&mut self, cell: Cell<'_>) -> Self::Value {
        match cell {
            Cell::Seconds(seconds) => PyFloat::new(self.rows.py(), seconds).into_any(),
            Cell::Text(text) => PyString::new(self.rows.py(), text).into_any(),
        }
    }

    fn add(&mut self, id: &str, values: &[Self::Value]) -> PyResult<bool> {
        let (row, before) = (self.blank.copy()?, self.rows.len());
        self.names.iter().zip(values).try_for_each(|(name, value)| row.set_item(name, value))?;
        self.rows.set_item(id, row)?;
        if before.is_multiple_of(ROWS_BETWEEN_SIGNAL_CHECKS) {
            self.rows.py().check_signals()?;
        }
        Ok(self.rows.len() > before)
    }
}

#[pyfunction]
fn load_csv<'py>(path: PathBuf, replacements: Bound<'py, PyAny>) -> PyResult<Bound<'py, PyDict>> {
    let py = replacements.py();
    let text = py.detach(|| text_file::read(&path, None)).or_raise()?;
    let mut dicts = Dicts { replacements, rows: PyDict::new(py), names: Vec::new(), blank: PyDict::new(py) };
    speechbrain::load(&text, &path, &mut dicts).map(|()| dicts.rows)
}

/// Runs `str.format_map` on the strings in a parsed JSON document, in place.
#[pyfunction]
fn expand_json(document: &Bound<'_, PyAny>, replacements: &Bound<'_, PyAny>) -> PyResult<()> {
    let mut containers = vec![document.clone()];
    while let Some(container) = containers.pop() {
        let mut expand = |item: Bound<'_, PyAny>| -> PyResult<Option<Py<PyAny>>> {
            let py = document.py();
            if let Ok(text) = item.cast::<PyString>() {
                // A lone surrogate has no UTF-8, and is left for Python to look at.
                if text.to_str().is_ok_and(|text| {
                    !text.bytes().fold(false, |any, byte| any | matches!(byte, b'{' | b'}'))
                }) {
                    return Ok(None);
                }
                return Ok(Some(
                    text.call_method1(pyo3::intern!(py, "format_map"), (replacements,))?.unbind(),
                ));
            }
            if item.is_instance_of::<PyDict>() || item.is_instance_of::<PyList>() {
                containers.push(item.unbind().into_bound(py));
            }
            Ok(None)
        };
        if let Ok(dict) = container.cast::<PyDict>() {
            for (key, item) in dict {
                expand(item)?.map_or(Ok(()), |text| dict.set_item(key, text))?;
            }
        } else if let Ok(list) = container.cast::<PyList>() {
            for (index, item) in list.iter().enumerate() {
                expand(item)?.map_or(Ok(()), |text| list.set_item(index, text))?;
            }
        }
    }
    Ok(())
}

#[pyfunction]
fn read_json(py: Python<'_>, path: PathBuf) -> PyResult<Bound<'_, PyAny>> {
    let text = py.detach(|| text_file::read(path, None)).or_raise()?;
    crate::json::loads(py, &text).map_or_else(|| py.import("json")?.call_method1("loads", (text,)), Ok)
}

/// Replaces a file, whole or not at all.
#[pyfunction]
fn write_file(py: Python<'_>, path: PathBuf, contents: &[u8]) -> PyResult<()> {
    py.detach(|| atomic::write(path, contents)).or_raise()
}

/// The cells as one CSV record, without a line ending.
#[pyfunction]
fn csv_record(cells: Vec<PyBackedStr>) -> PyResult<String> {
    speechbrain::record(cells).or_raise()
}

#[pyfunction]
fn merge_csvs(py: Python<'_>, folder: PathBuf, names: Vec<PathBuf>, merged: PathBuf) -> PyResult<()> {
    let inputs: Vec<_> = names.iter().map(|name| Path::join(&folder, name)).collect();
    py.detach(|| speechbrain::merge(&inputs, &folder.join(merged))).or_raise()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(load_csv, module)?)?;
    module.add_function(wrap_pyfunction!(expand_json, module)?)?;
    module.add_function(wrap_pyfunction!(read_json, module)?)?;
    module.add_function(wrap_pyfunction!(write_file, module)?)?;
    module.add_function(wrap_pyfunction!(csv_record, module)?)?;
    module.add_function(wrap_pyfunction!(merge_csvs, module)?)
}
