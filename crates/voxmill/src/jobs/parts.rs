//! Jobs that are made of independent tasks, which one process runs or many share.

use std::fmt;
use std::ops::Range;

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_audio::command_input;
use voxmill_base::{Context, Error, Result, option, option_name};
use voxmill_store::{Bytes, Location, disk, files, is_remote};
use xxhash_rust::xxh3::Xxh3;

/// A job whose tasks depend only on its data and options. They may run in any order, on any
/// machine and more than once.
pub trait Divisible {
    /// What finishing reports.
    type Report;

    /// How many tasks there are.
    fn tasks(&self) -> usize;

    /// Claims the output for this process's `step`, until the job is dropped. It comes before the
    /// two methods below.
    fn begin(&mut self, step: Step, context: &Context) -> Result<()>;

    /// Does the tasks of `portion` that are not yet done.
    fn run(&mut self, portion: Portion, context: &Context) -> Result<Done>;

    /// Joins the results of the tasks. It fails if any is not done. `results` are those that
    /// [`Done`] carried.
    fn finish(&mut self, results: &[String], context: &Context) -> Result<Self::Report>;
}

/// What one process does of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// All of it.
    Whole,
    /// Only the claim, for parts that will follow.
    Begin,
    /// Some tasks, beside other processes.
    Part,
    /// The joining, after all parts.
    Finish,
}

/// One of several equal portions of a job's tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Portion {
    index: usize,
    count: usize,
}

impl Portion {
    /// Every task.
    pub const ALL: Self = Self { index: 0, count: 1 };

    /// Reads `I/N`, which counts from 1.
    pub fn parse(text: &str) -> Result<Self> {
        let numbers: Option<(usize, usize)> =
            text.split_once('/').and_then(|(i, n)| i.trim().parse().ok().zip(n.trim().parse().ok()));
        match numbers {
            Some((number, count)) if (1..=count).contains(&number) => Ok(Self { index: number - 1, count }),
            _ => Err(Error::usage(format!("{} is {text:?}", option_name("part")))
                .with_remedy("write I/N, with I from 1 to N, as in 3/16")),
        }
    }

    /// Takes this portion to be neighbours among `tasks`.
    pub(super) fn range(self, tasks: usize) -> Range<usize> {
        let boundary = |index: usize| (tasks as u128 * index as u128 / self.count as u128) as usize;
        boundary(self.index)..boundary(self.index + 1)
    }

    /// Takes this portion to be every Nth of `tasks`, and does those on all threads.
    pub(super) fn run_each(
        self,
        tasks: usize,
        context: &Context,
        run: impl Fn(usize) -> Result<()> + Sync,
    ) -> Result<Done> {
        let own: Vec<usize> = (self.index..tasks).step_by(self.count).collect();
        context.install(|| own.par_iter().with_max_len(1).try_for_each(|&task| run(task)))?;
        Ok(Done { done: own.len(), result: None })
    }
}

/// As in `3-of-16`.
impl fmt::Display for Portion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-of-{}", self.index + 1, self.count)
    }
}

/// What came of running a [`Portion`].
#[derive(Clone, Debug, Default, Serialize)]
pub struct Done {
    /// How many tasks it had.
    pub done: usize,
    /// What finishing must be given, if the job has no place to leave it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<String>,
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
    /// With `finish`, the results that the parts returned
    #[schemars(skip)]
    pub results: Vec<String>,
}

/// What came of a [`Share`].
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Outcome<Report> {
    /// Some of the tasks were done.
    Part {
        /// What this part did.
        #[serde(flatten)]
        done: Done,
        /// How many the job has.
        tasks: usize,
    },
    /// The job is finished.
    Whole(Report),
}

impl<Report: fmt::Display> fmt::Display for Outcome<Report> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Part { done: Done { done, .. }, tasks } => {
                write!(
                    f,
                    "did {done} of {tasks} tasks; once every part has run, run it with {}",
                    option("finish").set(true)
                )
            }
            Self::Whole(report) => report.fmt(f),
        }
    }
}

/// A hash of the sizes and times of the local files that a task reads, to tell whether it is still done.
pub(super) fn stamp(locations: impl Iterator<Item = Location>) -> String {
    /// How many files are looked up at a time.
    const WINDOW: usize = 4096;
    let part = |location: &Location| {
        let file = match location {
            Location::File(path) | Location::Range { path, .. } => Some(path.clone()),
            Location::Command { line, folder, .. } => command_input(line).map(|name| folder.join(name)),
            Location::Cell(cell) => return Ok(Bytes::copy_from_slice(&cell.checksum().to_le_bytes())),
            Location::Memory { bytes, .. } => return Ok(bytes.clone()),
            Location::Opened(_) => None,
        };
        // A file that cannot be looked up is reported when it is read.
        let version = file.filter(|path| !is_remote(path)).and_then(|path| files::version(&path).ok());
        Ok(version.unwrap_or_default().into())
    };
    let (mut hasher, mut locations) = (Xxh3::new(), locations.peekable());
    while locations.peek().is_some() {
        let window: Vec<_> = locations.by_ref().take(WINDOW).collect();
        disk::map_here(&window, part).iter().flatten().for_each(|bytes| hasher.update(bytes));
    }
    format!("{:016x}", hasher.digest())
}

/// Runs a whole job on this machine's threads.
pub fn run_whole<Job: Divisible>(mut job: Job, context: &Context) -> Result<Job::Report> {
    job.begin(Step::Whole, context)?;
    let result = job.run(Portion::ALL, context)?.result;
    job.finish(result.as_slice(), context)
}

impl Share {
    /// Runs this share of the job that `plan` makes.
    pub fn run<Job: Divisible>(
        &self,
        context: &Context,
        plan: impl FnOnce() -> Result<Job>,
    ) -> Result<Outcome<Job::Report>> {
        let portion = self.part.as_deref().map(Portion::parse).transpose()?;
        if portion.is_some() && self.finish {
            return Err(Error::usage(format!(
                "{} is a step of its own, after every {}",
                option_name("finish"),
                option_name("part")
            )));
        }
        let mut job = plan()?;
        let done = match portion {
            _ if self.finish => {
                job.begin(Step::Finish, context)?;
                return job.finish(&self.results, context).map(Outcome::Whole);
            }
            _ if self.begin => job.begin(Step::Begin, context).map(|()| Done::default())?,
            Some(portion) => job.begin(Step::Part, context).and_then(|()| job.run(portion, context))?,
            None => return run_whole(job, context).map(Outcome::Whole),
        };
        Ok(Outcome::Part { done, tasks: job.tasks() })
    }
}
