//! The native half of `voxmill.kaldi`.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use numpy::ndarray::Array2;
use numpy::{Element, IntoPyArray, PyArray1, PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use voxmill::Error;
use voxmill::corpus::{AnySource, Manifest};
use voxmill::formats::kaldi::{self, Compression, Matrix, Object, Position, TableReader, TableWriter};
use voxmill::jobs;

use crate::error::OrRaise;
use crate::{job, manifest, ragged, values};

fn to_array(py: Python<'_>, object: Object) -> Bound<'_, PyAny> {
    fn rows<T: Element>(py: Python<'_>, matrix: Matrix<T>) -> Bound<'_, PyAny> {
        let array = Array2::from_shape_vec(matrix.shape(), matrix.into_values());
        array.expect("the values fill the shape").into_pyarray(py).into_any()
    }
    match object {
        Object::Ints(values) => values.into_pyarray(py).into_any(),
        Object::Vector(values) => values.into_pyarray(py).into_any(),
        Object::DoubleVector(values) => values.into_pyarray(py).into_any(),
        Object::Matrix(matrix) => rows(py, matrix),
        Object::DoubleMatrix(matrix) => rows(py, matrix),
    }
}

/// From a contiguous int32, float32 or float64 array.
fn to_object(array: &Bound<'_, PyAny>, compress: bool) -> PyResult<Object> {
    fn floats<T: Element + Copy>(
        array: &PyReadonlyArrayDyn<'_, T>,
        vector: fn(Vec<T>) -> Object,
        matrix: impl FnOnce(Matrix<T>) -> Object,
    ) -> PyResult<Object> {
        let values = array.as_slice()?.to_vec();
        match *array.shape() {
            [rows, columns] => Matrix::new(rows, columns, values).map(matrix).or_raise(),
            _ => Ok(vector(values)),
        }
    }
    if let Ok(array) = array.extract::<PyReadonlyArrayDyn<'_, f32>>() {
        floats(&array, Object::Vector, Object::Matrix)
    } else if let Ok(array) = array.extract::<PyReadonlyArrayDyn<'_, f64>>() {
        floats(&array, Object::DoubleVector, |matrix| match compress {
            true => Object::Matrix(matrix.map(|value| value as f32)),
            false => Object::DoubleMatrix(matrix),
        })
    } else {
        ragged::integers(array).map(Object::Ints)
    }
}

/// The `(key, array)` entries of a table.
#[pyclass(module = "voxmill._native.kaldi", frozen)]
struct Reader(Mutex<TableReader>);

#[pymethods]
impl Reader {
    #[new]
    fn new(py: Python<'_>, specifier: &str) -> PyResult<Self> {
        py.detach(|| TableReader::open(specifier)).map(|reader| Self(Mutex::new(reader))).or_raise()
    }

    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<(String, Bound<'py, PyAny>)>> {
        let entry = py.detach(|| self.0.lock().unwrap_or_else(PoisonError::into_inner).next());
        Ok(entry.transpose().or_raise()?.map(|(key, object)| (key, to_array(py, object))))
    }
}

#[pyfunction]
fn read_at<'py>(py: Python<'py>, position: &str) -> PyResult<Bound<'py, PyAny>> {
    Ok(to_array(py, py.detach(|| Position::parse(position)?.read()).or_raise()?))
}

#[pyfunction]
fn write(specifier: &str, items: &Bound<'_, PyAny>, compression_method: Option<u8>) -> PyResult<u64> {
    let (py, compression) = (items.py(), compression_method.map(Compression::method).transpose().or_raise()?);
    let mut writer = py.detach(|| TableWriter::create(specifier)).or_raise()?;
    for item in items.try_iter()? {
        let (key, array): (String, Bound<'_, PyAny>) = item?.extract()?;
        let (object, mut records) =
            (to_object(&array, compression.is_some())?, writer.records().compressed(compression));
        py.detach(|| records.push(&key, &object).and_then(|()| writer.append(&records))).or_raise()?;
    }
    py.detach(|| writer.finish()).or_raise()
}

#[pyfunction]
fn read_labels<'py>(py: Python<'py>, folder: PathBuf, command: &str) -> PyResult<Bound<'py, PyDict>> {
    let labels = PyDict::new(py);
    for (key, values) in job::run(py, None, |context| jobs::kaldi::read_labels(&folder, command, context))? {
        labels.set_item(key, values.into_pyarray(py))?;
    }
    Ok(labels)
}

