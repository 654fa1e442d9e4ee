//! Takes Python's strings to library code, without the GIL where that pays.

use std::sync::mpsc;
use std::thread;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::PyString;

use crate::error::OrRaise;

/// Less text than this is worked on with the GIL held: taking it back can cost a 5 ms wait.
const SHORT_BYTES: usize = 4 << 10;
const BATCH_BYTES: usize = 512 << 10;

fn iterate(texts: &Bound<'_, PyAny>) -> PyResult<impl Iterator<Item = PyResult<PyBackedStr>>> {
    if texts.is_instance_of::<PyString>() {
        return Err(PyTypeError::new_err("expected a list of strings, not one string"));
    }
    Ok(texts.try_iter()?.map(|text| text?.cast_into::<PyString>()?.try_into()))
}

/// The strings of any iterable but a string.
pub fn strings(texts: &Bound<'_, PyAny>) -> PyResult<Vec<PyBackedStr>> {
    iterate(texts)?.collect()
}

/// Runs `work` on `bytes` of text, without the GIL unless that is very little.
pub fn sized<T: Send>(py: Python<'_>, bytes: usize, work: impl FnOnce() -> T + Send) -> T {
    if bytes < SHORT_BYTES { work() } else { py.detach(work) }
}

/// Calls `work` on the strings of `texts`, a batch at a time, with the index of its first.
///
/// Python takes a fifth as long to give UTF-8 as encoding it does, so this thread reads the next
/// batch, and listens for Ctrl-C, while another works.
pub fn map<T: Send>(
    texts: &Bound<'_, PyAny>,
    work: impl Fn(usize, &[PyBackedStr]) -> voxmill::Result<T> + Sync,
) -> PyResult<Vec<T>> {
    let (py, mut texts, work) = (texts.py(), iterate(texts)?.fuse(), &work);
    let mut read = || {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while bytes < BATCH_BYTES
            && let Some(text) = texts.next().transpose()?
        {
            bytes += text.len() + 1;
            batch.push(text);
        }
        py.check_signals().map(|()| (batch, bytes))
    };
    let (mut batch, bytes) = read()?;
    if bytes < BATCH_BYTES {
        return Ok(vec![sized(py, bytes, || work(0, &batch)).or_raise()?]);
    }
    thread::scope(|scope| {
        let ((to_worker, batches), (to_reader, mut done)) =
            (mpsc::channel::<(usize, Vec<_>)>(), mpsc::channel());
        // Each batch comes back, since only a thread with the GIL can let go of its strings.
        scope.spawn(move || {
            batches.iter().try_for_each(|(first, batch)| to_reader.send((work(first, &batch), batch)))
        });
        let (mut results, mut first, mut in_flight) = (Vec::new(), 0, 0);
        while !batch.is_empty() || in_flight > 0 {
            if !batch.is_empty() && in_flight < 3 {
                let len = batch.len();
                let _ = to_worker.send((first, batch));
                (batch, first, in_flight) = (read()?.0, first + len, in_flight + 1);
                continue;
            }
            let done = &mut done;
            // The worker ends early only by a panic, which the scope passes on.
            let Ok((result, _strings)) = py.detach(move || done.recv()) else { break };
            results.push(result.or_raise()?);
            in_flight -= 1;
        }
        Ok(results)
    })
}
