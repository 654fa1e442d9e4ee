//! The files of a dataset. A commit never changes, so a folder and all below it are listed once on
//! a machine, whose processes then know each file's size and hash without asking.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, thread};

use http::{HeaderMap, Method};
use object_store::client::HttpError;
use serde_json::Value;
use url::Url;
use voxmill_base::{Result, atomic, waiting};

use super::address::Address;
use super::cache::Cache;
use super::refusal::not_a_hub;
use super::revisions::lasting;
use super::server::{Server, give_up, store_error};
use crate::files::Entries;
use crate::hub::is_plain_part;
use crate::remote::{Object, lock};

/// A file's size and ETag.
pub type Facts = (u64, String);
/// By the path from the dataset's top folder.
type Tree = BTreeMap<String, Facts>;

/// By where each is [stored](stored_at).
static TREES: Mutex<BTreeMap<PathBuf, Arc<Tree>>> = Mutex::new(BTreeMap::new());

/// Where the listing of `folder` is kept.
fn stored_at(cache: &Cache, commit: &str, folder: &str) -> PathBuf {
    cache.folder.join(format!("trees/{commit}.voxmill-{:016x}", crate::checksum(folder.as_bytes())))
}

/// A listing that this machine has, and that `address`, which names a commit, would be in.
pub fn covering(cache: &Cache, address: &Address) -> Option<Arc<Tree>> {
    let path = &*address.path;
    let folders = [0].into_iter().chain(path.match_indices('/').map(|(at, _)| at)).chain([path.len()]);
    let mut files = folders.map(|end| stored_at(cache, &address.revision, &path[..end]));
    let in_memory = files.clone().find_map(|file| lock(&TREES).get(&file).cloned());
    in_memory.or_else(|| {
        files.find_map(|file| {
            let tree = serde_json::from_slice(&fs::read(&file).ok()?).ok()?;
            Some(Arc::clone(lock(&TREES).entry(file).or_insert(Arc::new(tree))))
        })
    })
}

pub fn entries(object: &Object) -> Result<Entries> {
    let asked = object.start(object.address()?, |connection, _, address| async move {
        let server = connection.hub()?;
        let address = lasting(server, address).await.map_err(store_error)?;
        Ok((Cache::of(&server.settings, "dataset", &address.name), address))
    });
    let (cache, address) = asked.wait()?;
    let tree = match covering(&cache, &address) {
        Some(tree) => tree,
        None => load(object, &cache, &address)?,
    };
    let prefix = if address.path.is_empty() { String::new() } else { format!("{}/", address.path) };
    let mut entries = Entries::default();
    for below in tree.range(prefix.clone()..).map_while(|(path, _)| path.strip_prefix(&prefix)) {
        match below.split_once('/') {
            None => entries.files.push(below.to_owned()),
            Some((folder, _)) if entries.folders.last().is_some_and(|last| last == folder) => {}
            Some((folder, _)) => entries.folders.push(folder.to_owned()),
        }
    }
    Ok(entries)
}

/// Asks the Hub, while the machine's other processes wait for the answer.
fn load(object: &Object, cache: &Cache, address: &Address) -> Result<Arc<Tree>> {
    let _turn = loop {
        if let Some(turn) = cache.try_turn(&address.url()) {
            break turn;
        }
        waiting::check()?;
        thread::sleep(Duration::from_millis(20));
    };
    if let Some(tree) = covering(cache, address) {
        return Ok(tree);
    }
    let (tree, file) =
        (Arc::new(fetch(object, address)?), stored_at(cache, &address.revision, &address.path));
    // With nothing below it, the path may be that of a file, which is in no listing of its own.
    if !tree.is_empty() {
        if let (Ok(json), Ok(())) =
            (serde_json::to_vec(&*tree), fs::create_dir_all(cache.snapshot(&address.revision)))
        {
            // Without it, the next process lists the files again.
            let _ = atomic::write_unsynced(&file, json);
        }
        lock(&TREES).insert(file, Arc::clone(&tree));
    }
    Ok(tree)
}

fn fetch(object: &Object, address: &Address) -> Result<Tree> {
    let (mut tree, mut next) = (Tree::new(), None);
    loop {
        let asked = object.start((address.clone(), next), |connection, _, (address, next)| async move {
            page(connection.hub()?, &address, next).await.map_err(store_error)
        });
        let (files, link) = asked.wait()?;
        tree.extend(files);
        if link.is_none() {
            return Ok(tree);
        }
        next = link;
    }
}

/// The files on one page, and the link to the next.
async fn page(
    server: &Server,
    address: &Address,
    link: Option<Url>,
) -> Result<(Tree, Option<Url>), HttpError> {
    let is_first = link.is_none();
    let url = link.unwrap_or_else(|| {
        let own = address.name.split('/').chain(["tree", &address.revision]);
        let path = Some(&*address.path).filter(|path| !path.is_empty());
        let mut url = server.url(["api", "datasets"].into_iter().chain(own).chain(path));
        url.set_query(Some("recursive=true&expand=false"));
        url
    });
    let answer = server.send(Method::GET, url, &HeaderMap::new()).await?;
    if is_first && answer.error_code() == "EntryNotFound" {
        return Ok((Tree::new(), None));
    } else if !answer.status().is_success() {
        return Err(server.failed(&answer));
    }
    let links = answer.response.headers().get_all("link").iter().filter_map(|links| links.to_str().ok());
    let next = links.flat_map(|links| links.split('<')).filter_map(|link| link.split_once('>'));
    let next =
        next.filter(|(_, relation)| relation.contains("next")).map(|(link, _)| answer.url.join(link)).next();
    let next = next.transpose().map_err(|_| give_up(not_a_hub()))?;
    let files = parse_page(&answer.bytes().await?).ok_or_else(|| give_up(not_a_hub()))?;
    Ok((files, next))
}

fn parse_page(json: &[u8]) -> Option<Tree> {
    let entries: Vec<Value> = serde_json::from_slice(json).ok()?;
    let file = |entry: &Value| {
        let path = entry["path"].as_str().filter(|path| path.split('/').all(is_plain_part))?;
        let etag =
            entry["lfs"]["oid"].as_str().or(entry["oid"].as_str()).filter(|etag| is_plain_part(etag))?;
        Some((path.to_owned(), (entry["size"].as_u64()?, etag.to_owned())))
    };
    entries.iter().filter(|entry| entry["type"] == "file").map(file).collect()
}
