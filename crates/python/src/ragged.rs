//! `voxmill.Ragged`: rows of int32, of unequal length.

use numpy::{IntoPyArray, PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyInt, PyList, PySlice, PyTuple, PyType};
use voxmill::Error;

use crate::error::{OrRaise, to_exception};

/// Rows of int32, of unequal length: flat `values`, and the `offsets` where the rows start.
#[pyclass(module = "voxmill", frozen, sequence)]
pub struct Ragged {
    pub rows: voxmill::Ragged<i32>,
    values: PyOnceLock<Py<PyArray1<i32>>>,
    offsets: PyOnceLock<Py<PyArray1<i32>>>,
}

impl From<voxmill::Ragged<i32>> for Ragged {
    fn from(rows: voxmill::Ragged<i32>) -> Self {
        Self { rows, values: PyOnceLock::new(), offsets: PyOnceLock::new() }
    }
}

/// Any sequence, array or tensor of integers.
pub fn integers(sequence: &Bound<'_, PyAny>) -> PyResult<Vec<i32>> {
    if sequence.is_instance_of::<PyList>() || !sequence.hasattr("tolist")? {
        return sequence.try_iter()?.map(|item| item?.extract()).collect();
    }
    match sequence.extract::<PyReadonlyArray1<i32>>() {
        Ok(array) => Ok(array.as_array().to_vec()),
        Err(_) => sequence.call_method0("tolist")?.extract(),
    }
}

/// The rows that a list, array or tensor picks of `len`: its integers, or where its booleans are true.
pub fn picks(index: &Bound<'_, PyAny>, len: usize) -> PyResult<Vec<isize>> {
    let items = if index.hasattr("tolist")? { &index.call_method0("tolist")? } else { index };
    let items = items.try_iter()?.collect::<PyResult<Vec<_>>>()?;
    if items.first().is_none_or(|first| first.extract::<bool>().is_err()) {
        return items.iter().map(|item| item.extract()).collect();
    }
    if items.len() != len {
        return Err(PyIndexError::new_err(format!("the mask has {} items, for {len} rows", items.len())));
    }
    let mask = items.iter().map(|item| item.extract()).collect::<PyResult<Vec<bool>>>()?;
    Ok((0..).zip(mask).filter_map(|(row, kept)| kept.then_some(row)).collect())
}

impl Ragged {
    fn row(&self, index: isize) -> PyResult<&[i32]> {
        let len = self.rows.len();
        let found = usize::try_from(index).ok().filter(|&index| index < len);
        found
            .map(|index| self.rows.row(index))
            .ok_or_else(|| PyIndexError::new_err(format!("no such row: there are {len}")))
    }

    /// As k2 has it, -1 picks an empty row.
    fn pick(&self, index: isize) -> PyResult<&[i32]> {
        if index == -1 { Ok(&[]) } else { self.row(index) }
    }
}

#[pymethods]
impl Ragged {
    /// From a list of rows, or from flat values and their offsets.
    #[new]
    #[pyo3(signature = (values, offsets=None))]
    fn new(values: &Bound<'_, PyAny>, offsets: Option<&Bound<'_, PyAny>>) -> PyResult<Self> {
        let Some(offsets) = offsets else {
            return values
                .try_iter()?
                .map(|row| integers(&row?))
                .collect::<PyResult<voxmill::Ragged<_>>>()
                .map(Self::from);
        };
        let offsets = integers(offsets)?.into_iter().map(|offset| offset as usize).collect();
        voxmill::Ragged::from_parts(offsets, integers(values)?).map(Self::from).or_raise()
    }

    /// All rows, end to end.
    #[getter]
    fn values(&self, py: Python<'_>) -> &Py<PyArray1<i32>> {
        self.values.get_or_init(py, || PyArray1::from_slice(py, self.rows.values()).unbind())
    }

