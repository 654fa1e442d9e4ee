//! Batches as dicts of lists and arrays. No array is copied.

use numpy::ndarray::ArrayViewMut;
use numpy::{IntoPyArray, PyArray2, PyArrayDyn, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use voxmill::loader::{Batch, Buffer, Padded, TextBatch};

use crate::values;

/// Keeps a batch's memory out of its pool for as long as any array or tensor uses it.
#[pyclass(module = "voxmill._native.loader")]
struct Memory(Buffer);

#[expect(unsafe_code, reason = "NumPy has no safe way to borrow memory from an owner")]
fn lend<'py>(py: Python<'py>, buffer: Buffer, shape: &[usize]) -> PyResult<Bound<'py, PyArrayDyn<f32>>> {
    let owner = Bound::new(py, Memory(buffer))?;
    let mut memory = owner.borrow_mut();
    let view = ArrayViewMut::from_shape(shape, &mut memory.0).expect("a batch's shape is that of its inputs");
    // SAFETY: the array holds `owner`, which has no methods, so nothing moves, frees or reads the
    // buffer while the array lives.
    Ok(unsafe { PyArrayDyn::borrow_from_array(&view, owner.clone().into_any()) })
}

fn matrix<'py>(py: Python<'py>, padded: &mut Padded) -> PyResult<Bound<'py, PyArray2<i64>>> {
    std::mem::take(&mut padded.values).into_pyarray(py).reshape([padded.lengths.len(), padded.width])
}

pub trait IntoDict {
    fn into_dict(self, py: Python<'_>) -> PyResult<Bound<'_, PyDict>>;
}

impl IntoDict for Batch {
    fn into_dict(self, py: Python<'_>) -> PyResult<Bound<'_, PyDict>> {
        let (dict, fields) = (PyDict::new(py), PyDict::new(py));
        dict.set_item("ids", self.ids)?;
        dict.set_item("texts", self.texts)?;
        dict.set_item("sources", self.sources.into_pyarray(py))?;
        dict.set_item("inputs", lend(py, self.inputs, &self.input_shape)?)?;
        dict.set_item("input_lengths", self.input_lengths.into_pyarray(py))?;
        if let Some(mut tokens) = self.tokens {
            dict.set_item("tokens", matrix(py, &mut tokens)?)?;
            dict.set_item("token_lengths", tokens.lengths.into_pyarray(py))?;
        }
        if let Some((mut bos, mut eos)) = self.tokens_bos_eos {
            dict.set_item("tokens_bos", matrix(py, &mut bos)?)?;
            dict.set_item("tokens_eos", matrix(py, &mut eos)?)?;
        }
        if let Some(mut alignments) = self.alignments {
            dict.set_item("alignments", matrix(py, &mut alignments)?)?;
        }
        for (name, values) in self.fields {
            fields.set_item(name, values::from_json(py, &values.into())?)?;
        }
        dict.set_item("fields", fields)?;
        Ok(dict)
    }
}

impl IntoDict for TextBatch {
    fn into_dict(mut self, py: Python<'_>) -> PyResult<Bound<'_, PyDict>> {
        let dict = PyDict::new(py);
        dict.set_item("ids", values::from_json(py, &self.ids.into())?)?;
        dict.set_item("sources", self.sources.into_pyarray(py))?;
        dict.set_item("inputs", matrix(py, &mut self.inputs)?)?;
        dict.set_item("targets", matrix(py, &mut self.targets)?)?;
        dict.set_item("lengths", self.inputs.lengths.into_pyarray(py))?;
        Ok(dict)
    }
}
