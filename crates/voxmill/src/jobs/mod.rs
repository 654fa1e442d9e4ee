//! Whole jobs: what a command or a top-level Python function does.
pub mod audio;
mod demo;
mod epoch;
pub mod kaldi;
mod prepare;
pub mod tokenizer;
mod totals;

pub use demo::{DemoReport, demo};
pub use epoch::{EpochReport, epoch};
pub use prepare::{PrepareOptions, PrepareSettings, Prepared, prepare};
pub use totals::{Amount, Totals};
pub mod librispeech;
