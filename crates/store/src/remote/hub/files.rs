//! The files of datasets, served to the `object_store` crate as a plain web server would serve them.
//!
//! A file is read from the first of these: the cache; for a small file, a download into the cache;
//! its signed link. So a file costs one counted request until its link expires, and a small one only
//! ever costs one.

use std::collections::HashMap;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_RANGE, ETAG, RANGE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use object_store::ClientOptions;
use object_store::client::{HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService};
use percent_encoding::percent_decode_str;
use url::Url;
use voxmill_base::{Error, atomic, waiting};

use super::address::Address;
use super::cache::Cache;
use super::refusal::not_a_hub;
use super::revisions::lasting;
use super::server::{Answer, Server, give_up};
use super::tree::{self, Facts};
use crate::remote::explain::failure;
use crate::remote::{attempt, lock};

/// A file of up to this size is kept. A larger one holds over 10 minutes of 16 kHz audio.
const MAX_KEPT_BYTES: u64 = 32 << 20;
/// Shards are read in place whatever their size.
const SHARD_ENDINGS: [&str; 3] = [".parquet", ".arrow", ".tar"];
/// A request gives up after this many links that were refused though it had just got them.
const MAX_NEW_LINKS: usize = 3;

/// A file's link, which is locked while it is asked for.
type SharedLink = Arc<tokio::sync::Mutex<Option<Link>>>;

#[derive(Clone)]
pub struct Files {
    server: Arc<Server>,
    /// By the file's URL on the Hub.
    links: Arc<Mutex<HashMap<Url, SharedLink>>>,
    cache_has_failed: Arc<AtomicBool>,
}

#[derive(Clone)]
struct Link {
    url: Url,
    facts: Facts,
}

/// Links are secrets.
impl fmt::Debug for Files {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the Hub")
    }
}

impl HttpConnector for Files {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(attempt::watched(HttpClient::new(self.clone())))
    }
}

#[async_trait]
impl HttpService for Files {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (method, headers) = (request.method(), request.headers());
        if ![Method::GET, Method::HEAD].contains(method) {
            return Err(give_up(Error::usage("the Hub cannot be written to").with_remedy("use `hf upload`")));
        }
        let key = percent_decode_str(request.uri().path().trim_start_matches('/')).decode_utf8_lossy();
        let Some(address) = Address::parse(&key).filter(|address| !address.path.is_empty()) else {
            return Ok(empty(StatusCode::NOT_FOUND));
        };
        let address = lasting(&self.server, address).await?;
        let cache = Cache::of(&self.server.settings, "dataset", &address.name);
        let local = cache.snapshot(&address.revision).join(&address.path);
        if local.is_file() {
            // Without links, the cache does not say which blob a file is.
            let blob =
                fs::read_link(&local).ok().and_then(|blob| Some(blob.file_name()?.to_str()?.to_owned()));
            return from_disk(&local, blob.as_ref().unwrap_or(&address.revision), &request);
        }
        let own =
            address.name.split('/').chain(["resolve", &address.revision]).chain(address.path.split('/'));
        let url = self.server.url(["datasets"].into_iter().chain(own));
        let facts = match tree::covering(&cache, &address) {
            Some(tree) => tree.get(&address.path).cloned(),
            None => self.link(&url, None).await?.map(|(link, _)| link.facts),
        };
        let Some(facts) = facts else { return Ok(empty(StatusCode::NOT_FOUND)) };
        if method == Method::HEAD {
            return respond(&facts, &request, |_| Ok(Bytes::new()));
        }
        if facts.0 > MAX_KEPT_BYTES || SHARD_ENDINGS.iter().any(|ending| address.path.ends_with(ending)) {
            let range = headers.get(RANGE).map(|range| (RANGE, range.clone()));
            return Ok(self.get(&url, &range.into_iter().collect()).await?.response);
        }
        let _turn = loop {
            if let Some(turn) = cache.try_turn(&facts.1) {
                break turn;
            }
            attempt::alive();
            tokio::time::sleep(Duration::from_millis(10)).await;
        };
        let blob = cache.blob(&facts.1);
        if !blob.is_file() {
            let bytes = self.download(&url, facts.0).await?;
            if let Err(error) = tokio::task::block_in_place(|| atomic::write(&blob, &bytes)) {
                if !self.cache_has_failed.swap(true, Relaxed) {
                    waiting::announce(format!(
                        "the Hub's small files are fetched each time they are read: {error}"
                    ));
                }
                return respond(&facts, &request, |range| {
                    Ok(bytes.slice(range.start as usize..range.end as usize))
                });
            }
        }
        // The blob serves without it.
        let _ = cache.link(&address.revision, &address.path, &facts.1);
        from_disk(&blob, &facts.1, &request)
    }
}

impl Files {
    pub fn new(server: Arc<Server>) -> Self {
        Self { server, links: Arc::default(), cache_has_failed: Arc::default() }
    }

