//! The data layer for training speech models: from a raw corpus to training batches.
//!
//! Each part is a crate of its own, re-exported here as a module. Whole jobs, which need several
//! parts, are in [`jobs`].

pub mod jobs;

pub use voxmill_audio as audio;
pub use voxmill_base as base;
pub use voxmill_corpus as corpus;
pub use voxmill_dsp as dsp;
pub use voxmill_formats as formats;
pub use voxmill_lang as lang;
pub use voxmill_loader as loader;
pub use voxmill_store as store;
pub use voxmill_text as text;

pub use voxmill_base::{Context, Error, ErrorKind, Ragged, Result};
