//! Objects in S3, Google Cloud Storage, Azure Blob Storage and on web servers, for callers that block.

mod client;
mod explain;
mod upload;

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::TryStreamExt;
use object_store::path::Path as Key;
use object_store::{GetOptions, GetResult, ObjectMeta, ObjectStore, ObjectStoreExt};
pub use voxmill_base::url::is_remote;
use voxmill_base::url::without_secrets;
use voxmill_base::{Error, Result};

use self::client::Client;
pub use self::client::Pending;
use self::explain::{explain, failure, status};
pub use self::upload::Upload;
use crate::range::MAX_RESERVED_BYTES;

/// How often a body is asked for. The client has its own retries, until the headers arrive.
const BODY_ATTEMPTS: u32 = 6;
const FIRST_PAUSE: Duration = Duration::from_millis(50);

/// Some bytes of an object.
pub struct Piece {
    pub bytes: Bytes,
    /// The size of the whole object; 0 if it ends before the range begins.
    pub object_size: u64,
}

/// An object, or a prefix of some.
#[derive(Clone)]
pub struct Object {
    client: &'static Client,
    store: Arc<dyn ObjectStore>,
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
        let client = Client::current()?;
        Ok(Self { client, store: client.store(scheme, host)?, key })
    }

    /// Begins to fetch `range`, or the whole object. Less arrives only if the object ends sooner.
    pub fn get(&self, range: Option<Range<u64>>) -> Pending<Piece> {
        let Self { store, key, .. } = self.clone();
        self.client.start(async move {
            let nothing = Piece { bytes: Bytes::new(), object_size: 0 };
            if range.as_ref().is_some_and(Range::is_empty) {
                return Ok(nothing);
            }
            for attempt in 0..BODY_ATTEMPTS {
                let answer = match store.get_opts(&key, GetOptions::new().with_range(range.clone())).await {
                    Ok(answer) => answer,
                    Err(error) if status(&error).is_some_and(|status| status.starts_with("416")) => {
                        return Ok(nothing);
                    }
                    Err(error) => return Err(explain(error)),
                };
                let object_size = answer.meta.size;
                if let Some(bytes) = whole_body(answer).await {
                    return Ok(Piece { bytes, object_size });
                }
                tokio::time::sleep(FIRST_PAUSE * (1 << attempt)).await;
            }
            Err(failure(format!("the store's answer broke off {BODY_ATTEMPTS} times")))
        })
    }

    pub fn head(&self) -> Result<ObjectMeta> {
        let Self { store, key, .. } = self.clone();
        self.client.start(async move { store.head(&key).await.map_err(explain) }).wait()
    }

    pub fn delete(&self) -> Result<()> {
        let Self { store, key, .. } = self.clone();
        self.client.start(async move { store.delete(&key).await.map_err(explain) }).wait()
    }

    /// The names of the objects directly under this prefix.
    pub fn list(&self) -> Result<Vec<String>> {
        let Self { store, key, .. } = self.clone();
        let listing = async move { store.list_with_delimiter(Some(&key)).await.map_err(explain) };
        let objects = self.client.start(listing).wait()?.objects;
        Ok(objects.iter().filter_map(|object| Some(object.location.filename()?.to_owned())).collect())
    }
}

async fn whole_body(answer: GetResult) -> Option<Bytes> {
    let len = answer.range.end.saturating_sub(answer.range.start);
    let (mut bytes, mut chunks) =
        (Vec::with_capacity(len.min(MAX_RESERVED_BYTES) as usize), answer.into_stream());
    while let Some(chunk) = chunks.try_next().await.ok()? {
        bytes.extend_from_slice(&chunk);
    }
    (bytes.len() as u64 == len).then(|| bytes.into())
}
