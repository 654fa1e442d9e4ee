//! Kaldi's tables (ark and scp, binary and text) and transition models.
//!
//! [`TableReader`] and [`TableWriter`] stream a table named by a specifier such as `scp:feats.scp`.
//! A [`Position`] reads one object from the middle of an archive.

mod compressed;
mod object;
mod position;
mod raw;
mod reader;
mod specifier;
mod text;
mod transitions;
mod writer;

pub use compressed::Compression;
pub use object::{Matrix, Object};
pub use position::Position;
pub use raw::Raw;
pub use reader::{Chunk, TableReader, read_alignments};
pub use specifier::{Sink, open_input};
pub use transitions::{PhoneSegment, TransitionModel};
pub use writer::{Records, TableWriter, check_key};
