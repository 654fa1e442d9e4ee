//! When the settings of stores are read again.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// How often the process has called [`reload_settings`].
pub(crate) static CALLS: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// Which call of [`reload_settings`] in the process was this thread's last.
    pub(crate) static GENERATION: Cell<u64> = const { Cell::new(0) };
}

/// Makes each store that this thread goes on to use read the environment and the profiles again.
/// Other stores keep their settings until they refuse the keys. The Hub, of which there is only one,
/// reads them again whichever thread uses it.
pub fn reload_settings() {
    GENERATION.set(CALLS.fetch_add(1, Relaxed) + 1);
}
