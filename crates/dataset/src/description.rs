//! `voxmill.json`: what a dataset was made from, and the hash of each of its files.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use voxmill_base::{Error, Result, ResultExt, text_file};
use voxmill_store::disk;
use xxhash_rust::xxh3::Xxh3;

use crate::Dataset;

/// What `voxmill.json` holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Description {
    /// The version of the dataset's format.
    pub version: u32,
    /// Where the dataset was written. If it is moved without its audio, paths still start there.
    pub location: PathBuf,
    /// What is done to transcripts before they are encoded.
    pub normalization: Value,
    /// Whether each row with no start was known to be all of its file. An edit of the manifest voids this.
    pub whole_files: bool,
    /// The resolved options of the job.
    pub options: Value,
    /// A hash of everything that the files were made from.
    pub inputs: String,
    /// Each file that the job wrote, with its hash then.
    pub files: BTreeMap<String, String>,
}

impl Description {
    /// The files of the dataset at `folder` that are as they were written, and that `new` lacks.
    pub fn dropped_by(&self, new: &Self, folder: &Path) -> Vec<String> {
        let dropped = self.files.keys().filter(|name| !new.files.contains_key(*name));
        dropped.filter(|name| self.is_unedited(name, folder)).cloned().collect()
    }

    /// Whether the file `name` of the dataset at `folder` is as it was written.
    pub fn is_unedited(&self, name: &str, folder: &Path) -> bool {
        self.files.get(name).is_some_and(|hash| hash_file(&folder.join(name)).is_ok_and(|now| now == *hash))
    }

    /// Files are moved, removed and downloaded by these names, so none may lead out of the folder.
    pub fn check_names(&self) -> Result<()> {
        let leaves =
            |name: &&String| !Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
        match self.files.keys().find(leaves) {
            Some(name) => Err(Error::malformed(format!("lists {name:?}, which is outside the dataset"))),
            None => Ok(()),
        }
    }
}

pub(crate) fn read_description(path: &Path) -> Result<Description> {
    let damaged = |error| Error::malformed(error).with_remedy("prepare the dataset again").in_file(path);
    let json: Value = serde_json::from_str(&disk::timed(|| text_file::read(path, None))?).map_err(damaged)?;
    if json["version"] != Dataset::VERSION {
        let message = format!("format version {}; this release reads {}", json["version"], Dataset::VERSION);
        return Err(Error::unsupported(message).with_remedy("upgrade voxmill").in_file(path));
    }
    let description = Description::deserialize(json).map_err(damaged)?;
    description.check_names().in_file(path).map(|()| description)
}

/// The hash of a file's bytes, as [`Description::files`] has it.
pub fn hash_file(path: &Path) -> Result<String> {
    let mut file = BufReader::with_capacity(1 << 18, File::open(path).in_file(path)?);
    let mut hasher = Xxh3::new();
    while let bytes @ [_, ..] = file.fill_buf().in_file(path)? {
        hasher.update(bytes);
        let len = bytes.len();
        file.consume(len);
    }
    Ok(format!("{:032x}", hasher.digest128()))
}
