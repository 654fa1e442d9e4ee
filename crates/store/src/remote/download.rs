//! Fetches an object or a range of it, going on from where an attempt broke off.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use futures_util::TryStreamExt;
use http::StatusCode;
use object_store::path::Path as Key;
use object_store::{GetOptions, ObjectMeta};

use super::connection::Connection;
use super::explain::broke_off;
use super::{attempt, lock};
use crate::range::{MAX_RESERVED_BYTES, Piece};

pub struct Download {
    key: Key,
    range: Option<Range<u64>>,
    received: Mutex<Received>,
}

#[derive(Default)]
struct Received {
    bytes: Vec<u8>,
    /// The version of the object that they are from.
    object: Option<ObjectMeta>,
    /// The most bytes that were ever held, so that starting over is not taken for progress.
    most: usize,
}

impl Download {
    pub fn new(key: Key, range: Option<Range<u64>>) -> Self {
        Self { key, range, received: Mutex::default() }
    }

    /// Asks for what is still missing.
    pub async fn attempt(&self, connection: Arc<Connection>) -> object_store::Result<Piece> {
        let options = GetOptions::new().with_range(self.missing());
        let answer = match connection.objects.get_opts(&self.key, options).await {
            Err(_) if attempt::status() == Some(StatusCode::RANGE_NOT_SATISFIABLE) => {
                return Ok(Piece::default());
            }
            answer => answer?,
        };
        let object_size = answer.meta.size;
        let ObjectMeta { e_tag, last_modified, .. } = &answer.meta;
        let version = (e_tag.is_some() || last_modified.timestamp() != 0)
            .then(|| crate::blob::hash((e_tag, last_modified)));
        let len =
            lock(&self.received).expect(&answer.meta, answer.range.end.saturating_sub(answer.range.start))?;
        let mut chunks = answer.into_stream();
        while let Some(chunk) = chunks.try_next().await? {
            lock(&self.received).append(&chunk, len)?;
        }
        let mut received = lock(&self.received);
        if (received.bytes.len() as u64) < len {
            return Err(broke_off());
        }
        Ok(Piece { bytes: std::mem::take(&mut received.bytes).into(), object_size, version })
    }

    fn missing(&self) -> Option<Range<u64>> {
        let mut received = lock(&self.received);
        let (held, size) =
            (received.bytes.len() as u64, received.object.as_ref().map_or(0, |object| object.size));
        let rest = self.range.as_ref().map(|range| range.start + held..range.end);
        // A whole object is small, and its server may know no ranges, so it is asked for anew.
        if rest.as_ref().is_none_or(|rest| rest.start >= rest.end.min(size)) {
            received.bytes.clear();
            return self.range.clone();
        }
        rest
    }
}

impl Received {
    /// Makes ready for `more` bytes of `object`, and returns how many there will then be.
    fn expect(&mut self, object: &ObjectMeta, more: u64) -> object_store::Result<u64> {
        let earlier = self.object.replace(object.clone());
        if !self.bytes.is_empty() && earlier.as_ref() != Some(object) {
            self.bytes.clear();
            return Err(broke_off());
        }
        self.bytes.reserve_exact(more.min(MAX_RESERVED_BYTES) as usize);
        Ok(more.saturating_add(self.bytes.len() as u64))
    }

    fn append(&mut self, chunk: &[u8], len: u64) -> object_store::Result<()> {
        if (self.bytes.len() + chunk.len()) as u64 > len {
            self.bytes.clear();
            let source = "the answer is longer than its range".into();
            return Err(object_store::Error::Generic { store: "HTTP", source });
        }
        self.bytes.extend_from_slice(chunk);
        if self.bytes.len() > self.most {
            self.most = self.bytes.len();
            attempt::advanced();
        }
        Ok(())
    }
}
