//! From a dataset's branch or tag to a commit.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Mutex;

use http::{HeaderMap, Method};
use object_store::client::HttpError;
use voxmill_base::Result;

use super::address::{Address, is_commit};
use super::cache::Cache;
use super::refusal::{not_a_hub, offline};
use super::server::{Server, give_up, store_error};
use crate::remote::{Object, lock};

/// The commit that this process takes each [reference](Cache::reference) for.
pub static PINNED: Mutex<BTreeMap<PathBuf, String>> = Mutex::new(BTreeMap::new());

/// The URL of `object` at the commit that its revision is now.
pub fn pinned(object: &Object) -> Result<String> {
    let asked = object.start(object.address()?, |connection, _, address| async move {
        let revision = current(connection.hub()?, &address).await.map_err(store_error)?;
        Ok(Address { revision, ..address }.url())
    });
    asked.wait()
}

/// `address` at the commit that its revision was when this process first read from it. Sources are
/// [`pinned`] as they are opened, so this is for URLs in manifests.
pub async fn lasting(server: &Server, address: Address) -> Result<Address, HttpError> {
    if is_commit(&address.revision) {
        return Ok(address);
    }
    let reference = Cache::of(&server.settings, "dataset", &address.name).reference(&address.revision);
    let _alone = server.resolving.lock().await;
    let known = lock(&PINNED).get(&reference).cloned();
    let commit = match known {
        Some(commit) => commit,
        None => current(server, &address).await?,
    };
    let revision = lock(&PINNED).entry(reference).or_insert(commit).clone();
    Ok(Address { revision, ..address })
}

async fn current(server: &Server, Address { name, revision, .. }: &Address) -> Result<String, HttpError> {
    if is_commit(revision) {
        return Ok(revision.clone());
    }
    let cache = Cache::of(&server.settings, "dataset", name);
    if server.settings.is_offline {
        return cache.commit(revision).ok_or_else(|| give_up(offline()));
    }
    let mut url =
        server.url(["api", "datasets"].into_iter().chain(name.split('/')).chain(["revision", revision]));
    // Or else the answer names every file.
    url.set_query(Some("expand=sha"));
    let answer = server.send(Method::GET, url, &HeaderMap::new()).await?;
    if !answer.status().is_success() {
        return Err(server.failed(&answer));
    }
    let info: serde_json::Value = serde_json::from_slice(&answer.bytes().await?).unwrap_or_default();
    let commit =
        info["sha"].as_str().filter(|commit| is_commit(commit)).ok_or_else(|| give_up(not_a_hub()))?;
    cache.note_commit(revision, commit);
    Ok(commit.to_owned())
}
