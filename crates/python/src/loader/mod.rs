//! The engine under `voxmill.Loader` and `voxmill.TextLoader`.

mod batches;
mod gate;
mod hooks;

use std::sync::{Mutex, PoisonError};
use std::task::Poll;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use pyo3::{PyTraverseError, PyVisit};
use voxmill::corpus::{self, AnySource, ReadOptions};
use voxmill::loader::{Loader, Placement, State, TextLoader, TextSource, Turn};
use voxmill::{Context, Error, Result};

use self::batches::IntoDict;
use self::hooks::Functions;
use crate::error::OrRaise;
use crate::{job, manifest, values};

enum Kind {
    Speech(Loader),
    Text(TextLoader),
}

/// Either loader.
#[pyclass(frozen, module = "voxmill._native.loader")]
struct Epochs {
    /// Locked only without the GIL, and never for long while waiting for a batch, so that a signal
    /// handler or another thread can save the state.
    kind: Mutex<Kind>,
    context: Context,
    functions: Functions,
}

/// Runs `$body` without the GIL on whichever loader `$epochs` holds.
macro_rules! with {
    ($py:expr, $epochs:expr, |$loader:ident| $body:expr) => {
        $py.detach(|| match &mut *$epochs.kind.lock().unwrap_or_else(PoisonError::into_inner) {
            Kind::Speech($loader) => $body,
            Kind::Text($loader) => $body,
        })
    };
}

fn sources(given: Vec<Bound<'_, PyAny>>) -> PyResult<Vec<AnySource>> {
    given.iter().map(manifest::source).collect::<PyResult<_>>().map(AnySource::grouped)
}

fn boxed(batch: impl IntoDict + Send + 'static) -> Converter {
    Box::new(|py| batch.into_dict(py).map(Bound::unbind))
}

