//! `voxmill.lexicon.Fsa`.

use std::path::PathBuf;

use numpy::{PyArray1, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyDict;
use voxmill::lang;

use crate::error::OrRaise;
use crate::pt;

/// A k2 graph. Its arrays are read-only, and its methods return new graphs.
#[pyclass(module = "voxmill.lexicon", frozen)]
pub struct Fsa {
    fsa: lang::Fsa,
    arcs: PyOnceLock<Py<PyAny>>,
    aux_labels: PyOnceLock<Py<PyAny>>,
}

impl From<lang::Fsa> for Fsa {
    fn from(fsa: lang::Fsa) -> Self {
        Self { fsa, arcs: PyOnceLock::new(), aux_labels: PyOnceLock::new() }
    }
}

fn read_only(py: Python<'_>, values: &[i32], shape: &[usize]) -> PyResult<Py<PyAny>> {
    let array = PyArray1::from_slice(py, values).reshape(shape)?;
    array.getattr("flags")?.setattr("writeable", false)?;
    Ok(array.into_any().unbind())
}

#[pymethods]
impl Fsa {
    #[new]
    fn new(tensors: &Bound<'_, PyAny>) -> PyResult<Self> {
        lang::Fsa::from_value(pt::from_python(tensors, 0)?).map(Self::from).or_raise()
    }

    /// From the dict of `as_dict`, ours or k2's.
    #[staticmethod]
    fn from_dict(tensors: &Bound<'_, PyAny>) -> PyResult<Self> {
        Self::new(tensors)
    }

    /// Reads a file such as `L.pt`.
    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        py.detach(|| lang::Fsa::load(path)).map(Self::from).or_raise()
    }

    /// Writes a file that `k2.Fsa.from_dict(torch.load(path))` reads.
    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.fsa.save(path)).or_raise()
    }

    /// int32 `(A, 4)`: source, destination, label, and the bits of the float32 score.
    #[getter]
    fn arcs<'a, 'py>(&'a self, py: Python<'py>) -> PyResult<&'a Bound<'py, PyAny>> {
        let arcs = self.fsa.arcs();
        Ok(self.arcs.get_or_try_init(py, || read_only(py, arcs.as_flattened(), &[arcs.len(), 4]))?.bind(py))
    }

    /// int32 `(A,)`.
    #[getter]
    fn aux_labels<'a, 'py>(&'a self, py: Python<'py>) -> PyResult<&'a Bound<'py, PyAny>> {
        let labels = self.fsa.aux_labels();
        Ok(self.aux_labels.get_or_try_init(py, || read_only(py, labels, &[labels.len()]))?.bind(py))
    }

    /// int32 `(A,)`.
    #[getter]
    fn labels<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.arcs(py)?.getattr("T")?.get_item(2)
    }

    /// float32 `(A,)`.
    #[getter]
    fn scores<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.arcs(py)?.call_method1("view", ("float32",))?.getattr("T")?.get_item(3)
    }

    /// The graph with labels and auxiliary labels swapped.
    fn invert(&self, py: Python<'_>) -> Self {
        py.detach(|| self.fsa.clone().invert()).into()
    }

    /// The graph with each state's arcs sorted stably by label (-1 last), then destination.
    fn arc_sort(&self, py: Python<'_>) -> Self {
        py.detach(|| self.fsa.clone().arc_sort()).into()
    }

    /// `arcs`, `aux_labels` and any other attributes, as new NumPy arrays.
    fn as_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        pt::to_python(py, &self.fsa.to_value())
    }

    /// The graph as a `k2.Fsa`.
    fn to_k2<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let (k2, torch, tensors) = (py.import("k2")?, py.import("torch")?, PyDict::new(py));
        for (name, value) in self.as_dict(py)?.cast::<PyDict>()? {
            tensors.set_item(
                name,
                if value.hasattr("dtype")? { torch.call_method1("from_numpy", (value,))? } else { value },
            )?;
        }
        k2.getattr("Fsa")?.call_method1("from_dict", (tensors,))
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>,)> {
        Ok((self.as_dict(py)?,))
    }
}
