//! `Manifest` and `prepare`.

use std::path::{Path, PathBuf};

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::exceptions::{PyIndexError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBytes, PyCapsule, PyDict, PyList, PySlice, PyTuple};
use voxmill::corpus::{self, AnySource, Cell, ReadOptions, Record, Row, Value};
use voxmill::jobs::{self, PrepareSettings};

use crate::error::OrRaise;
use crate::{job, ragged, records, values};

/// A table of utterances. Indexing gives a row as a dict, with absolute paths; a slice, a mask or a
/// list of indices gives another manifest. Arrow libraries, such as polars, read it directly.
#[pyclass(frozen, sequence, module = "voxmill")]
pub struct Manifest(pub corpus::Manifest, Recipe);

/// A picklable call that makes a manifest again. It is small, and copies of a prepared dataset
/// made by it share their pages. Rows that no file holds have none, and are pickled themselves.
type Recipe = Option<Py<PyAny>>;

/// Any argument that names a source: a path, a `Manifest`, or audio files in a list.
pub fn source(given: &Bound<'_, PyAny>) -> PyResult<AnySource> {
    if let Ok(manifest) = given.cast::<Manifest>() {
        return Ok(manifest.get().0.clone().into());
    }
    let files = || given.try_iter()?.map(|file| file?.extract()).collect::<PyResult<_>>();
    let source = given.extract().map(AnySource::Path).or_else(|_| files().map(AnySource::AudioFiles));
    source.map_err(|_| {
        PyTypeError::new_err(format!(
            "a source is a path, a Manifest or a list of audio files, not this {}; Manifest.from_rows takes rows and tables",
            given.get_type().name().map_or_else(|_| "value".into(), |name| name.to_string())
        ))
    })
}

/// `path` as a process in another working directory must spell it.
fn anchored(path: &Path) -> PyResult<PathBuf> {
    Ok(if voxmill::store::is_remote(path) { path.to_owned() } else { std::path::absolute(path)? })
}

fn pin(py: Python<'_>, path: &Path) -> PyResult<PathBuf> {
    job::run_here(py, || py.detach(|| voxmill::store::hub::pinned(path)))
}

/// A URL on the Hub at the commit that its revision is now, which another process then reads too.
#[pyfunction]
fn pinned(py: Python<'_>, url: PathBuf) -> PyResult<std::ffi::OsString> {
    pin(py, &url).map(PathBuf::into_os_string)
}

/// The call `Manifest.method(*arguments, **options)`.
fn recipe<'py>(
    py: Python<'py>,
    method: &str,
    arguments: impl IntoPyObject<'py, Output = Bound<'py, PyTuple>, Error = PyErr>,
    options: Option<&Bound<'py, PyDict>>,
) -> PyResult<Recipe> {
    let mut all = vec![py.get_type::<Manifest>().getattr(method)?];
    all.extend(arguments.into_pyobject(py)?);
    Ok(Some(py.import("functools")?.call_method("partial", PyTuple::new(py, all)?, options)?.unbind()))
}

impl Manifest {
    fn select(this: &Bound<'_, Self>, rows: Vec<u32>) -> PyResult<Self> {
        let recipe = recipe(this.py(), "__getitem__", (this, PyArray1::from_slice(this.py(), &rows)), None)?;
        Ok(Self(this.get().0.select(rows), recipe))
    }

    fn position(&self, index: isize) -> PyResult<usize> {
        let row = if index < 0 { self.0.len().checked_add_signed(index) } else { Some(index as usize) };
        row.filter(|row| *row < self.0.len())
            .ok_or_else(|| PyIndexError::new_err("no such row in the manifest"))
    }