/// Stores features and their CMVN statistics in the folder `out`, as `voxmill features` does.
#[pyfunction]
#[pyo3(signature = (source, out, *, threads=None, **options))]
fn store_features<'py>(
    py: Python<'py>,
    #[pyo3(from_py_with = manifest::source)] source: AnySource,
    out: PathBuf,
    threads: Option<usize>,
    options: Option<&Bound<'py, PyDict>>,
) -> PyResult<Bound<'py, PyAny>> {
    let share: jobs::parts::Share = values::take(options)?;
    let (store, read) = (values::take(options)?, values::take(options)?);
    let features =
        options.filter(|rest| !rest.is_empty()).map(|rest| values::options(Some(rest))).transpose()?;
    let stored = job::run(py, threads, |context| {
        let manifest = Manifest::read(&source, &read, context)?;
        let features = features.map_or_else(|| jobs::features::default_features(&manifest), Ok)?;
        share.run(context, || jobs::features::FeatureJob::plan(&manifest, &out, &features, &store, context))
    })?;
    values::to_python(py, &stored)
}

/// The transition model at the head of a `final.mdl`, binary or text.
#[pyclass(module = "voxmill.kaldi", frozen)]
struct TransitionModel {
    model: kaldi::TransitionModel,
    path: PathBuf,
}

#[pymethods]
impl TransitionModel {
    #[new]
    fn new(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        let model = py.detach(|| kaldi::TransitionModel::read(&path)).or_raise()?;
        Ok(Self { model, path: std::path::absolute(path).map_err(Error::from).or_raise()? })
    }

    /// The same as `TransitionModel(path)`.
    #[staticmethod]
    fn read(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        Self::new(py, path)
    }

    fn __getnewargs__(&self) -> (PathBuf,) {
        (self.path.clone(),)
    }

    /// The largest transition id; they count from 1.
    #[getter]
    fn num_transition_ids(&self) -> usize {
        self.model.num_transition_ids()
    }

    /// The largest pdf id plus one.
    #[getter]
    fn num_pdfs(&self) -> usize {
        self.model.num_pdfs()
    }

    /// The phone ids, ascending.
    #[getter]
    fn phones(&self) -> Vec<i32> {
        self.model.phones().to_vec()
    }

    /// The pdf of each frame.
    fn ali_to_pdf<'py>(&self, alignment: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyArray1<i32>>> {
        Ok(self.model.to_pdfs(ragged::integers(alignment)?).or_raise()?.into_pyarray(alignment.py()))
    }

    /// The phone of each segment, or of each frame.
    #[pyo3(signature = (alignment, per_frame=false))]
    fn ali_to_phones<'py>(
        &self,
        alignment: &Bound<'py, PyAny>,
        per_frame: bool,
    ) -> PyResult<Bound<'py, PyArray1<i32>>> {
        Ok(self
            .model
            .to_phones(ragged::integers(alignment)?, per_frame)
            .or_raise()?
            .into_pyarray(alignment.py()))
    }

    /// Each segment's phone and number of frames.
    fn segments(&self, alignment: &Bound<'_, PyAny>) -> PyResult<Vec<(i32, usize)>> {
        let segments = self.model.segments(&ragged::integers(alignment)?).or_raise()?;
        Ok(segments.iter().map(|segment| (segment.phone, segment.frames)).collect())
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Reader>()?;
    module.add_class::<TransitionModel>()?;
    module.add_function(wrap_pyfunction!(read_at, module)?)?;
    module.add_function(wrap_pyfunction!(write, module)?)?;
    module.add_function(wrap_pyfunction!(store_features, module)?)?;
    module.add_function(wrap_pyfunction!(read_labels, module)?)
}
