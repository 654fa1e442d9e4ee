//! A model's small files, kept where and as `huggingface_hub` keeps them.
//!
//! In the folder `models--OWNER--NAME` of its cache, `refs/REVISION` holds a commit,
//! `snapshots/COMMIT/FILE` links to `blobs/ETAG`, and `.no_exist/COMMIT/FILE` marks a file that the
//! commit lacks. Each appears whole or not at all, so processes that race only repeat a download.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, io};

use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode};
use http_body_util::{BodyExt, Limited};
use object_store::client::{HttpError, HttpErrorKind};
use url::Url;
use voxmill_base::{Error, ErrorKind, Result, ResultExt, atomic, waiting};

use super::server::Server;
use super::settings::HubSettings;
use crate::hub::is_plain_part;
use crate::remote::attempt::{self, Patience};
use crate::remote::client::Client;
use crate::remote::connection::{Provider, Settings};
use crate::remote::explain::{Class, explain, failure};
use crate::remote::lock;

/// How long a silent Hub is waited for when the cache can answer instead.
const STALL_WITH_A_COPY: Duration = Duration::from_secs(3);
/// The pauses between attempts when it cannot.
const PAUSES: [Duration; 2] = [Duration::from_millis(300), Duration::from_secs(1)];
/// The largest `tokenizer.json` files have some tens of MiB.
const MAX_FILE_BYTES: usize = 512 << 20;

/// The commit that this process uses for each `refs/REVISION` of a cache.
static PINNED: Mutex<BTreeMap<PathBuf, String>> = Mutex::new(BTreeMap::new());

struct Checkpoint<'a> {
    name: &'a str,
    revision: &'a str,
    settings: HubSettings,
    folder: PathBuf,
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
    let folder = settings.cache.join(format!("models--{}", name.replace('/', "--")));
    let checkpoint = Checkpoint { name, revision, settings, folder };
    checkpoint.file(&checkpoint.commit()?, file)
}

