//! Python functions that the loader's threads call.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use voxmill::loader::Hooks;
use voxmill::{Error, ErrorKind, Result};

use crate::tokenizer;

static CALLS_IN_FLIGHT: AtomicUsize = AtomicUsize::new(0);
static EXITING: AtomicBool = AtomicBool::new(false);

/// Run at exit. Python kills a thread that is inside it when it shuts down, which aborts the
/// process if that thread is Rust's; so let running hooks end, and start no more.
#[pyfunction]
pub fn finish_calls(py: Python<'_>) {
    EXITING.store(true, SeqCst);
    // A hook may hang, and a forked child counts calls on threads that it does not have.
    let deadline = Instant::now() + Duration::from_secs(5);
    py.detach(|| {
        while CALLS_IN_FLIGHT.load(SeqCst) > 0 && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(1));
        }
    });
}

/// The first exception that a hook raised, kept so that it can be the cause of the loader's error.
#[derive(Clone, Default)]
pub struct Raised(Arc<Mutex<Option<PyErr>>>);

impl Raised {
    fn call<T>(&self, name: &str, hook: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
        let run = |py: Python<'_>| {
            hook(py).map_err(|exception| {
                let error = Error::usage(format!("the {name} raised {exception}"));
                // Dropping an exception can run Python code, which must not happen under the lock.
                let _later = self.keep(exception);
                error
            })
        };
        CALLS_IN_FLIGHT.fetch_add(1, SeqCst);
        let called = if EXITING.load(SeqCst) { None } else { Python::try_attach(run) };
        CALLS_IN_FLIGHT.fetch_sub(1, SeqCst);
        called.unwrap_or_else(|| Err(Error::new(ErrorKind::Cancelled, "Python is shutting down")))
    }

    fn keep(&self, exception: PyErr) -> Option<PyErr> {
        let mut first = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if first.is_some() { Some(exception) } else { first.replace(exception) }
    }

    /// `error`, with the hook's exception as its cause if there was one.
    pub fn explain(&self, py: Python<'_>, error: PyErr) -> PyErr {
        let cause = self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        if cause.is_some() {
            error.set_cause(py, cause);
        }
        error
    }
}

/// `tokenizer` is a `Tokenizer`, a path or a function. `transform` takes samples and a seed, and
/// returns as many float32 samples.
pub fn from_arguments(
    tokenizer: Option<Bound<'_, PyAny>>,
    transform: Option<Py<PyAny>>,
    raised: &Raised,
) -> PyResult<Hooks> {
    let mut hooks = Hooks::default();
    match tokenizer {
        Some(function) if function.is_callable() => {
            let (function, raised) = (function.unbind(), raised.clone());
            hooks.encode = Some(Arc::new(move |text| {
                raised.call("tokenizer", |py| function.call1(py, (text,))?.extract(py))
            }));
        }
        other => hooks.tokenizer = other.as_ref().map(tokenizer::from_argument).transpose()?,
    }
    if let Some(function) = transform {
        let raised = raised.clone();
        hooks.transform = Some(Arc::new(move |samples, seed| {
            raised.call("transform", |py| {
                // A copy, since the function could keep what it is given.
                let result = function.bind(py).call1((PyArray1::from_slice(py, samples), seed))?;
                let result: PyReadonlyArray1<f32> = result.extract()?;
                let changed = result.as_slice()?;
                if changed.len() != samples.len() {
                    let message = format!(
                        "{} samples became {}: it must keep the length",
                        samples.len(),
                        changed.len()
                    );
                    return Err(pyo3::exceptions::PyValueError::new_err(message));
                }
                samples.copy_from_slice(changed);
                Ok(())
            })
        }));
    }
    Ok(hooks)
}
