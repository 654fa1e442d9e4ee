//! One bucket, container or web server: sends a request until it is answered, renewing credentials
//! and waiting out an outage on the way.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::time::sleep;
use voxmill_base::{Error, Result, waiting};

use super::attempt::{self, Patience, Seen};
use super::connection::{Connection, OUTAGE_SECONDS, Provider, Settings};
use super::explain::{Class, explain, failure};
use super::lock;
use super::outage::{Outage, Retries};
use crate::settings::{CALLS, GENERATION};

/// The slowest upload that is waited for, in bytes a second: at first, and after many have timed out.
const FIRST_UPLOAD_RATE: u32 = 128 << 10;
const LEAST_UPLOAD_RATE: u32 = 8 << 10;
/// The least time between two renewals of credentials that are no use, or that could not be had.
const BETWEEN_RENEWALS: Duration = Duration::from_secs(2);

pub struct Store {
    pub provider: Provider,
    /// `scheme://host`.
    pub url: String,
    current: tokio::sync::Mutex<Option<Current>>,
    /// Whether the present settings have ever got an answer.
    has_worked: AtomicBool,
    /// The latest [`GENERATION`] of any thread that has used it.
    generation: AtomicU64,
    outage: Mutex<Outage>,
    upload_rate: AtomicU32,
}

struct Current {
    connection: Arc<Connection>,
    /// The [`GENERATION`] at which its settings were last read.
    generation: u64,
    /// When a connection was last made, or tried.
    made: Instant,
    /// How that went.
    renewal: Result<()>,
}

impl Store {
    pub fn new(provider: Provider, url: &str) -> Self {
        Self {
            provider,
            url: url.to_owned(),
            current: tokio::sync::Mutex::new(None),
            has_worked: AtomicBool::new(false),
            generation: AtomicU64::new(0),
            outage: Mutex::default(),
            upload_rate: AtomicU32::new(FIRST_UPLOAD_RATE),
        }
    }

    /// See [`reload_settings`](crate::reload_settings).
    pub fn reload_if_asked(&self) {
        let latest = if self.provider == Provider::Hub { CALLS.load(Relaxed) } else { GENERATION.get() };
        self.generation.fetch_max(latest, Relaxed);
    }

    /// Calls `send` as often as it takes. Each call must be safe to repeat.
    pub async fn request<T, Sending>(&self, send: impl Fn(Arc<Connection>) -> Sending) -> Result<T>
    where
        Sending: Future<Output = object_store::Result<T>>,
    {
        let (mut retries, mut has_renewed) = (Retries::default(), false);
        loop {
            while let Some(hold) = self.hold() {
                sleep(hold).await;
            }
            let connection = self.connection().await?;
            let began = Instant::now();
            let patience = Patience {
                stall: connection.settings.stall,
                bytes_per_second: self.upload_rate.load(Relaxed),
            };
            let (outcome, seen) = attempt::run(patience, send(Arc::clone(&connection))).await;
            let (class, mut error) = match outcome {
                Some(Ok(answer)) => {
                    self.has_worked.store(true, Relaxed);
                    self.answered(&mut retries);
                    return Ok(answer);
                }
                Some(Err(error)) => explain(Some(&error), &seen),
                None if seen.sending > 0 => {
                    self.upload_rate
                        .fetch_min((patience.bytes_per_second / 2).max(LEAST_UPLOAD_RATE), Relaxed);
                    explain(None, &seen)
                }
                None => explain(None, &seen),
            };
            match class {
                Class::Final => {
                    self.answered(&mut retries);
                    return Err(error);
                }
                Class::Transient if seen.has_advanced => self.answered(&mut retries),
                Class::Transient => {}
                Class::Refused | Class::Expired | Class::Setup => {
                    let mut may_pass =
                        class == Class::Setup || class == Class::Expired && connection.has_profile_keys;
                    if !has_renewed {
                        let spacing = if retries.any() { BETWEEN_RENEWALS } else { Duration::ZERO };
                        match self.renew(began, spacing).await {
                            Ok(()) => {
                                has_renewed = true;
                                continue;
                            }
                            Err(cause) => (error, may_pass) = (cause, true),
                        }
                    }
                    if !(may_pass && self.has_worked.load(Relaxed)) {
                        return Err(error);
                    }
                }
            }
            sleep(self.pause(&mut retries, &error, &seen, connection.settings.outage)?).await;
            has_renewed = false;
        }
    }

