//! Keeps calls into Python from the loader's threads clear of forks and of Python's exit.

use std::cell::Cell;
use std::hint::black_box;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{mem, thread};

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyTuple};

/// How long a fork or the exit waits for running calls. They may hang, or wait for the caller.
const GRACE: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(1);

static CALLS: AtomicUsize = AtomicUsize::new(0);
static FORKS: AtomicUsize = AtomicUsize::new(0);
static EXITING: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_CALLING: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work` with the GIL, once no fork is under way. `None` if Python is exiting.
pub fn attach<T>(work: impl FnOnce(Python<'_>) -> T) -> Option<T> {
    CALLS.fetch_add(1, SeqCst);
    while FORKS.load(SeqCst) > 0 {
        CALLS.fetch_sub(1, SeqCst);
        thread::sleep(PAUSE);
        CALLS.fetch_add(1, SeqCst);
    }
    IS_CALLING.set(true);
    let done = if EXITING.load(SeqCst) { None } else { Python::try_attach(work) };
    IS_CALLING.set(false);
    CALLS.fetch_sub(1, SeqCst);
    done
}

/// Parks its thread for good when it is dropped.
struct Park;

impl Drop for Park {
    fn drop(&mut self) {
        loop {
            thread::park();
        }
    }
}

/// `function(*arguments)`, for a function that may still be running when Python exits.
///
/// Before 3.14, Python ends such a thread with `pthread_exit`, which unwinds the stack and aborts
/// the process on reaching Rust's frames. This parks the thread there instead, as 3.14 does.
#[expect(unsafe_code, reason = "PyO3 declares that calling a Python function never unwinds")]
pub fn call<'py>(
    function: &Bound<'py, PyAny>,
    arguments: &Bound<'py, PyTuple>,
) -> PyResult<Bound<'py, PyAny>> {
    type Object = *mut ffi::PyObject;
    type Call = unsafe extern "C" fn(Object, Object) -> Object;
    type UnwindingCall = unsafe extern "C-unwind" fn(Object, Object) -> Object;
    // SAFETY: the two types differ only in whether the function may unwind. `black_box` keeps the
    // optimiser from concluding, from PyO3's declaration, that it cannot.
    let call = black_box(unsafe { mem::transmute::<Call, UnwindingCall>(ffi::PyObject_CallObject) });
    let park = Park;
    // SAFETY: the GIL is held, both objects are alive, and the second is a tuple.
    let result = unsafe { call(function.as_ptr(), arguments.as_ptr()) };
    mem::forget(park);
    // SAFETY: the result is a new reference, or null with an exception set.
    unsafe { Bound::from_owned_ptr_or_err(function.py(), result) }
}

fn wait_for_calls(py: Python<'_>) {
    // A function that forks would wait for itself.
    if CALLS.load(SeqCst) == 0 || IS_CALLING.get() {
        return;
    }
    let deadline = Instant::now() + GRACE;
    py.detach(|| {
        while CALLS.load(SeqCst) > 0 && Instant::now() < deadline {
            thread::sleep(PAUSE);
        }
    });
}

#[pyfunction]
fn before_exit(py: Python<'_>) {
    EXITING.store(true, SeqCst);
    wait_for_calls(py);
}

/// A running call may hold a lock, such as that of a module it is importing, which the child would
/// then wait for without end.
#[pyfunction]
fn before_fork(py: Python<'_>) {
    FORKS.fetch_add(1, SeqCst);
    wait_for_calls(py);
}

#[pyfunction]
fn after_fork_in_parent() {
    // Saturating, in case this module was imported while a fork was under way.
    FORKS.store(FORKS.load(SeqCst).saturating_sub(1), SeqCst);
}

#[pyfunction]
fn after_fork_in_child() {
    FORKS.store(0, SeqCst);
    CALLS.store(IS_CALLING.get().into(), SeqCst);
}

/// Asks Python to say when it forks and exits.
pub fn register(py: Python<'_>) -> PyResult<()> {
    py.import("atexit")?.call_method1("register", (wrap_pyfunction!(before_exit, py)?,))?;
    if cfg!(unix) {
        let handlers = [
            ("before", wrap_pyfunction!(before_fork, py)?),
            ("after_in_parent", wrap_pyfunction!(after_fork_in_parent, py)?),
            ("after_in_child", wrap_pyfunction!(after_fork_in_child, py)?),
        ];
        py.import("os")?.call_method("register_at_fork", (), Some(&handlers.into_py_dict(py)?))?;
    }
    Ok(())
}
