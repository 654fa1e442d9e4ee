//! A process's connections, and the threads that drive them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;
use std::{env, process, thread};

use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::http::HttpBuilder;
use object_store::{BackoffConfig, ClientConfigKey, ObjectStore, RetryConfig};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;
use tokio::task::AbortHandle;
use voxmill_base::{Error, Result};

use super::explain::{failure, misconfigured};

/// The most requests in flight. The others wait their turn, in order.
const MAX_REQUESTS: usize = 128;
const MAX_THREADS: usize = 8;
const RETRY: RetryConfig = RetryConfig {
    backoff: BackoffConfig {
        init_backoff: Duration::from_millis(100),
        max_backoff: Duration::from_secs(10),
        base: 2.5,
    },
    max_retries: 10,
    retry_timeout: Duration::from_secs(120),
};

pub struct Client {
    process: u32,
    runtime: Runtime,
    turns: Semaphore,
    /// By `scheme://host`.
    stores: Mutex<HashMap<String, Arc<dyn ObjectStore>>>,
}

/// A request under way. Dropping it gives the request up.
pub struct Pending<T> {
    outcome: mpsc::Receiver<Result<T>>,
    task: AbortHandle,
}

impl<T> Pending<T> {
    pub fn wait(self) -> Result<T> {
        self.outcome.recv().unwrap_or_else(|_| Err(failure("the request could not be made")))
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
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
        let client = Self { process, runtime, turns: Semaphore::new(MAX_REQUESTS), stores: Mutex::default() };
        let mut current = lock(&CURRENT);
        let made_meanwhile = current.filter(|client| client.process == process);
        Ok(*current.insert(made_meanwhile.unwrap_or_else(|| Box::leak(Box::new(client)))))
    }

    pub fn start<T: Send + 'static>(
        &'static self,
        request: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Pending<T> {
        let (sender, outcome) = mpsc::sync_channel(1);
        let task = self.runtime.spawn(async move {
            let _turn = self.turns.acquire().await;
            // Nobody may be waiting any more.
            let _ = sender.send(request.await);
        });
        Pending { outcome, task: task.abort_handle() }
    }

    /// Starts a request whose outcome nobody needs.
    pub fn start_unwatched(&self, request: impl Future<Output: Send> + Send + 'static) {
        self.runtime.spawn(request);
    }

    pub fn store(&self, scheme: &str, host: &str) -> Result<Arc<dyn ObjectStore>> {
        let url = format!("{scheme}://{host}");
        if let Some(store) = lock(&self.stores).get(&url) {
            return Ok(Arc::clone(store));
        }
        let store = connect(scheme, &url)?;
        Ok(Arc::clone(lock(&self.stores).entry(url).or_insert(store)))
    }
}

fn connect(scheme: &str, url: &str) -> Result<Arc<dyn ObjectStore>> {
    fn share(built: object_store::Result<impl ObjectStore>, settings: &str) -> Result<Arc<dyn ObjectStore>> {
        Ok(Arc::new(built.map_err(|error| misconfigured(&error, settings))?))
    }
    match scheme {
        "s3" => {
            let builder = AmazonS3Builder::from_env().with_url(url).with_retry(RETRY);
            share(builder.with_allow_http(names_plain_endpoint("AWS_")).build(), "the AWS_* variables")
        }
        "gs" => {
            let builder = GoogleCloudStorageBuilder::from_env().with_url(url).with_retry(RETRY);
            let plain = names_plain_endpoint("GOOGLE_").to_string();
            let builder = builder.with_config(GoogleConfigKey::Client(ClientConfigKey::AllowHttp), plain);
            share(builder.build(), "the GOOGLE_* variables")
        }
        "az" => {
            let builder = MicrosoftAzureBuilder::from_env().with_url(url).with_retry(RETRY);
            share(builder.with_allow_http(names_plain_endpoint("AZURE_")).build(), "the AZURE_* variables")
        }
        "http" | "https" => {
            let builder = HttpBuilder::new().with_url(url).with_retry(RETRY);
            let plain = (scheme == "http").to_string();
            share(builder.with_config(ClientConfigKey::AllowHttp, plain).build(), "the URL")
        }
        _ => Err(Error::unsupported(format!("{scheme}:// is not a kind of store that voxmill reads"))
            .with_remedy("use s3://, gs://, az:// or https://")),
    }
}

/// Whoever names an `http://` endpoint means it, as the providers' own tools assume.
fn names_plain_endpoint(prefix: &str) -> bool {
    env::vars_os().any(|(name, value)| {
        name.as_encoded_bytes().starts_with(prefix.as_bytes())
            && value.as_encoded_bytes().starts_with(b"http://")
    })
}
