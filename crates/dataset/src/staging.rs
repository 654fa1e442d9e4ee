//! Writes a dataset's files so that they appear together, with `voxmill.json` as their record.

use std::io;
use std::path::{Path, PathBuf};

use voxmill_base::output::{Folder, PRIVATE};
use voxmill_base::{Context, Result, atomic};
use voxmill_store::disk;

use super::{Dataset, Description, hash_file, read_description};
use crate::paths;

const JOB: &str = "prepare";

/// The sole right to write a dataset. Dropping it discards what was not published.
#[derive(Debug)]
pub struct Staging {
    output: Folder,
    dataset: PathBuf,
    folder: PathBuf,
    previous: Option<Description>,
}

impl Staging {
    /// Waits for any other writer, and finishes or discards what a killed one left.
    pub fn begin(dataset: &Path, context: &Context) -> Result<Self> {
        let output = Folder::claim(dataset, JOB, context)?;
        let description = dataset.join(Dataset::DESCRIPTION);
        let previous = description.exists().then(|| read_description(&description)).transpose()?;
        Ok(Self { dataset: dataset.to_owned(), folder: output.staging(), output, previous })
    }

    /// Where to write the new files.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The description of the dataset that is there now.
    pub fn previous(&self) -> Option<&Description> {
        self.previous.as_ref()
    }

    /// `description`, with the version, the location and the files written so far.
    pub fn describe(&self, description: Description) -> Result<Description> {
        let names = self.output.staged()?;
        let hash = |name: &String| Ok((name.clone(), hash_file(&self.folder.join(name))?));
        let files = disk::map_here(&names, hash)?.into_iter().collect();
        Ok(Description {
            version: Dataset::VERSION,
            location: paths::real(&self.dataset)?,
            files,
            ..description
        })
    }

    /// Puts the files in place, and removes those of the previous dataset that are not among them,
    /// unless someone has changed them. `permit` is as for [`Folder::publish`].
    pub fn publish(&self, description: &Description, permit: impl Fn(&str) -> Result<()>) -> Result<()> {
        let json = serde_json::to_string_pretty(description).map_err(io::Error::from)?;
        atomic::write(self.folder.join(Dataset::DESCRIPTION), json + "\n")?;
        let retired = self.previous.as_ref().map(|previous| previous.dropped_by(description, &self.dataset));
        self.output.publish(Dataset::DESCRIPTION, &retired.unwrap_or_default(), permit)
    }
}

pub fn is_begun(dataset: &Path) -> bool {
    dataset.join(PRIVATE).join(JOB).exists() || Folder::is_publishing(dataset, Dataset::DESCRIPTION)
}
