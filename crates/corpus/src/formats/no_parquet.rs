//! Stands in for `parquet` in a build without that feature. No footer can be read, so none exists.

use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use bytes::Bytes;
use voxmill_base::{Context, Error, Result};

use super::audio_columns::Choice;
use super::tables::Visit;

pub fn refusal() -> Error {
    Error::unsupported("this build of voxmill cannot read or write Parquet")
        .with_remedy("turn on its Cargo feature `parquet`")
}

pub fn read_footer(_: &Path) -> Result<Bytes> {
    Err(refusal())
}

pub struct Footer(Infallible);

impl Footer {
    pub fn parse(_: &[u8]) -> Result<Self> {
        Err(refusal())
    }

    pub fn schema(&self) -> SchemaRef {
        match self.0 {}
    }

    pub fn group_lens(&self) -> std::iter::Empty<u64> {
        match self.0 {}
    }

    pub fn read_group(
        &self,
        _: &Path,
        _: usize,
        _: &Choice,
        _: &mut dyn FnMut(&RecordBatch) -> Result<()>,
    ) -> Result<()> {
        match self.0 {}
    }

    pub fn scan(&self, _: &Arc<Path>, _: &Choice, _: &Context, _: Visit<'_>) -> Result<()> {
        match self.0 {}
    }
}
