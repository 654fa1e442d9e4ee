//! When the settings of stores are read again.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Counts the calls of [`reload_settings`].
pub(crate) static GENERATION: AtomicU64 = AtomicU64::new(0);

/// Makes the next request to each store read the environment and the profiles again. Without it they
/// are read at the first request, and when a store refuses the keys.
pub fn reload_settings() {
    GENERATION.fetch_add(1, Relaxed);
}
