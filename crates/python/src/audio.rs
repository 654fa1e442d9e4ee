//! `audio_info`, `read_audio` and `write_audio`.

use std::path::PathBuf;

use numpy::ndarray::Array2;
use numpy::{IntoPyArray, PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyByteArray, PyBytes, PyMemoryView};
use voxmill::Error;
use voxmill::audio::{self, Audio, FileFormat, ReadOptions};
use voxmill::store::{Bytes, Location};

use crate::error::OrRaise;
use crate::job;

/// A recording's format and exact length.
#[pyclass(frozen, eq, get_all, module = "voxmill._native.audio")]
#[derive(PartialEq)]
struct AudioInfo {
    sample_rate: u32,
    channels: u16,
    num_samples: u64,
    codec: String,
    /// The rate at which libsndfile counts the samples. It differs only for Opus in Ogg.
    sndfile_rate: u32,
}

#[pymethods]
impl AudioInfo {
    #[new]
    #[pyo3(signature = (sample_rate, channels, num_samples, codec, sndfile_rate=None))]
    fn new(
        sample_rate: u32,
        channels: u16,
        num_samples: u64,
        codec: String,
        sndfile_rate: Option<u32>,
    ) -> Self {
        Self { sample_rate, channels, num_samples, codec, sndfile_rate: sndfile_rate.unwrap_or(sample_rate) }
    }

    /// Seconds.
    #[getter]
    fn duration(&self) -> f64 {
        voxmill::base::Samples(self.num_samples).to_seconds(self.sample_rate).0
    }

    fn __getnewargs__(&self) -> (u32, u16, u64, &str, u32) {
        (self.sample_rate, self.channels, self.num_samples, &self.codec, self.sndfile_rate)
    }

    fn __repr__(&self) -> String {
        let Self { sample_rate, channels, num_samples, codec, .. } = self;
        format!(
            "AudioInfo(sample_rate={sample_rate}, channels={channels}, num_samples={num_samples}, codec='{codec}')"
        )
    }
}

/// A path, the bytes of a file, or a file object.
fn location(source: &Bound<'_, PyAny>) -> PyResult<Location> {
    let bytes: PyBackedBytes = if source.is_instance_of::<PyBytes>() || source.is_instance_of::<PyByteArray>()
    {
        source.extract()?
    } else if source.is_instance_of::<PyMemoryView>() {
        source.call_method0("tobytes")?.extract()?
    } else {
        match source.extract() {
            Ok(path) => return Ok(Location::File(path)),
            Err(_) if source.hasattr("read")? => source.call_method0("read")?.extract()?,
            Err(error) => return Err(error),
        }
    };
    Ok(Location::Memory { name: "<bytes>".into(), bytes: Bytes::from_owner(bytes) })
}

fn count<T: TryFrom<i64>>(name: &str, value: i64) -> PyResult<T> {
    T::try_from(value).map_err(|_| Error::usage(format!("{name} cannot be {value}"))).or_raise()
}

/// The sample rate, channels, exact length and codec of a file, or of its bytes.
#[pyfunction]
fn audio_info(py: Python<'_>, path: &Bound<'_, PyAny>) -> PyResult<AudioInfo> {
    let location = location(path)?;
    let info = job::run_here(py, || py.detach(|| audio::probe(&location)))?;
    Ok(AudioInfo::new(
        info.sample_rate,
        info.channels,
        info.num_samples.0,
        info.codec.into(),
        Some(info.sndfile_rate),
    ))
}

