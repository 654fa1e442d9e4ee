//! The arguments of `Tokenizer.train`.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyDict, PyList, PyTuple};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill::base::output;
use voxmill::corpus::AnySource;
use voxmill::text::{Tokenizer, TrainOptions, Trainer};
use voxmill::{Error, jobs};

use crate::error::to_exception;
use crate::manifest::{self, Manifest};
use crate::string_batches::strings;
use crate::{job, values};

/// How many items of a list are looked at, to tell file names from sentences.
const PROBED_ITEMS: usize = 8;

/// The keyword that goes with `model_prefix`.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Saving {
    /// Replace files of other content at model_prefix
    overwrite: bool,
}

enum Input {
    Sources(Vec<AnySource>),
    Sentences(Vec<PyBackedStr>),
}

impl Input {
    fn of(input: &Bound<'_, PyAny>) -> PyResult<Self> {
        if input.is_instance_of::<Manifest>() {
            return Ok(Self::Sources(vec![manifest::source(input)?]));
        } else if let Ok(path) = input.extract::<PathBuf>() {
            let listed = path
                .to_str()
                .filter(|_| !path.exists())
                .map(|list| list.split(',').map(AnySource::from).collect());
            return Ok(Self::Sources(listed.unwrap_or(vec![path.into()])));
        }
        let is_path = |item: Bound<'_, PyAny>| {
            item.is_instance_of::<Manifest>()
                || item.extract::<PathBuf>().is_ok_and(|path| {
                    path.is_file()
                        || path.is_dir() && path.components().count() > 1
                        || item.extract::<&str>().is_err()
                })
        };
        let is_list = input.is_instance_of::<PyList>() || input.is_instance_of::<PyTuple>();
        if is_list && input.try_iter()?.take(PROBED_ITEMS).flatten().any(is_path) {
            return input
                .try_iter()?
                .map(|item| manifest::source(&item?))
                .collect::<PyResult<_>>()
                .map(Self::Sources);
        }
        strings(input).map(Self::Sentences)
    }
}

pub fn train(
    py: Python<'_>,
    input: Option<&Bound<'_, PyAny>>,
    sentences: Option<&Bound<'_, PyAny>>,
    model_prefix: Option<PathBuf>,
    threads: Option<usize>,
    keywords: Option<&Bound<'_, PyDict>>,
) -> PyResult<Tokenizer> {
    let saving: Saving = values::take(keywords)?;
    let (inputs, read) = (values::take(keywords)?, values::take(keywords)?);
    let options: TrainOptions = values::options(keywords)?;
    let input = match (input, sentences) {
        (Some(input), None) => Input::of(input)?,
        (None, Some(sentences)) => Input::Sentences(strings(sentences)?),
        _ => return Err(to_exception(Error::usage("give either input or sentence_iterator"))),
    };
    job::run(py, threads, |context| {
        let (tokenizer, paths) = match &input {
            Input::Sources(sources) => {
                let paths = sources.iter().filter_map(AnySource::path).map(PathBuf::from).collect();
                (jobs::tokenizer::train(sources, &inputs, &read, &options, context)?, paths)
            }
            Input::Sentences(lines) => {
                (Trainer::from_lines(lines.iter(), &options, context)?.train()?, Vec::new())
            }
        };
        if let Some(prefix) = &model_prefix {
            output::publish(tokenizer.files_with_vocab(prefix, &paths)?, saving.overwrite, context)?;
        }
        Ok(tokenizer)
    })
}