    fn hold(&self) -> Option<Duration> {
        lock(&self.outage).hold(Instant::now())
    }

    fn answered(&self, retries: &mut Retries) {
        if let Some(lasted) = lock(&self.outage).answered(retries, Instant::now()) {
            waiting::announce(format!("{} answers again, after {} s", self.url, lasted.as_secs()));
        }
    }

    /// The time until the next attempt, or the error that ends the request.
    fn pause(&self, retries: &mut Retries, error: &Error, seen: &Seen, limit: Duration) -> Result<Duration> {
        let verdict =
            lock(&self.outage).failed(retries, (seen.alive, Instant::now()), seen.retry_after, limit);
        let asked = seen.retry_after.map(|pause| format!(", and asked for a pause of {} s", pause.as_secs()));
        let cause = format!("{}{}", error.message(), asked.unwrap_or_default());
        let (lasted, limit) = (verdict.lasted.as_secs(), limit.as_secs());
        if verdict.should_announce {
            waiting::announce(format!("waiting for {} ({lasted} s of at most {limit} s): {cause}", self.url));
        }
        verdict.pause.ok_or_else(|| {
            let remedy = error.remedy().unwrap_or("try again when the store is back");
            failure(format!("gave up after {lasted} s: {cause}"))
                .with_remedy(format!("{remedy}; to wait longer, raise {OUTAGE_SECONDS}"))
        })
    }

    /// The connection to use now: a new one if the settings have changed, or its keys expire soon.
    pub async fn connection(&self) -> Result<Arc<Connection>> {
        let mut slot = self.current.lock().await;
        let generation = self.generation.load(Relaxed);
        if let Some(current) = slot.as_mut() {
            let provider = self.provider;
            if current.generation == generation
                || blocking(move || Settings::read(provider)).await? == current.connection.settings
            {
                current.generation = generation;
                if current.connection.expires_soon() && current.made.elapsed() > BETWEEN_RENEWALS {
                    // If that fails, the old keys serve until the store refuses them.
                    let _ = self.reconnect(current).await;
                }
                return Ok(Arc::clone(&current.connection));
            }
            self.has_worked.store(false, Relaxed);
            *lock(&self.outage) = Outage::default();
        }
        let connection = self.connect().await?;
        *slot = Some(Current {
            connection: Arc::clone(&connection),
            generation,
            made: Instant::now(),
            renewal: Ok(()),
        });
        Ok(connection)
    }

    /// Connects anew, unless that was done since `spacing` before the attempt that `began`.
    async fn renew(&self, began: Instant, spacing: Duration) -> Result<()> {
        match self.current.lock().await.as_mut() {
            Some(current) if current.made + spacing <= began => self.reconnect(current).await,
            Some(current) => current.renewal.clone(),
            None => Ok(()),
        }
    }

    async fn reconnect(&self, current: &mut Current) -> Result<()> {
        current.renewal = self.connect().await.map(|connection| current.connection = connection);
        current.made = Instant::now();
        current.renewal.clone()
    }

    async fn connect(&self) -> Result<Arc<Connection>> {
        let (provider, url) = (self.provider, self.url.clone());
        blocking(move || Connection::new(provider, &url, Settings::read(provider)?).map(Arc::new)).await
    }
}

/// Runs a step of setting up, which may read files or run a program.
async fn blocking<T: Send + 'static>(step: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(step).await.map_err(failure)?.map_err(Error::never_skipped)
}
