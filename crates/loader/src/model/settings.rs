//! One of a checkpoint's JSON files.

use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use voxmill_base::{Error, Result, ResultExt, text_file};
use voxmill_store::hub::checkpoint_file;

/// A JSON object, and the file that it is from.
#[derive(Clone)]
pub struct Settings {
    path: PathBuf,
    values: Map<String, Value>,
}

impl Settings {
    /// `None` if the checkpoint has no such file.
    pub fn read(checkpoint: &str, file: &str) -> Result<Option<Self>> {
        let Some(path) = checkpoint_file(checkpoint, file)? else { return Ok(None) };
        let values =
            serde_json::from_str(&text_file::read(&path, None)?).map_err(Error::malformed).in_file(&path)?;
        Ok(Some(Self { path, values }))
    }

    /// The value of `name`, or `usual` if it is absent or null.
    pub fn get<T: DeserializeOwned>(&self, name: &str, usual: T) -> Result<T> {
        let Some(value) = self.values.get(name).filter(|value| !value.is_null()) else { return Ok(usual) };
        T::deserialize(value).map_err(|error| self.locate(Error::malformed(format!("{name}: {error}"))))
    }

    /// The object that `name` holds, if it holds one.
    pub fn section(&self, name: &str) -> Option<Self> {
        Some(Self { path: self.path.clone(), values: self.values.get(name)?.as_object()?.clone() })
    }

    pub fn entries(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.values.iter().map(|(name, value)| (name.as_str(), value))
    }

    pub fn locate(&self, error: Error) -> Error {
        error.in_file(&self.path)
    }
}
