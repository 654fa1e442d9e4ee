//! The native half of `voxmill.pt`: `torch.save` files, with NumPy arrays for tensors.

use std::path::PathBuf;

use numpy::PyArray1;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use voxmill::Error;
use voxmill::formats::torch::{self, Dtype, Tensor, Value};

use crate::error::{OrRaise, to_exception};

const MAX_DEPTH: usize = 64;

pub fn to_python<'py>(py: Python<'py>, value: &Value) -> PyResult<Bound<'py, PyAny>> {
    let all = |items: &[Value]| items.iter().map(|item| to_python(py, item)).collect::<PyResult<Vec<_>>>();
    match value {
        Value::None => Ok(py.None().into_bound(py)),
        Value::Bool(flag) => flag.into_bound_py_any(py),
        Value::Int(number) => number.into_bound_py_any(py),
        Value::Float(number) => number.into_bound_py_any(py),
        Value::Str(text) => text.into_bound_py_any(py),
        Value::Tensor(tensor) => PyArray1::from_slice(py, tensor.bytes())
            .call_method1("view", (tensor.dtype().name,))?
            .call_method1("reshape", (tensor.shape(),)),
        Value::Tuple(items) => PyTuple::new(py, all(items)?)?.into_bound_py_any(py),
        Value::List(items) => all(items)?.into_bound_py_any(py),
        Value::Dict(pairs) => {
            let dict = PyDict::new(py);
            pairs
                .iter()
                .try_for_each(|(key, item)| dict.set_item(to_python(py, key)?, to_python(py, item)?))?;
            Ok(dict.into_any())
        }
    }
}

fn to_tensor(object: &Bound<'_, PyAny>) -> PyResult<Tensor> {
    let array = object.py().import("voxmill._tensors")?.call_method1("to_numpy", (object,))?;
    let name = array.getattr("dtype")?.to_string();
    let dtype = Dtype::ALL.into_iter().find(|dtype| dtype.name == name);
    let dtype = dtype.ok_or_else(|| {
        to_exception(Error::unsupported(format!("{} ({name}) cannot be saved", object.get_type())))
    })?;
    Tensor::from_bytes(
        dtype,
        array.getattr("shape")?.extract()?,
        array.call_method0("tobytes")?.extract::<&[u8]>()?.to_vec(),
    )
    .or_raise()
}

pub fn from_python(object: &Bound<'_, PyAny>, depth: usize) -> PyResult<Value> {
    let items =
        || object.try_iter()?.map(|item| from_python(&item?, depth + 1)).collect::<PyResult<Vec<_>>>();
    Ok(if depth > MAX_DEPTH {
        return Err(to_exception(Error::limit(format!("containers are nested over {MAX_DEPTH} deep"))));
    } else if object.is_none() {
        Value::None
    } else if object.is_instance_of::<PyBool>() {
        Value::Bool(object.extract()?)
    } else if object.is_instance_of::<PyInt>() {
        Value::Int(object.extract()?)
    } else if object.is_instance_of::<PyFloat>() {
        Value::Float(object.extract()?)
    } else if object.is_instance_of::<PyString>() {
        Value::Str(object.extract()?)
    } else if object.is_instance_of::<PyTuple>() {
        Value::Tuple(items()?)
    } else if object.is_instance_of::<PyList>() {
        Value::List(items()?)
    } else if let Ok(dict) = object.cast::<PyDict>() {
        let pairs = dict
            .iter()
            .map(|(key, item)| Ok((from_python(&key, depth + 1)?, from_python(&item, depth + 1)?)));
        Value::Dict(pairs.collect::<PyResult<_>>()?)
    } else {
        Value::Tensor(to_tensor(object)?)
    })
}

/// Reads a `torch.save` file, executing nothing. Tensors come as NumPy arrays.
#[pyfunction]
fn load(py: Python<'_>, path: PathBuf) -> PyResult<Bound<'_, PyAny>> {
    to_python(py, &py.detach(|| torch::load(path)).or_raise()?)
}

/// Writes arrays, tensors, numbers, strings, and lists, tuples and dicts of those, for `torch.load`.
#[pyfunction]
fn save(obj: &Bound<'_, PyAny>, path: PathBuf) -> PyResult<()> {
    let value = from_python(obj, 0)?;
    obj.py().detach(|| torch::save(path, &value)).or_raise()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(load, module)?)?;
    module.add_function(wrap_pyfunction!(save, module)?)
}
