//! Writes an object, which appears only once it is whole.

use std::collections::VecDeque;
use std::mem;

use object_store::{MultipartUpload, ObjectStoreExt};
use voxmill_base::{Error, Result};

use super::explain::explain;
use super::{Object, Pending};

/// S3 takes at most 10,000 parts, of at least 5 MiB, and some stores want them all alike.
const PART_BYTES: usize = 16 << 20;
const PARTS_IN_FLIGHT: usize = 2;

pub struct Upload {
    object: Object,
    buffer: Vec<u8>,
    /// Begun once there is more than a part.
    multipart: Option<Box<dyn MultipartUpload>>,
    parts: VecDeque<Pending<()>>,
}

impl Upload {
    pub fn new(object: Object) -> Self {
        Self { object, buffer: Vec::new(), multipart: None, parts: VecDeque::new() }
    }

    /// Takes some of `bytes`, and returns how many.
    pub fn write(&mut self, bytes: &[u8]) -> Result<usize> {
        if self.buffer.len() == PART_BYTES {
            self.send_part(PARTS_IN_FLIGHT)?;
        }
        let taken = bytes.len().min(PART_BYTES - self.buffer.len());
        self.buffer.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    /// Sends the buffer, and waits until at most `in_flight` parts are on their way.
    fn send_part(&mut self, in_flight: usize) -> Result<()> {
        let Object { client, store, key } = self.object.clone();
        let multipart = match self.multipart.take() {
            Some(multipart) => multipart,
            None => client.start(async move { store.put_multipart(&key).await.map_err(explain) }).wait()?,
        };
        let part = self.multipart.insert(multipart).put_part(mem::take(&mut self.buffer).into());
        self.parts.push_back(client.start(async move { part.await.map_err(explain) }));
        self.parts.drain(..self.parts.len().saturating_sub(in_flight)).try_for_each(Pending::wait)
    }

    pub fn finish(mut self) -> Result<()> {
        if self.multipart.is_some() {
            self.send_part(0)?;
        }
        let (Object { client, store, key }, multipart) = (self.object.clone(), self.multipart.take());
        let bytes = mem::take(&mut self.buffer);
        let finish = async move {
            let put = match multipart {
                Some(mut multipart) => multipart.complete().await,
                None => store.put(&key, bytes.into()).await,
            };
            put.map(drop).map_err::<Error, _>(explain)
        };
        client.start(finish).wait()
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(mut multipart) = self.multipart.take() {
            self.object.client.start_unwatched(async move { multipart.abort().await });
        }
    }
}
