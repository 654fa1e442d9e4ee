//! Plain Python values to and from serde: keywords into options, and reports into dicts.

use std::path::PathBuf;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyMapping, PyString, PyTuple};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use voxmill::Error;
use voxmill::base::option;

use crate::error::{OrRaise, to_exception};

const MAX_DEPTH: usize = 64;

/// Fills an options struct from `**keywords`.
pub fn options<T: DeserializeOwned>(keywords: Option<&Bound<'_, PyDict>>) -> PyResult<T> {
    let mut given = Map::new();
    for (keyword, value) in keywords.into_iter().flatten() {
        let name: String = keyword.extract()?;
        let refuse = |part: &Bound<'_, PyAny>| {
            to_exception(Error::usage(format!("{}{value:?}: an option cannot hold {part:?}", option(&name))))
        };
        let value = convert(&value, 1, &refuse)?;
        given.insert(name, value);
    }
    voxmill::base::options::from_map(given).or_raise()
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

pub fn to_json(value: &Bound<'_, PyAny>, depth: usize) -> PyResult<Value> {
    convert(value, depth, &|part| to_exception(Error::usage(format!("{part:?} is not a value of JSON"))))
}

/// `value` as JSON. `refusal` makes the exception for a part of it that JSON cannot hold.
fn convert(
    value: &Bound<'_, PyAny>,
    depth: usize,
    refusal: &dyn Fn(&Bound<'_, PyAny>) -> PyErr,
) -> PyResult<Value> {
    let refuse = || refusal(value);
    let inner = |part: Bound<'_, PyAny>| convert(&part, depth + 1, refusal);
    Ok(if depth > MAX_DEPTH {
        return Err(refuse());
    } else if value.is_none() {
        Value::Null
    } else if value.is_instance_of::<PyBool>() {
        value.is_truthy()?.into()
    } else if value.is_instance_of::<PyInt>() {
        let unsigned = |_| value.extract::<u64>().map(Value::from).map_err(|_| refuse());
        value.extract::<i64>().map(Value::from).or_else(unsigned)?
    } else if value.is_instance_of::<PyFloat>() {
        serde_json::Number::from_f64(value.extract()?).ok_or_else(refuse)?.into()
    } else if value.is_instance_of::<PyString>() {
        value.extract::<String>()?.into()
    } else if let Ok(mapping) = value.cast::<PyMapping>() {
        let entry = |item: Bound<'_, PyAny>| {
            let key = item.get_item(0)?;
            Ok((key.extract().map_err(|_| refusal(&key))?, inner(item.get_item(1)?)?))
        };
        mapping.items()?.iter().map(entry).collect::<PyResult<Map<String, Value>>>()?.into()
    } else if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
        value.try_iter()?.map(|item| inner(item?)).collect::<PyResult<_>>()?
    } else if value.hasattr("tolist")? {
        inner(value.call_method0("tolist")?)?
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
