//! Makes a dataset's files appear together, in a folder that may hold other things.
//!
//! They are written to `.voxmill/staging`. Renaming that to `.voxmill/ready` is the moment of
//! commitment: before it the old dataset is whole, and after it whoever comes next finishes moving
//! the files into place, `voxmill.json` last.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use voxmill_base::{Context, Result, ResultExt, atomic};

use super::cache::{PRIVATE, lock};
use super::{Dataset, Description, hash_file, read_description};
use crate::paths;

const STAGING: &str = "staging";
const READY: &str = "ready";
const LOCK: &str = "prepare.lock";

/// The sole right to write a dataset. Dropping it discards what was not published.
#[derive(Debug)]
pub struct Staging {
    dataset: PathBuf,
    folder: PathBuf,
    previous: Option<Description>,
    made_dataset_folder: bool,
    _lock: File,
}

impl Staging {
    /// Waits for any other writer, and finishes or discards what a killed one left.
    pub fn begin(dataset: &Path, context: &Context) -> Result<Self> {
        let (private, made_dataset_folder) = (dataset.join(PRIVATE), !dataset.exists());
        let _lock = lock(&private.join(LOCK), context)?;
        move_into_place(dataset)?;
        let description = dataset.join(Dataset::DESCRIPTION);
        let previous = description.exists().then(|| read_description(&description)).transpose()?;
        let folder = private.join(STAGING);
        if_present(fs::remove_dir_all(&folder)).in_file(&folder)?;
        let staging = Self { dataset: dataset.to_owned(), folder, previous, made_dataset_folder, _lock };
        fs::create_dir(&staging.folder).in_file(&staging.folder)?;
        Ok(staging)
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
        let hash = |name: String| Ok((name.clone(), hash_file(&self.folder.join(name))?));
        let files = files_under(&self.folder, "")?.into_iter().map(hash).collect::<Result<_>>()?;
        Ok(Description {
            version: Dataset::VERSION,
            location: paths::real(&self.dataset)?,
            files,
            ..description
        })
    }

    /// Replaces the dataset's files. Those of the previous dataset that are not among them go,
    /// unless someone has changed them.
    pub fn publish(self, description: &Description) -> Result<()> {
        let json = serde_json::to_string_pretty(description).map_err(io::Error::from)?;
        atomic::write(self.folder.join(Dataset::DESCRIPTION), json + "\n")?;
        fs::rename(&self.folder, self.folder.with_file_name(READY)).in_file(&self.folder)?;
        move_into_place(&self.dataset)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        // What cannot be removed now is removed by the next job.
        let _ = fs::remove_dir_all(&self.folder);
        let committed = self.dataset.join(Dataset::DESCRIPTION).exists() || ready(&self.dataset).exists();
        if !committed {
            let _ = fs::remove_dir_all(self.dataset.join(PRIVATE));
            let _ = self.made_dataset_folder.then(|| fs::remove_dir(&self.dataset));
        }
    }
}

fn ready(dataset: &Path) -> PathBuf {
    dataset.join(PRIVATE).join(READY)
}

pub fn is_begun(dataset: &Path) -> bool {
    dataset.join(PRIVATE).join(LOCK).exists()
}

pub fn finish_interrupted(dataset: &Path, context: &Context) -> Result<()> {
    if !ready(dataset).exists() {
        return Ok(());
    }
    let _lock = lock(&dataset.join(PRIVATE).join(LOCK), context)?;
    move_into_place(dataset)
}

/// Every step can be done twice, so this can be killed anywhere and run again.
fn move_into_place(dataset: &Path) -> Result<()> {
    let ready = ready(dataset);
    let (new, old) = (ready.join(Dataset::DESCRIPTION), dataset.join(Dataset::DESCRIPTION));
    if new.exists() {
        let kept = read_description(&new)?.files;
        let retired = ready.join(".previous.json");
        if_present(fs::rename(&old, &retired)).in_file(&old)?;
        for (name, hash) in read_description(&retired).unwrap_or_default().files {
            let path = dataset.join(&name);
            if !kept.contains_key(&name) && hash_file(&path).is_ok_and(|now| now == hash) {
                fs::remove_file(&path).in_file(&path)?;
                // Succeeds only once the folder is empty.
                let _ = fs::remove_dir(atomic::folder_of(&path));
            }
        }
        for name in kept.keys() {
            let path = dataset.join(name);
            fs::create_dir_all(atomic::folder_of(&path)).in_file(&path)?;
            if_present(fs::rename(ready.join(name), &path)).in_file(&path)?;
        }
        fs::rename(&new, &old).in_file(&old)?;
    }
    if_present(fs::remove_dir_all(&ready)).in_file(&ready)
}

fn files_under(folder: &Path, prefix: &str) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder).in_file(folder)? {
        let entry = entry.in_file(folder)?;
        let name = format!("{prefix}{}", entry.file_name().to_string_lossy());
        if entry.file_type().in_file(folder)?.is_dir() {
            names.extend(files_under(&entry.path(), &format!("{name}/"))?);
        } else {
            names.push(name);
        }
    }
    Ok(names)
}

fn if_present(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
