//! The native half of `voxmill.dataio`.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyDict, PyFloat, PyList, PyString};
use voxmill::Error;
use voxmill::base::{atomic, text_file};
use voxmill::formats::speechbrain::{self, Records};

use crate::error::{OrRaise, to_exception};

const ROWS_BETWEEN_SIGNAL_CHECKS: u64 = 1 << 14;

/// A column that rows keep.
struct Column<'py, 'a> {
    index: usize,
    name: Bound<'py, PyString>,
    is_duration: bool,
    /// The cell above and its object, which neighbours such as a speaker's rows share.
    above: Option<(Cow<'a, str>, Bound<'py, PyAny>)>,
}

/// The string forms of the replacements, fetched as cells name them.
struct Replacements<'py> {
    mapping: Bound<'py, PyAny>,
    known: HashMap<String, String>,
}

impl Replacements<'_> {
    fn append(&mut self, name: &str, out: &mut String, fail: &impl Fn(Error) -> PyErr) -> PyResult<()> {
        if let Some(value) = self.known.get(name) {
            out.push_str(value);
            return Ok(());
        }
        let value = self.mapping.get_item(name).map_err(|error| {
            match error.is_instance_of::<PyKeyError>(self.mapping.py()) {
                true => fail(
                    Error::lookup(format!("${name} has no replacement"))
                        .with_remedy(format!("add {name:?} to replacements")),
                ),
                false => error,
            }
        })?;
        self.known.insert(name.to_owned(), value.str()?.extract()?);
        self.append(name, out, fail)
    }
}

/// The line of the first record whose cell in `column` is `id`.
fn line_of(text: &str, column: usize, id: &str) -> u64 {
    let (mut records, mut cells) = (Records::new(text), Vec::new());
    let mut lines =
        std::iter::from_fn(|| Some((records.read(&mut cells).ok()??, cells[column] == id))).skip(1);
    lines.find(|&(_, found)| found).map_or(0, |(line, _)| line)
}

#[pyfunction]
fn load_csv<'py>(path: PathBuf, replacements: Bound<'py, PyAny>) -> PyResult<Bound<'py, PyDict>> {
    let py = replacements.py();
    let text = py.detach(|| text_file::read(&path, None)).or_raise()?;
    let mut records = Records::new(&text);
    let mut read = |cells: &mut _| records.read(cells).map_err(|error| to_exception(error.in_file(&path)));
    let (mut header, mut cells) = (Vec::new(), Vec::new());
    let header_line = read(&mut header)?.unwrap_or(1);
    let last: HashMap<&str, usize> =
        header.iter().enumerate().map(|(index, name)| (&**name, index)).collect();
    // Copying a dict that has the keys spares each row from growing its own.
    let (rows, blank, mut columns) = (PyDict::new(py), PyDict::new(py), Vec::new());
    for name in &header {
        if name != "ID" && !blank.contains(name)? {
            let (index, is_duration, name) = (last[&**name], name == "duration", PyString::intern(py, name));
            blank.set_item(&name, py.None())?;
            columns.push(Column { index, name, is_duration, above: None });
        }
    }
    let (id_column, mut replacements) =
        (last.get("ID"), Replacements { mapping: replacements, known: HashMap::new() });
    while let Some(line) = read(&mut cells)? {
        let fail = |error: Error| to_exception(error.in_file(&path).at_line(line));
        let &id_column = id_column.ok_or_else(|| fail(no_id(&header).at_line(header_line)))?;
        if cells.len() != header.len() {
            return Err(fail(
                Error::malformed(format!("{} fields, but the header has {}", cells.len(), header.len()))
                    .with_remedy("complete the row, or put quotes around a cell that holds a comma"),
            ));
        }
        let row = blank.copy()?;
        for column in &mut columns {
            let cell = std::mem::take(&mut cells[column.index]);
            if column.above.as_ref().is_none_or(|(above, _)| *above != cell) {
                let expanded = speechbrain::expand(&cell, |name, out| replacements.append(name, out, &fail))?;
                let text = expanded.as_deref().unwrap_or(&cell);
                let value = if column.is_duration {
                    let seconds = text_file::trim(text).parse();
                    let not_a_number =
                        |_| fail(Error::malformed(format!("the duration {text:?} is not a number")));
                    PyFloat::new(py, seconds.map_err(not_a_number)?).into_any()
                } else {
                    PyString::new(py, text).into_any()
                };
                column.above = Some((cell, value));
            }
            row.set_item(&column.name, column.above.as_ref().map(|(_, value)| value))?;
        }
        let (id, before) = (&*cells[id_column], rows.len());
        rows.set_item(id, row)?;
        if rows.len() == before {
            return Err(fail(Error::malformed(format!(
                "the id {id:?} is also on line {}",
                line_of(&text, id_column, id)
            ))));
        }
        if line % ROWS_BETWEEN_SIGNAL_CHECKS == 0 {
            py.check_signals()?;
        }
    }
    Ok(rows)
}

fn no_id(header: &[Cow<'_, str>]) -> Error {
    Error::lookup(format!("no column is called ID; the first line has {header:?}")).with_remedy(
        "start with a comma-separated header, or use voxmill.Manifest.read, which finds the dialect",
    )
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
fn csv_record(cells: Vec<PyBackedStr>) -> String {
    let mut record = String::new();
    for cell in cells {
        speechbrain::write_cell(&cell, &mut record);
        record.push(',');
    }
    record.pop();
    record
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
