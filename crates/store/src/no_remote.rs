//! Stands in for `remote` in a build without that feature. No object can be named, so none exists.

use std::convert::Infallible;
use std::marker::PhantomData;
use std::ops::Range;
use std::path::{Path, PathBuf};

use voxmill_base::{Error, Result};

use crate::files::Entries;
use crate::range::Piece;

#[derive(Debug)]
pub struct Object(Infallible);
pub struct Pending<T>(Infallible, PhantomData<T>);
pub struct Upload(Object);
pub struct Stream(Object);

pub fn checkpoint_file(_: &str, _: &str, _: &str) -> Result<Option<PathBuf>> {
    Err(Error::unsupported("there is no such folder, and this build of voxmill cannot read from the Hub")
        .with_remedy("give the checkpoint's folder, or turn on the Cargo feature `remote`"))
}

impl Object {
    pub fn at(url: &Path) -> Result<Self> {
        let error = Error::unsupported("this build of voxmill cannot read or write URLs");
        Err(error.with_remedy("turn on its Cargo feature `remote`").in_file(url).never_skipped())
    }

    pub fn get(&self, _: Option<Range<u64>>) -> Pending<Piece> {
        match self.0 {}
    }

    pub fn size(&self) -> Result<u64> {
        match self.0 {}
    }

    pub fn version(&self) -> Result<String> {
        match self.0 {}
    }

    pub fn pinned(&self) -> Result<String> {
        match self.0 {}
    }

    pub fn delete(&self) -> Result<()> {
        match self.0 {}
    }

    pub fn entries(&self) -> Result<Entries> {
        match self.0 {}
    }
}

impl<T> Pending<T> {
    pub fn wait(self) -> Result<T> {
        match self.0 {}
    }
}

impl Stream {
    pub fn new(object: Object) -> Self {
        Self(object)
    }
}

impl std::io::Read for Stream {
    fn read(&mut self, _: &mut [u8]) -> std::io::Result<usize> {
        match self.0.0 {}
    }
}

impl Upload {
    pub fn new(object: Object) -> Self {
        Self(object)
    }

    pub fn write(&mut self, _: &[u8]) -> Result<usize> {
        match self.0.0 {}
    }

    pub fn finish(self) -> Result<()> {
        match self.0.0 {}
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use crate::Location;

    #[test]
    fn a_url_names_the_feature() {
        let error = Location::from(Path::new("s3://bucket/a.flac")).open().unwrap_err();
        assert!(error.to_string().contains("feature `remote`") && !error.is_skippable());
    }
}
