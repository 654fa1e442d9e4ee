//! Plain Python values to and from serde: keywords into options, and reports into dicts.

use std::path::PathBuf;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use voxmill::Error;

use crate::error::{OrRaise, to_exception};

const MAX_DEPTH: usize = 64;

/// Fills an options struct from `**keywords`.
pub fn options<T: DeserializeOwned>(keywords: Option<&Bound<'_, PyDict>>) -> PyResult<T> {
    let given = keywords.map(|keywords| to_map(keywords, 0)).transpose()?;
    voxmill::base::options::from_map(given.unwrap_or_default()).or_raise()
}

/// Fills an options struct from those of `**keywords` that it has, and removes them. The last of
/// a function's structs goes through [`options`], which refuses what is left over.
pub fn take<T: DeserializeOwned + Default + Serialize>(keywords: Option<&Bound<'_, PyDict>>) -> PyResult<T> {
    let Some(keywords) = keywords else { return Ok(T::default()) };
    let (own, defaults) =
        (PyDict::new(keywords.py()), serde_json::to_value(T::default()).unwrap_or_default());
    for name in defaults.as_object().into_iter().flat_map(Map::keys) {
        let spelt = if name == "from" && !keywords.contains(name)? { "from_" } else { name };
        if let Some(value) = keywords.get_item(spelt)? {
            own.set_item(name, value)?;
            keywords.del_item(spelt)?;
        }
    }
    options(Some(&own))
}

fn to_map(dict: &Bound<'_, PyDict>, depth: usize) -> PyResult<Map<String, Value>> {
    dict.iter().map(|(key, value)| Ok((key.extract()?, to_json(&value, depth + 1)?))).collect()
}

pub fn to_json(value: &Bound<'_, PyAny>, depth: usize) -> PyResult<Value> {
    let refuse = || to_exception(Error::usage(format!("{value:?} cannot be the value of an option")));
    Ok(if depth > MAX_DEPTH {
        return Err(refuse());
    } else if value.is_none() {
        Value::Null
    } else if value.is_instance_of::<PyBool>() {
        value.is_truthy()?.into()
    } else if value.is_instance_of::<PyInt>() {
        value.extract::<i64>().map(Value::from).or_else(|_| value.extract::<u64>().map(Value::from))?
    } else if value.is_instance_of::<PyFloat>() {
        serde_json::Number::from_f64(value.extract()?).ok_or_else(refuse)?.into()
    } else if value.is_instance_of::<PyString>() {
        value.extract::<String>()?.into()
    } else if let Ok(dict) = value.cast::<PyDict>() {
        to_map(dict, depth)?.into()
    } else if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
        value.try_iter()?.map(|item| to_json(&item?, depth + 1)).collect::<PyResult<_>>()?
    } else if value.hasattr("tolist")? {
        to_json(&value.call_method0("tolist")?, depth + 1)?
    } else {
        let path: PathBuf = value.extract().map_err(|_| refuse())?;
        path.to_str().ok_or_else(refuse)?.into()
    })
}

/// A report as dicts, lists and scalars.
pub fn to_python<'py>(py: Python<'py>, report: &impl Serialize) -> PyResult<Bound<'py, PyAny>> {
    from_json(py, &serde_json::to_value(report).map_err(Error::unsupported).or_raise()?)
}

pub fn from_json<'py>(py: Python<'py>, value: &Value) -> PyResult<Bound<'py, PyAny>> {
    match value {
        Value::Null => Ok(py.None().into_bound(py)),
        Value::Bool(flag) => flag.into_bound_py_any(py),
        Value::Number(number) => match number.as_i128() {
            Some(integer) => integer.into_bound_py_any(py),
            None => number.as_f64().into_bound_py_any(py),
        },
        Value::String(text) => text.into_bound_py_any(py),
        Value::Array(items) => {
            items.iter().map(|item| from_json(py, item)).collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
        }
        Value::Object(entries) => {
            let dict = PyDict::new(py);
            entries.iter().try_for_each(|(key, item)| dict.set_item(key, from_json(py, item)?))?;
            Ok(dict.into_any())
        }
    }
}