    fn measured_row(&self, py: Python<'_>, row: usize) -> PyResult<Row<'_>> {
        let read = || self.0.measured_row(row);
        // Only these may have their header read, which can mean waiting for a store.
        match self.0.seconds(row).is_none() || self.0.field(row, "offset").is_some() {
            true => job::run_here(py, || py.detach(read)),
            false => read().or_raise(),
        }
    }

    fn row<'py>(&self, py: Python<'py>, row: usize) -> PyResult<Bound<'py, PyDict>> {
        Self::dict(py, &self.measured_row(py, row)?)
    }

    /// The fields that `function` gives for the row, less those that it was shown so.
    fn changes(&self, function: &Bound<'_, PyAny>, row: usize) -> PyResult<Record<'static>> {
        let shown = self.measured_row(function.py(), row)?;
        let returned = function.call1((Self::dict(function.py(), &shown)?,))?;
        let mut changes = records::record(&returned, |error| self.0.locate(row, error))?;
        changes.retain(|(name, cell)| match cell {
            Cell::Value(value) => shown.get(name).as_ref() != Some(value),
            Cell::Audio { bytes, .. } => self.0.embedded(row, name).is_none_or(|shown| !shown.is(bytes)),
        });
        Ok(changes)
    }

    fn dict<'py>(py: Python<'py>, fields: &Row<'_>) -> PyResult<Bound<'py, PyDict>> {
        let dict = PyDict::new(py);
        for (name, value) in fields.fields() {
            match value {
                Value::Text(text) => dict.set_item(name, text),
                Value::Json(json) => match serde_json::from_str(&json) {
                    Ok(value) => dict.set_item(name, values::from_json(py, &value)?),
                    // Such as 1e999, which Python takes.
                    Err(_) => dict.set_item(name, py.import("json")?.call_method1("loads", (json,))?),
                },
            }?;
        }
        let others = fields.embedded_fields.iter().map(|(name, recording)| (&**name, recording));
        for (name, recording) in fields.embedded.iter().map(|own| ("audio", own)).chain(others) {
            let bytes = match recording.cell() {
                Some(_) => job::run_here(py, || py.detach(|| recording.read())),
                None => recording.read().or_raise(),
            };
            dict.set_item(name, PyBytes::new(py, &bytes?))?;
        }
        Ok(dict)
    }
}

#[pymethods]
impl Manifest {
    /// Read a corpus folder, a manifest file, a Kaldi data directory, a prepared dataset or audio files.
    #[staticmethod]
    #[pyo3(signature = (source, *, threads=None, **options))]
    fn read<'py>(
        source: &Bound<'py, PyAny>,
        threads: Option<usize>,
        options: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Self> {
        let (py, given, read) =
            (source.py(), self::source(source)?, values::options::<ReadOptions>(options)?);
        let given = match given {
            AnySource::Path(path) => AnySource::Path(pin(py, &path)?),
            other => other,
        };
        let again = options.map_or_else(|| Ok(PyDict::new(py)), |options| options.copy())?;
        for (name, path) in
            [("audio_root", &read.audio_root), ("supervisions", &read.supervisions), ("join", &read.join)]
        {
            // A pattern with no directory is for the source's own.
            let is_pattern =
                |path: &Path| path.to_str().is_some_and(|name| name.contains('*') && !name.contains('/'));
            path.iter()
                .filter(|path| !is_pattern(path))
                .try_for_each(|path| again.set_item(name, anchored(path)?.as_os_str()))?;
        }
        let recipe = match &given {
            AnySource::Manifest(_) => recipe(py, "read", (source,), Some(&again))?,
            AnySource::Path(path) if path.exists() || voxmill::store::is_remote(path) => {
                recipe(py, "read", (anchored(path)?.as_os_str(),), Some(&again))?
            }
            _ => None,
        };
        Ok(Self(job::run(py, threads, |context| corpus::Manifest::read(given, &read, context))?, recipe))
    }

    /// Make a manifest of dicts, of a table with `__arrow_c_stream__` (pyarrow, polars, pandas), or of a
    /// `datasets.Dataset`. Names mean what they mean in a file, and `audio` may hold a file's bytes.
    #[staticmethod]
    #[pyo3(signature = (rows, *, threads=None, **options))]
    fn from_rows<'py>(
        rows: &Bound<'py, PyAny>,
        threads: Option<usize>,
        options: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Self> {
        let (py, mut read) = (rows.py(), values::options::<ReadOptions>(options)?);
        let (rows, picks, audio): (Bound<'py, PyAny>, Option<PyReadonlyArray1<'py, u64>>, Option<String>) =
            py.import("voxmill._rows")?.call_method1("unpack", (rows,))?.extract()?;
        if let Some(audio) = audio {
            read.columns.entry("audio".into()).or_insert(audio);
        }
        let manifest = if rows.hasattr("__arrow_c_stream__")? {
            let (batches, picks) = (records::batches(&rows)?, picks.map(|picks| picks.as_array().to_vec()));
            job::run(py, threads, |context| {
                corpus::Manifest::from_arrow(&batches, picks.as_deref(), &read, context)
            })
        } else {
            let record = |(number, row): (u64, PyResult<_>)| {
                py.check_signals()?;
                records::record(&row?, |error| error.in_file("<rows>").at_line(number))
            };
            let records = (1..).zip(rows.try_iter()?).map(record).collect::<PyResult<Vec<_>>>()?;
            job::run(py, threads, |context| corpus::Manifest::from_records(&records, &read, context))
        };
        Ok(Self(manifest?, None))
    }

