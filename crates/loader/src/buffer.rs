//! Batch memory that is reused, since fresh pages cost as much to fault in as to fill.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, Weak};

use memmap2::MmapMut;
use voxmill_base::{Error, Result, option_name};

const MAX_IDLE: usize = 4;

/// Room for floats, in pages of its own.
///
/// They go straight back to the system when dropped, where `malloc` kept megabytes more each epoch.
/// They are aligned as JAX needs to take them without a copy. And they cost nothing until written,
/// so a length that a manifest made up is refused by the decoder before it takes any memory.
#[derive(Debug, Default)]
pub struct Pages(Option<MmapMut>);

impl Pages {
    /// The first `len` values, which are arbitrary. Sizes vary a little, so growing leaves room.
    pub fn at_least(&mut self, len: usize) -> Result<&mut [f32]> {
        if self.values().len() < len {
            let bytes = len.saturating_add(len / 8).saturating_mul(size_of::<f32>());
            let refused = |cause| {
                Error::limit(format!("no memory for {len} samples or features: {cause}")).with_remedy(
                    format!("check the manifest's lengths, or lower {}", option_name("max_duration")),
                )
            };
            self.0 = Some(MmapMut::map_anon(bytes).map_err(refused)?);
        }
        Ok(&mut self.values_mut()[..len])
    }

    fn values(&self) -> &[f32] {
        self.0.as_deref().map_or(&[], bytemuck::cast_slice)
    }

    fn values_mut(&mut self) -> &mut [f32] {
        self.0.as_deref_mut().map_or(&mut [], bytemuck::cast_slice_mut)
    }
}

type Idle = Mutex<Vec<Pages>>;

/// The lock is only ever tried: a child forked while it was held then allocates, and does not hang.
#[derive(Debug, Default)]
pub struct Pool(Arc<Idle>);

impl Pool {
    /// A buffer of `len` values, which hold whatever an earlier batch left.
    pub fn take(&self, len: usize) -> Result<PooledBuffer> {
        let mut pages = self.0.try_lock().ok().and_then(|mut idle| idle.pop()).unwrap_or_default();
        pages.at_least(len.max(1))?;
        Ok(PooledBuffer { pages, heap: Vec::new(), len, pool: Arc::downgrade(&self.0) })
    }
}

/// A batch's floats. The memory goes back to its loader when this is dropped.
#[derive(Debug, Default)]
pub struct PooledBuffer {
    pages: Pages,
    /// In place of the pages, for arrays so small that a process might keep a great many.
    heap: Vec<f32>,
    len: usize,
    pool: Weak<Idle>,
}

impl PooledBuffer {
    pub(crate) fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }
}

impl From<Vec<f32>> for PooledBuffer {
    fn from(heap: Vec<f32>) -> Self {
        Self { pages: Pages::default(), len: heap.len(), heap, pool: Weak::new() }
    }
}

impl Deref for PooledBuffer {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &(if self.heap.is_empty() { self.pages.values() } else { &self.heap })[..self.len]
    }
}

impl DerefMut for PooledBuffer {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut (if self.heap.is_empty() { self.pages.values_mut() } else { &mut self.heap })[..self.len]
    }
}

impl Drop for PooledBuffer {
    fn drop(&mut self) {
        if let Some(pool) = self.pool.upgrade()
            && let Ok(mut idle) = pool.try_lock()
            && idle.len() < MAX_IDLE
        {
            idle.push(std::mem::take(&mut self.pages));
        }
    }
}