    /// A link other than `expired`, and whether it was asked for just now. `None` if there is no such file.
    async fn link(&self, file: &Url, expired: Option<&Url>) -> Result<Option<(Link, bool)>, HttpError> {
        let slot = Arc::clone(lock(&self.links).entry(file.clone()).or_default());
        let mut slot = slot.lock().await;
        if let Some(link) = slot.as_ref().filter(|link| Some(&link.url) != expired) {
            return Ok(Some((link.clone(), false)));
        }
        *slot = None;
        let answer = self.server.locate(file.clone()).await?;
        match answer.status() {
            StatusCode::NOT_FOUND if ["EntryNotFound", ""].contains(&answer.error_code()) => return Ok(None),
            status if !status.is_success() && !status.is_redirection() => {
                return Err(self.server.failed(&answer));
            }
            _ => {}
        }
        let facts =
            answer.size().zip(answer.etag().map(str::to_owned)).ok_or_else(|| give_up(not_a_hub()))?;
        Ok(Some((slot.insert(Link { url: answer.url, facts }).clone(), true)))
    }

    /// Reads through the file's link. Hosts differ in how they write its end, so it serves until it is refused.
    async fn get(&self, file: &Url, headers: &HeaderMap) -> Result<Answer, HttpError> {
        let (mut expired, mut new_links) = (None, 0);
        while new_links < MAX_NEW_LINKS {
            let lost = || give_up(failure("the Hub lists this file, but does not serve it"));
            let (link, is_new) = self.link(file, expired.as_ref()).await?.ok_or_else(lost)?;
            let answer = self.server.send(Method::GET, link.url.clone(), headers).await?;
            match answer.status().as_u16() {
                400..=404 | 410 if self.server.is_own(&answer.url) => {
                    return Err(self.server.failed(&answer));
                }
                400..=404 | 410 => (expired, new_links) = (Some(link.url), new_links + usize::from(is_new)),
                _ => return Ok(answer),
            }
        }
        Err(give_up(
            failure("the Hub's links to this file are refused").with_remedy("check any proxy or firewall"),
        ))
    }

    async fn download(&self, file: &Url, size: u64) -> Result<Bytes, HttpError> {
        let has_link = lock(&self.links).contains_key(file);
        // A file that Git itself holds has no link, and asking for one first would be counted too.
        let mut answer = None;
        if !has_link {
            let direct = self.server.send(Method::GET, file.clone(), &HeaderMap::new()).await?;
            answer =
                Some(direct).filter(|direct| direct.status().is_success() || self.server.is_own(&direct.url));
        }
        let answer = match answer {
            Some(answer) => answer,
            None => self.get(file, &HeaderMap::new()).await?,
        };
        if answer.status() != StatusCode::OK {
            return Err(self.server.failed(&answer));
        }
        let bytes = answer.bytes().await?;
        lock(&self.links).remove(file);
        if bytes.len() as u64 != size {
            return Err(give_up(failure(format!("{} bytes came, and the Hub lists {size}", bytes.len()))));
        }
        Ok(bytes)
    }
}

fn empty(status: StatusCode) -> HttpResponse {
    let mut response = HttpResponse::new(Bytes::new().into());
    *response.status_mut() = status;
    response
}

fn from_disk(path: &Path, etag: &str, request: &HttpRequest) -> Result<HttpResponse, HttpError> {
    let size = path.metadata().map_err(|error| unreadable(path, error))?.len();
    respond(&(size, etag.to_owned()), request, |range| {
        let read = || {
            let (mut file, mut bytes) = (File::open(path)?, vec![0; (range.end - range.start) as usize]);
            file.seek(SeekFrom::Start(range.start))?;
            file.read_exact(&mut bytes).map(|()| bytes.into())
        };
        tokio::task::block_in_place(read).map_err(|error| unreadable(path, error))
    })
}

fn unreadable(path: &Path, error: io::Error) -> HttpError {
    give_up(failure(format!("its copy {} cannot be read: {error}", path.display())))
}

/// A web server's answer to `request`, for a file whose bytes `read` gives.
fn respond(
    (size, etag): &Facts,
    request: &HttpRequest,
    read: impl FnOnce(Range<u64>) -> Result<Bytes, HttpError>,
) -> Result<HttpResponse, HttpError> {
    let asked = request.headers().get(RANGE).and_then(|range| {
        let (first, last) = range.to_str().ok()?.strip_prefix("bytes=")?.split_once('-')?;
        Some(first.parse().ok()?..last.parse::<u64>().ok()?.saturating_add(1).min(*size))
    });
    let range = asked.clone().unwrap_or(0..*size);
    if asked.is_some() && range.is_empty() {
        return Ok(empty(StatusCode::RANGE_NOT_SATISFIABLE));
    }
    let body = if request.method() == Method::HEAD { Bytes::new() } else { read(range.clone())? };
    let mut response = HttpResponse::new(body.into());
    let text = |text: String| HeaderValue::try_from(text).map_err(|_| give_up(not_a_hub()));
    response.headers_mut().insert(CONTENT_LENGTH, (range.end - range.start).into());
    response.headers_mut().insert(ETAG, text(etag.clone())?);
    if asked.is_some() {
        *response.status_mut() = StatusCode::PARTIAL_CONTENT;
        response
            .headers_mut()
            .insert(CONTENT_RANGE, text(format!("bytes {}-{}/{size}", range.start, range.end - 1))?);
    }
    Ok(response)
}
