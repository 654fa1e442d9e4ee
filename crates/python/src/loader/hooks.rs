//! Python functions that the loader's threads call.

use std::sync::{Arc, Mutex, PoisonError};

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::exceptions::{PyBaseException, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyWeakrefReference};
use pyo3::{PyTraverseError, PyVisit};
use voxmill::loader::Hooks;
use voxmill::{Error, ErrorKind, Result};

use super::gate;
use crate::manifest::Manifest;
use crate::tokenizer;

/// One function of the user's. A bound method often leads back to the loader, so the garbage
/// collector must see every reference to it: the loader's threads hold only weak ones.
#[pyclass(frozen, weakref, module = "voxmill._native.loader")]
struct Hook {
    name: &'static str,
    function: Py<PyAny>,
    /// The first exception that it raised, which becomes the cause of the loader's error. No
    /// Python code runs under this lock.
    raised: Mutex<Option<Py<PyBaseException>>>,
}

#[pymethods]
impl Hook {
    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.function)?;
        self.raised.try_lock().map_or(Ok(()), |raised| visit.call(&*raised))
    }
}

impl Hook {
    fn fail(&self, py: Python<'_>, exception: PyErr) -> Error {
        let error = Error::usage(format!("the {} raised {exception}", self.name));
        let exception = exception.into_value(py);
        let mut first = self.raised.lock().unwrap_or_else(PoisonError::into_inner);
        first.get_or_insert_with(|| exception.clone_ref(py));
        error
    }
}

/// How a thread reaches a [`Hook`], for as long as its loader lives.
struct Caller(Py<PyWeakrefReference>);

impl Caller {
    fn with<T>(&self, work: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T>) -> Result<T> {
        let done = gate::attach(|py| {
            let hook = self.0.bind(py).upgrade_as::<Hook>().ok()??;
            Some(work(hook.get().function.bind(py)).map_err(|exception| hook.get().fail(py, exception)))
        });
        done.flatten().unwrap_or_else(|| Err(Error::new(ErrorKind::Cancelled, "the loader is shutting down")))
    }
}

/// Keeps a loader's Python functions alive. Its holder must traverse it.
#[derive(Default)]
pub struct Functions(Vec<Py<Hook>>);

impl Functions {
    fn add(&mut self, name: &'static str, function: Bound<'_, PyAny>) -> PyResult<Caller> {
        let py = function.py();
        let hook = Bound::new(py, Hook { name, function: function.unbind(), raised: Mutex::default() })?;
        let caller = Caller(PyWeakrefReference::new(hook.as_any())?.unbind());
        self.0.push(hook.unbind());
        Ok(caller)
    }

    pub fn traverse(&self, visit: &PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.0.iter().try_for_each(|hook| visit.call(hook))
    }

    /// `error`, with a function's exception as its cause if there was one.
    pub fn explain(&self, py: Python<'_>, error: PyErr) -> PyErr {
        for hook in &self.0 {
            let raised = hook.get().raised.lock().unwrap_or_else(PoisonError::into_inner).take();
            if let Some(cause) = raised {
                error.set_cause(py, Some(PyErr::from_value(cause.into_bound(py).into_any())));
            }
        }
        error
    }
}

impl Functions {
    /// The hooks that `objects` holds by name. `tokenizer` is a `Tokenizer`, a path or a function.
    /// `transform` takes samples and a seed, and returns as many float32 samples. `noise` and `reverb`
    /// are lists of manifests, and `streams` has such a dict for each stream.
    pub fn hooks(&mut self, objects: &Bound<'_, PyDict>) -> PyResult<Hooks> {
        let mut hooks = Hooks::default();
        match objects.get_item("tokenizer")? {
            Some(function) if function.is_callable() && !tokenizer::is_foreign(&function)? => {
                let caller = self.add("tokenizer", function)?;
                hooks.encode = Some(Arc::new(move |text| {
                    caller.with(|function| {
                        gate::call(function, &(text,).into_pyobject(function.py())?)?.extract()
                    })
                }));
            }
            other => hooks.tokenizer = other.as_ref().map(tokenizer::from_argument).transpose()?,
        }
        if let Some(function) = objects.get_item("transform")? {
            // NumPy imports this on first use, which would otherwise be on a loader's thread.
            function.py().import("numpy.random")?;
            let caller = self.add("transform", function)?;
            hooks.transform = Some(Arc::new(move |samples, seed| {
                caller.with(|function| run_transform(function, samples, seed))
            }));
        }
        for (name, rows) in [("noise", &mut hooks.noise), ("reverb", &mut hooks.reverb)] {
            if let Some(manifests) = objects.get_item(name)? {
                let manifests: Vec<Bound<'_, Manifest>> = manifests.extract()?;
                rows.extend(manifests.iter().map(|manifest| manifest.get().0.clone()));
            }
        }
        if let Some(streams) = objects.get_item("streams")? {
            for (name, objects) in streams.cast::<PyDict>()? {
                hooks.of_streams.insert(name.extract()?, self.hooks(objects.cast()?)?);
            }
        }
        Ok(hooks)
    }
}

fn run_transform(function: &Bound<'_, PyAny>, samples: &mut [f32], seed: u64) -> PyResult<()> {
    // A copy, since the function could keep what it is given.
    let arguments = (PyArray1::from_slice(function.py(), samples), seed).into_pyobject(function.py())?;
    let result: PyReadonlyArray1<f32> = gate::call(function, &arguments)?.extract()?;
    let changed = result.as_slice()?;
    if changed.len() != samples.len() {
        let message = format!("{} samples became {}: it must keep the length", samples.len(), changed.len());
        return Err(PyValueError::new_err(message));
    }
    samples.copy_from_slice(changed);
    Ok(())
}
