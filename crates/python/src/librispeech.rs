//! The native half of `voxmill.librispeech`.

use std::path::PathBuf;

use pyo3::prelude::*;
use voxmill::jobs::librispeech;
use voxmill::{Error, Ragged};

use crate::error::OrRaise;
use crate::tokenizer::Tokenizer;
use crate::{job, ragged};

#[pyfunction]
fn create_tokenizer(
    py: Python<'_>,
    root: PathBuf,
    model: PathBuf,
    model_type: &str,
    vocab_size: u32,
) -> PyResult<()> {
    let model_type =
        serde_json::from_value(model_type.to_lowercase().into()).map_err(Error::usage).or_raise()?;
    job::run(py, None, |context| {
        librispeech::create_tokenizer(&root, &model, model_type, vocab_size, context)
    })
}

/// Returns the number of utterances.
#[pyfunction]
fn prepare_dataset(root: PathBuf, extension: &str, tokenizer: &Bound<'_, PyAny>) -> PyResult<usize> {
    let py = tokenizer.py();
    let utterances = job::run(py, None, |context| librispeech::read_transcripts(&root, context))?;
    let sentences: Vec<&str> = utterances.iter().map(|utterance| utterance.sentence.as_str()).collect();
    let ids: Ragged<i32> = if let Ok(own) = tokenizer.cast::<Tokenizer>() {
        let own = &own.get().0;
        job::run(py, None, |context| own.encode_batch(&sentences, context))?
    } else {
        let encode = tokenizer.getattr("encode")?;
        let row =
            |sentence: &&str| py.check_signals().and_then(|()| ragged::integers(&encode.call1((sentence,))?));
        sentences.iter().map(row).collect::<PyResult<_>>()?
    };
    job::run(py, None, |context| librispeech::write_labels(&utterances, &ids, extension, context))?;
    Ok(utterances.len())
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(create_tokenizer, module)?)?;
    module.add_function(wrap_pyfunction!(prepare_dataset, module)?)
}
