//! Batch memory that is reused, since fresh pages cost as much to fault in as to fill.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, Weak};

/// A cache line. JAX takes only memory aligned to it without a copy.
const ALIGNMENT: usize = 64;
const MAX_IDLE: usize = 4;

type Idle = Mutex<Vec<Vec<f32>>>;

/// The lock is only ever tried: a child forked while it was held then allocates, and does not hang.
#[derive(Debug, Default)]
pub struct Pool(Arc<Idle>);

impl Pool {
    /// A buffer of `len` values, which hold whatever an earlier batch left.
    pub fn take(&self, len: usize) -> Buffer {
        let needed = len + ALIGNMENT / size_of::<f32>();
        let idle = self.0.try_lock().ok().and_then(|mut idle| idle.pop());
        // Full batches differ a little in size, so leave room for the next.
        let values =
            idle.filter(|values| values.len() >= needed).unwrap_or_else(|| vec![0.0; needed + len / 8]);
        Buffer { start: values.as_ptr().align_offset(ALIGNMENT), len, values, pool: Arc::downgrade(&self.0) }
    }
}

/// A batch's inputs. The memory goes back to its loader when this is dropped.
#[derive(Debug)]
pub struct Buffer {
    values: Vec<f32>,
    start: usize,
    len: usize,
    pool: Weak<Idle>,
}

impl Buffer {
    pub(crate) fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }
}

impl Deref for Buffer {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &self.values[self.start..][..self.len]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.values[self.start..][..self.len]
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(pool) = self.pool.upgrade()
            && let Ok(mut idle) = pool.try_lock()
            && idle.len() < MAX_IDLE
        {
            idle.push(std::mem::take(&mut self.values));
        }
    }
}
