//! `voxmill.Tokenizer`.

use std::borrow::Cow;
use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};
use tempfile::TempDir;
use voxmill::base::random::Rng;
use voxmill::base::{ResultExt, option};
use voxmill::text::{self, Sampling, TableUnit};
use voxmill::{Context, Error};

use crate::error::OrRaise;
use crate::ragged::{self, Ragged};
use crate::string_batches::{sized, strings};
use crate::{string_batches, tokenizer_training, values};

/// A SentencePiece model, a table of characters or words, or a transformers checkpoint's tokenizer.
#[pyclass(module = "voxmill", frozen)]
pub struct Tokenizer(pub text::Tokenizer);

/// The `tokenizer` argument of another binding: a `Tokenizer`, a path, or a tokenizer of
/// transformers or of tokenizers.
pub fn from_argument(argument: &Bound<'_, PyAny>) -> PyResult<text::Tokenizer> {
    if let Ok(tokenizer) = argument.cast::<Tokenizer>() {
        return Ok(tokenizer.get().0.clone());
    }
    if !is_foreign(argument)? {
        return text::Tokenizer::load(argument.extract::<PathBuf>()?).or_raise();
    }
    // Its own files hold all that the user has changed, in a form that every version writes.
    let folder = tempfile::tempdir()?;
    if argument.hasattr("save_pretrained")? {
        argument.call_method1("save_pretrained", (folder.path().as_os_str(),))?;
    } else {
        argument.call_method1("save", (folder.path().join("tokenizer.json").as_os_str(),))?;
    }
    let class = argument.get_type().name()?.to_string();
    argument.py().detach(|| text::Tokenizer::from_checkpoint(folder.path(), None).in_file(class)).or_raise()
}

/// For a job that takes its tokenizer as a file: puts a file in the place of an object in `options`.
/// The file lasts for as long as the result does.
pub fn as_file(options: Option<&Bound<'_, PyDict>>) -> PyResult<Option<TempDir>> {
    let Some(options) = options else { return Ok(None) };
    let Some(argument) = options.get_item("tokenizer")? else { return Ok(None) };
    if !argument.is_instance_of::<Tokenizer>() && !is_foreign(&argument)? {
        return Ok(None);
    }
    let (tokenizer, folder) = (from_argument(&argument)?, tempfile::tempdir()?);
    if tokenizer.table_unit().is_some() {
        let error = Error::usage("a token table's unit and normalisation are not in its file")
            .with_remedy("pass the table's path");
        return Err(error).or_raise();
    }
    let path = folder.path().join("tokenizer.model");
    tokenizer.save(&path).or_raise()?;
    options.set_item("tokenizer", path.as_os_str())?;
    Ok(Some(folder))
}

/// Whether it is a tokenizer of transformers or of tokenizers. Neither is imported to tell.
pub fn is_foreign(argument: &Bound<'_, PyAny>) -> PyResult<bool> {
    Ok(argument.hasattr("save_pretrained")? || (argument.hasattr("to_str")? && argument.hasattr("save")?))
}

fn table_unit(name: Option<&str>) -> PyResult<Option<TableUnit>> {
    let wrong = |error| Error::usage(format!("{}: {error}", option("unit").set(name)));
    name.map(|name| serde_json::from_value(name.into()).map_err(wrong)).transpose().or_raise()
}

impl Tokenizer {
    fn random(&self, alpha: Option<f64>, seed: Option<u64>) -> PyResult<Option<(Sampling, Rng)>> {
        let rng = || Rng::new(&[seed.unwrap_or_else(|| RandomState::new().hash_one(std::process::id()))]);
        alpha.map(|alpha| Ok((self.0.sampling(alpha).or_raise()?, rng()))).transpose()
    }
}

