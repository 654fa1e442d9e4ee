//! What every other voxmill crate stands on: one [`Error`], time [`units`], [`Ragged`] arrays,
//! text files, the publishing of [`output`], and the [`Context`] that gives a job its threads.
//!
//! ```
//! use voxmill_base::Ragged;
//!
//! let tokens: Ragged<i32> = [vec![4, 5], vec![6]].into_iter().collect();
//! assert_eq!(tokens.row(1), [6]);
//! assert_eq!(tokens.pad(0), (vec![4, 5, 6, 0], 2));
//! ```

pub mod atomic;
mod context;
mod error;
pub mod inputs;
mod lock;
pub mod options;
pub mod output;
pub mod panics;
mod printable;
mod ragged;
pub mod random;
pub mod simd;
pub mod spelling;
pub mod text_file;
mod transcripts;
pub mod units;
pub mod url;
pub mod waiting;

pub use context::{Context, Progress};
pub use error::{Error, ErrorKind, Result, ResultExt};
pub use printable::printable;
pub use ragged::Ragged;
pub use spelling::{option, option_name};
pub use transcripts::join_transcripts;
pub use units::{Samples, Seconds};
