//! A prepared or packed dataset's folder: its [`Description`], its labels, and the index and caches
//! that are made from its manifest. This crate reads no manifest format, and opens no audio.
//!
//! ```
//! use voxmill_dataset::{Dataset, Description, Staging};
//!
//! # let root = tempfile::tempdir()?;
//! let (folder, context) = (root.path().join("data"), voxmill_base::Context::default());
//! let staging = Staging::begin(&folder, &context)?;
//! std::fs::write(staging.folder().join(Dataset::MANIFEST), "")?;
//! staging.publish(&staging.describe(Description::default())?, |_| Ok(()))?;
//! drop(staging);
//! assert!(Dataset::open(&folder, &context)?.description().files.contains_key(Dataset::MANIFEST));
//! # Ok::<(), voxmill_base::Error>(())
//! ```

pub mod cache;
mod description;
mod file_cache;
mod hashing;
pub mod index;
mod labels;
pub mod paths;
mod staging;

use std::path::{Path, PathBuf};

use voxmill_base::output::Folder;
use voxmill_base::{Context, Error, Result};

use self::description::read_description;
pub use self::description::{Description, hash_file};
pub use self::file_cache::cache_for_file;
pub use self::hashing::Hashing;
pub use self::labels::StoredLabels;
pub use self::staging::Staging;

/// A prepared dataset's folder.
#[derive(Clone, Debug)]
pub struct Dataset {
    folder: PathBuf,
    description: Description,
}

impl Dataset {
    /// The version of the format that this release reads and writes.
    pub const VERSION: u32 = 1;
    /// The file whose presence makes a folder a complete dataset.
    pub const DESCRIPTION: &str = "voxmill.json";
    /// The utterances.
    pub const MANIFEST: &str = "manifest.jsonl";
    /// The SentencePiece model.
    pub const TOKENIZER: &str = "tokenizer.model";
    /// Each token with its id.
    pub const TOKENS: &str = "tokens.txt";
    /// The lang directory.
    pub const LANG: &str = "lang";

    /// Whether `folder` is a dataset, finished or not.
    pub fn is_at(folder: &Path) -> bool {
        folder.join(Self::DESCRIPTION).exists() || staging::is_begun(folder)
    }

    /// Reads `voxmill.json`.
    pub fn open(folder: &Path, context: &Context) -> Result<Self> {
        Folder::finish_interrupted(folder, context)?;
        let path = folder.join(Self::DESCRIPTION);
        if !path.exists() && staging::is_begun(folder) {
            let error = Error::malformed("the dataset is unfinished");
            return Err(error.with_remedy("run voxmill prepare again").in_file(folder));
        }
        Ok(Self { folder: folder.to_owned(), description: read_description(&path)? })
    }

    /// The folder, as it was named.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// What `voxmill.json` says.
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// Where its caches go: its own folder for them, then the user's.
    pub fn cache_folders(&self) -> Result<Vec<PathBuf>> {
        Ok(cache::folders(&paths::real(&self.folder)?))
    }
}
