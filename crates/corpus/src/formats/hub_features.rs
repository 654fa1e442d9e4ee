//! What `datasets` says about a table's columns, in the metadata of its schema.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_schema::Schema;
use serde_json::Value as Json;
use voxmill_base::{Error, Result};

use crate::Value;

pub const METADATA_KEY: &str = "huggingface";

/// The names of the classes of each `ClassLabel` column, in the order of their numbers.
pub type ClassNames = BTreeMap<String, Arc<[String]>>;

/// The features of a table; none if another tool wrote it.
pub struct Features(Json);

impl Features {
    pub fn of(schema: &Schema) -> Self {
        let about =
            schema.metadata().get(METADATA_KEY).and_then(|text| serde_json::from_str::<Json>(text).ok());
        Self(
            about
                .and_then(|mut about| about.pointer_mut("/info/features").map(Json::take))
                .unwrap_or_default(),
        )
    }

    /// Such as `Audio` or `Image`. A plain struct has none.
    pub fn type_of(&self, column: &str) -> Option<&str> {
        self.0[column]["_type"].as_str()
    }

    /// The classes of a column of `ClassLabel`, or of lists of those.
    pub fn class_names(&self, column: &str) -> Option<Arc<[String]>> {
        let own = &self.0[column];
        let label =
            [own, &own["feature"], &own[0]].into_iter().find(|label| label["_type"] == "ClassLabel")?;
        let spelling = |name: &Json| name.as_str().map_or_else(|| name.to_string(), str::to_owned);
        Some(label["names"].as_array()?.iter().map(spelling).collect())
    }
}

/// `json` with its numbers replaced by their classes' `names`. A negative number is no label.
pub fn named<'a>(json: &'a str, names: &'a [String]) -> Result<Value<'a>> {
    let name = |number: i64| {
        let unknown = || {
            Error::malformed(format!("the label is {number}, but there are only {} classes", names.len()))
                .with_remedy("correct the label, or the names of its ClassLabel")
        };
        usize::try_from(number).ok().map(|at| names.get(at).ok_or_else(unknown)).transpose()
    };
    if let Ok(number) = json.parse() {
        return Ok(name(number)?.map_or(Value::Json("null".into()), |name| Value::Text(name.into())));
    }
    let Ok(numbers) = serde_json::from_str::<Vec<Option<i64>>>(json) else { return crate::json::value(json) };
    let names = numbers.into_iter().map(|number| name(number.unwrap_or(-1))).collect::<Result<Vec<_>>>()?;
    Ok(Value::Json(serde_json::json!(names).to_string().into()))
}
