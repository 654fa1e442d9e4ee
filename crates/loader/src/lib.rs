//! Training batches: plan, deal, make.
//!
//! An epoch is planned from lengths alone, so its batches do not depend on the number of ranks or
//! threads, its length is known, and a checkpoint is a cursor. [`Loader`] batches speech and
//! [`TextLoader`] lines of text; both are [`Epochs`]. A batch of speech is named arrays, each of which
//! a [`Stream`] makes from the batch's [`Example`]s.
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

mod array;
mod batch;
mod buffer;
mod example;
mod mixer;
mod model;
mod plan;
mod reads;
mod row_audio;
mod run;
mod selection;
mod slot;
mod source;
mod speech;
mod speech_blocks;
mod stored_features;
mod streams;
mod text;
mod timing;
mod tokens;
mod waveforms;

pub use array::{Array, Elements, Fill, Layout, Side};
pub use batch::Batch;
pub use buffer::PooledBuffer;
pub use example::{Example, Span};
pub use model::{Model, Task, WhisperLabelFormat};
pub use plan::Padding;
pub use row_audio::{Excerpt, RowAudio, Waveforms};
pub use run::{Batcher, Epochs, Placement, Skip, Stages, State, Stats, Turn};
pub use slot::Slot;
pub use speech::{Hooks, Loader, LoaderOptions, OnError, Transform};
pub use speech_blocks::require_labelled_speech;
pub use stored_features::FeaturesDescription;
pub use streams::recipe::recipe_features;
pub use streams::{
    ActivityOptions, AudioNeed, AudioOptions, ClassOptions, Features, LevelOf, Needs, Output, SOUND_SUFFIX,
    Scratch, Stream, StreamChannels, StreamOptions, TokensOptions, ValuesOptions,
};
pub use text::{TextBatch, TextLoader, TextLoaderOptions, TextSource};
pub use timing::{Period, Short};
pub use tokens::Padded;
pub use voxmill_labels::Encode;
