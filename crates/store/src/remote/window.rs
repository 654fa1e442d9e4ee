//! Limits what is asked for at once to what the link delivers in a few seconds.
//!
//! Requests in flight share the link evenly. If all of a loader's read-ahead were sent at once over a
//! slow link, the first batch would arrive with the last. So requests take turns, in order, and the
//! window that admits them grows with what has lately arrived: it doubles with each round trip until
//! the link is full. A request that a thread is blocked on does not wait for its turn.

use std::pin::pin;
use std::sync::Mutex;
use std::time::Instant;

use futures_util::future::select;
use tokio::sync::Notify;

use super::lock;

const MAX_REQUESTS: usize = 128;
const LEAST_BYTES: u64 = 8 << 20;
/// How long finished requests go on widening the window.
const MEMORY_SECONDS: f64 = 4.0;

pub struct Window {
    /// Held by the request that is next.
    queue: tokio::sync::Mutex<()>,
    freed: Notify,
    load: Mutex<Load>,
}

struct Load {
    requests: usize,
    bytes: u64,
    /// The bytes that had lately finished, as of that time.
    finished: (f64, Instant),
}

impl Load {
    fn lately_finished(&self, now: Instant) -> f64 {
        let (bytes, then) = self.finished;
        bytes * (-(now - then).as_secs_f64() / MEMORY_SECONDS).exp()
    }

    fn has_room(&self, now: Instant) -> bool {
        self.requests < MAX_REQUESTS && self.bytes < LEAST_BYTES + self.lately_finished(now) as u64
    }
}

/// A place in the window, until it is dropped.
pub struct Turn<'a> {
    window: &'a Window,
    bytes: u64,
}

impl Window {
    pub fn new() -> Self {
        let load = Mutex::new(Load { requests: 0, bytes: 0, finished: (0.0, Instant::now()) });
        Self { queue: tokio::sync::Mutex::new(()), freed: Notify::new(), load }
    }

    /// Waits until there is room, or until `needed` ends.
    pub async fn turn(&self, bytes: u64, needed: impl Future<Output = ()>) -> Turn<'_> {
        let room = async {
            let next = self.queue.lock().await;
            while !lock(&self.load).has_room(Instant::now()) {
                self.freed.notified().await;
            }
            next
        };
        let (room, needed) = (pin!(room), pin!(needed));
        let _next = select(needed, room).await;
        let mut load = lock(&self.load);
        load.requests += 1;
        load.bytes += bytes;
        Turn { window: self, bytes }
    }
}

impl Turn<'_> {
    /// Counts the bytes that were asked for, since those are what the window is measured in.
    pub fn finish(self) {
        let (mut load, now) = (lock(&self.window.load), Instant::now());
        load.finished = (load.lately_finished(now) + self.bytes as f64, now);
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut load = lock(&self.window.load);
        load.requests -= 1;
        load.bytes -= self.bytes;
        self.window.freed.notify_one();
    }
}