/// Decodes a file, or its bytes, to float32 `(N,)` or `(N, C)`, and returns that with its rate.
///
/// `start` and `stop` count samples at the file's own rate. `mono` averages the channels.
#[pyfunction]
#[pyo3(signature = (path, start=0, stop=None, sample_rate=None, channel=None, *, mono=false))]
fn read_audio<'py>(
    path: &Bound<'py, PyAny>,
    start: i64,
    stop: Option<i64>,
    sample_rate: Option<i64>,
    channel: Option<i64>,
    mono: bool,
) -> PyResult<(Bound<'py, PyAny>, u32)> {
    let (py, location) = (path.py(), location(path)?);
    let options = ReadOptions {
        start: count("start", start)?,
        stop: stop.map(|stop| count("stop", stop)).transpose()?,
        sample_rate: sample_rate.map(|rate| count("sample_rate", rate)).transpose()?,
        channel: channel.map(|channel| count("channel", channel)).transpose()?,
        mono,
    };
    let Audio { samples, channels, sample_rate } =
        job::run_here(py, || py.detach(|| audio::read(&location, &options)))?;
    if channels == 1 {
        return Ok((samples.into_pyarray(py).into_any(), sample_rate));
    }
    let shape = (samples.len() / usize::from(channels), channels.into());
    let rows = Array2::from_shape_vec(shape, samples).expect("every row is whole");
    Ok((rows.into_pyarray(py).into_any(), sample_rate))
}

/// Calls `write` with `samples` as interleaved floats, and their number of channels.
fn with_floats<T: Send>(
    samples: &Bound<'_, PyAny>,
    write: impl FnOnce(&[f32], u16) -> voxmill::Result<T> + Send,
) -> PyResult<T> {
    let numpy = samples.py().import("numpy")?;
    let mut array = numpy.call_method1("asarray", (samples,))?;
    let dtype = array.getattr("dtype")?.getattr("name")?.to_string();
    match &*dtype {
        "int16" => array = array.div(2f64.powi(15))?,
        "int32" => array = array.div(2f64.powi(31))?,
        _ if dtype.starts_with("float") => {}
        _ => {
            return Err(Error::usage(format!("samples must be floats, int16 or int32, not {dtype}")))
                .or_raise();
        }
    }
    let array: PyReadonlyArrayDyn<'_, f32> =
        numpy.call_method1("require", (array, "float32", "CA"))?.extract()?;
    let channels = match *array.shape() {
        [_] => 1,
        // A few samples of a few channels could be meant either way.
        [len, channels] if len > 0 && channels > len.max(8) => {
            let message = format!("samples have shape [{len}, {channels}], not (N,) or (N, channels)");
            return Err(Error::usage(message).with_remedy("if the channels come first, pass samples.T"))
                .or_raise();
        }
        [_, channels] if channels <= audio::MAX_CHANNELS.into() => channels as u16,
        ref shape => {
            return Err(Error::usage(format!("samples have shape {shape:?}, not (N,) or (N, channels)")))
                .or_raise();
        }
    };
    let floats = array.as_slice()?;
    samples.py().detach(|| write(floats, channels)).or_raise()
}

/// Writes `(N,)` or `(N, C)` samples as 16-bit WAV or FLAC, by the extension of `path`.
#[pyfunction]
fn write_audio(path: PathBuf, samples: &Bound<'_, PyAny>, sample_rate: i64) -> PyResult<()> {
    let sample_rate = count("sample_rate", sample_rate)?;
    with_floats(samples, |floats, channels| audio::write(path, floats, channels, sample_rate))
}

/// The bytes of the file that `write_audio` would write. `format` is "wav" or "flac".
#[pyfunction]
#[pyo3(signature = (samples, sample_rate, format="flac"))]
fn encode_audio(samples: &Bound<'_, PyAny>, sample_rate: i64, format: &str) -> PyResult<Vec<u8>> {
    let (sample_rate, format) =
        (count("sample_rate", sample_rate)?, FileFormat::from_extension(format).or_raise()?);
    with_floats(samples, |floats, channels| audio::encode(format, floats, channels, sample_rate))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<AudioInfo>()?;
    module.add_function(wrap_pyfunction!(audio_info, module)?)?;
    module.add_function(wrap_pyfunction!(read_audio, module)?)?;
    module.add_function(wrap_pyfunction!(write_audio, module)?)?;
    module.add_function(wrap_pyfunction!(encode_audio, module)?)
}
