//! Runs library code without the GIL.

use pyo3::prelude::*;
use voxmill::{Context, Result};

use crate::error::OrRaise;

/// Runs a job that may be long. Ctrl-C cancels it, and its notes go to the `voxmill` logger.
///
/// This starts a thread, which takes some tens of microseconds: short calls use `py.detach`.
pub fn run<T: Send>(
    py: Python<'_>,
    threads: Option<usize>,
    job: impl FnOnce(&Context) -> Result<T> + Send,
) -> PyResult<T> {
    let context = Context::new(threads).or_raise()?;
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

pub fn log_notes(py: Python<'_>, context: &Context) -> PyResult<()> {
    for note in context.take_notes() {
        let logger = py.import("logging")?.call_method1("getLogger", ("voxmill",))?;
        logger.call_method1("warning", ("%s", note))?;
    }
    Ok(())
}
