//! A process's stores, and the threads that drive their requests.

use std::collections::HashMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{process, thread};

use tokio::runtime::{Builder, Runtime};
use tokio::sync::Notify;
use tokio::task::AbortHandle;
use voxmill_base::{Result, waiting};

use super::connection::Provider;
use super::explain::failure;
use super::lock;
use super::store::Store;
use super::window::Window;

const MAX_THREADS: usize = 8;
/// How often a wait looks for a cancellation.
const TICK: Duration = Duration::from_millis(50);

pub struct Client {
    process: u32,
    runtime: Runtime,
    window: Window,
    /// By `scheme://host`.
    stores: Mutex<HashMap<String, Arc<Store>>>,
}

/// A request under way, or waiting its turn. Dropping it gives the request up.
pub struct Pending<T> {
    outcome: mpsc::Receiver<Result<T>>,
    needed: Arc<Notify>,
    task: AbortHandle,
}

impl<T> Pending<T> {
    /// Sends the request now, if it was still waiting its turn, and blocks until it ends.
    pub fn wait(self) -> Result<T> {
        self.needed.notify_one();
        loop {
            match self.outcome.recv_timeout(TICK) {
                Ok(outcome) => return outcome,
                Err(RecvTimeoutError::Timeout) => waiting::check()?,
                Err(RecvTimeoutError::Disconnected) => return Err(failure("the request could not be made")),
            }
        }
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Client {
    /// A forked child has its parent's sockets and none of its threads, so it makes a client of its
    /// own, and neither uses nor drops the one that it inherited.
    pub fn current() -> Result<&'static Self> {
        static CURRENT: Mutex<Option<&'static Client>> = Mutex::new(None);
        let process = process::id();
        if let Some(client) = lock(&CURRENT).filter(|client| client.process == process) {
            return Ok(client);
        }
        // Built outside the lock, so that a fork meanwhile does not inherit it held.
        let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let runtime = Builder::new_multi_thread()
            .worker_threads(threads)
            .thread_name("voxmill-store")
            .enable_all()
            .build()?;
        let client = Self { process, runtime, window: Window::new(), stores: Mutex::default() };
        let mut current = lock(&CURRENT);
        let made_meanwhile = current.filter(|client| client.process == process);
        Ok(*current.insert(made_meanwhile.unwrap_or_else(|| Box::leak(Box::new(client)))))
    }

    /// Queues a request that downloads at most `bytes`.
    pub fn start<T: Send + 'static>(
        &'static self,
        bytes: u64,
        request: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Pending<T> {
        let (sender, outcome) = mpsc::sync_channel(1);
        let needed = Arc::new(Notify::new());
        let is_needed = Arc::clone(&needed);
        let task = self.runtime.spawn(async move {
            let turn = self.window.turn(bytes, is_needed.notified()).await;
            let outcome = request.await;
            turn.finish();
            // Nobody may be waiting any more.
            let _ = sender.send(outcome);
        });
        Pending { outcome, needed, task: task.abort_handle() }
    }

    /// Starts a request whose outcome nobody needs.
    pub fn start_unwatched(&self, request: impl Future<Output: Send> + Send + 'static) {
        self.runtime.spawn(request);
    }

    pub fn store(&self, scheme: &str, host: &str) -> Result<Arc<Store>> {
        let (provider, url) = (Provider::of(scheme)?, format!("{scheme}://{host}"));
        let mut stores = lock(&self.stores);
        Ok(Arc::clone(stores.entry(url).or_insert_with_key(|url| Arc::new(Store::new(provider, url)))))
    }
}
