//! Training batches: plan, deal, make.
//!
//! An epoch is planned from lengths alone, so its batches do not depend on the number of ranks or
//! threads, its length is known, and a checkpoint is a cursor. [`Loader`] batches speech and
//! [`TextLoader`] lines of text; both are [`Epochs`].
//!
//! ```no_run
//! use voxmill_base::Context;
//! use voxmill_loader::{Loader, LoaderOptions};
//!
//! let options = LoaderOptions { split: vec!["train*".into()], ..Default::default() };
//! let mut loader = Loader::open("data", &options, &Context::default())?;
//! for batch in loader.iter()? {
//!     let batch = batch?;
//!     println!("{} utterances, inputs of shape {:?}", batch.ids.len(), batch.input_shape);
//! }
//! # Ok::<(), voxmill_base::Error>(())
//! ```

mod buffer;
mod plan;
mod run;
mod selection;
mod speech;
mod stored_features;
mod text;
mod tokens;
mod waveforms;

pub use buffer::Buffer;
pub use plan::Padding;
pub use run::{Batcher, Epochs, Placement, Skip, Stages, State, Stats, Turn};
pub use speech::{Batch, FEATURES_DESCRIPTION, Features, Hooks, Loader, LoaderOptions, OnError, Transform};
pub use stored_features::FeaturesDescription;
pub use text::{TextBatch, TextLoader, TextLoaderOptions, TextSource};
pub use tokens::Padded;
pub use voxmill_labels::Encode;
pub use waveforms::{Clip, Waveforms};
