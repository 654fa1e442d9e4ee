//! Whole jobs: what a command or a top-level Python function does.
pub mod audio;
pub mod kaldi;
mod prepare;
mod totals;

pub use prepare::{PrepareOptions, PrepareSettings, Prepared, prepare};
pub use totals::{Amount, Totals};
pub mod librispeech;
