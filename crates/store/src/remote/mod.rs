//! Objects in S3, Google Cloud Storage, Azure Blob Storage, on web servers and on the [`hub`], for
//! callers that block.
//!
//! A request waits for its turn in the [`window`], and is then sent by its [`store`] until it is
//! answered: each [`attempt`] uses the current [`connection`], and [`outage`] sets the pauses between.

mod attempt;
mod client;
mod connection;
mod download;
mod explain;
mod hub;
mod index_page;
mod outage;
mod profile;
mod store;
mod stream;
mod upload;
mod window;

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use object_store::path::Path as Key;
use object_store::{ObjectMeta, ObjectStoreExt};
use voxmill_base::url::without_secrets;
use voxmill_base::{Error, ErrorKind, Result};

use self::client::Client;
pub use self::client::Pending;
use self::connection::{Connection, Provider};
use self::download::Download;
use self::hub::Address;
pub use self::hub::checkpoint_file;
use self::store::Store;
pub use self::stream::Stream;
pub use self::upload::Upload;
use crate::files::Entries;
use crate::range::{MAX_RESERVED_BYTES, Piece};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An object, or a prefix of some.
#[derive(Clone)]
pub struct Object {
    client: &'static Client,
    store: Arc<Store>,
    key: Key,
}

/// The store's own form would show its credentials.
impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.key.fmt(f)
    }
}

impl Object {
    pub fn at(url: &Path) -> Result<Self> {
        if without_secrets(url).is_some() {
            return Err(Error::usage("a URL with a password or a query is refused, to keep it out of files")
                .with_remedy("use s3://, gs:// or az://, with credentials in the environment")
                .in_file(url));
        }
        let url = url.to_string_lossy();
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let (host, key) = rest.split_once('/').unwrap_or((rest, ""));
        let is_web = scheme.starts_with("http");
        let key = if is_web { Key::from_url_path(key) } else { Key::parse(key) };
        let key = key.map_err(|_| Error::usage("the URL has an empty, `.` or `..` part"))?;
        if scheme == "hf" {
            Address::of_url(host, key.as_ref())?;
        }
        let client = Client::current()?;
        let store = client.store(scheme, host)?;
        store.reload_if_asked();
        Ok(Self { client, store, key })
    }

    /// Begins a request with a small answer. Each attempt is `send` of a copy of `given`.
    fn start<Given, T, Sending>(
        &self,
        given: Given,
        send: impl Fn(Arc<Connection>, Key, Given) -> Sending + Send + Sync + 'static,
    ) -> Pending<T>
    where
        Given: Clone + Send + Sync + 'static,
        T: Send + 'static,
        Sending: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        let Self { client, store, key } = self.clone();
        client.start(0, async move { store.request(|to| send(to, key.clone(), given.clone())).await })
    }

    /// Begins to fetch `range`, or the whole object. Less arrives only if the object ends sooner.
    pub fn get(&self, range: Option<Range<u64>>) -> Pending<Piece> {
        let Self { client, store, key } = self.clone();
        let len = range.as_ref().map(|range| range.end.saturating_sub(range.start));
        let download = Download::new(key, range);
        client.start(len.unwrap_or(0).min(MAX_RESERVED_BYTES), async move {
            if len == Some(0) {
                return Ok(Piece::default());
            }
            store.request(|connection| download.attempt(connection)).await
        })
    }

    fn head(&self) -> Result<ObjectMeta> {
        self.start((), |to, key, ()| async move { to.objects.head(&key).await }).wait()
    }

    pub fn size(&self) -> Result<u64> {
        Ok(self.head()?.size)
    }

    /// Text that changes when the object does.
    pub fn version(&self) -> Result<String> {
        self.head().map(|object| format!("{} {} {:?}", object.size, object.last_modified, object.e_tag))
    }

    pub fn delete(&self) -> Result<()> {
        self.start((), |to, key, ()| async move { to.objects.delete(&key).await }).wait()
    }

    fn address(&self) -> Result<Address> {
        Address::of_url("datasets", self.key.as_ref())
    }

    /// The URL of this place on the Hub, at the commit that its revision is now.
    pub fn pinned(&self) -> Result<String> {
        hub::pinned(self)
    }

    /// What is directly under this prefix. A web server that does not list it through WebDAV is asked
    /// for its index page.
    pub fn entries(&self) -> Result<Entries> {
        if self.store.provider == Provider::Hub {
            return hub::entries(self);
        }
        let listing = self.start((), |to, key, ()| async move {
            let listed = to.objects.list_with_delimiter(Some(&key)).await?;
            let name = |key: &Key| key.filename().map(str::to_owned);
            Ok(Entries {
                files: listed.objects.iter().filter_map(|object| name(&object.location)).collect(),
                folders: listed.common_prefixes.iter().filter_map(name).collect(),
            })
        });
        match listing.wait() {
            listed if self.store.provider != Provider::Web => listed,
            Ok(entries) if !entries.is_empty() => Ok(entries),
            Err(error) if error.kind() == ErrorKind::Cancelled => Err(error),
            _ => {
                let server = self.store.url.clone();
                self.start(server, |_, key, server| async move { index_page::list(&server, &key).await })
                    .wait()
            }
        }
    }
}
