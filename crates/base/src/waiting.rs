//! What code that blocks without a [`Context`](crate::Context), such as a read from an object store,
//! needs during a long wait: a way to learn that nobody wants the result, and a way to tell the user.

use std::cell::RefCell;
use std::process;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::{Error, ErrorKind, Result};

/// Announcements are dropped past this many, in a program that never takes its notes.
const MAX_ANNOUNCEMENTS: usize = 100;

/// Says whether the work on a thread has been given up.
pub type IsCancelled = Arc<dyn Fn() -> bool + Send + Sync>;

thread_local!(static IS_CANCELLED: RefCell<Option<IsCancelled>> = const { RefCell::new(None) });

static ANNOUNCEMENTS: Mutex<Vec<String>> = Mutex::new(Vec::new());
/// The process that made them, or 0 if there are none. A forked child leaves its parent's alone.
static ANNOUNCER: AtomicU32 = AtomicU32::new(0);

/// Runs `work`, whose waits on this thread end once `is_cancelled` says so.
pub fn cancellable<T>(is_cancelled: IsCancelled, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<IsCancelled>);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_CANCELLED.set(self.0.take());
        }
    }
    let _outer = Restore(IS_CANCELLED.replace(Some(is_cancelled)));
    work()
}

/// Fails if this thread's work has been given up. A wait calls it many times a second.
pub fn check() -> Result<()> {
    match IS_CANCELLED.with_borrow(Clone::clone) {
        Some(is_cancelled) if is_cancelled() => Err(Error::new(ErrorKind::Cancelled, "cancelled")),
        _ => Ok(()),
    }
}

/// Makes a note that concerns the whole process. Whichever job next takes its notes gets it.
pub fn announce(note: String) {
    if let Ok(mut notes) = ANNOUNCEMENTS.lock() {
        if ANNOUNCER.swap(process::id(), Relaxed) != process::id() || notes.len() == MAX_ANNOUNCEMENTS {
            notes.clear();
        }
        notes.push(note);
    }
}

/// The announcements made since the last call.
pub fn take_announcements() -> Vec<String> {
    let announcer = ANNOUNCER.load(Relaxed);
    if announcer == 0 || announcer != process::id() {
        return Vec::new();
    }
    let Ok(mut notes) = ANNOUNCEMENTS.lock() else { return Vec::new() };
    ANNOUNCER.store(0, Relaxed);
    std::mem::take(&mut notes)
}
