//! A corpus's folders and labels on disk, with an empty file in place of each recording.
//!
//! No layout opens audio, so each reads a skeleton as it would the corpus. That is how they all
//! serve for a corpus that is in an archive or on the Hub.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use voxmill_base::{Result, ResultExt, atomic};

pub struct Skeleton {
    root: PathBuf,
    /// The folder that was made last.
    folder: PathBuf,
    /// The file that new stand-ins are links to, so that a million take only a few inodes.
    empty: Option<PathBuf>,
}

impl Skeleton {
    pub fn new(root: &Path) -> Result<Self> {
        fs::create_dir_all(root).in_file(root)?;
        Ok(Self { root: root.to_owned(), folder: root.to_owned(), empty: None })
    }

    /// Makes the folder for the file at `path`, which stays inside the corpus, and returns its place.
    pub fn place(&mut self, path: &str) -> Result<PathBuf> {
        let place = self.root.join(path);
        let folder = atomic::folder_of(&place);
        if folder != self.folder {
            fs::create_dir_all(folder).in_file(folder)?;
            self.folder = folder.to_owned();
        }
        Ok(place)
    }

    pub fn stand_in(&mut self, path: &str) -> Result<()> {
        let place = self.place(path)?;
        match self.empty.as_ref().map(|empty| fs::hard_link(empty, &place)) {
            Some(Ok(())) => {}
            Some(Err(error)) if error.kind() == io::ErrorKind::AlreadyExists => {}
            // A file can have only so many links, and on some disks none.
            _ => {
                File::create(&place).in_file(&place)?;
                self.empty = Some(place);
            }
        }
        Ok(())
    }
}
