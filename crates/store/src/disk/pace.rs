//! Tells whether files have been slow of late, in this process.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// The page cache answers in a few microseconds, and a file server or a cold disk in hundreds.
const SLOW: Duration = Duration::from_micros(200);
/// Copying from the page cache is several times faster than this.
const NANOS_PER_BYTE: u64 = 4;
/// A slow call outweighs this many quick ones, since it costs far more than a needless thread.
const SLOW_WEIGHT: u32 = 32;
const MAX_SCORE: u32 = 8 * SLOW_WEIGHT;

static SCORE: AtomicU32 = AtomicU32::new(0);

/// Whether it pays to wait for many files at once. One slow call is not enough, since its thread may
/// only have lost the CPU.
pub fn is_slow() -> bool {
    SCORE.load(Relaxed) > SLOW_WEIGHT
}

/// Runs `call`, which opens a file, asks after one or reads a small one, and notes how long it took.
pub fn timed<T>(call: impl FnOnce() -> T) -> T {
    timed_read(0, call)
}

/// As [`timed`], for a call that reads up to `bytes`.
pub fn timed_read<T>(bytes: usize, call: impl FnOnce() -> T) -> T {
    // Counting takes a system call, so it begins only after a first slow call.
    let preempted_before = (SCORE.load(Relaxed) > 0).then(preemptions);
    let began = Instant::now();
    let outcome = call();
    let was_slow = began.elapsed() > SLOW + Duration::from_nanos(bytes as u64 * NANOS_PER_BYTE)
        && preempted_before.is_none_or(|before| preemptions() == before);
    // A score of 0 is left alone, so that threads on a fast disk write to nothing that they share.
    let _ = SCORE.fetch_update(Relaxed, Relaxed, |score| {
        if was_slow { Some(MAX_SCORE.min(score + SLOW_WEIGHT)) } else { score.checked_sub(1) }
    });
    outcome
}

/// How often this thread has lost the CPU while it could have run. On a busy machine that makes a call
/// take long, though the disk is quick.
#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "the standard library does not tell the count")]
fn preemptions() -> libc::c_long {
    // SAFETY: `rusage` is all integers, so zeros are valid. The call writes one, and keeps no pointer to it.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &raw mut usage);
        usage.ru_nivcsw
    }
}

/// Other systems do not count this for each thread.
#[cfg(not(target_os = "linux"))]
fn preemptions() -> u8 {
    0
}
