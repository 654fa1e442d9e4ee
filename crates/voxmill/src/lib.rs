//! The data layer for training speech models: from a raw corpus to training batches.
//!
//! Each part is a crate of its own, re-exported here as a module. Whole jobs, which need several
//! parts, are in [`jobs`].
//!
//! ```
//! use voxmill::jobs::{PrepareSettings, prepare};
//! use voxmill::loader::{Loader, LoaderOptions};
//!
//! let context = voxmill::Context::default();
//! # let folder = tempfile::tempdir().unwrap();
//! # let corpus = voxmill::jobs::demo(folder.path(), false, &context)?.corpus;
//! # let dataset = folder.path().join("dataset");
//! prepare(&corpus, &dataset, &PrepareSettings::default(), &context)?;
//!
//! let options = LoaderOptions { max_duration: Some(10.0), ..Default::default() };
//! for batch in Loader::open(&dataset, &options, &context)?.iter()? {
//!     let batch = batch?;
//!     assert_eq!((batch.input_shape[0], batch.input_shape[2]), (batch.ids.len(), 80));
//! }
//! # Ok::<(), voxmill::Error>(())
//! ```

pub mod jobs;

pub use voxmill_audio as audio;
pub use voxmill_base as base;
pub use voxmill_corpus as corpus;
pub use voxmill_dsp as dsp;
pub use voxmill_formats as formats;
pub use voxmill_labels as labels;
pub use voxmill_lang as lang;
pub use voxmill_loader as loader;
pub use voxmill_store as store;
pub use voxmill_text as text;

pub use voxmill_base::{Context, Error, ErrorKind, Ragged, Result};
