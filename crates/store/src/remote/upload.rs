//! Writes an object, which appears only once it is whole.

use std::collections::VecDeque;
use std::mem;

use object_store::multipart::PartId;
use object_store::{MultipartId, ObjectStoreExt, PutPayload};
use voxmill_base::Result;

use super::{Object, Pending};

/// S3 takes at most 10,000 parts, of at least 5 MiB, and some stores want them all alike.
const PART_BYTES: usize = 16 << 20;
const PARTS_IN_FLIGHT: usize = 2;

pub struct Upload {
    object: Object,
    buffer: Vec<u8>,
    /// Begun once there is more than a part.
    multipart: Option<MultipartId>,
    sent: Vec<PartId>,
    sending: VecDeque<Pending<PartId>>,
}

impl Upload {
    pub fn new(object: Object) -> Self {
        Self { object, buffer: Vec::new(), multipart: None, sent: Vec::new(), sending: VecDeque::new() }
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
        let id = match &self.multipart {
            Some(id) => id.clone(),
            None => self
                .object
                .start((), |to, key, ()| async move { to.parts()?.create_multipart(&key).await })
                .wait()?,
        };
        self.multipart = Some(id.clone());
        let (number, bytes) =
            (self.sent.len() + self.sending.len(), PutPayload::from(mem::take(&mut self.buffer)));
        self.sending.push_back(self.object.start((id, bytes), move |to, key, (id, bytes)| async move {
            to.parts()?.put_part(&key, &id, number, bytes).await
        }));
        for part in self.sending.drain(..self.sending.len().saturating_sub(in_flight)) {
            self.sent.push(part.wait()?);
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        let Some(id) = self.multipart.clone() else {
            let bytes = PutPayload::from(mem::take(&mut self.buffer));
            let put =
                self.object.start(bytes, |to, key, bytes| async move { to.objects.put(&key, bytes).await });
            return put.wait().map(drop);
        };
        self.send_part(0)?;
        let complete =
            self.object.start((id, mem::take(&mut self.sent)), |to, key, (id, parts)| async move {
                to.parts()?.complete_multipart(&key, &id, parts).await
            });
        complete.wait().map(|_| self.multipart = None)
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(id) = self.multipart.take() {
            let Object { client, store, key } = self.object.clone();
            client.start_unwatched(async move {
                store.connection().await.ok()?.parts().ok()?.abort_multipart(&key, &id).await.ok()
            });
        }
    }
}
