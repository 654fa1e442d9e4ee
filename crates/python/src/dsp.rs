//! Features and resampling.

use numpy::{IntoPyArray, PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use serde::Deserialize;
use voxmill::dsp::{self, Quality, Resampler};

use crate::error::OrRaise;
use crate::values;

#[pyclass(frozen, module = "voxmill._native.dsp")]
pub struct Extractor(dsp::Extractor);

#[pymethods]
impl Extractor {
    #[new]
    #[pyo3(signature = (**options))]
    fn new(options: Option<&Bound<'_, PyDict>>) -> PyResult<Self> {
        dsp::Extractor::new(&values::options(options)?).map(Self).or_raise()
    }

    #[getter]
    fn options<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        values::to_python(py, self.0.options())
    }

    #[getter]
    fn dim(&self) -> usize {
        self.0.dim()
    }

    fn num_frames(&self, num_samples: usize) -> usize {
        self.0.num_frames(num_samples)
    }

    fn extract<'py>(
        &self,
        py: Python<'py>,
        samples: PyReadonlyArray1<f32>,
    ) -> PyResult<Bound<'py, PyArray2<f32>>> {
        let samples = samples.as_slice()?;
        let features = py.detach(|| self.0.extract(samples)).or_raise()?;
        features.into_pyarray(py).reshape([self.0.num_frames(samples.len()), self.0.dim()])
    }
}

#[derive(Deserialize)]
struct Resampling {
    from_rate: u32,
    to_rate: u32,
    quality: Quality,
}

#[pyfunction]
#[pyo3(signature = (interleaved, channels, **options))]
fn resample<'py>(
    py: Python<'py>,
    interleaved: PyReadonlyArray1<f32>,
    channels: std::num::NonZeroUsize,
    options: Option<&Bound<'_, PyDict>>,
) -> PyResult<Bound<'py, PyArray1<f32>>> {
    let Resampling { from_rate, to_rate, quality } = values::options(options)?;
    let (resampler, samples) =
        (Resampler::new(from_rate, to_rate, quality).or_raise()?, interleaved.as_slice()?);
    Ok(py.detach(|| resampler.resample_interleaved(samples, channels.get())).into_pyarray(py))
}

/// The name of the vector level that kernels run at.
#[pyfunction]
fn simd_level() -> PyResult<&'static str> {
    Ok(voxmill::base::simd::selected().or_raise()?.0)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Extractor>()?;
    module.add_function(wrap_pyfunction!(resample, module)?)?;
    module.add_function(wrap_pyfunction!(simd_level, module)?)
}
