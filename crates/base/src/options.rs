//! Fills an options struct from the values that a user actually gave.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{Error, Result};

/// Flags and Python keywords both arrive here. The error names the option at fault.
pub fn from_map<T: DeserializeOwned>(given: Map<String, Value>) -> Result<T> {
    serde_path_to_error::deserialize(Value::Object(given))
        .map_err(|error| Error::usage(format!("option {}: {}", error.path(), error.inner())))
}
