//! Worker threads that make results ahead of their consumer, and hand them over in order.

use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::Poll;
use std::time::Duration;
use std::{process, thread};

use voxmill_base::{Context, Error, Result};

/// Dropping it stops the workers once they finish what they hold. It does not wait for them: they
/// may be waiting for Python's lock, which whoever drops this may hold.
pub struct Prefetch<Job, Made> {
    shared: Arc<Shared<Job, Made>>,
    /// A forked child has none of the threads, and must not touch their lock.
    process: u32,
    /// Cancelled on dropping, so that no worker goes on waiting for a store.
    workers: Context,
}

struct Shared<Job, Made> {
    queue: Mutex<Queue<Job, Made>>,
    has_room: Condvar,
    has_result: Condvar,
}

struct Queue<Job, Made> {
    /// `None` once they run out, or the consumer has gone.
    jobs: Option<Box<dyn Iterator<Item = Job> + Send>>,
    /// A slot for each job begun and not yet consumed.
    slots: VecDeque<Option<thread::Result<Made>>>,
    consumed: usize,
}

impl<Job, Made> Shared<Job, Made> {
    fn lock(&self) -> MutexGuard<'_, Queue<Job, Made>> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn work(&self, depth: usize, mut make: impl FnMut(Job) -> Made) {
        let mut queue = self.lock();
        loop {
            let is_full = |queue: &mut Queue<Job, Made>| queue.jobs.is_some() && queue.slots.len() >= depth;
            queue = self.has_room.wait_while(queue, is_full).unwrap_or_else(PoisonError::into_inner);
            let Some(job) = queue.jobs.as_mut().and_then(Iterator::next) else {
                queue.jobs = None;
                self.has_room.notify_all();
                return self.has_result.notify_all();
            };
            let number = queue.consumed + queue.slots.len();
            queue.slots.push_back(None);
            drop(queue);
            let made = panic::catch_unwind(AssertUnwindSafe(|| make(job)));
            queue = self.lock();
            let slot = number - queue.consumed;
            queue.slots[slot] = Some(made);
            if slot == 0 {
                self.has_result.notify_all();
            }
        }
    }
}

impl<Job: 'static, Made: Send + 'static> Prefetch<Job, Made> {
    /// Starts a thread for each of `workers`. At most `depth` results are in the making or waiting.
    pub fn start<Worker: FnMut(Job) -> Made + Send + 'static>(
        jobs: impl Iterator<Item = Job> + Send + 'static,
        workers: Vec<Worker>,
        depth: usize,
    ) -> Result<Self> {
        let queue = Mutex::new(Queue { jobs: Some(Box::new(jobs)), slots: VecDeque::new(), consumed: 0 });
        let shared = Arc::new(Shared { queue, has_room: Condvar::new(), has_result: Condvar::new() });
        let prefetch = Self { shared, process: process::id(), workers: Context::default() };
        for worker in workers {
            let (shared, context) = (Arc::clone(&prefetch.shared), prefetch.workers.clone());
            let work = move || context.enter(|| shared.work(depth, worker));
            thread::Builder::new().name("voxmill-loader".into()).spawn(work)?;
        }
        Ok(prefetch)
    }
}

impl<Job, Made> Prefetch<Job, Made> {
    pub fn check_process(&self) -> Result<()> {
        if self.process != process::id() {
            return Err(Error::usage("this iteration began before a fork").with_remedy("begin a new one"));
        }
        Ok(())
    }

    /// The next result, or `Pending` if it is not ready within `patience`.
    pub fn next(&self, patience: Duration) -> Poll<Option<Made>> {
        let is_pending =
            |queue: &mut Queue<Job, Made>| queue.slots.front().map_or(queue.jobs.is_some(), Option::is_none);
        let waited = self.shared.has_result.wait_timeout_while(self.shared.lock(), patience, is_pending);
        let (mut queue, _) = waited.unwrap_or_else(PoisonError::into_inner);
        if is_pending(&mut queue) {
            return Poll::Pending;
        }
        let made = queue.slots.pop_front().flatten();
        queue.consumed += 1;
        drop(queue);
        self.shared.has_room.notify_one();
        Poll::Ready(made.map(|made| made.unwrap_or_else(|panic| panic::resume_unwind(panic))))
    }
}

impl<Job, Made> Drop for Prefetch<Job, Made> {
    fn drop(&mut self) {
        if self.check_process().is_ok() {
            self.workers.cancel();
            self.shared.lock().jobs = None;
            self.shared.has_room.notify_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

    use super::*;

    #[test]
    fn results_come_in_order_and_never_too_far_ahead() {
        static FURTHEST: AtomicU64 = AtomicU64::new(0);
        let worker = |job: u64| {
            FURTHEST.fetch_max(job, SeqCst);
            thread::sleep(Duration::from_micros(job * 37 % 200));
            job
        };
        let prefetch = Prefetch::start(0..200, vec![worker; 4], 6).unwrap();
        for job in 0..200 {
            assert_eq!(prefetch.next(Duration::from_secs(60)), Poll::Ready(Some(job)));
            assert!(FURTHEST.load(SeqCst) <= job + 6);
        }
        assert_eq!(prefetch.next(Duration::from_secs(60)), Poll::Ready(None));
    }
}