#[pymethods]
impl Tokenizer {
    /// From the contents of a `.model` file or, given a `unit`, of a token table. `path` is that file.
    #[new]
    #[pyo3(signature = (contents, unit=None, path=None))]
    fn new(contents: &[u8], unit: Option<&str>, path: Option<PathBuf>) -> PyResult<Self> {
        let tokenizer = match table_unit(unit)? {
            None => text::Tokenizer::from_bytes(contents.to_vec()),
            unit => text::Tokenizer::from_table(String::from_utf8(contents.to_vec())?, unit),
        };
        Ok(Self(path.as_deref().into_iter().fold(tokenizer.or_raise()?, text::Tokenizer::loaded_from)))
    }

    /// Loads a `.model` file, a `tokenizer.json`, a checkpoint's folder or `vocab.json`, a tokenizer of
    /// transformers or tokenizers, or a token table: one named `*.txt` or `*.json`, or any given its `unit`.
    /// With a `table`, a model's pieces take their ids from that file.
    #[staticmethod]
    #[pyo3(signature = (path, unit=None, *, table=None))]
    fn load(path: &Bound<'_, PyAny>, unit: Option<&str>, table: Option<PathBuf>) -> PyResult<Self> {
        if unit.is_none() && table.is_none() {
            return from_argument(path).map(Self);
        }
        let path: PathBuf = path.extract()?;
        let tokenizer = match table_unit(unit)? {
            None => text::Tokenizer::load_with_table(path, table.as_deref()),
            Some(_) if table.is_some() => {
                Err(Error::usage("unit is for a table alone, and table for a model; pass only one"))
            }
            unit => text::Tokenizer::load_table(path, unit),
        };
        tokenizer.map(Self).or_raise()
    }

    /// Trains a SentencePiece model, with SentencePiece's options. `input` is a text file, a source,
    /// a list of those, or any iterable of sentences. `model_prefix` also writes its two files.
    #[staticmethod]
    #[pyo3(signature = (input=None, *, sentence_iterator=None, model_prefix=None, threads=None, num_threads=None, **options))]
    fn train(
        py: Python<'_>,
        input: Option<&Bound<'_, PyAny>>,
        sentence_iterator: Option<&Bound<'_, PyAny>>,
        model_prefix: Option<PathBuf>,
        threads: Option<usize>,
        num_threads: Option<usize>,
        options: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        tokenizer_training::train(
            py,
            input,
            sentence_iterator,
            model_prefix,
            threads.or(num_threads),
            options,
        )
        .map(Self)
    }

