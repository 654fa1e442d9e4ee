//! Hides the latency of file systems such as NFS and Lustre, where every open takes milliseconds.
//!
//! Opens and reads are [`timed`]. While they are quick, each thread does its own, which costs least.
//! Once they [are slow](is_slow), many are kept in flight on threads that do little but wait: by a
//! [`Fetcher`](crate::Fetcher) for audio that is about to be decoded, and by [`map`] for work such as
//! reading headers or listing folders.

mod budget;
mod open_files;
mod overlap;
mod pace;
mod task;

pub(crate) use self::open_files::Descriptor;
pub use self::open_files::OpenFiles;
pub use self::overlap::{for_each, for_each_here, map, map_here};
pub(crate) use self::pace::timed_read;
pub use self::pace::{is_slow, timed};
pub(crate) use self::task::Task;

/// A file, or a range of one, that is no larger than this may be held in memory for each read in flight.
pub const SMALL_FILE: u64 = 1 << 20;
