//! A read that is begun now, on a thread that only waits for the disk, and collected later.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;
use std::{process, thread};

use voxmill_base::{Result, waiting};

use super::budget::READERS;

/// A reader ends after this long without work.
const LINGER: Duration = Duration::from_secs(2);
/// How often a wait looks for a cancellation.
const PATIENCE: Duration = Duration::from_millis(50);
const STACK_BYTES: usize = 256 << 10;

/// Whoever takes it out runs it.
type Work = Mutex<Option<Box<dyn FnOnce() + Send>>>;

/// Dropping it calls off a read that has not begun, and does not wait for one that has.
pub struct Task<T> {
    work: Arc<Work>,
    outcome: Receiver<T>,
}

impl<T: Send + 'static> Task<T> {
    /// Reads begin in the order of these calls.
    pub fn begin(read: impl FnOnce() -> T + Send + 'static) -> Self {
        let (sender, outcome) = mpsc::sync_channel(1);
        let work: Arc<Work> = Arc::new(Mutex::new(Some(Box::new(move || drop(sender.send(read()))))));
        if let Some(readers) = Readers::of_process() {
            readers.add(Arc::downgrade(&work));
        }
        Self { work, outcome }
    }

    /// Does the read on this thread if no reader has come to it, so nothing depends on there being one.
    pub fn wait(self) -> Result<T> {
        run(&self.work);
        loop {
            match self.outcome.recv_timeout(PATIENCE) {
                Ok(outcome) => return Ok(outcome),
                Err(RecvTimeoutError::Timeout) => waiting::check()?,
                Err(RecvTimeoutError::Disconnected) => panic!("a thread that reads ahead panicked"),
            }
        }
    }
}

fn run(work: &Work) {
    let read = lock(work).take();
    read.into_iter().for_each(|read| read());
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The threads of one process, which are started as they are needed.
#[derive(Default)]
struct Readers {
    queue: Mutex<Queue>,
    has_work: Condvar,
}

#[derive(Default)]
struct Queue {
    work: VecDeque<Weak<Work>>,
    /// The readers that wait for work.
    idle: usize,
}

impl Readers {
    /// `None` if the lock stays taken, as it does after a fork at the wrong moment.
    fn of_process() -> Option<&'static Self> {
        static CURRENT: Mutex<Option<(u32, &'static Readers)>> = Mutex::new(None);
        let process = process::id();
        let mut current = (0..100).find_map(|_| CURRENT.try_lock().map_err(|_| thread::yield_now()).ok())?;
        current.take_if(|(owner, _)| *owner != process);
        Some(current.get_or_insert_with(|| (process, Box::leak(Box::default()))).1)
    }

    fn add(&'static self, work: Weak<Work>) {
        let mut queue = lock(&self.queue);
        // Without any reader, nothing else would clear what has been collected.
        while queue.work.front().is_some_and(|work| work.strong_count() == 0) {
            queue.work.pop_front();
        }
        queue.work.push_back(work);
        let has_idle_reader = queue.work.len() <= queue.idle;
        drop(queue);
        if has_idle_reader {
            self.has_work.notify_one();
        } else if let Some(permit) = READERS.take() {
            let thread = thread::Builder::new().name("voxmill-reader".into()).stack_size(STACK_BYTES);
            // If the system refuses a thread, reads are only slower.
            let _ = thread.spawn(move || {
                let _permit = permit;
                while let Some(work) = self.next() {
                    work.upgrade().inspect(|work| run(work));
                }
            });
        }
    }

    fn next(&self) -> Option<Weak<Work>> {
        let mut queue = lock(&self.queue);
        queue.idle += 1;
        let waited = self.has_work.wait_timeout_while(queue, LINGER, |queue| queue.work.is_empty());
        let (mut queue, _) = waited.unwrap_or_else(PoisonError::into_inner);
        queue.idle -= 1;
        queue.work.pop_front()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn reads_wait_side_by_side() {
        let all_begun = Arc::new(Barrier::new(16));
        let begin = |number| {
            let all_begun = Arc::clone(&all_begun);
            Task::begin(move || (all_begun.wait(), number).1)
        };
        let tasks: Vec<_> = (0..16).map(begin).collect();
        assert!(tasks.into_iter().map(|task| task.wait().unwrap()).eq(0..16));
    }
}
