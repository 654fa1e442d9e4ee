//! Reads an object once from start to end, going on from where an attempt broke off.

use std::io::{self, Read};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender, TrySendError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures_util::TryStreamExt;
use object_store::path::Path as Key;
use object_store::{Error, GetOptions, ObjectMeta};
use voxmill_base::waiting;

use super::connection::Connection;
use super::explain::{broke_off, failure};
use super::{Object, Pending, attempt, lock};

/// How much is asked for at once. A file in the Hub's cache is read in pieces of this size.
const STEP: u64 = 64 << 20;
/// How many pieces, each of what one read of a socket gives, may wait for the reader.
const MAX_AHEAD: usize = 256;
const TICK: Duration = Duration::from_millis(5);

pub struct Stream {
    chunks: Receiver<Bytes>,
    chunk: Bytes,
    /// `None` once it has ended.
    request: Option<Pending<()>>,
}

#[derive(Default)]
struct Progress {
    sent: u64,
    /// The version of the object that the bytes are from.
    object: Option<ObjectMeta>,
    /// Then each attempt starts from the beginning.
    knows_no_ranges: bool,
}

impl Stream {
    pub fn new(object: Object) -> Self {
        let (sender, chunks) = mpsc::sync_channel(MAX_AHEAD);
        let given = (sender, Arc::new(Mutex::new(Progress::default())));
        let request = object.start(given, |connection, key, (sender, progress)| async move {
            send_rest(&connection, &key, &sender, &progress).await
        });
        Self { chunks, chunk: Bytes::new(), request: Some(request) }
    }
}

impl Read for Stream {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            match self.chunks.recv_timeout(TICK) {
                Ok(chunk) => self.chunk = chunk,
                Err(RecvTimeoutError::Timeout) => waiting::check()?,
                Err(RecvTimeoutError::Disconnected) => {
                    self.request.take().map(Pending::wait).transpose()?;
                    return Ok(0);
                }
            }
        }
        (&mut self.chunk).reader().read(out)
    }
}

async fn send_rest(
    connection: &Connection,
    key: &Key,
    sender: &SyncSender<Bytes>,
    progress: &Mutex<Progress>,
) -> object_store::Result<()> {
    loop {
        let range = {
            let progress = lock(progress);
            if progress.object.as_ref().is_some_and(|object| progress.sent >= object.size) {
                return Ok(());
            }
            (!progress.knows_no_ranges).then(|| progress.sent..progress.sent + STEP)
        };
        let answer = match connection.objects.get_opts(key, GetOptions::new().with_range(range.clone())).await
        {
            Err(Error::NotSupported { .. }) if range.is_some() => {
                lock(progress).knows_no_ranges = true;
                continue;
            }
            answer => answer?,
        };
        if *lock(progress).object.get_or_insert_with(|| answer.meta.clone()) != answer.meta {
            attempt::refuse(failure("it was replaced while it was being read").with_remedy("start again"));
            return Err(broke_off());
        }
        let (mut position, end) = (answer.range.start, answer.range.end);
        let mut chunks = answer.into_stream();
        while let Some(chunk) = chunks.try_next().await? {
            let known = lock(progress).sent.saturating_sub(position).min(chunk.len() as u64);
            position += chunk.len() as u64;
            let new = chunk.slice(known as usize..);
            if new.is_empty() {
                continue;
            }
            while let Err(TrySendError::Full(_)) = sender.try_send(new.clone()) {
                attempt::alive();
                tokio::time::sleep(TICK).await;
            }
            lock(progress).sent = position;
            attempt::advanced();
        }
        if position < end {
            return Err(broke_off());
        }
    }
}
