//! A model's small files. Unlike a store's, these requests wait out no outage: the cache answers.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode};
use object_store::client::HttpError;
use url::Url;
use voxmill_base::{Error, ErrorKind, Result, atomic, waiting};

use super::address::is_commit;
use super::cache::Cache;
use super::refusal::refusal;
use super::revisions::PINNED;
use super::server::{Server, may_pass, store_error};
use super::settings::HubSettings;
use crate::remote::attempt::{self, Patience};
use crate::remote::client::Client;
use crate::remote::connection::{Provider, Settings};
use crate::remote::explain::{Class, explain, failure};
use crate::remote::lock;

/// How long a silent Hub is waited for when the cache can answer instead.
const STALL_WITH_A_COPY: Duration = Duration::from_secs(3);
/// The pauses between attempts when it cannot.
const PAUSES: [Duration; 2] = [Duration::from_millis(300), Duration::from_secs(1)];

struct Checkpoint<'a> {
    name: &'a str,
    revision: &'a str,
    settings: HubSettings,
    cache: Cache,
}

/// What the Hub says about a file.
struct Reply {
    status: StatusCode,
    error_code: String,
    commit: Option<String>,
    etag: Option<String>,
    bytes: Bytes,
}

pub fn checkpoint_file(name: &str, revision: &str, file: &str) -> Result<Option<PathBuf>> {
    let settings = HubSettings::read()?;
    let checkpoint = Checkpoint { name, revision, cache: Cache::of(&settings, "model", name), settings };
    checkpoint.file(&checkpoint.commit()?, file)
}

impl Checkpoint<'_> {
    fn commit(&self) -> Result<String> {
        if is_commit(self.revision) {
            return Ok(self.revision.to_owned());
        }
        let reference = self.cache.reference(self.revision);
        if let Some(commit) = lock(&PINNED).get(&reference) {
            return Ok(commit.clone());
        }
        let cached = self.cache.commit(self.revision);
        let asked = self.ask(Method::HEAD, self.revision, "config.json", cached.is_some());
        let asked = asked.and_then(|reply| reply.commit.clone().ok_or_else(|| self.refusal(&reply)));
        let commit = match (asked, cached) {
            (Ok(commit), _) => commit,
            (Err(error), Some(commit)) if error.kind() != ErrorKind::Cancelled => commit,
            (Err(error), _) => return Err(error),
        };
        self.cache.note_commit(self.revision, &commit);
        Ok(lock(&PINNED).entry(reference).or_insert(commit).clone())
    }

    fn file(&self, commit: &str, file: &str) -> Result<Option<PathBuf>> {
        let snapshot = self.cache.snapshot(commit);
        let (path, absent) =
            (snapshot.join(file), self.cache.folder.join(".no_exist").join(commit).join(file));
        if path.exists() {
            return Ok(Some(path));
        }
        if absent.exists() || self.is_left_out_of_listing(commit, file) {
            return Ok(None);
        }
        // Some mirrors give the ETag only in answer to HEAD.
        let reply = self.ask(Method::HEAD, commit, file, false).map_err(|error| {
            if !snapshot.exists() || error.kind() == ErrorKind::Cancelled {
                return error;
            }
            failure(format!("{file} is not in the cache, and {}", error.message())).with_remedy(format!(
                "run once with the Hub in reach, or, if the cache has the whole checkpoint, give its folder, {}",
                snapshot.display()
            ))
        })?;
        // A mirror sends no code, but it has served this commit before.
        let is_known = reply.error_code.is_empty() && (commit != self.revision || snapshot.exists());
        if reply.status == StatusCode::NOT_FOUND && (reply.error_code == "EntryNotFound" || is_known) {
            // Without the mark, the next process asks again.
            let _ = atomic::write_unsynced(absent, "");
            return Ok(None);
        }
        let (StatusCode::OK, Some(etag)) = (reply.status, &reply.etag) else {
            return Err(self.refusal(&reply));
        };
        if !self.cache.blob(etag).exists() {
            let download = self.ask(Method::GET, commit, file, false)?;
            if download.status != StatusCode::OK {
                return Err(self.refusal(&download));
            }
            atomic::write(self.cache.blob(etag), download.bytes)?;
        }
        self.cache.link(commit, file, etag).map(Some)
    }

    /// `snapshot_download` marks no file as absent, but keeps a list of those that there are.
    fn is_left_out_of_listing(&self, commit: &str, file: &str) -> bool {
        let listing = fs::read(self.cache.folder.join(format!("trees/{commit}.json"))).unwrap_or_default();
        let listing: serde_json::Value = serde_json::from_slice(&listing).unwrap_or_default();
        listing["format_version"] == 1
            && listing["files"].as_object().is_some_and(|files| !files.contains_key(file))
    }

    /// Returns any answer that is not a passing failure.
    fn ask(&self, method: Method, revision: &str, file: &str, has_copy: bool) -> Result<Reply> {
        if self.settings.is_offline {
            return Err(failure("the Hub is not asked, since HF_HUB_OFFLINE is set")
                .with_remedy("run once without it to fill the cache, or give the checkpoint's folder"));
        }
        let limits = Settings::read(Provider::Web)?;
        let server = Arc::new(Server::new(self.settings.clone())?);
        let url = server.url(self.name.split('/').chain(["resolve", revision]).chain(file.split('/')));
        let (stall, pauses) =
            if has_copy { (STALL_WITH_A_COPY, &[][..]) } else { (limits.stall, &PAUSES[..]) };
        let request = async move {
            let mut pauses = pauses.iter();
            loop {
                let patience = Patience { stall, bytes_per_second: 1 };
                let (outcome, seen) =
                    attempt::run(patience, fetch(&server, method.clone(), url.clone())).await;
                let (class, error) = match outcome {
                    Some(Ok(reply)) if !may_pass(reply.status) => return Ok(reply),
                    Some(Ok(reply)) => (Class::Transient, failure(format!("it answered {}", reply.status))),
                    Some(Err(error)) => explain(Some(&store_error(error)), &seen),
                    None => explain(None, &seen),
                };
                let pause = pauses.next().map(|pause| seen.retry_after.unwrap_or(*pause));
                let Some(pause) = pause.filter(|pause| class == Class::Transient && *pause <= limits.outage)
                else {
                    return Err(failure(format!("the Hub cannot be reached ({})", error.message()))
                        .with_remedy("check the network and HF_ENDPOINT, or give the checkpoint's folder"));
                };
                if seen.retry_after.is_some() {
                    waiting::announce(format!("the Hub asks for a pause of {} s", pause.as_secs()));
                }
                tokio::time::sleep(pause).await;
            }
        };
        Client::current()?.start(0, request).wait()
    }

    fn refusal(&self, reply: &Reply) -> Error {
        refusal(&self.settings, "model", reply.status, &reply.error_code)
    }
}

async fn fetch(server: &Server, method: Method, url: Url) -> Result<Reply, HttpError> {
    let answer = server.send(method, url, &HeaderMap::new()).await?;
    Ok(Reply {
        status: answer.status(),
        error_code: answer.error_code().to_owned(),
        commit: answer.hub_header("x-repo-commit").filter(|commit| is_commit(commit)).map(str::to_owned),
        etag: answer.etag().map(str::to_owned),
        bytes: answer.bytes().await?,
    })
}
