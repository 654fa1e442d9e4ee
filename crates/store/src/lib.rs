//! Bytes by location: files, objects in stores, ranges of either, cells of tables, memory, and the
//! output of commands.
//!
//! A [`Location`] says where bytes are. Opening it gives a [`Blob`], which fetches any part of them.
//! A [`Fetcher`] fetches many at once, and [`disk`] hides the latency of network file systems. Wherever a
//! path is taken, a URL names an object, given the feature `remote`.
//!
//! ```
//! use voxmill_store::Location;
//!
//! let blob = Location::Memory { name: "greeting".into(), bytes: "hello".into() }.open()?;
//! assert_eq!(*blob.get(1, 3)?, *b"ell");
//! # Ok::<(), voxmill_base::Error>(())
//! ```

mod blob;
mod cache;
mod cell;
mod command;
pub mod disk;
mod fetcher;
pub mod files;
pub mod hub;
mod location;
mod range;
#[cfg_attr(not(feature = "remote"), path = "no_remote.rs")]
mod remote;
mod sequence;
mod settings;
mod size;

pub use blob::{Blob, Identity, MAX_PIPED_BYTES};
pub use bytes::Bytes;
#[cfg(feature = "parquet")]
pub use cell::parquet::{guarded, scan_column};
pub use cell::{BLOCK_CACHE_BYTES, Block, Cell, RawSamples};
pub use fetcher::Fetcher;
pub use location::{Location, Opened};
pub use range::checksum;
pub use sequence::{Sequence, offset_in};
pub use settings::reload_settings;
pub use size::parse_size;
pub use voxmill_base::url::is_remote;
