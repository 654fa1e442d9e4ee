//! Stands in for `parquet` in a build without that feature, which finds no packed cell.

use bytes::Bytes;
use voxmill_base::{Error, Result};

use super::Packing;

pub(super) fn unpack(_: Packing, _: Bytes, _: u64) -> Result<Bytes> {
    Err(Error::unsupported("this build of voxmill cannot read Parquet")
        .with_remedy("turn on its Cargo feature `parquet`"))
}
