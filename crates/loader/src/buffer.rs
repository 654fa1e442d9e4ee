//! Batch memory that is reused, since fresh pages cost as much to fault in as to fill.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, Weak};

use memmap2::MmapMut;
use voxmill_base::{Error, Result};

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
                Error::limit(format!("no memory for {len} samples or features: {cause}"))
                    .with_remedy("check the manifest's lengths, or lower --max-duration")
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
    pub fn take(&self, len: usize) -> Result<Buffer> {
        let mut pages = self.0.try_lock().ok().and_then(|mut idle| idle.pop()).unwrap_or_default();
        pages.at_least(len.max(1))?;
        Ok(Buffer { pages, len, pool: Arc::downgrade(&self.0) })
    }
}

/// A batch's inputs. The memory goes back to its loader when this is dropped.
#[derive(Debug)]
pub struct Buffer {
    pages: Pages,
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
        &self.pages.values()[..self.len]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.pages.values_mut()[..self.len]
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(pool) = self.pool.upgrade()
            && let Ok(mut idle) = pool.try_lock()
            && idle.len() < MAX_IDLE
        {
            idle.push(std::mem::take(&mut self.pages));
        }
    }
}
