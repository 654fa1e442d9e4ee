//! A field's value, as an index into a list of classes.

use std::collections::HashMap;

use serde_json::{Map, Value};
use voxmill_base::{Error, Result};
use voxmill_corpus::{Axes, Manifest};
use xxhash_rust::xxh3::xxh3_64;

use super::{ClassOptions, Needs, Output, Stream, lacks, require_field, value_of};
use crate::source::Source;
use crate::tokens::hex;
use crate::{Example, Layout};

/// How many classes an error lists.
const SHOWN_CLASSES: usize = 10;

pub struct Class {
    field: String,
    /// Strings, or the numbers and booleans that the field holds.
    pub classes: Vec<Value>,
    /// Each row's class: `[source][row]`.
    pub ids: Vec<Vec<u32>>,
}

/// A class as a manifest spells it, so that `3` in a list of classes is the `"3"` of a CSV file.
fn spelling(class: &Value) -> String {
    class.as_str().map_or_else(|| class.to_string(), str::to_owned)
}

/// Each row's value of `field`, which it must have.
fn values<'a>(source: &'a Source, field: &'a str) -> impl Iterator<Item = Result<voxmill_corpus::Value<'a>>> {
    (0..source.manifest.len()).map(move |row| {
        value_of(&source.manifest, row, field).ok_or_else(|| source.manifest.locate(row, lacks(field)))
    })
}

/// The field's values in all of `manifests`: by size if all are numbers, and otherwise by code point.
fn sorted_values<'a>(manifests: impl Iterator<Item = &'a Manifest>, field: &str) -> Vec<Value> {
    let mut found = HashMap::new();
    for value in
        manifests.flat_map(|manifest| (0..manifest.len()).filter_map(|row| value_of(manifest, row, field)))
    {
        if !found.contains_key(value.as_str()) {
            found.insert(value.as_str().to_owned(), crate::batch::to_json(value));
        }
    }
    let mut classes: Vec<Value> = found.into_values().collect();
    classes.sort_by_cached_key(spelling);
    if classes.iter().all(Value::is_number) {
        classes.sort_by(|a, b| a.as_f64().unwrap_or(0.0).total_cmp(&b.as_f64().unwrap_or(0.0)));
    }
    classes.dedup_by_key(|class| spelling(class));
    classes
}

impl Class {
    /// As [`Class::new`], but classes that are not given are those of every split of the sources. So
    /// the loaders of a source's splits agree on their ids.
    pub fn of_all_splits(options: &ClassOptions, sources: &[Source]) -> Result<Self> {
        let all = || sorted_values(sources.iter().map(|source| &source.all_splits), &options.field);
        let classes = Some(options.classes.clone().unwrap_or_else(all));
        Self::new(&ClassOptions { classes, ..options.clone() }, sources)
    }

    /// Fails now if any row lacks the field, or has a value that is not listed.
    pub fn new(ClassOptions { field, classes }: &ClassOptions, sources: &[Source]) -> Result<Self> {
        sources.iter().try_for_each(|source| require_field(&source.manifest, field))?;
        let classes = classes
            .clone()
            .unwrap_or_else(|| sorted_values(sources.iter().map(|source| &source.manifest), field));
        let mut id_of = HashMap::new();
        for (id, class) in (0u32..).zip(&classes) {
            if id_of.insert(spelling(class), id).is_some() {
                return Err(Error::usage(format!("classes lists {class} twice")));
            }
        }
        let ids_of = |source: &Source| {
            let id = |(row, value): (usize, Result<voxmill_corpus::Value<'_>>)| {
                let value = value?;
                // JSON has several spellings of one number.
                let respelt = || id_of.get(&spelling(&crate::batch::to_json(value.clone())));
                id_of.get(value.as_str()).or_else(respelt).copied().ok_or_else(|| {
                    let shown: Vec<_> = classes.iter().take(SHOWN_CLASSES).map(Value::to_string).collect();
                    let more = if classes.len() > SHOWN_CLASSES { ", ..." } else { "" };
                    let error = Error::lookup(format!(
                        "its {field} {:?} is not among the classes {}{more}",
                        value.as_str(),
                        shown.join(", ")
                    ));
                    source.manifest.locate(row, error.with_remedy("add it to classes, or leave the row out"))
                })
            };
            values(source, field).enumerate().map(id).collect::<Result<Vec<u32>>>()
        };
        let ids = sources.iter().map(ids_of).collect::<Result<_>>()?;
        Ok(Self { field: field.clone(), classes, ids })
    }
}

impl Stream for Class {
    fn layouts(&self) -> Vec<Layout> {
        vec![Layout::integers(Axes::Scalar)]
    }

    fn needs(&self) -> Needs {
        Needs { joins_on: Some(vec![self.field.clone()]), ..Needs::default() }
    }

    fn write(&self, example: &Example<'_>, _: &mut [f32], out: &mut Output<'_>) -> Result<()> {
        out.slots[0].integers(1)?[0] = self.ids[example.source()][example.row()].into();
        Ok(())
    }

    fn identity(&self) -> Map<String, Value> {
        let classes = Value::from_iter(self.classes.iter().map(spelling)).to_string();
        Map::from_iter([
            ("field".into(), self.field.clone().into()),
            ("classes".into(), hex(xxh3_64(classes.as_bytes()))),
        ])
    }
}
