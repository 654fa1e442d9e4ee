//! Stands in for `parquet` in a build without that feature.

use std::path::Path;

use voxmill_base::{Error, Result};

use crate::Row;
use crate::builder::Builder;
use crate::fields::RowMaker;

pub fn refusal() -> Error {
    Error::unsupported("this build of voxmill cannot read or write Parquet")
        .with_remedy("turn on its Cargo feature `parquet`")
}

pub fn read(
    path: &Path,
    _: RowMaker<'_>,
    _: Option<&str>,
    _: &mut Builder<'_>,
    _: impl Fn(&mut Row<'_>) + Sync,
) -> Result<()> {
    Err(refusal().in_file(path))
}
