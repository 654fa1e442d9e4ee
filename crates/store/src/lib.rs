//! Bytes by location: files, ranges of files, memory, and the output of commands.
//!
//! A [`Location`] says where bytes are. Opening it gives a [`Blob`], which fetches any part of them.
//!
//! ```
//! use voxmill_store::Location;
//!
//! let blob = Location::Memory { name: "greeting".into(), bytes: "hello".into() }.open()?;
//! assert_eq!(*blob.get(1, 3)?, *b"ell");
//! # Ok::<(), voxmill_base::Error>(())
//! ```

mod blob;
mod command;
mod location;

pub use blob::{Blob, Identity, MAX_PIPED_BYTES};
pub use bytes::Bytes;
pub use location::Location;
