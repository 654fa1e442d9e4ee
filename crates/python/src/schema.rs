//! Which options each Python function takes, and what it returns, as JSON schemas.
//!
//! `scripts/generate.py` makes the package's signatures, help and types from these. A new field of
//! a struct that is listed here needs no other edit.

use pyo3::prelude::*;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde::de::{self, DeserializeOwned, Deserializer, Visitor};
use serde::{Deserialize, forward_to_deserialize_any};
use serde_json::{Value, json};
use voxmill::corpus::{FilterOptions, ReadOptions, SplitOptions};
use voxmill::dsp::FeatureOptions;
use voxmill::jobs::check::{CheckOptions, Findings, Rules};
use voxmill::jobs::features::{StoreOptions, Stored};
use voxmill::jobs::lang::LangOptions;
use voxmill::jobs::parts::Share;
use voxmill::jobs::stats::StatsOptions;
use voxmill::jobs::tokenizer::InputOptions;
use voxmill::jobs::{self, PackOptions, Packed, PrepareOptions, Prepared};
use voxmill::lang::{BpeOptions, PhoneOptions};
use voxmill::loader::{
    ActivityOptions, AudioOptions, ClassOptions, LoaderOptions, Placement, TextLoaderOptions, TokensOptions,
    ValuesOptions,
};
use voxmill::text::{Normalization, TrainOptions, VocabOptions};
use voxmill::{audio, corpus, lang, loader};

use crate::tokenizer_training::Saving;
use crate::values;

/// The keyword that sizes a job's [`Context`](voxmill::Context).
#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "it is only described; each binding takes the keyword itself")]
struct Threads {
    /// Worker threads [default: one per core]
    #[serde(default)]
    threads: Option<usize>,
}

/// An options struct.
struct Group {
    schema: fn(&mut SchemaGenerator) -> Value,
    /// The keys that it takes, with their aliases, which a schema leaves out.
    keys: fn() -> &'static [&'static str],
}

macro_rules! groups {
    ($($options:ty),*) => {
        &[$(Group { schema: schema_of::<$options>, keys: keys_of::<$options> }),*]
    };
}

/// Each function's options, under the name of their `TypedDict` in `voxmill.options`.
#[rustfmt::skip]
const KEYWORDS: &[(&str, &[Group])] = &[
    ("AudioKeywords", groups![AudioOptions]),
    ("CheckKeywords", groups![CheckOptions, corpus::WriteOptions, Rules, Share, ReadOptions, Normalization, Threads]),
    ("ClassKeywords", groups![ClassOptions]),
    ("ExtractorKeywords", groups![FeatureOptions]),
    ("FbankKeywords", groups![FeatureOptions]),
    ("FilterKeywords", groups![FilterOptions, Threads]),
    ("LangBpeKeywords", groups![BpeOptions, LangOptions, ReadOptions, Threads]),
    ("LangKeywords", groups![PhoneOptions, LangOptions, ReadOptions, Threads]),
    ("LoaderKeywords", groups![LoaderOptions, ReadOptions, Placement, Threads]),
    ("MfccKeywords", groups![FeatureOptions]),
    ("PackKeywords", groups![PackOptions, Share, ReadOptions, Threads]),
    ("PrepareKeywords", groups![PrepareOptions, ReadOptions, Normalization, PhoneOptions, Rules, Threads]),
    ("ReadAudioKeywords", groups![audio::ReadOptions]),
    ("ReadKeywords", groups![ReadOptions, Threads]),
    ("SplitKeywords", groups![SplitOptions]),
    ("StatsKeywords", groups![StatsOptions, ReadOptions, Normalization, Threads]),
    ("StoreFeaturesKeywords", groups![StoreOptions, FeatureOptions, Share, ReadOptions, Threads]),
    ("TextLoaderKeywords", groups![TextLoaderOptions, ReadOptions, Placement, Threads]),
    ("TokensKeywords", groups![TokensOptions]),
    ("TrainKeywords", groups![TrainOptions, InputOptions, ReadOptions, Saving, Threads]),
    ("ValuesKeywords", groups![ValuesOptions]),
    ("ActivityKeywords", groups![ActivityOptions]),
    ("VocabKeywords", groups![VocabOptions, Threads]),
];

/// What functions return, under the name of its `TypedDict` in `voxmill.results`.
fn results(generator: &mut SchemaGenerator) -> Value {
    json!({
        "CorpusStats": jobs::stats::CorpusStats::json_schema(generator),
        "Findings": Findings::json_schema(generator),
        "LangReport": lang::Report::json_schema(generator),
        "LoaderState": loader::State::json_schema(generator),
        "LoaderStats": loader::Stats::json_schema(generator),
        "Packed": Packed::json_schema(generator),
        "Prepared": Prepared::json_schema(generator),
        "StoredFeatures": Stored::json_schema(generator),
    })
}

/// The schema of `T`, with its name as `title`, and with `x-path` on the options that hold paths.
fn schema_of<T: JsonSchema + DeserializeOwned>(generator: &mut SchemaGenerator) -> Value {
    let mut schema = T::json_schema(generator).to_value();
    schema["title"] = T::schema_name().into_owned().into();
    for (name, option) in schema["properties"].as_object_mut().into_iter().flatten() {
        // To a schema a path is any string. Only serde says that it expects one, as it refuses a value.
        let expects_path = |wrong: Value| {
            T::deserialize(json!({ name: wrong }))
                .is_err_and(|error| error.to_string().contains("path string"))
        };
        if expects_path(json!(true)) || expects_path(json!([true])) {
            option["x-path"] = true.into();
        }
    }
    schema
}

fn keys_of<T: DeserializeOwned>() -> &'static [&'static str] {
    /// Gives no value, and keeps the keys that it is asked for.
    struct Listener<'a>(&'a mut &'static [&'static str]);

    impl<'de> Deserializer<'de> for Listener<'_> {
        type Error = de::value::Error;

        fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
            Err(de::Error::custom("there is no value"))
        }

        fn deserialize_struct<V: Visitor<'de>>(
            self,
            _: &'static str,
            keys: &'static [&'static str],
            visitor: V,
        ) -> Result<V::Value, Self::Error> {
            *self.0 = keys;
            self.deserialize_any(visitor)
        }

        forward_to_deserialize_any! {
            bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
            unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
        }
    }

    let mut keys = &[][..];
    let _always_fails = T::deserialize(Listener(&mut keys));
    keys
}

/// Every function's options and results, each with the definitions that they refer to.
#[pyfunction]
fn schemas(py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
    let mut reading = SchemaSettings::default().for_deserialize().into_generator();
    let mut writing = SchemaSettings::default().for_serialize().into_generator();
    let mut describe =
        |groups: &[Group]| groups.iter().map(|group| (group.schema)(&mut reading)).collect::<Value>();
    let keywords: Value = KEYWORDS.iter().map(|(name, groups)| (*name, describe(groups))).collect();
    let results = results(&mut writing);
    let all = json!({
        "keywords": keywords,
        "keyword_definitions": reading.definitions(),
        "results": results,
        "result_definitions": writing.definitions(),
    });
    values::from_json(py, &all)
}

/// All that the function whose options are `keywords` takes, aliases included.
#[pyfunction]
fn accepted(keywords: &str) -> Vec<&'static str> {
    let groups = KEYWORDS.iter().filter(|(name, _)| *name == keywords).flat_map(|(_, groups)| *groups);
    groups.flat_map(|group| (group.keys)()).copied().collect()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(accepted, module)?)?;
    module.add_function(wrap_pyfunction!(schemas, module)?)
}
