//! The output directory of a job whose tasks each leave a large file: `pack` and `features`.
//!
//! Their work outlasts a process, since a rerun goes on from it and parts share it. So besides the
//! lock of a [`Folder`] there is a claim, which says whose the unfinished work is. In a directory
//! that has none of the job's files, tasks write straight to their places, and the marker that
//! finishing writes makes them count. Otherwise they are staged, and what is there stays whole
//! until all is published. An object store has no locks and cannot stage, so it has only the claim.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use voxmill_base::output::{self, Access, Folder, Lock, PRIVATE};
use voxmill_base::{Context, Error, Result, option, option_name};
use voxmill_corpus::PACK_CLAIM as CLAIM;
use voxmill_store::files::{self, Writer};
use voxmill_store::is_remote;

use super::parts::Step;

/// What a job is, and what it writes.
pub(super) struct Outline<'a> {
    /// A hash of its data and options.
    pub identity: &'a str,
    /// The files of its tasks.
    pub pieces: Vec<String>,
    /// The files that finishing writes, but for the marker.
    pub others: Vec<String>,
    /// The file that is there only if the output is whole.
    pub marker: &'a str,
    pub overwrite: bool,
}

#[derive(Serialize, Deserialize)]
struct Claim {
    identity: String,
    /// The files that the job writes straight to their places.
    files: Vec<String>,
    #[serde(default)]
    staged: bool,
}

/// One process's hold on a job's output.
pub(super) struct Workspace {
    dest: PathBuf,
    scratch: PathBuf,
    step: Step,
    staged: bool,
    /// Held from [`Workspace::lock`] until the claim is settled. Its file goes before the folder does.
    gate: Option<Lock>,
    /// `None` in an object store.
    folder: Option<Folder>,
}

impl Workspace {
    /// Waits for other jobs in `dest`. Parts do not wait for each other.
    pub fn lock(dest: &Path, job: &str, step: Step, context: &Context) -> Result<Self> {
        let folder = (!is_remote(dest)).then(|| Folder::new(dest, job)).transpose()?;
        let scratch = dest.join(PRIVATE).join(job);
        let mut workspace = Self { dest: dest.to_owned(), scratch, step, staged: false, gate: None, folder };
        if let Some(folder) = &mut workspace.folder {
            workspace.gate = Some(folder.gate(context)?);
            folder.lock(if step == Step::Part { Access::Shared } else { Access::Exclusive }, context)?;
        }
        Ok(workspace)
    }

    /// Goes on without a claim, for a job that finds its own output finished.
    pub fn skip_claim(&mut self) {
        self.gate = None;
    }

    /// Makes the unfinished work here this job's: an earlier run's is kept, and another job's is
    /// discarded. If a file of the job's is there already, `permit` is asked whether to start.
    pub fn claim(
        &mut self,
        job: Outline<'_>,
        context: &Context,
        permit: impl FnOnce(&str) -> Result<()>,
    ) -> Result<()> {
        // Listed before the claim is read, since another part may be writing both.
        let present = self.list(&job)?;
        let old = files::if_present(files::read(&self.scratch.join(CLAIM)))?
            .and_then(|bytes| serde_json::from_slice::<Claim>(&bytes).ok());
        // A claim that outlived its job's publishing has no more right to the files.
        let unfinished: BTreeSet<&str> = match &old {
            Some(old) if !present.contains(job.marker) => old.files.iter().map(String::as_str).collect(),
            _ => BTreeSet::new(),
        };
        let mut names = job.pieces.iter().chain(&job.others).map(String::as_str).chain([job.marker]);
        let taken = names.find(|name| present.contains(*name) && !unfinished.contains(name));
        taken.map(permit).transpose()?;
        self.staged = taken.is_some() && self.folder.is_some();

        let is_other_job = old.as_ref().is_some_and(|old| old.identity != job.identity);
        if is_other_job || old.as_ref().is_none_or(|old| old.staged != self.staged) {
            if self.step == Step::Finish {
                let error =
                    Error::malformed("no part has run, or they ran on other data or with other options");
                return Err(error
                    .with_remedy(format!(
                        "give every {} and {} the same",
                        option_name("part"),
                        option_name("finish")
                    ))
                    .in_file(&self.dest));
            }
            if is_other_job && self.step == Step::Part && !job.overwrite {
                return Err(Error::occupied("an unfinished job of other data or other options is there")
                    .with_remedy(format!(
                        "choose another output, or pass {} to discard it",
                        option("overwrite").set(true)
                    ))
                    .in_file(&self.dest));
            }
            if is_other_job {
                context.note("starting anew, since the unfinished job was of other data or other options");
            }
            self.start_anew(&job, old.is_some().then_some(&unfinished), context)?;
        }
        self.gate = None;
        Ok(())
    }

