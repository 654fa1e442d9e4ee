//! Python's dicts and Arrow's streams, as rows for a manifest.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::{
    PyBool, PyByteArray, PyBytes, PyCapsule, PyFloat, PyInt, PyList, PyMapping, PyMemoryView, PyString,
    PyTuple,
};
use voxmill::Error;
use voxmill::corpus::{self, Cell, FFI_ArrowArrayStream, JSON_MEMBER, Record, RecordBatch, Value};

use crate::error::{OrRaise, to_exception};

const MAX_DEPTH: usize = 64;

/// All batches of an object that has `__arrow_c_stream__`.
#[expect(unsafe_code, reason = "Arrow's C stream interface hands over a pointer")]
pub fn batches(table: &Bound<'_, PyAny>) -> PyResult<Vec<RecordBatch>> {
    let capsule = table.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
    let pointer = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
    // SAFETY: by the protocol, a capsule of this name holds a stream. Moving it out leaves a released
    // one, which the capsule's destructor passes over.
    let stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer.as_ptr().cast()) };
    table.py().detach(|| corpus::batches_of(stream)).or_raise()
}

/// The fields of a mapping. `place` says, in an error, where it came from.
pub fn record(row: &Bound<'_, PyAny>, place: impl Fn(Error) -> Error) -> PyResult<Record<'static>> {
    let refuse = |message: String| to_exception(place(Error::unsupported(message)));
    let Ok(row) = row.cast::<PyMapping>() else {
        return Err(refuse(format!("expected a dict of fields, not {}", row.get_type().name()?)));
    };
    let field = |item: Bound<'_, PyAny>| {
        let (name, value): (Bound<'_, PyAny>, Bound<'_, PyAny>) = item.extract()?;
        let name: String =
            name.extract().map_err(|_| refuse(format!("the field {name:?} has no string for a name")))?;
        let cell = cell(&value, &|part| refuse(format!("the field {name} cannot hold {part}")))?;
        Ok((name.into(), cell))
    };
    row.items()?.iter().map(field).collect()
}

type Refusal<'a> = &'a dyn Fn(String) -> PyErr;

fn bytes_of(value: &Bound<'_, PyAny>) -> PyResult<Option<Vec<u8>>> {
    if let Ok(bytes) = value.cast::<PyBytes>() {
        return Ok(Some(bytes.as_bytes().to_vec()));
    }
    let is_buffer = value.is_instance_of::<PyByteArray>() || value.is_instance_of::<PyMemoryView>();
    if is_buffer { bytes_of(&value.py().get_type::<PyBytes>().call1((value,))?) } else { Ok(None) }
}

fn cell(value: &Bound<'_, PyAny>, refuse: Refusal<'_>) -> PyResult<Cell<'static>> {
    if let Ok(text) = value.cast::<PyString>() {
        return Ok(Cell::Value(Value::Text(text.to_cow()?.into_owned().into())));
    } else if let Some(bytes) = bytes_of(value)? {
        return Ok(Cell::Audio { bytes: bytes.into(), name: None });
    } else if let Ok(clip) = value.cast::<pyo3::types::PyDict>()
        && let Some(bytes) = clip.get_item("bytes")?
        && let Some(bytes) = bytes_of(&bytes)?
    {
        let name =
            clip.get_item("path")?.map(|path| path.extract::<Option<PathBuf>>()).transpose()?.flatten();
        return Ok(Cell::Audio { bytes: bytes.into(), name: name.map(|name| name.display().to_string()) });
    }
    let mut json = String::new();
    write_json(value, 0, &mut json, refuse)?;
    Ok(Cell::Value(match serde_json::from_str::<String>(if json.starts_with('"') { &json } else { "" }) {
        Ok(text) => Value::Text(text.into()),
        Err(_) => Value::Json(json.into()),
    }))
}

/// Appends `value` as JSON. NaN and pandas' other missing values are `null`.
fn write_json(value: &Bound<'_, PyAny>, depth: usize, out: &mut String, refuse: Refusal<'_>) -> PyResult<()> {
    let as_if = |other: Bound<'_, PyAny>, out: &mut String| write_json(&other, depth + 1, out, refuse);
    if depth > MAX_DEPTH {
        return Err(refuse(format!("values that nest over {MAX_DEPTH} deep")));
    } else if value.is_none() {
        *out += "null";
    } else if let Ok(text) = value.cast::<PyString>() {
        *out += &serde_json::Value::from(text.to_cow()?).to_string();
    } else if let Ok(flag) = value.cast::<PyBool>() {
        *out += if flag.is_true() { "true" } else { "false" };
    } else if value.is_instance_of::<PyInt>() {
        *out += &value.extract::<i128>().map_err(|_| refuse(format!("{value}")))?.to_string();
    } else if let Ok(number) = value.cast::<PyFloat>() {
        match number.value() {
            number if number.is_nan() => *out += "null",
            number => corpus::write_float(number, out),
        }
    } else if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
        out.push('[');
        for (index, item) in value.try_iter()?.enumerate() {
            *out += if index > 0 { "," } else { "" };
            as_if(item?, out)?;
        }
        out.push(']');
    } else if let Ok(mapping) = value.cast::<PyMapping>() {
        if mapping.len()? == 1 && mapping.contains(JSON_MEMBER)? {
            return as_if(
                value.py().import("json")?.call_method1("loads", (mapping.get_item(JSON_MEMBER)?,))?,
                out,
            );
        }
        out.push('{');
        for (index, item) in mapping.items()?.iter().enumerate() {
            *out += if index > 0 { "," } else { "" };
            as_if(item.get_item(0)?.str()?.into_any(), out)?;
            out.push(':');
            as_if(item.get_item(1)?, out)?;
        }
        out.push('}');
    } else if ["NAType", "NaTType"].contains(&&*value.get_type().name()?.to_cow()?) {
        *out += "null";
    } else {
        // NumPy's and torch's values, paths, dates, lengths of time, and decimals.
        let mut methods = ["tolist", "__fspath__", "isoformat", "total_seconds", "__float__"].into_iter();
        let Some(method) = methods.find(|method| value.hasattr(*method).unwrap_or(false)) else {
            return Err(refuse(format!("a value of the type {}", value.get_type().name()?)));
        };
        as_if(value.call_method0(method)?, out)?;
    }
    Ok(())
}
