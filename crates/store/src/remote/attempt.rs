//! One attempt at a request, watched from below the `object_store` crate.
//!
//! That crate limits the whole time of a request, which a slow link exceeds, and its errors carry
//! no headers. So its HTTP client is wrapped: an attempt ends only when nothing has moved for a
//! while, and the answer's status and `Retry-After` are kept.

use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use http::StatusCode;
use http::header::{HeaderMap, RETRY_AFTER};
use http_body_util::BodyExt;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpResponseBody, HttpService,
    ReqwestConnector,
};
use voxmill_base::Error;

use super::lock;

/// The headers by which the three providers' metadata services are asked for credentials.
const METADATA_HEADERS: [&str; 3] = ["x-aws-ec2-metadata-token-ttl-seconds", "metadata-flavor", "metadata"];

tokio::task_local!(static SEEN: Arc<Mutex<Seen>>);

/// What an attempt has seen of the last HTTP request that it made.
#[derive(Clone)]
pub struct Seen {
    /// When the request began, or its answer last moved.
    pub alive: Instant,
    /// The size of the body that is being sent. How much of it has gone cannot be seen.
    pub sending: usize,
    pub asks_for_credentials: bool,
    pub status: Option<StatusCode>,
    pub retry_after: Option<Duration>,
    /// Whether the attempt got bytes that later attempts need not ask for.
    pub has_advanced: bool,
    /// Why it ended, if a layer below `object_store` knows better than a status could say.
    pub refusal: Option<Error>,
}

/// How long an attempt may go without a sign of life.
#[derive(Clone, Copy)]
pub struct Patience {
    pub stall: Duration,
    /// A body is given the time that it takes at this rate, too.
    pub bytes_per_second: u32,
}

/// Runs `request`. Its outcome is `None` if it stalled.
pub async fn run<T>(patience: Patience, request: impl Future<Output = T>) -> (Option<T>, Seen) {
    let seen = Arc::new(Mutex::new(Seen {
        alive: Instant::now(),
        sending: 0,
        asks_for_credentials: false,
        status: None,
        retry_after: None,
        has_advanced: false,
        refusal: None,
    }));
    let time_left = || {
        let seen = lock(&seen);
        let sending = Duration::from_secs(seen.sending as u64) / patience.bytes_per_second;
        (patience.stall + sending).checked_sub(seen.alive.elapsed())
    };
    let mut request = pin!(SEEN.scope(Arc::clone(&seen), request));
    let mut outcome = None;
    while let (None, Some(left)) = (&outcome, time_left()) {
        outcome = tokio::time::timeout(left, &mut request).await.ok();
    }
    let seen = lock(&seen).clone();
    (outcome, seen)
}

fn record(change: impl FnOnce(&mut Seen)) {
    // A request that is made only once is not watched.
    let _ = SEEN.try_with(|seen| {
        let mut seen = lock(seen);
        seen.alive = Instant::now();
        change(&mut seen);
    });
}

/// The status of the current attempt's answer.
pub fn status() -> Option<StatusCode> {
    SEEN.try_with(|seen| lock(seen).status).ok()?
}

/// See [`Seen::has_advanced`].
pub fn advanced() {
    record(|seen| seen.has_advanced = true);
}

/// See [`Seen::refusal`].
pub fn refuse(error: Error) {
    record(|seen| seen.refusal = Some(error));
}

/// Says that the current attempt has not stalled.
pub fn alive() {
    record(|_| ());
}

fn pause_asked(response: &HttpResponse) -> Option<Duration> {
    let is_limited = response.status() == StatusCode::TOO_MANY_REQUESTS;
    retry_after(response.headers()).max(until_rate_limit_ends(response.headers()).filter(|_| is_limited))
}

/// The Hub's header is like `RateLimit: "api";r=0;t=55`: no request remains for 55 s, rounded.
pub fn until_rate_limit_ends(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get("ratelimit")?.to_str().ok()?;
    let field =
        |name| text.split([';', ',']).find_map(|part| part.trim().strip_prefix(name)?.parse::<u32>().ok());
    (field("r=")? == 0).then_some(Duration::from_secs(u64::from(field("t=")?) + 1))
}

/// The header holds seconds or a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    let until_date = || (DateTime::parse_from_rfc2822(text).ok()?.to_utc() - Utc::now()).to_std().ok();
    text.parse().ok().map(Duration::from_secs).or_else(until_date)
}

/// Makes HTTP clients that report to the attempt that uses them.
#[derive(Debug)]
pub struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let client = ReqwestConnector::default().connect(&options.clone().with_timeout_disabled())?;
        Ok(watched(client))
    }
}

/// Makes `client` report to the attempt that uses it.
pub fn watched(client: HttpClient) -> HttpClient {
    HttpClient::new(Watched(client))
}

#[derive(Debug)]
struct Watched(HttpClient);

#[async_trait]
impl HttpService for Watched {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        record(|seen| {
            seen.sending = request.body().content_length();
            seen.asks_for_credentials =
                METADATA_HEADERS.iter().any(|name| request.headers().contains_key(*name));
            (seen.status, seen.retry_after) = (None, None);
        });
        let response = self.0.execute(request).await?;
        record(|seen| {
            seen.sending = 0;
            (seen.status, seen.retry_after) = (Some(response.status()), pause_asked(&response));
        });
        let note_life = |frame| {
            alive();
            frame
        };
        Ok(response.map(|body| HttpResponseBody::new(body.map_frame(note_life))))
    }
}