/// A batch of either kind, waiting for the GIL.
type Converter = Box<dyn FnOnce(Python<'_>) -> PyResult<Py<PyDict>> + Send>;

impl Epochs {
    fn build(
        py: Python<'_>,
        threads: Option<usize>,
        functions: Functions,
        build: impl FnOnce(&Context) -> Result<Kind> + Send,
    ) -> PyResult<Self> {
        let built = job::run(py, threads, |context| Ok((build(context)?, context.clone())));
        let (kind, context) = built.map_err(|error| functions.explain(py, error))?;
        Ok(Self { kind: Mutex::new(kind), context, functions })
    }
}

#[pymethods]
impl Epochs {
    #[staticmethod]
    #[pyo3(signature = (given, objects, threads, **options))]
    fn of_speech(
        py: Python<'_>,
        given: Vec<Bound<'_, PyAny>>,
        objects: &Bound<'_, PyDict>,
        threads: Option<usize>,
        options: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        let (sources, mut functions) = (sources(given)?, Functions::default());
        let hooks = functions.hooks(objects)?;
        let (read, options): (ReadOptions, voxmill::loader::LoaderOptions) =
            (values::take(options)?, values::options(options)?);
        Self::build(py, threads, functions, |context| {
            let read = ReadOptions { needed: options.needed(&hooks), ..read };
            let manifests = sources.iter().map(|source| corpus::Manifest::read(source, &read, context));
            Loader::new(manifests.collect::<Result<_>>()?, &options, hooks, context).map(Kind::Speech)
        })
    }

    #[staticmethod]
    #[pyo3(signature = (given, objects, threads, **options))]
    fn of_text(
        py: Python<'_>,
        given: Vec<Bound<'_, PyAny>>,
        objects: &Bound<'_, PyDict>,
        threads: Option<usize>,
        options: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        let (sources, mut functions) = (sources(given)?, Functions::default());
        let hooks = functions.hooks(objects)?;
        let read: ReadOptions = values::take(options)?;
        let options = voxmill::loader::TextLoaderOptions {
            encoding: read.encoding.clone(),
            ..values::options(options)?
        };
        Self::build(py, threads, functions, |context| {
            // Beside a file, `encoding` is that file's.
            let has_files = sources.iter().any(|source| source.path().is_some());
            let sources = sources.iter().map(|source| match source {
                AnySource::Manifest(_) if has_files && read.join.is_none() => {
                    TextSource::open(source, &ReadOptions { encoding: None, ..read.clone() }, context)
                }
                _ => TextSource::open(source, &read, context),
            });
            TextLoader::new(sources.collect::<Result<_>>()?, &options, hooks, context).map(Kind::Text)
        })
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.functions.traverse(&visit)
    }

    #[pyo3(signature = (**placement))]
    fn place(&self, py: Python<'_>, placement: Option<&Bound<'_, PyDict>>) -> PyResult<(usize, usize)> {
        let placement: Placement = values::options(placement)?;
        with!(py, self, |loader| loader.place(placement));
        placement.resolve().or_raise()
    }

    fn epoch(&self, py: Python<'_>) -> u64 {
        with!(py, self, |loader| loader.epoch())
    }

    fn set_epoch(&self, py: Python<'_>, epoch: u32) {
        with!(py, self, |loader| loader.set_epoch(epoch.into()));
    }

    fn steps(&self, py: Python<'_>) -> PyResult<u64> {
        with!(py, self, |loader| loader.steps()).or_raise()
    }

    fn steps_to_run(&self, py: Python<'_>) -> PyResult<u64> {
        with!(py, self, |loader| loader.steps_to_run()).or_raise()
    }

    fn state<'py>(&self, py: Python<'py>, steps: Option<u64>) -> PyResult<Bound<'py, PyAny>> {
        let state = with!(py, self, |loader| match steps {
            Some(steps) => loader.state_after(steps),
            None => Ok(loader.state()),
        });
        values::to_python(py, &state.or_raise()?)
    }

    fn start<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        values::to_python(py, &with!(py, self, |loader| loader.starting_state()))
    }

    fn load_state(&self, py: Python<'_>, state: &Bound<'_, PyDict>) -> PyResult<()> {
        let state = State::from_json(values::to_json(state, 0)?).or_raise()?;
        with!(py, self, |loader| loader.load_state(&state)).or_raise()
    }

    fn stats<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        values::to_python(py, &with!(py, self, |loader| loader.stats().clone()))
    }

    fn classes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let classes = py.detach(|| match &*self.kind.lock().unwrap_or_else(PoisonError::into_inner) {
            Kind::Speech(loader) => loader.classes().clone(),
            Kind::Text(_) => Default::default(),
        });
        values::to_python(py, &classes)
    }

    fn largest_batches(&self, py: Python<'_>) -> PyResult<Vec<Py<PyDict>>> {
        let make = |_: &Context| match &mut *self.kind.lock().unwrap_or_else(PoisonError::into_inner) {
            Kind::Speech(loader) => Ok(loader.largest_batches()?.into_iter().map(boxed).collect::<Vec<_>>()),
            Kind::Text(loader) => Ok(loader.largest_batches()?.into_iter().map(boxed).collect()),
        };
        job::run(py, None, make)
            .map_err(|error| self.functions.explain(py, error))?
            .into_iter()
            .map(|batch| batch(py))
            .collect()
    }

    fn begin(&self, py: Python<'_>, index: usize, of: usize) -> PyResult<()> {
        if index >= of {
            return Err(Error::usage(format!("there is no worker {index} of {of}"))).or_raise();
        }
        with!(py, self, |loader| loader.begin(Turn { index, of })).or_raise()
    }

    fn next(&self, py: Python<'_>) -> PyResult<Option<Py<PyDict>>> {
        loop {
            py.check_signals()?;
            let polled = with!(py, self, |loader| loader.poll().map_ok(boxed));
            job::log_notes(py, &self.context)?;
            if let Poll::Ready(batch) = polled {
                let batch =
                    batch.transpose().or_raise().map_err(|error| self.functions.explain(py, error))?;
                return batch.map(|batch| batch(py)).transpose();
            }
        }
    }

    fn stop(&self, py: Python<'_>) {
        with!(py, self, |loader| loader.stop());
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    gate::register(module.py())?;
    module.add_class::<Epochs>()
}
