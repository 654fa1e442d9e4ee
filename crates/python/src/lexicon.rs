//! The native half of `voxmill.lexicon`.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyDict, PyList, PyString};
use voxmill::base::atomic;
use voxmill::jobs::{self, lang::Units};
use voxmill::lang::{self, Lexicon, Pronunciations};

use crate::error::OrRaise;
use crate::fsa::Fsa;
use crate::ragged::Ragged;
use crate::string_batches::{sized, strings};
use crate::symbols::SymbolTable;
use crate::{job, values};

#[pyfunction]
fn load_inverse(py: Python<'_>, lang_dir: PathBuf) -> PyResult<Fsa> {
    py.detach(|| lang::Fsa::load_inverse(lang_dir)).map(Fsa::from).or_raise()
}

/// The `(word, [token, ...])` entries of a lexicon, in order.
#[pyfunction]
fn read_lexicon(py: Python<'_>, filename: PathBuf) -> PyResult<Bound<'_, PyList>> {
    let lexicon = py.detach(|| Lexicon::read(filename)).or_raise()?;
    let names: Vec<_> = lexicon.token_names().map(|name| PyString::new(py, name)).collect();
    let entries = PyList::empty(py);
    for (word, tokens) in lexicon.words().zip(lexicon.tokens().rows()) {
        entries.append((word, PyList::new(py, tokens.iter().map(|&token| &names[token as usize]))?))?;
    }
    Ok(entries)
}

/// Writes `(word, [token, ...])` entries, one on each line.
#[pyfunction]
fn write_lexicon(filename: PathBuf, lexicon: &Bound<'_, PyAny>) -> PyResult<()> {
    let mut entries = Lexicon::default();
    for entry in lexicon.try_iter()? {
        let [word, tokens]: [Bound<'_, PyAny>; 2] = entry?.extract()?;
        entries
            .push(&word.extract::<PyBackedStr>()?, strings(&tokens)?.iter().map(|token| &**token))
            .or_raise()?;
    }
    lexicon.py().detach(|| atomic::write(filename, entries.to_text())).or_raise()
}

/// `[word][token]`: the token ids of each word id below that of `#0`. No word may be listed twice.
#[pyfunction]
fn convert_lexicon_to_ragged(
    py: Python<'_>,
    filename: PathBuf,
    word_table: &SymbolTable,
    token_table: &SymbolTable,
) -> PyResult<Ragged> {
    let lexicon = py.detach(|| Lexicon::read(filename)).or_raise()?;
    if let Err(error) = py.detach(|| lexicon.check_unique()) {
        let class = py.import("voxmill.lexicon")?.getattr("RepeatedWordError")?;
        return Err(PyErr::from_value(class.call1((error.to_string(),))?));
    }
    py.detach(|| lexicon.to_ragged(&word_table.0, &token_table.0)).map(Ragged::from).or_raise()
}

/// A row for each text, with unknown words as `oov`; or, without `oov`, a row for each word.
#[pyfunction]
fn pronounce(
    word_table: &SymbolTable,
    ragged_lexicon: &Ragged,
    texts: &Bound<'_, PyAny>,
    oov: Option<&str>,
) -> PyResult<Ragged> {
    let (py, texts) = (texts.py(), strings(texts)?);
    let lookup = Pronunciations { words: &word_table.0, rows: &ragged_lexicon.rows };
    let encode = || {
        let (unknown, mut rows) = (oov.map(|oov| lookup.of(oov)).transpose()?, voxmill::Ragged::default());
        for text in &texts {
            match unknown {
                Some(unknown) => rows.push_with(|ids| lookup.encode(text, unknown, ids).map(drop))?,
                None => rows.push(lookup.of(text)?.iter().copied()),
            }
        }
        Ok(rows.into())
    };
    sized(py, texts.iter().map(|text| text.len()).sum(), encode).or_raise()
}

/// Fills a lang directory, of word pieces or of phones.
#[pyfunction]
#[pyo3(signature = (lang_dir, source, of_pieces, /, *, threads=None, **options))]
fn build<'py>(
    py: Python<'py>,
    lang_dir: PathBuf,
    source: Option<PathBuf>,
    of_pieces: bool,
    threads: Option<usize>,
    options: Option<&Bound<'py, PyDict>>,
) -> PyResult<Bound<'py, PyAny>> {
    let (shared, read) = (values::take(options)?, values::take(options)?);
    let units = if of_pieces {
        Units::Bpe(values::options(options)?)
    } else {
        Units::Phone(values::options(options)?)
    };
    let report = job::run(py, threads, |context| {
        jobs::lang::build(&lang_dir, source.as_deref(), &units, &shared, &read, context)
    })?;
    values::to_python(py, &report)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Fsa>()?;
    module.add_class::<SymbolTable>()?;
    module.add_function(wrap_pyfunction!(load_inverse, module)?)?;
    module.add_function(wrap_pyfunction!(read_lexicon, module)?)?;
    module.add_function(wrap_pyfunction!(write_lexicon, module)?)?;
    module.add_function(wrap_pyfunction!(convert_lexicon_to_ragged, module)?)?;
    module.add_function(wrap_pyfunction!(pronounce, module)?)?;
    module.add_function(wrap_pyfunction!(build, module)?)
}
