//! Jobs that are made of independent tasks, which one process runs or many share.

use std::fmt;

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_audio::command_input;
use voxmill_base::{Context, Error, Result};
use voxmill_store::{Location, files, is_remote};
use xxhash_rust::xxh3::Xxh3;

/// A job whose tasks depend only on its data and options. They may run in any order, on any
/// machine and more than once.
pub trait Divisible: Sync {
    /// What finishing reports.
    type Report;

    /// How many tasks there are.
    fn tasks(&self) -> usize;

    /// Claims the output. `alone` says that no other process is at work on it.
    fn begin(&self, alone: bool, context: &Context) -> Result<()>;

    /// Does one task, unless it is done.
    fn run_task(&self, task: usize, context: &Context) -> Result<()>;

    /// Joins the results of the tasks. It fails if any is not done.
    fn finish(&self, context: &Context) -> Result<Self::Report>;
}

/// Which share of a job this process does. By default, all.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Share {
    /// Do only part I of N, written I/N and counted from 1
    pub part: Option<String>,
    /// Join the parts, once all have run
    pub finish: bool,
    /// Only claim the output and count the tasks, for whoever hands out the parts
    #[schemars(skip)]
    pub begin: bool,
}

/// What came of a [`Share`].
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Outcome<Report> {
    /// Some of the tasks were done.
    Part {
        /// How many.
        done: usize,
        /// How many the job has.
        tasks: usize,
    },
    /// The job is finished.
    Whole(Report),
}

impl<Report: fmt::Display> fmt::Display for Outcome<Report> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Part { done, tasks } => {
                write!(f, "did {done} of {tasks} tasks; once every part has run, run it with --finish")
            }
            Self::Whole(report) => report.fmt(f),
        }
    }
}

/// Part `I/N` as an index from 0, and the count.
pub(super) fn parse_part(text: &str) -> Result<(usize, usize)> {
    let numbers: Option<(usize, usize)> =
        text.split_once('/').and_then(|(i, n)| i.trim().parse().ok().zip(n.trim().parse().ok()));
    numbers.filter(|&(i, n)| (1..=n).contains(&i)).map(|(i, n)| (i - 1, n)).ok_or_else(|| {
        Error::usage(format!("--part is {text:?}")).with_remedy("write I/N, with I from 1 to N, as in 3/16")
    })
}

/// A hash of the sizes and times of the local files that a task reads, to tell whether it is still done.
pub(super) fn stamp(locations: impl Iterator<Item = Location>) -> String {
    let mut hasher = Xxh3::new();
    for location in locations {
        let file = match location {
            Location::File(path) | Location::Range { path, .. } => Some(path),
            Location::Command { line, folder, .. } => command_input(&line).map(|name| folder.join(name)),
            Location::Memory { .. } => None,
        };
        if let Some(path) = file.filter(|path| !is_remote(path)) {
            // A file that cannot be asked after is reported when it is read.
            hasher.update(files::version(&path).unwrap_or_default().as_bytes());
        }
    }
    format!("{:016x}", hasher.digest())
}

fn run_tasks(job: &impl Divisible, (first, step): (usize, usize), context: &Context) -> Result<usize> {
    let tasks: Vec<usize> = (first..job.tasks()).step_by(step).collect();
    context.install(|| tasks.par_iter().with_max_len(1).try_for_each(|&task| job.run_task(task, context)))?;
    Ok(tasks.len())
}

/// Runs a whole job on this machine's threads.
pub fn run_whole<Job: Divisible>(job: &Job, context: &Context) -> Result<Job::Report> {
    job.begin(true, context)?;
    run_tasks(job, (0, 1), context)?;
    job.finish(context)
}

impl Share {
    /// Runs this share of the job that `plan` makes.
    pub fn run<Job: Divisible>(
        &self,
        context: &Context,
        plan: impl FnOnce() -> Result<Job>,
    ) -> Result<Outcome<Job::Report>> {
        let part = self.part.as_deref().map(parse_part).transpose()?;
        if part.is_some() && self.finish {
            return Err(Error::usage("--finish is a step of its own, after every --part"));
        }
        let job = plan()?;
        Ok(match part {
            _ if self.finish => Outcome::Whole(job.finish(context)?),
            _ if self.begin => {
                job.begin(true, context).map(|()| Outcome::Part { done: 0, tasks: job.tasks() })?
            }
            None => Outcome::Whole(run_whole(&job, context)?),
            Some(part) => {
                job.begin(false, context)?;
                Outcome::Part { done: run_tasks(&job, part, context)?, tasks: job.tasks() }
            }
        })
    }
}