pub fn is_commit(revision: &str) -> bool {
    revision.len() == 40 && revision.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

impl Checkpoint<'_> {
    fn commit(&self) -> Result<String> {
        if is_commit(self.revision) {
            return Ok(self.revision.to_owned());
        }
        let reference = self.folder.join("refs").join(self.revision);
        if let Some(commit) = lock(&PINNED).get(&reference) {
            return Ok(commit.clone());
        }
        let cached = fs::read_to_string(&reference).ok().filter(|commit| is_commit(commit));
        let asked = self.ask(Method::HEAD, self.revision, "config.json", cached.is_some());
        let asked = asked.and_then(|reply| reply.commit.clone().ok_or_else(|| self.refusal(&reply)));
        let commit = match (asked, cached) {
            (Ok(commit), cached) => {
                if cached.as_ref() != Some(&commit) {
                    // A cache that cannot be written may still hold the files.
                    let _ = atomic::write_unsynced(&reference, &commit);
                }
                commit
            }
            (Err(error), Some(commit)) if error.kind() != ErrorKind::Cancelled => commit,
            (Err(error), _) => return Err(error),
        };
        Ok(lock(&PINNED).entry(reference).or_insert(commit).clone())
    }

    fn file(&self, commit: &str, file: &str) -> Result<Option<PathBuf>> {
        let snapshot = self.folder.join("snapshots").join(commit);
        let (path, absent) = (snapshot.join(file), self.folder.join(".no_exist").join(commit).join(file));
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
            failure(format!("{file} is not in the cache: {}", error.message())).with_remedy(format!(
                "run once with the Hub in reach, or, if the cache has the whole checkpoint, give its folder, {}",
                snapshot.display()
            ))
        })?;
        // A mirror sends no code. That it knows the checkpoint is seen from the commit that it named.
        let is_known = reply.error_code.is_empty() && (commit != self.revision || snapshot.exists());
        if reply.status == StatusCode::NOT_FOUND && (reply.error_code == "EntryNotFound" || is_known) {
            let _ = atomic::write_unsynced(absent, "");
            return Ok(None);
        }
        let (StatusCode::OK, Some(etag)) = (reply.status, &reply.etag) else {
            return Err(self.refusal(&reply));
        };
        let blob = self.folder.join("blobs").join(etag);
        if !blob.exists() {
            let download = self.ask(Method::GET, commit, file, false)?;
            if download.status != StatusCode::OK {
                return Err(self.refusal(&download));
            }
            atomic::write(&blob, download.bytes)?;
        }
        let target = Path::new(&"../".repeat(file.split('/').count() + 1)).join("blobs").join(etag);
        if link(&target, &path).is_err() && !path.exists() {
            atomic::write(&path, fs::read(&blob).in_file(&blob)?)?;
        }
        Ok(Some(path))
    }

    /// `snapshot_download` marks no file as absent, but keeps a list of those that there are.
    fn is_left_out_of_listing(&self, commit: &str, file: &str) -> bool {
        let listing = fs::read(self.folder.join(format!("trees/{commit}.json"))).unwrap_or_default();
        let listing: serde_json::Value = serde_json::from_slice(&listing).unwrap_or_default();
        listing["format_version"] == 1
            && listing["files"].as_object().is_some_and(|files| !files.contains_key(file))
    }

    /// Returns any answer that is not a passing failure.
    fn ask(&self, method: Method, revision: &str, file: &str, has_copy: bool) -> Result<Reply> {
        if self.settings.is_offline {
            return Err(failure(
                "there is no such folder, it is not in the Hub's cache, and HF_HUB_OFFLINE is set",
            )
            .with_remedy("run once without HF_HUB_OFFLINE, or give the checkpoint's folder"));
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
                    Some(Ok(reply)) if !matches!(reply.status.as_u16(), 408 | 429 | 500..) => {
                        return Ok(reply);
                    }
                    Some(Ok(reply)) => (Class::Transient, failure(format!("it answered {}", reply.status))),
                    Some(Err(error)) => explain(
                        Some(&object_store::Error::Generic { store: "HTTP", source: error.into() }),
                        &seen,
                    ),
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
        let error = |kind, message: &str| Error::new(ErrorKind::Io(kind), message);
        let log_in = match self.settings.authorization {
            Some(_) => "check that the token (HF_TOKEN, or from `hf auth login`) is valid and may read it",
            None => "set HF_TOKEN or run `hf auth login`",
        };
        match (reply.status.as_u16(), &*reply.error_code) {
            (_, "GatedRepo") => error(io::ErrorKind::PermissionDenied, "this model is gated")
                .with_remedy(format!("accept its terms on its page on the Hub, and {log_in}")),
            (_, "RevisionNotFound") => {
                error(io::ErrorKind::NotFound, &format!("the model has no revision {:?}", self.revision))
                    .with_remedy("give a branch, a tag or a commit after the @")
            }
            // The Hub does not tell a private model from one that does not exist.
            (401 | 403 | 404, _) => error(
                io::ErrorKind::NotFound,
                "there is no such folder, and the Hub shows no model of this name",
            )
            .with_remedy(format!("check the spelling; if the model is private, {log_in}")),
            (200, _) => failure("the answer names no commit or version, so it is not from a Hub")
                .with_remedy("check HF_ENDPOINT and any proxy"),
            _ => failure(format!("the Hub answered {}", reply.status)),
        }
    }
}

async fn fetch(server: &Server, method: Method, url: Url) -> Result<Reply, HttpError> {
    let answer = server.send(method, url, HeaderMap::new()).await?;
    let etag = answer.hub_header("x-linked-etag").or_else(|| answer.hub_header("etag"));
    let etag =
        etag.map(|etag| etag.trim_start_matches("W/").trim_matches('"')).filter(|etag| is_plain_part(etag));
    Ok(Reply {
        status: answer.status(),
        error_code: answer.hub_header("x-error-code").unwrap_or_default().to_owned(),
        commit: answer.hub_header("x-repo-commit").filter(|commit| is_commit(commit)).map(str::to_owned),
        etag: etag.map(str::to_owned),
        bytes: match Limited::new(answer.response.into_body(), MAX_FILE_BYTES).collect().await {
            Ok(body) => body.to_bytes(),
            Err(error) => return Err(HttpError::new(HttpErrorKind::Interrupted, io::Error::other(error))),
        },
    })
}

#[cfg(unix)]
fn link(target: &Path, path: &Path) -> io::Result<()> {
    fs::create_dir_all(atomic::folder_of(path))?;
    std::os::unix::fs::symlink(target, path)
}

#[cfg(not(unix))]
fn link(_: &Path, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
