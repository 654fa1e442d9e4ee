//! The [`Manifest`]: a table of utterances, read from a corpus folder, another tool's manifest or
//! a prepared [`Dataset`], and written in any of those tools' formats.
//!
//! ```
//! use voxmill_base::Context;
//! use voxmill_corpus::{Manifest, ReadOptions};
//!
//! # let folder = tempfile::tempdir()?;
//! let path = folder.path().join("train.jsonl");
//! std::fs::write(&path, r#"{"audio": "a.flac", "text": "hello", "sample_rate": 8000, "duration": 2}"#)?;
//! let manifest = Manifest::read(&path, &ReadOptions::default(), &Context::default())?;
//! assert_eq!((manifest.id(0), manifest.text(0)), ("a", Some("hello")));
//! assert_eq!(manifest.num_samples(), [16000]);
//! # Ok::<(), voxmill_base::Error>(())
//! ```

mod builder;
mod fault;
mod fields;
mod file_names;
mod formats;
mod json;
mod layouts;
mod listing;
mod manifest;
mod options;
pub mod paths;
mod prepared;
mod shar;
mod shards;
mod source;
mod split_names;
mod tally;

pub use arrow_array::RecordBatch;
pub use arrow_array::ffi_stream::FFI_ArrowArrayStream;
pub use arrow_buffer::Buffer;
pub use fault::{FaultKind, RowFault};
pub use formats::arrow::batches_of;
pub use formats::kaldi::tables::KaldiTables;
pub use formats::speechbrain;
pub use formats::write::{Format, WriteOptions};
pub use manifest::arrow::JSON_MEMBER;
pub use manifest::arrow::cells::write_float;
pub use manifest::filter::{Conditions, FilterOptions};
pub use manifest::lhotse_features::LhotseFeatures;
pub use manifest::map::{Cell, Record};
pub use manifest::probe::Probe;
pub use manifest::segments::{CUE, PREVIOUS_TEXT, SEGMENTS, Segment, Segments};
pub use manifest::split::SplitOptions;
pub use manifest::tracks::{
    MAIN_ROLE, TRACKS, TrackLevel, TrackPlacement, Tracks, Transforms, remove_main_tracks,
};
pub use manifest::windows::WindowOptions;
pub use manifest::{Manifest, NO_SPLIT, UNKNOWN_LENGTH, several_splits};
pub use options::{Needed, ReadOptions, SourceKind};
pub use shards::{PACK_CLAIM, PACK_SCRATCH, ShardWriter, StoredAudio};
pub use source::AnySource;
pub use source::archive::Archive;
pub use split_names::is_training_split;
pub use voxmill_dataset::{Dataset, Description, Staging, StoredLabels, cache_for_file, hash_file};
use voxmill_table as table;
pub use voxmill_table::{Axes, Embedded, Extent, NumberRows, Numbers, Row, STANDARD_FIELDS, Value};