    /// The same rows, each with the fields of the dict that `function(row)` returns. `None` removes a
    /// field. The function is called once for each row, now.
    fn map(&self, function: &Bound<'_, PyAny>) -> PyResult<Self> {
        let changes =
            (0..self.0.len()).map(|row| self.changes(function, row)).collect::<PyResult<Vec<_>>>()?;
        Ok(Self(
            job::run(function.py(), None, |context| self.0.map(|row| Ok(changes[row].clone()), context))?,
            None,
        ))
    }

    /// The manifest that was pickled as these bytes.
    #[staticmethod]
    fn _from_bytes(py: Python<'_>, bytes: &[u8]) -> PyResult<Self> {
        Ok(Self(py.detach(|| corpus::Manifest::from_bytes(bytes)).or_raise()?, None))
    }

    /// Join manifests. `prefix_ids` puts each one's number before its ids.
    #[staticmethod]
    #[pyo3(signature = (manifests, *, prefix_ids=false, threads=None))]
    fn merge(
        py: Python<'_>,
        manifests: Vec<PyRef<'_, Self>>,
        prefix_ids: bool,
        threads: Option<usize>,
    ) -> PyResult<Self> {
        let parts: Vec<_> = manifests.iter().map(|manifest| manifest.0.clone()).collect();
        let recipe =
            recipe(py, "merge", (manifests,), Some(&[("prefix_ids", prefix_ids)].into_py_dict(py)?))?;
        Ok(Self(
            job::run(py, threads, |context| corpus::Manifest::merge(&parts, prefix_ids, context))?,
            recipe,
        ))
    }

    /// Write the rows, in the format `to`. A single file is replaced unless `overwrite` is false, and
    /// the files of a Kaldi directory only if it is true.
    #[pyo3(signature = (dest, to=None, *, overwrite=None, threads=None))]
    fn write(
        &self,
        py: Python<'_>,
        dest: PathBuf,
        to: Option<&str>,
        overwrite: Option<bool>,
        threads: Option<usize>,
    ) -> PyResult<()> {
        let overwrite = overwrite.unwrap_or(to != Some("kaldi"));
        let given = [("to".to_owned(), to.into()), ("overwrite".to_owned(), overwrite.into())];
        let options = voxmill::base::options::from_map(given.into_iter().collect()).or_raise()?;
        job::run(py, threads, |context| self.0.write(dest, &options, context))
    }

    /// The rows that meet the options of `voxmill filter`, and for which `predicate(row)` is true.
    #[pyo3(signature = (predicate=None, *, threads=None, **options))]
    fn filter(
        this: &Bound<'_, Self>,
        predicate: Option<&Bound<'_, PyAny>>,
        threads: Option<usize>,
        options: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        let (py, manifest) = (this.py(), this.get());
        if let Some(predicate) = predicate {
            let mut rows = Vec::new();
            for row in 0..manifest.0.len() {
                if predicate.call1((manifest.row(py, row)?,))?.is_truthy()? {
                    rows.push(row as u32);
                }
            }
            return Self::filter(&Bound::new(py, Self::select(this, rows)?)?, None, threads, options);
        }
        let (recipe, options) = (recipe(py, "filter", (this,), options)?, values::options(options)?);
        Ok(Self(job::run(py, threads, |context| manifest.0.filter(&options, context))?, recipe))
    }

    /// The same rows, dealt into new splits by the options of `voxmill split`.
    #[pyo3(signature = (**options))]
    fn split(this: &Bound<'_, Self>, options: Option<&Bound<'_, PyDict>>) -> PyResult<Self> {
        let (py, manifest) = (this.py(), &this.get().0);
        let (recipe, options) = (recipe(py, "split", (this,), options)?, values::options(options)?);
        Ok(Self(job::run(py, None, |context| manifest.assign_splits(&options, context))?, recipe))
    }