    /// Writes the `.model` file, the token table, or a checkpoint's tokenizer as one JSON file.
    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.save(path)).or_raise()
    }

    /// `text` after the normalisation that the tokenizer's dataset was prepared with. Encoding does this too.
    fn normalize<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.0.normalization().apply(text)
    }

    /// The ids of `text`. With `alpha` it is cut at random, as `seed` decides.
    #[pyo3(signature = (text, *, alpha=None, seed=None))]
    fn encode(
        &self,
        py: Python<'_>,
        text: &str,
        alpha: Option<f64>,
        seed: Option<u64>,
    ) -> PyResult<Vec<i32>> {
        let random = self.random(alpha, seed)?;
        let encode = || {
            let Some((sampling, rng)) = random else { return self.0.encode(text) };
            let mut ids = Vec::new();
            self.0.encoder().sample(text, sampling, &mut rng.fork(0), &mut ids).map(|()| ids)
        };
        sized(py, text.len(), encode).or_raise()
    }

    /// The pieces of `text`. Text that the tokenizer lacks is spelt as itself.
    #[pyo3(signature = (text, *, alpha=None, seed=None))]
    fn pieces<'py>(
        &self,
        py: Python<'py>,
        text: &str,
        alpha: Option<f64>,
        seed: Option<u64>,
    ) -> PyResult<Vec<Bound<'py, PyString>>> {
        let mut random = self.random(alpha, seed)?.map(|(sampling, rng)| (sampling, rng.fork(0)));
        let (random, mut pieces) = (random.as_mut().map(|(sampling, rng)| (*sampling, rng)), Vec::new());
        self.0.encoder().each_piece(text, random, |piece| pieces.push(PyString::new(py, piece)));
        Ok(pieces)
    }

    /// The ids of many texts, on several threads if there is enough to do.
    #[pyo3(signature = (texts, *, alpha=None, seed=None, threads=None))]
    fn encode_batch(
        &self,
        texts: &Bound<'_, PyAny>,
        alpha: Option<f64>,
        seed: Option<u64>,
        threads: Option<usize>,
    ) -> PyResult<Ragged> {
        let (random, context) = (self.random(alpha, seed)?, Context::new(threads).or_raise()?);
        let parts = string_batches::map(texts, |first, texts| match &random {
            Some((sampling, rng)) => {
                self.0.sample_batch(texts, *sampling, |index| rng.fork((first + index) as u64), &context)
            }
            None => self.0.encode_batch(texts, &context),
        })?;
        Ok(<[_; 1]>::try_from(parts)
            .map_or_else(|parts| voxmill::Ragged::concat(&parts), |[only]| only)
            .into())
    }

    /// The text of a list, array or tensor of ids.
    fn decode(&self, ids: &Bound<'_, PyAny>) -> PyResult<String> {
        self.0.decode(&ragged::integers(ids)?).or_raise()
    }

    /// The text of each row of a `Ragged`, or of a list of lists of ids.
    fn decode_batch(&self, rows: &Bound<'_, PyAny>) -> PyResult<Vec<String>> {
        let Ok(ragged) = rows.cast::<Ragged>() else {
            return rows.try_iter()?.map(|ids| self.decode(&ids?)).collect();
        };
        let ids = &ragged.get().rows;
        sized(rows.py(), ids.values().len(), || {
            ids.rows().map(|ids| self.0.decode(ids)).collect::<Result<_, _>>()
        })
        .or_raise()
    }

    /// The text of pieces. Those that the tokenizer lacks are copied.
    fn decode_pieces(&self, pieces: &Bound<'_, PyAny>) -> PyResult<String> {
        Ok(self.0.decode_pieces(strings(pieces)?.iter().map(|piece| &**piece)))
    }

    /// The characters (with word units, the words) of `text` that it lacks, with repeats.
    fn unknown(&self, text: &str) -> Vec<String> {
        let mut unknown = Vec::new();
        self.0.encoder().each_unknown(text, |unit| unknown.push(unit.to_owned()));
        unknown
    }

    /// The piece that `id` stands for.
    fn id_to_piece(&self, id: i32) -> PyResult<&str> {
        self.0.id_to_piece(id).or_raise()
    }

    /// The id of `piece`, else `unk_id`.
    fn piece_to_id(&self, piece: &str) -> Option<i32> {
        self.0.piece_to_id(piece).or(self.0.unk_id())
    }

    /// One more than the largest id.
    #[getter]
    fn vocab_size(&self) -> usize {
        self.0.vocab_size()
    }

    /// `unigram`, `bpe`, `char` or `word`.
    #[getter]
    fn model_type<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        values::to_python(py, &self.0.model_type())
    }

    /// The id of unknown text, if there is one.
    #[getter]
    fn unk_id(&self) -> Option<i32> {
        self.0.unk_id()
    }

    /// The id that starts a sentence, if there is one.
    #[getter]
    fn bos_id(&self) -> Option<i32> {
        self.0.bos_id()
    }

    /// The id that ends a sentence, if there is one.
    #[getter]
    fn eos_id(&self) -> Option<i32> {
        self.0.eos_id()
    }

    /// The id of the padding piece, if there is one.
    #[getter]
    fn pad_id(&self) -> Option<i32> {
        self.0.pad_id()
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        (self.0.as_bytes(), values::to_python(py, &self.0.table_unit())?, self.0.path()).into_pyobject(py)
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Tokenizer>()
}
