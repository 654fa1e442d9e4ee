//! The columns of a manifest. This crate knows no file format, and opens no audio.
//!
//! A [`Table`] holds utterances as columns in Arrow's layout, and a [`Row`] is one utterance on its
//! way in or out. The standard fields have columns of their own type. Any other [`Field`] keeps its
//! values as they were written, so that converting a manifest changes none of them, and is parsed
//! once into [`Numbers`] or [`Children`] by whatever needs those.
//!
//! ```
//! use voxmill_table::{Row, Table, Value};
//!
//! let (mut table, mut row) = (Table::default(), Row::new("a", "a.flac", Some("hello")));
//! row.keep("score", Value::number(0.5));
//! table.push(&mut row, 1)?;
//! assert_eq!(table.text.text(0), Some("hello"));
//! assert_eq!(table.field(0, "score"), Some(Value::number(0.5)));
//! # Ok::<(), voxmill_base::Error>(())
//! ```

mod cells;
mod children;
mod column;
mod embedded;
mod field;
mod fingerprint;
mod numbers;
mod row;
mod table;

pub use cells::Cells;
pub use children::Children;
pub use column::{Column, Number, Storage};
pub use embedded::{ClipHeader, Embedded, Recordings, StoredClip};
pub use field::Field;
pub use numbers::{Axes, NumberRows, Numbers};
pub use row::{Extent, Row, STANDARD_FIELDS, Value, reconcile, to_samples};
pub use table::{MAX_FIELDS, Table};
