//! A table that is joined to a source: it has ids, and need have no audio.

use std::path::Path;

use voxmill_base::{Error, ErrorKind, Result};

use super::recognise::{Head, Shape};
use super::{delimited, document, jsonl, tables};
use crate::builder::Builder;
use crate::fields::{JOINED, RowMaker};
use crate::paths::Roots;
use crate::{SourceKind, formats};

/// Reads CSV, TSV, JSON or Parquet.
pub fn read(path: &Path, builder: &mut Builder<'_>) -> Result<()> {
    let (options, roots) = (builder.options, &Roots::only(Path::new("."))?);
    let (maker, head) = (RowMaker { dialect: &JOINED, options, roots }, Head::of(path, options)?);
    builder.needs_audio = false;
    let outcome = match head.shape {
        Shape::Lines => {
            head.require(&JOINED, options).and_then(|()| jsonl::read(path, maker, builder, |_| ()))
        }
        Shape::Array | Shape::Keyed => document::read(path, maker, builder),
        _ if formats::recognise(path, options)? == SourceKind::Parquet => {
            tables::read(path, maker, builder, |_| ())
        }
        _ => delimited::read(path, maker, builder, |_| ()),
    };
    // The readers' own remedies name options that are the source's, not this table's.
    outcome.map_err(|error| match error.kind() {
        ErrorKind::Lookup => {
            Error::lookup(error.message()).with_remedy("give it a header with a column called id")
        }
        _ => error,
    })
}
