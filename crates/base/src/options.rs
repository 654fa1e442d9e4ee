//! Fills an options struct from the values that a user actually gave.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use serde_path_to_error::Segment;

use crate::{Error, Result, option};

/// Flags and Python keywords both arrive here. The error shows the option at fault, with its value.
pub fn from_map<T: DeserializeOwned>(given: Map<String, Value>) -> Result<T> {
    let given = Value::Object(given);
    serde_path_to_error::deserialize(&given).map_err(|error| {
        let mut keys = error.path().iter().map(|segment| match segment {
            Segment::Map { key } | Segment::Enum { variant: key } => Some(&**key),
            _ => None,
        });
        // A rule between several options has no path, and names them itself.
        let Some(name) = keys.next().flatten() else { return Error::usage(error.inner()) };
        let inner_keys: Vec<&str> = keys.map_while(|key| key).collect();
        let shown = option(name).set(only(&given[name], &inner_keys));
        Error::usage(format!("{shown}: {}", in_plain_words(&error.inner().to_string())))
    })
}

/// `message`, with the Rust type that it ends with said in words.
fn in_plain_words(message: &str) -> String {
    match message.rsplit_once("expected ") {
        Some((start, "f32" | "f64")) => format!("{start}expected a number"),
        Some((start, "i32" | "i64")) => format!("{start}expected a whole number"),
        Some((start, "u8" | "u16" | "u32" | "u64" | "usize")) => format!("{start}expected a count"),
        _ => message.to_owned(),
    }
}

/// `value` with nothing but the entry that `keys` lead to.
fn only(value: &Value, keys: &[&str]) -> Value {
    match keys.split_first().and_then(|(key, rest)| Some((*key, value.get(key)?, rest))) {
        Some((key, inner, rest)) => [(key, only(inner, rest))].into_iter().collect(),
        None => value.clone(),
    }
}
