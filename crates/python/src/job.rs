//! Runs library code without the GIL.

use std::sync::{Arc, OnceLock};

use pyo3::prelude::*;
use voxmill::base::waiting;
use voxmill::{Context, Result};

use crate::error::OrRaise;

/// Runs a job that may be long. Ctrl-C cancels it, and its notes go to the `voxmill` logger.
///
/// This starts a thread, which takes some tens of microseconds: short calls use `py.detach` or [`run_here`].
pub fn run<T: Send>(
    py: Python<'_>,
    threads: Option<usize>,
    job: impl FnOnce(&Context) -> Result<T> + Send,
) -> PyResult<T> {
    let context = Context::new(threads).or_raise()?;
    let job = |context: &Context| {
        voxmill::store::reload_settings();
        job(context)
    };
    let mut interruption = None;
    let result = py.detach(|| {
        context.watch(job, || {
            let polled = Python::attach(|py| py.check_signals().and_then(|()| log_notes(py, &context)));
            if let Err(exception) = polled {
                context.cancel();
                interruption.get_or_insert(exception);
            }
        })
    });
    log_notes(py, &context)?;
    interruption.map_or_else(|| result.or_raise(), Err)
}

/// Runs a short call on this thread. If it has to wait for a store, it hears Ctrl-C and logs why.
pub fn run_here<T>(py: Python<'_>, call: impl FnOnce() -> Result<T>) -> PyResult<T> {
    voxmill::store::reload_settings();
    let interruption = Arc::new(OnceLock::new());
    let raised = Arc::clone(&interruption);
    let is_cancelled = move || {
        let poll = |py: Python<'_>| py.check_signals().and_then(|()| log(py, waiting::take_announcements()));
        raised.get().is_some() || Python::attach(poll).is_err_and(|exception| raised.set(exception).is_ok())
    };
    let result = waiting::cancellable(Arc::new(is_cancelled), call);
    log(py, waiting::take_announcements())?;
    interruption.get().map_or_else(|| result.or_raise(), |exception| Err(exception.clone_ref(py)))
}

pub fn log_notes(py: Python<'_>, context: &Context) -> PyResult<()> {
    log(py, context.take_notes())
}

fn log(py: Python<'_>, notes: Vec<String>) -> PyResult<()> {
    for note in notes {
        let logger = py.import("logging")?.call_method1("getLogger", ("voxmill",))?;
        logger.call_method1("warning", ("%s", note))?;
    }
    Ok(())
}
