//! Makes a job's files appear together, in a directory that may hold other things.
//!
//! They are written to `.voxmill/JOB/staging`. Renaming that to `.voxmill/ready` is the moment of
//! commitment: before it the old output is whole, and after it whoever comes next finishes moving
//! the files into place. One file, the marker, says that the directory is complete. It is removed
//! first and put back last.

use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Access, Lock, if_present, is_in_place, sweep_older};
use crate::{Context, Error, Result, ResultExt, atomic};

/// The subdirectory of an output that holds locks, unfinished work and caches.
pub const PRIVATE: &str = ".voxmill";
const READY: &str = "ready";
/// The file among the ready ones that holds their [`Plan`].
const PLAN: &str = ".plan.json";

/// What publishing does besides moving files.
#[derive(Default, Serialize, Deserialize)]
struct Plan {
    marker: Option<String>,
    retired: Vec<String>,
}

/// An output directory, and a job's place to work in it.
#[derive(Debug)]
pub struct Folder {
    path: PathBuf,
    scratch: PathBuf,
    lock: Option<Lock>,
    existed: bool,
    discards_work: bool,
}

impl Folder {
    /// Waits for any other job in `path`, and starts with an empty [`Folder::staging`]. What is
    /// not published is discarded.
    pub fn claim(path: &Path, job: &str, context: &Context) -> Result<Self> {
        let mut folder = Self::new(path, job)?;
        folder.lock(Access::Exclusive, context)?;
        folder.clear_scratch()?;
        folder.discard_work_on_drop();
        fs::create_dir_all(folder.staging()).in_file(path)?;
        Ok(folder)
    }

    /// For a job whose work outlasts a process. It must [`Folder::lock`] before it writes.
    pub fn new(path: &Path, job: &str) -> Result<Self> {
        atomic::require_local(path)?;
        let scratch = path.join(PRIVATE).join(job);
        Ok(Self { path: path.to_owned(), scratch, lock: None, existed: path.exists(), discards_work: false })
    }

    /// Waits until no other process is at the gate. While this is held, no job that also passes
    /// the gate can get in between two calls of [`Folder::lock`].
    pub fn gate(&self, context: &Context) -> Result<Lock> {
        Lock::wait(&self.path.join(PRIVATE).join("gate"), &self.path, Access::Exclusive, context)
    }

    /// Gives up any lock that is held, waits for this one, and finishes what a killed job was
    /// publishing.
    pub fn lock(&mut self, access: Access, context: &Context) -> Result<()> {
        self.lock = None;
        Self::finish_interrupted(&self.path, context)?;
        self.lock = Some(lock(&self.path, access, context)?);
        if access == Access::Exclusive {
            resume(&self.path)?;
            sweep_older(&self.path, Duration::ZERO);
        } else if ready(&self.path).exists() {
            return self.lock(access, context);
        }
        Ok(())
    }

    /// Where the job keeps its unfinished work.
    pub fn scratch(&self) -> &Path {
        &self.scratch
    }

    /// Where to write the files that [`Folder::publish`] will put in place.
    pub fn staging(&self) -> PathBuf {
        self.scratch.join("staging")
    }

    /// Removes all unfinished work.
    pub fn clear_scratch(&self) -> Result<()> {
        if_present(fs::remove_dir_all(&self.scratch)).in_file(&self.scratch)
    }

    /// Makes dropping this remove the unfinished work. It needs the exclusive lock.
    pub fn discard_work_on_drop(&mut self) {
        self.discards_work = true;
    }

    /// The names of the staged files, from the directory's top, in order.
    pub fn staged(&self) -> Result<Vec<String>> {
        files_under(&self.staging(), "")
    }

    /// Puts the staged files in place, `marker` last, and removes the `retired` files of the old
    /// output. It needs the exclusive lock.
    ///
    /// `permit` is asked about each file that would be lost, by name, before anything changes. See
    /// [`permit`](super::permit).
    pub fn publish(
        &self,
        marker: &str,
        retired: &[String],
        permit: impl Fn(&str) -> Result<()>,
    ) -> Result<()> {
        let (staging, names) = (self.staging(), self.staged()?);
        let mut unchanged = Vec::new();
        for name in &names {
            if is_in_place(&staging.join(name), &self.path.join(name), || permit(name))? {
                unchanged.push(name);
            }
        }
        let is_lost = |name: &&String| {
            stays_inside(name) && names.binary_search(name).is_err() && self.path.join(name).is_file()
        };
        let retired: Vec<String> = retired.iter().filter(is_lost).cloned().collect();
        retired.iter().try_for_each(|name| permit(name))?;
        if unchanged.len() < names.len() || !retired.is_empty() {
            for name in &names {
                let staged = staging.join(name);
                if name != marker && unchanged.binary_search(&name).is_ok() {
                    fs::remove_file(&staged).in_file(&staged)?;
                } else {
                    atomic::copy_permissions(&self.path.join(name), &staged).in_file(&staged)?;
                }
            }
            let plan = Plan { marker: Some(marker.to_owned()), retired };
            atomic::write(staging.join(PLAN), serde_json::to_vec(&plan).map_err(io::Error::from)?)?;
            fs::rename(&staging, ready(&self.path)).in_file(&staging)?;
            move_into_place(&self.path, &plan)?;
        }
        self.clear_scratch()
    }