    /// Rows of at most `seconds`, with `segments`, `text` and `previous_text`. Neighbouring rows of a
    /// recording are joined, across gaps of up to `max_gap` seconds (5 unless given), and each is whole in
    /// one window. With `step`, a window starts every that many seconds, and segments are clipped to it.
    #[pyo3(signature = (seconds, step=None, *, max_gap=None, threads=None))]
    fn windows(
        this: &Bound<'_, Self>,
        seconds: f64,
        step: Option<f64>,
        max_gap: Option<f64>,
        threads: Option<usize>,
    ) -> PyResult<Self> {
        let (py, manifest) = (this.py(), &this.get().0);
        let recipe =
            recipe(py, "windows", (this, seconds, step), Some(&[("max_gap", max_gap)].into_py_dict(py)?))?;
        let max_gap = max_gap.unwrap_or(corpus::WindowOptions::default().max_gap);
        let options = corpus::WindowOptions { seconds, step, max_gap };
        Ok(Self(job::run(py, threads, |context| manifest.windows(&options, context))?, recipe))
    }

    /// The same rows, each with `sample_rate` and `num_samples`, from its audio's header if need be.
    #[pyo3(signature = (*, threads=None))]
    fn probe(this: &Bound<'_, Self>, threads: Option<usize>) -> PyResult<Self> {
        let (py, manifest) = (this.py(), &this.get().0);
        Ok(Self(
            job::run(py, threads, |context| manifest.probe(context))?,
            recipe(py, "probe", (this,), None)?,
        ))
    }

    /// A pickled manifest is read from its source again, and goes through the same steps. One from
    /// `from_rows` or `map` holds its rows.
    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Recipe, Bound<'py, PyTuple>)> {
        let recipe = match &self.1 {
            Some(recipe) => Some(recipe.clone_ref(py)),
            None => {
                let bytes = py.detach(|| self.0.to_bytes()).or_raise()?;
                recipe(py, "_from_bytes", (PyBytes::new(py, &bytes),), None)?
            }
        };
        Ok((recipe, PyTuple::empty(py)))
    }

    /// The fields that any row of the source has.
    #[getter]
    fn fields(&self) -> Vec<&str> {
        self.0.field_names().collect()
    }

    /// The names of the splits that have rows.
    #[getter]
    fn splits(&self) -> Vec<String> {
        jobs::Totals::of(&self.0).splits.into_keys().collect()
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn __getitem__<'py>(this: &Bound<'py, Self>, index: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (py, manifest) = (index.py(), this.get());
        let indices: Vec<isize> = if let Ok(slice) = index.cast::<PySlice>() {
            let slice = slice.indices(manifest.0.len() as isize)?;
            (0..slice.slicelength as isize).map(|step| slice.start + step * slice.step).collect()
        } else if index.is_instance_of::<PyList>()
            || index.getattr("ndim").is_ok_and(|axes| axes.eq(1).unwrap_or(false))
        {
            ragged::picks(index, manifest.0.len())?
        } else {
            return Ok(manifest.row(py, manifest.position(index.extract()?)?)?.into_any());
        };
        let rows =
            indices.into_iter().map(|index| Ok(manifest.position(index)? as u32)).collect::<PyResult<_>>()?;
        Ok(Bound::new(py, Self::select(this, rows)?)?.into_any())
    }

    fn __iter__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        let builtins = this.py().import("builtins")?;
        let rows = builtins.call_method1("range", (this.get().0.len(),))?;
        builtins.call_method1("map", (this.getattr("__getitem__")?, rows))
    }

    fn __repr__(&self) -> String {
        format!("<Manifest of {} utterances from {}>", self.0.len(), self.0.source().display())
    }

    /// Arrow's C stream interface.
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The protocol lets a producer keep its own schema.
        let _ = requested_schema;
        PyCapsule::new_with_value(
            py,
            py.detach(|| self.0.to_arrow_stream()).or_raise()?,
            c"arrow_array_stream",
        )
    }
}

/// Turn a corpus into a dataset for the loader, with the options of `voxmill prepare`.
#[pyfunction]
#[pyo3(signature = (source, out, *, threads=None, **options))]
fn prepare<'py>(
    py: Python<'py>,
    #[pyo3(from_py_with = self::source)] source: AnySource,
    out: PathBuf,
    threads: Option<usize>,
    options: Option<&Bound<'_, PyDict>>,
) -> PyResult<Bound<'py, PyAny>> {
    let _tokenizer = crate::tokenizer::as_file(options)?;
    let settings = PrepareSettings {
        options: values::take(options)?,
        normalization: values::take(options)?,
        phones: values::take(options)?,
        rules: values::take(options)?,
        read: values::options(options)?,
    };
    values::to_python(py, &job::run(py, threads, |context| jobs::prepare(&source, &out, &settings, context))?)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Manifest>()?;
    module.add_function(wrap_pyfunction!(pinned, module)?)?;
    module.add_function(wrap_pyfunction!(prepare, module)?)
}