    /// Where each row starts, and where the last one ends.
    #[getter]
    fn offsets(&self, py: Python<'_>) -> PyResult<&Py<PyArray1<i32>>> {
        if i32::try_from(self.rows.values().len()).is_err() {
            return Err(to_exception(
                Error::limit("too many values for int32 offsets").with_remedy("use smaller batches"),
            ));
        }
        let offsets = self.rows.offsets().iter().map(|&offset| offset as i32);
        Ok(self.offsets.get_or_init(py, || PyArray1::from_iter(py, offsets).unbind()))
    }

    /// A list of lists.
    fn tolist<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        // Ids recur, so rows share one object for each small value.
        let mut shared = vec![None; self.rows.values().len().min(1 << 18)];
        let mut object = |value: i32| match shared.get_mut(value as usize) {
            Some(slot) => Bound::clone(slot.get_or_insert_with(|| PyInt::new(py, value))),
            None => PyInt::new(py, value),
        };
        let rows = self.rows.rows().map(|row| PyList::new(py, row.iter().map(|&value| object(value))));
        PyList::new(py, rows.collect::<PyResult<Vec<_>>>()?)
    }

    /// An int32 matrix as wide as the longest row, with `value` after the end of the others.
    #[pyo3(signature = (value=0))]
    fn pad<'py>(&self, py: Python<'py>, value: i32) -> PyResult<Bound<'py, PyArray2<i32>>> {
        let (matrix, width) = self.rows.pad(value);
        matrix.into_pyarray(py).reshape([self.rows.len(), width])
    }

    /// The same rows as a `k2.RaggedTensor`.
    fn to_k2<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let (k2, torch) = (py.import("k2")?, py.import("torch")?);
        let tensor = |array| torch.call_method1("tensor", (array,));
        let shape = (tensor(self.offsets(py)?)?, py.None(), self.rows.values().len());
        let shape = k2.getattr("ragged")?.call_method1("create_ragged_shape2", shape)?;
        k2.call_method1("RaggedTensor", (shape, tensor(self.values(py))?))
    }

    fn __len__(&self) -> usize {
        self.rows.len()
    }

    /// An integer gives that row. A slice, a list or a mask picks rows. A `Ragged` joins, for each of its
    /// rows, the rows that it picks.
    fn __getitem__<'py>(&self, index: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (py, len) = (index.py(), self.rows.len() as isize);
        let mut picked = voxmill::Ragged::default();
        if let Ok(groups) = index.cast::<Self>() {
            for group in groups.get().rows.rows() {
                let append = |values: &mut Vec<i32>, &index: &i32| {
                    self.pick(index as isize).map(|row| values.extend(row))
                };
                picked.push_with(|values| group.iter().try_for_each(|index| append(values, index)))?;
            }
        } else if let Ok(slice) = index.cast::<PySlice>() {
            let range = slice.indices(len)?;
            for step in 0..range.slicelength as isize {
                picked.push(self.row(range.start + step * range.step)?.iter().copied());
            }
        } else if index.len().is_ok() {
            for index in picks(index, self.rows.len())? {
                picked.push(self.pick(index)?.iter().copied());
            }
        } else {
            let index: isize = index.extract()?;
            return Ok(
                PyArray1::from_slice(py, self.row(if index < 0 { index + len } else { index })?).into_any()
            );
        }
        Self::from(picked).into_bound_py_any(py)
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(PyList::new(py, self.rows.rows().map(|row| PyArray1::from_slice(py, row)))?.try_iter()?.into_any())
    }

    fn __eq__(&self, other: &Self) -> bool {
        self.rows == other.rows
    }

    fn __repr__(&self) -> String {
        match self.rows.len() + self.rows.values().len() {
            ..=200 => format!("Ragged({:?})", self.rows.rows().collect::<Vec<_>>()),
            _ => format!("<Ragged of {} rows and {} values>", self.rows.len(), self.rows.values().len()),
        }
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyType>, Bound<'py, PyTuple>)> {
        Ok((py.get_type::<Self>(), PyTuple::new(py, [self.values(py), self.offsets(py)?])?))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Ragged>()
}
