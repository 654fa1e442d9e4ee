//! What a long job is given: threads, a way to be cancelled, and somewhere to report.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak, mpsc};
use std::time::Duration;
use std::{process, thread};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Error, ErrorKind, Result, option_name, printable, waiting};

const MAX_THREADS: usize = 1024;
const TICK: Duration = Duration::from_millis(50);

/// Threads, cancellation, progress and notes for one job. Clones share all four.
///
/// Rayon's global pool does not survive a fork, so parallel iterators run only inside
/// [`Context::install`].
#[derive(Clone, Debug, Default)]
pub struct Context {
    threads: Option<usize>,
    shared: Arc<Shared>,
}

#[derive(Debug, Default)]
struct Shared {
    cancelled: AtomicBool,
    done: AtomicU64,
    stage: Mutex<Option<(&'static str, Option<u64>)>>,
    notes: Mutex<Vec<String>>,
    noted_once: Mutex<HashSet<String>>,
}

/// How far the current stage of a job has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// What is being done, such as "reading headers".
    pub stage: &'static str,
    /// Items finished.
    pub done: u64,
    /// Items in all, if known.
    pub total: Option<u64>,
}

impl Context {
    /// A context with `threads` workers, or one per available core.
    pub fn new(threads: Option<usize>) -> Result<Self> {
        if let Some(count) = threads.filter(|count| !(1..=MAX_THREADS).contains(count)) {
            let name = option_name("threads");
            return Err(Error::usage(format!("{name} is {count}, and must be between 1 and {MAX_THREADS}")));
        }
        Ok(Self { threads, shared: Arc::default() })
    }

    /// How many workers the job may use.
    pub fn threads(&self) -> usize {
        self.threads.unwrap_or_else(available_cores)
    }

    /// The number of workers, if the user chose it.
    pub fn threads_given(&self) -> Option<usize> {
        self.threads
    }

    /// Runs `work` in a rayon pool of [`Context::threads`] workers.
    pub fn install<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let pool = pool(self.threads());
        let job = Arc::new(self.clone());
        let mut jobs = lock(&pool.jobs);
        jobs.retain(|job| job.strong_count() > 0);
        jobs.push(Arc::downgrade(&job));
        drop(jobs);
        pool.threads.install(work)
    }

    /// Runs `work` on this thread, so that cancelling the job also ends its [waits](waiting).
    pub fn enter<T>(&self, work: impl FnOnce() -> T) -> T {
        let job = self.clone();
        waiting::cancellable(Arc::new(move || job.check().is_err()), work)
    }

    /// Asks the job to stop at its next [`Context::check`].
    pub fn cancel(&self) {
        self.shared.cancelled.store(true, Relaxed);
    }

    /// Fails once the job has been cancelled. Long loops call this, or [`Context::advance`].
    pub fn check(&self) -> Result<()> {
        if self.shared.cancelled.load(Relaxed) {
            return Err(Error::new(ErrorKind::Cancelled, "cancelled"));
        }
        Ok(())
    }

    /// Starts a stage of `total` items.
    pub fn begin(&self, stage: &'static str, total: Option<u64>) {
        self.shared.done.store(0, Relaxed);
        *lock(&self.shared.stage) = Some((stage, total));
    }

    /// Counts finished items, then does as [`Context::check`].
    pub fn advance(&self, items: u64) -> Result<()> {
        self.shared.done.fetch_add(items, Relaxed);
        self.check()
    }

    /// The current stage, if one has begun.
    pub fn progress(&self) -> Option<Progress> {
        let (stage, total) = (*lock(&self.shared.stage))?;
        Some(Progress { stage, done: self.shared.done.load(Relaxed), total })
    }

    /// Tells the user of a repair, a skip or a choice made for them.
    pub fn note(&self, note: impl Into<String>) {
        lock(&self.shared.notes).push(note.into());
    }

    /// As [`Context::note`], unless this has been called with the same words before.
    pub fn note_once(&self, note: String) {
        if lock(&self.shared.noted_once).insert(note.clone()) {
            self.note(note);
        }
    }

    /// The notes made since the last call, and any [announcements](waiting::announce), [`printable`].
    pub fn take_notes(&self) -> Vec<String> {
        let mut notes = std::mem::take(&mut *lock(&self.shared.notes));
        notes.extend(waiting::take_announcements());
        notes.iter().map(|note| printable(note).into_owned()).collect()
    }

    /// Runs `job` on another thread, and calls `tick` on this one every 50 ms until it ends.
    ///
    /// This is how a front end draws progress or listens for Ctrl-C.
    pub fn watch<T: Send>(&self, job: impl FnOnce(&Self) -> T + Send, mut tick: impl FnMut()) -> T {
        let (running, ended) = mpsc::channel::<()>();
        thread::scope(|scope| {
            let worker = scope.spawn(move || {
                let _running = running;
                self.enter(|| job(self))
            });
            while ended.recv_timeout(TICK) == Err(mpsc::RecvTimeoutError::Timeout) {
                tick();
            }
            worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Asking the system reads cgroup files, which costs more than a small job: ask once a process.
fn available_cores() -> usize {
    static PROCESS_AND_CORES: AtomicU64 = AtomicU64::new(0);
    let (known, process) = (PROCESS_AND_CORES.load(Relaxed), u64::from(process::id()));
    if known >> 32 == process {
        return known as u32 as usize;
    }
    let cores = thread::available_parallelism().map_or(1, usize::from);
    PROCESS_AND_CORES.store(process << 32 | cores as u64, Relaxed);
    cores
}

struct Pool {
    threads: ThreadPool,
    /// The jobs that are running on it.
    jobs: Arc<Mutex<Vec<Weak<Context>>>>,
}

impl Pool {
    fn new(threads: usize) -> Self {
        let jobs = Arc::<Mutex<Vec<Weak<Context>>>>::default();
        let watched = Arc::clone(&jobs);
        // A worker cannot tell whose task it runs, so it stops waiting once every job has been cancelled.
        let is_cancelled: waiting::IsCancelled =
            Arc::new(move || lock(&watched).iter().filter_map(Weak::upgrade).all(|job| job.check().is_err()));
        let builder = ThreadPoolBuilder::new().num_threads(threads).spawn_handler(move |worker| {
            let is_cancelled = Arc::clone(&is_cancelled);
            let run = move || waiting::cancellable(is_cancelled, || worker.run());
            thread::Builder::new().name("voxmill".into()).spawn(run).map(drop)
        });
        Self { threads: builder.build().expect("the system refused to start a thread"), jobs }
    }
}

/// Pools are keyed by process, since a forked child inherits them without their threads.
fn pool(threads: usize) -> Arc<Pool> {
    type Key = (u32, usize);
    static POOLS: Mutex<Vec<(Key, Arc<Pool>)>> = Mutex::new(Vec::new());
    let key = (process::id(), threads);
    if let Some((_, pool)) = lock(&POOLS).iter().find(|(made_for, _)| *made_for == key) {
        return Arc::clone(pool);
    }
    // Built outside the lock, so that a fork meanwhile does not inherit it held.
    let pool = Arc::new(Pool::new(threads));
    lock(&POOLS).push((key, Arc::clone(&pool)));
    pool
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tick_can_cancel_the_job() {
        let context = Context::new(Some(3)).unwrap();
        assert_eq!(context.install(rayon::current_num_threads), 3);
        let job = |context: &Context| loop {
            if let Err(error) = context.advance(1) {
                break error.kind();
            }
        };
        assert_eq!(context.watch(job, || context.cancel()), ErrorKind::Cancelled);
    }
}
