//! What `voxmill.text` is built on.

use std::collections::BTreeMap;
use std::path::PathBuf;

use numpy::{IntoPyArray, PyArray1, PyArray2, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString};
use voxmill::base::text_file;
use voxmill::text::{self, Splitter, VocabOptions};

use crate::error::OrRaise;
use crate::manifest::Manifest;
use crate::string_batches::{sized, strings};
use crate::{job, ragged, tokenizer, values};

/// `"char"`, `"word"` or a `Tokenizer`.
fn splitter(unit: &Bound<'_, PyAny>) -> PyResult<Splitter> {
    Ok(match unit.extract::<&str>() {
        Ok("char") => Splitter::Char,
        Ok("word") => Splitter::Word,
        _ => Splitter::Spm(tokenizer::from_argument(unit)?),
    })
}

#[pyfunction]
fn tokenize<'py>(
    unit: &Bound<'py, PyAny>,
    text: &str,
    name_spaces: bool,
) -> PyResult<Vec<Bound<'py, PyString>>> {
    let mut tokens = Vec::new();
    splitter(unit)?.each_token(text, name_spaces, |token| tokens.push(PyString::new(unit.py(), token)));
    Ok(tokens)
}

#[pyfunction]
fn detokenize(unit: &Bound<'_, PyAny>, tokens: &Bound<'_, PyAny>) -> PyResult<String> {
    Ok(splitter(unit)?.join(&Vec::from_iter(strings(tokens)?.iter().map(|token| &**token))))
}

#[pyfunction]
fn read_vocabulary(path: PathBuf, with_mask: bool) -> PyResult<Vec<String>> {
    text::read_vocabulary(path, with_mask).or_raise()
}

/// The lines of a file, trimmed.
#[pyfunction]
fn read_lines(py: Python<'_>, path: PathBuf) -> PyResult<Bound<'_, PyList>> {
    let lines = PyList::empty(py);
    for block in text::file_blocks(&path, None) {
        block.or_raise()?.lines().try_for_each(|(_, line)| lines.append(text_file::trim(line)))?;
        py.check_signals()?;
    }
    Ok(lines)
}

#[pyclass(module = "voxmill._native.text", frozen)]
struct Featurizer(text::Featurizer);

type Matrix<'py> = Bound<'py, PyArray2<i64>>;
type Batch<'py> = (Bound<'py, PyList>, Matrix<'py>, Matrix<'py>, Bound<'py, PyArray1<i64>>);

#[pymethods]
impl Featurizer {
    #[new]
    fn new(unit: &Bound<'_, PyAny>, tokens: Vec<String>) -> PyResult<Self> {
        Ok(Self(text::Featurizer::new(splitter(unit)?, tokens)))
    }

    /// The ids of `<blank>`, `<unk>` and `<eos>`.
    fn special_ids(&self) -> (i32, i32, i32) {
        (self.0.blank_id, self.0.unk_id, self.0.eos_id)
    }

    fn featurize(&self, text: &str) -> PyResult<Vec<i32>> {
        self.0.featurize(text).or_raise()
    }

    fn defeaturize(&self, ids: &Bound<'_, PyAny>) -> PyResult<String> {
        self.0.defeaturize(&ragged::integers(ids)?).or_raise()
    }

    fn collate<'py>(&self, lines: &Bound<'py, PyAny>) -> PyResult<Batch<'py>> {
        let (py, lines) = (lines.py(), strings(lines)?);
        let batch =
            sized(py, lines.iter().map(|line| line.len()).sum(), || self.0.collate(&lines)).or_raise()?;
        let matrix = |values: Vec<i64>| values.into_pyarray(py).reshape([lines.len(), batch.width]);
        Ok((
            PyList::new(py, &batch.keys)?,
            matrix(batch.inputs)?,
            matrix(batch.targets)?,
            batch.lengths.into_pyarray(py),
        ))
    }
}

/// Prints the settings, then builds the vocabulary.
#[pyfunction]
#[pyo3(signature = (manifests, threads=None, **options))]
fn build_vocab(
    py: Python<'_>,
    manifests: Vec<PyRef<'_, Manifest>>,
    threads: Option<usize>,
    options: Option<&Bound<'_, PyDict>>,
) -> PyResult<()> {
    let manifests: Vec<_> = manifests.iter().map(|manifest| manifest.0.clone()).collect();
    let options: VocabOptions = values::options(options)?;
    py.import("builtins")?.call_method1("print", (options.to_string(),))?;
    job::run(py, threads, |context| {
        voxmill::jobs::tokenizer::build_vocab(&options, &manifests, context).map(drop)
    })
}

#[pyfunction]
fn count_tokens(unit: &Bound<'_, PyAny>, manifest: PathBuf, key: String) -> PyResult<BTreeMap<String, u64>> {
    let splitter = splitter(unit)?;
    let counts =
        job::run(unit.py(), None, |context| text::count_tokens(&[manifest], &[key], &splitter, context))?;
    Ok(counts.into_iter().map(|(token, count)| (token.into(), count)).collect())
}

/// Calls `write` with the texts under `key`, a line each, a block at a time.
#[pyfunction]
fn dump_texts(write: &Bound<'_, PyAny>, manifest: PathBuf, key: String) -> PyResult<()> {
    text::manifest_texts(&[manifest], &[key])
        .try_for_each(|lines| write.call1((lines.or_raise()?,)).map(drop))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Featurizer>()?;
    module.add_function(wrap_pyfunction!(tokenize, module)?)?;
    module.add_function(wrap_pyfunction!(detokenize, module)?)?;
    module.add_function(wrap_pyfunction!(read_vocabulary, module)?)?;
    module.add_function(wrap_pyfunction!(read_lines, module)?)?;
    module.add_function(wrap_pyfunction!(build_vocab, module)?)?;
    module.add_function(wrap_pyfunction!(count_tokens, module)?)?;
    module.add_function(wrap_pyfunction!(dump_texts, module)?)
}
