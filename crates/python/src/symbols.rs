//! `voxmill.lexicon.SymbolTable`.

use std::path::PathBuf;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyString;
use voxmill::base::atomic;
use voxmill::{Error, lang};

use crate::error::OrRaise;

/// Symbols and their ids. Either looks up the other.
#[pyclass(module = "voxmill.lexicon", eq, mapping)]
#[derive(PartialEq)]
pub struct SymbolTable(pub lang::SymbolTable);

impl SymbolTable {
    fn find<'py>(&self, key: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
        match key.cast::<PyString>() {
            Ok(symbol) => self.0.id(symbol.to_str()?).map(|id| id.into_bound_py_any(key.py())),
            Err(_) => key
                .extract()
                .ok()
                .and_then(|id| self.0.symbol(id))
                .map(|symbol| symbol.into_bound_py_any(key.py())),
        }
        .transpose()
    }
}

#[pymethods]
impl SymbolTable {
    #[new]
    #[pyo3(signature = (text=""))]
    fn new(text: &str) -> PyResult<Self> {
        lang::SymbolTable::parse(text).map(Self).or_raise()
    }

    /// Reads lines of `symbol id`.
    #[staticmethod]
    #[pyo3(name = "from_str")]
    fn parse(s: &str) -> PyResult<Self> {
        Self::new(s)
    }

    /// Reads a file of such lines.
    #[staticmethod]
    fn from_file(py: Python<'_>, filename: PathBuf) -> PyResult<Self> {
        py.detach(|| lang::SymbolTable::read(filename)).map(Self).or_raise()
    }

    /// The lines, in id order.
    fn to_str(&self) -> String {
        self.0.to_text()
    }

    /// Writes the lines, in id order.
    fn to_file(&self, filename: PathBuf) -> PyResult<()> {
        atomic::write(filename, self.0.to_text()).or_raise()
    }

    /// The symbol's id. A new symbol gets `index`, or else the largest id plus one.
    #[pyo3(signature = (symbol, index=None))]
    fn add(&mut self, symbol: &str, index: Option<i32>) -> PyResult<i32> {
        self.0.add(symbol, index).or_raise()
    }

    /// The same as `table[k]`.
    fn get<'py>(&self, k: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        self.__getitem__(k)
    }

    /// Sorted by text.
    #[getter]
    fn symbols(&self) -> Vec<&str> {
        self.0.symbols()
    }

    /// Ascending.
    #[getter]
    fn ids(&self) -> Vec<i32> {
        self.0.entries().into_iter().map(|(id, _)| id).collect()
    }

    fn __getitem__<'py>(&self, key: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        self.find(key)?.ok_or_else(|| Error::lookup(format!("{key:?} is not in the symbol table"))).or_raise()
    }

    fn __contains__(&self, key: &Bound<'_, PyAny>) -> PyResult<bool> {
        Ok(self.find(key)?.is_some())
    }

    fn __len__(&self) -> usize {
        self.0.size()
    }

    fn __getnewargs__(&self) -> (String,) {
        (self.0.to_text(),)
    }
}
