//! Batches as dicts of lists and arrays. No array is copied.

use std::sync::Arc;

use numpy::ndarray::ArrayViewMut;
use numpy::{IntoPyArray, PyArray2, PyArrayDyn, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use voxmill::loader::{Array, Batch, Elements, Padded, PooledBuffer, Side, TextBatch};

use crate::values;

/// Keeps a batch's memory out of its pool for as long as any array or tensor uses it.
#[pyclass(module = "voxmill._native.loader")]
struct Memory(PooledBuffer);

#[expect(unsafe_code, reason = "NumPy has no safe way to borrow memory from an owner")]
fn lend<'py>(
    py: Python<'py>,
    buffer: PooledBuffer,
    shape: &[usize],
) -> PyResult<Bound<'py, PyArrayDyn<f32>>> {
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

/// Adds a stream's array to `arrays`, with its lengths if it is the stream's own.
fn add_array(
    arrays: &Bound<'_, PyDict>,
    padding: &Bound<'_, PyDict>,
    name: &str,
    array: Array,
) -> PyResult<()> {
    let (py, Array { elements, shape, lengths, layout }) = (arrays.py(), array);
    match elements {
        Elements::Integers(values) => arrays.set_item(name, values.into_pyarray(py).reshape(shape)?)?,
        Elements::Bytes(values) => arrays.set_item(name, values.into_pyarray(py).reshape(shape)?)?,
        Elements::Floats(values) => {
            let values = Arc::try_unwrap(values).unwrap_or_else(|shared| shared.to_vec().into());
            arrays.set_item(name, lend(py, values, &shape)?)?;
        }
    }
    if let Some(lengths) = lengths.filter(|_| layout.suffix.is_empty()) {
        arrays.set_item(format!("{name}_lengths"), lengths.into_pyarray(py))?;
        padding.set_item(name, (1 + usize::from(layout.planes.is_some()), layout.side == Side::Left))?;
    }
    Ok(())
}

impl IntoDict for Batch {
    fn into_dict(self, py: Python<'_>) -> PyResult<Bound<'_, PyDict>> {
        let [dict, fields, arrays, padding] = [(); 4].map(|()| PyDict::new(py));
        // The stream's array is then the one owner of its memory.
        drop(self.inputs);
        let arguments = self.is_for_model.then(|| Vec::from_iter(self.streams.keys().cloned()));
        for (name, array) in self.streams {
            add_array(&arrays, &padding, &name, array)?;
        }
        match arguments {
            Some(names) => dict.set_item("names", PyTuple::new(py, names)?)?,
            None => dict.set_item("names", arrays.keys().to_tuple())?,
        }
        for (name, values) in self.fields {
            fields.set_item(name, values::from_json(py, &values.into())?)?;
        }
        dict.set_item("ids", self.ids)?;
        dict.set_item("texts", self.texts)?;
        dict.set_item("sources", self.sources.into_pyarray(py))?;
        dict.set_item("offsets", self.offsets.into_pyarray(py))?;
        dict.set_item("speeds", self.speeds.into_pyarray(py))?;
        dict.set_item("sample_rate", self.sample_rate)?;
        // Few loops look at them, so Python parses them on first use.
        dict.set_item("segments_json", serde_json::to_string(&self.segments).expect("segments are JSON"))?;
        dict.set_item("fields", fields)?;
        dict.set_item("streams", arrays)?;
        dict.set_item("padding", padding)?;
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
