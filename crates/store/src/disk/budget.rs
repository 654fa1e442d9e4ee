//! Keeps waiting threads and kept files within the process's limit on open files.

use std::process;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Threads that read ahead for fetchers. Each has at most one file open.
pub static READERS: Budget = Budget::new(256);
/// Threads that help with a [`map`](super::map), likewise.
pub static HELPERS: Budget = Budget::new(256);
/// Files that are open while nobody reads them.
pub static KEPT_FILES: Budget = Budget::new(4096);

/// A count that stays within a quarter of the limit.
#[derive(Debug)]
pub struct Budget {
    most: u64,
    /// The process in the upper half, since a forked child inherits the count without the threads.
    taken: AtomicU64,
}

/// One of a [`Budget`], which is given back when this is dropped.
#[derive(Debug)]
pub struct Permit {
    budget: &'static Budget,
    process: u64,
}

impl Budget {
    const fn new(most: u64) -> Self {
        Self { most, taken: AtomicU64::new(0) }
    }

    pub fn take(&'static self) -> Option<Permit> {
        let (process, most) = (u64::from(process::id()) << 32, self.most.min(open_file_limit() / 4));
        let one_more = |taken: u64| {
            let count = if taken >> 32 == process >> 32 { taken - process } else { 0 };
            (count < most).then_some(process + count + 1)
        };
        self.taken.fetch_update(Relaxed, Relaxed, one_more).ok().map(|_| Permit { budget: self, process })
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let one_less = |taken: u64| (taken >> 32 == self.process >> 32).then(|| taken - 1);
        let _ = self.budget.taken.fetch_update(Relaxed, Relaxed, one_less);
    }
}

#[cfg(unix)]
#[allow(unsafe_code, reason = "the standard library does not tell the limit")]
fn open_file_limit() -> u64 {
    // macOS's default, which is the lowest, stays if the call fails.
    let mut limit = libc::rlimit { rlim_cur: 256, rlim_max: 256 };
    // SAFETY: the call writes one `rlimit`, and keeps no pointer to it.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &raw mut limit) };
    limit.rlim_cur as _
}

/// Windows allows millions of handles.
#[cfg(not(unix))]
fn open_file_limit() -> u64 {
    u64::MAX
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn permits_run_out_and_come_back_and_a_child_starts_afresh() {
        static BUDGET: Budget = Budget::new(3);
        let mut permits: Vec<_> = (0..9).map_while(|_| BUDGET.take()).collect();
        assert_eq!(permits.len(), 3);
        permits.pop();
        assert!(BUDGET.take().is_some());
        let parent = u64::from(process::id() + 1) << 32;
        BUDGET.taken.store(parent + 3, Relaxed);
        permits.iter_mut().for_each(|permit| permit.process = parent);
        let own: Vec<_> = (0..9).map_while(|_| BUDGET.take()).collect();
        drop(permits);
        assert!(own.len() == 3 && BUDGET.take().is_none());
    }
}
