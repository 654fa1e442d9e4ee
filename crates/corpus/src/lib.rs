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

mod arrow;
mod builder;
mod dataset;
mod fault;
mod fields;
mod file_fields;
mod filter;
mod fingerprint;
mod formats;
mod json;
mod layouts;
mod locations;
mod manifest;
mod merge;
mod options;
pub mod paths;
mod probe;
mod segments;
mod shards;
mod source;
mod split;
mod tally;
mod tracks;
mod training;
mod write;

pub use arrow_array::ffi_stream::FFI_ArrowArrayStream;
pub use arrow_buffer::Buffer;
pub use dataset::file_cache::cache_for_file;
pub use dataset::{Dataset, Description, Staging, StoredLabels, hash_file};
pub use fault::{Fault, FaultKind};
pub use filter::{Conditions, FilterOptions};
pub use formats::speechbrain;
pub use manifest::{Manifest, NO_SPLIT, UNKNOWN_LENGTH};
pub use options::{ReadOptions, SourceKind};
pub use probe::Probe;
pub use segments::{SEGMENTS, Segment, Segments};
pub use shards::{PACK_CLAIM, PACK_SCRATCH, ShardWriter};
pub use split::SplitOptions;
pub use tracks::{MAIN_ROLE, Placement, TRACKS, Tracks};
pub use training::is_training_split;
use voxmill_table as table;
pub use voxmill_table::{Axes, Extent, NumberRows, Numbers, Row, STANDARD_FIELDS, Value};
pub use write::{Format, KaldiTables, WriteOptions};