    /// `abandoned` are the files of an earlier claim, if there is one.
    fn start_anew(
        &mut self,
        job: &Outline<'_>,
        abandoned: Option<&BTreeSet<&str>>,
        context: &Context,
    ) -> Result<()> {
        self.relock_part(Access::Exclusive, context)?;
        if let Some(abandoned) = abandoned {
            // Going by the listing keeps a damaged claim from naming anything outside.
            let present = self.list(job)?;
            let mut stale = present.iter().filter(|name| abandoned.contains(name.as_str()));
            stale.try_for_each(|name| files::remove(&self.dest.join(name)))?;
        }
        // In a store, the other parts of this job may be starting too.
        if abandoned.is_some() || self.folder.is_some() {
            self.clear_scratch(context)?;
        }
        let files = match &mut self.folder {
            None => [&job.pieces[..], &job.others].concat(),
            Some(folder) if self.staged => {
                // Such a run can only confirm what is there, so its work is not worth keeping.
                if self.step == Step::Whole && !job.overwrite {
                    folder.discard_work_on_drop();
                }
                Vec::new()
            }
            Some(_) => job.pieces.clone(),
        };
        self.write_claim(&Claim { identity: job.identity.to_owned(), files, staged: self.staged })?;
        self.relock_part(Access::Shared, context)
    }

    fn write_claim(&self, claim: &Claim) -> Result<()> {
        let mut file = Writer::create(&self.scratch.join(CLAIM), &self.scratch)?;
        file.write_all(&serde_json::to_vec(claim).map_err(Error::unsupported)?)?;
        file.commit()
    }

    /// Claims one more file, for a job of one process that could not know how many it would write.
    pub fn add_piece(&self, name: &str) -> Result<()> {
        if self.staged {
            return Ok(());
        }
        let path = self.scratch.join(CLAIM);
        let mut claim: Claim = serde_json::from_slice(&files::read(&path)?)
            .map_err(|error| Error::malformed(error).in_file(&path))?;
        claim.files.push(name.to_owned());
        self.write_claim(&claim)
    }

    fn relock_part(&mut self, access: Access, context: &Context) -> Result<()> {
        match &mut self.folder {
            Some(folder) if self.step == Step::Part => folder.lock(access, context),
            _ => Ok(()),
        }
    }

    /// The files in the directory, and in those of its subdirectories that the job writes to.
    fn list(&self, job: &Outline<'_>) -> Result<BTreeSet<String>> {
        let mut present = BTreeSet::from_iter(files::list(&self.dest)?);
        let folders: BTreeSet<&str> =
            job.others.iter().filter_map(|name| Some(name.rsplit_once('/')?.0)).collect();
        for folder in folders {
            present
                .extend(files::list(&self.dest.join(folder))?.iter().map(|name| format!("{folder}/{name}")));
        }
        Ok(present)
    }

    pub fn step(&self) -> Step {
        self.step
    }

    /// Where the job keeps its records of finished tasks.
    pub fn scratch(&self) -> &Path {
        &self.scratch
    }

    /// Whether tasks write beside an earlier output.
    pub fn is_staged(&self) -> bool {
        self.staged
    }

    /// Where a task writes its file.
    pub fn piece(&self, name: &str) -> PathBuf {
        if self.staged { self.other(name) } else { self.dest.join(name) }
    }

    /// Where finishing writes a file. The marker must be the last.
    pub fn other(&self, name: &str) -> PathBuf {
        self.folder.as_ref().map_or_else(|| self.dest.clone(), Folder::staging).join(name)
    }

    /// Puts all in place; see [`Folder::publish`]. `overwrites` says which files may be lost.
    pub fn publish(
        &self,
        marker: &str,
        retired: &[String],
        overwrites: impl Fn(&str) -> bool,
        context: &Context,
    ) -> Result<()> {
        let Some(folder) = &self.folder else { return self.clear_scratch(context) };
        folder.publish(marker, retired, |name| output::permit(&self.dest.join(name), overwrites(name)))
    }

    pub fn clear_scratch(&self, context: &Context) -> Result<()> {
        if let Some(folder) = &self.folder {
            return folder.clear_scratch();
        }
        let names = files::list(&self.scratch)?;
        context.install(|| names.par_iter().try_for_each(|name| files::remove(&self.scratch.join(name))))
    }
}
