//! Whole jobs: what a command or a top-level Python function does.
pub mod audio;
pub mod check;
mod demo;
mod epoch;
pub mod features;
mod headers;
pub mod kaldi;
mod labels;
pub mod lang;
pub mod librispeech;
mod pack;
pub mod parts;
mod prepare;
mod report;
pub mod stats;
pub mod tokenizer;
mod totals;
mod wording;
mod workspace;

pub use demo::{DemoReport, demo};
pub use epoch::{EpochReport, epoch, show_first_batch};
pub use labels::Unknown;
pub use pack::{Codec, PackJob, PackOptions, Packed, TimeOrigin, pack, pack_source};
pub use prepare::{PrepareOptions, PrepareSettings, Prepared, Unit, prepare};
pub use totals::{Amount, Totals};