    /// Whether a job has committed files that are not yet all in place, `name` among them.
    pub fn is_publishing(path: &Path, name: &str) -> bool {
        ready(path).join(name).exists()
    }

    /// For a reader of `path`: waits for a job that is putting its files in place, or does the
    /// rest for one that was killed at it.
    pub fn finish_interrupted(path: &Path, context: &Context) -> Result<()> {
        if !ready(path).exists() {
            return Ok(());
        }
        let _lock = lock(path, Access::Exclusive, context)?;
        resume(path)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // What cannot be removed now is removed by the next job. Directories go only if empty.
        let _ = self.discards_work.then(|| self.clear_scratch());
        self.lock = None;
        let _ = fs::remove_dir(self.path.join(PRIVATE));
        let _ = (!self.existed).then(|| fs::remove_dir(&self.path));
    }
}

fn lock(folder: &Path, access: Access, context: &Context) -> Result<Lock> {
    Lock::wait(&folder.join(PRIVATE).join("lock"), folder, access, context)
}

fn ready(folder: &Path) -> PathBuf {
    folder.join(PRIVATE).join(READY)
}

fn stays_inside(name: &str) -> bool {
    Path::new(name).components().all(|part| matches!(part, Component::Normal(_)))
}

/// Goes on with what a killed job was publishing. That may have come with someone else's data, so
/// no name in it may lead out of the directory.
fn resume(folder: &Path) -> Result<()> {
    let ready = ready(folder);
    if !ready.exists() {
        return Ok(());
    }
    let path = ready.join(PLAN);
    let plan: Plan = match path.exists() {
        true => serde_json::from_slice(&fs::read(&path).in_file(&path)?)
            .map_err(Error::malformed)
            .in_file(&path)?,
        false => Plan::default(),
    };
    let follows_link = |name: &str| {
        let mut folders = Path::new(name).ancestors().skip(1).filter(|it| !it.as_os_str().is_empty());
        folders.any(|it| folder.join(it).is_symlink())
    };
    let (moved, own) = (files_under(&ready, "")?, format!("{PRIVATE}/{READY}/{PLAN}"));
    let mut names = plan.retired.iter().chain(&moved).chain([&own]);
    match names.find(|name| !stays_inside(name) || follows_link(name)) {
        Some(name) => Err(Error::malformed(format!(
            "an interrupted job names {name:?}, which is outside the directory"
        ))
        .with_remedy("move these files into place yourself, or remove them")
        .in_file(ready)),
        None => move_into_place(folder, &plan),
    }
}

/// Every step can be done twice, so this can be killed anywhere and run again.
fn move_into_place(folder: &Path, plan: &Plan) -> Result<()> {
    let ready = ready(folder);
    let mut names = files_under(&ready, "")?;
    names.sort_by_key(|name| Some(name) == plan.marker.as_ref());
    let old_marker = plan.marker.iter().filter(|marker| names.contains(marker));
    for name in old_marker.chain(&plan.retired) {
        let path = folder.join(name);
        if_present(fs::remove_file(&path)).in_file(&path)?;
        // Succeeds only once a subdirectory is empty.
        let _ = fs::remove_dir(atomic::folder_of(&path));
    }
    for name in names {
        let path = folder.join(&name);
        fs::create_dir_all(atomic::folder_of(&path)).in_file(&path)?;
        fs::rename(ready.join(name), &path).in_file(&path)?;
    }
    fs::remove_dir_all(&ready).in_file(&ready)
}

/// Sorted, and without hidden files, which are a job's own.
fn files_under(folder: &Path, prefix: &str) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder).in_file(folder)? {
        let entry = entry.in_file(folder)?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with('.') {
            continue;
        }
        if entry.file_type().in_file(folder)?.is_dir() {
            names.extend(files_under(&entry.path(), &format!("{prefix}{name}/"))?);
        } else {
            names.push(format!("{prefix}{name}"));
        }
    }
    names.sort_unstable();
    Ok(names)
}
