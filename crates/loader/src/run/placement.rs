//! Which share of each epoch this process makes.

use std::env;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_base::{Error, Result, option};

const MAX_WORLD_SIZE: usize = 1 << 14;
/// Eight threads make hours of features a second; more would only hold more batches in memory.
const MAX_DEFAULT_THREADS: usize = 8;
/// The variables for the rank and the world size: torchrun's, then Paddle's.
const TRAINING_LAUNCHERS: [(&str, &str); 2] =
    [("RANK", "WORLD_SIZE"), ("PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM")];
/// The variables for a task's number and the count of tasks. MPI's are first, since `mpirun` inside a
/// Slurm job passes on Slurm's, which then count its daemons.
const TASK_LAUNCHERS: [(&str, &str); 5] = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ("SLURM_PROCID", "SLURM_NTASKS"),
];

/// This process's place among those that train together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Placement {
    /// This process's number, from 0 [default: $RANK]
    pub rank: Option<usize>,
    /// How many processes share each epoch [default: $WORLD_SIZE, or 1]
    pub world_size: Option<usize>,
}

/// One of several copies of a rank's loader, which take its steps in turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Turn {
    /// This copy's number, from 0.
    pub index: usize,
    /// How many copies there are.
    pub of: usize,
}

impl Turn {
    /// The only copy.
    pub const ALL: Self = Self { index: 0, of: 1 };
}

fn from_environment(name: &str) -> Result<Option<usize>> {
    let Some(value) = env::var(name).ok().filter(|value| !value.is_empty()) else { return Ok(None) };
    value
        .parse()
        .map(Some)
        .map_err(|_| Error::usage(format!("{name} is {value:?}, which is not a whole number")))
}

/// The rank and the world size that a launcher of training set.
fn from_launcher() -> Result<Placement> {
    for (rank, size) in TRAINING_LAUNCHERS {
        if let world_size @ Some(_) = from_environment(size)? {
            return Ok(Placement { rank: from_environment(rank)?, world_size });
        }
    }
    Ok(Placement { rank: from_environment("RANK")?, world_size: None })
}

/// One of several tasks that a general launcher started. They may or may not train together.
struct Task {
    number: usize,
    count: usize,
    /// The variable that gave the count.
    variable: &'static str,
}

fn task() -> Result<Option<Task>> {
    for (number, variable) in TASK_LAUNCHERS {
        let (Some(number), Some(count)) = (from_environment(number)?, from_environment(variable)?) else {
            continue;
        };
        // A job's script is one process, though it sees how many tasks the job has room for.
        let is_job_script = variable == "SLURM_NTASKS"
            && number == 0
            && env::var_os("SLURM_JOB_ID").is_some()
            && env::var_os("SLURM_STEP_ID").is_none();
        return Ok((count > 1 && !is_job_script).then_some(Task { number, count, variable }));
    }
    Ok(None)
}

impl Placement {
    /// `self`, with the environment filling what was not given.
    fn filled(self) -> Result<Self> {
        match self {
            Self { rank: Some(_), world_size: Some(_) } => return Ok(self),
            // A loader told that it is alone has rank 0, whatever the launcher says.
            Self { rank: None, world_size: Some(1) } => return Ok(Self { rank: Some(0), ..self }),
            _ => {}
        }
        let launcher = from_launcher()?;
        let (rank, world_size) = (self.rank.or(launcher.rank), self.world_size.or(launcher.world_size));
        match (world_size, task()?) {
            (None, Some(Task { count, variable, .. })) => Err(Error::usage(format!(
                "this process is one of {count} tasks ({variable}), and there is no process group"
            ))
            .with_remedy(format!(
                "pass {} if the tasks share each epoch, or {} if each is a job of its own",
                option("world_size").set(count),
                option("world_size").set(1)
            ))),
            (Some(size), Some(task)) if size == task.count => {
                Ok(Self { rank: rank.or(Some(task.number)), world_size })
            }
            _ => Ok(Self { rank, world_size }),
        }
    }

    /// The rank and the world size, with the environment filling what was not given.
    pub fn resolve(self) -> Result<(usize, usize)> {
        let Self { rank, world_size } = self.filled()?;
        let world_size = world_size.unwrap_or(1);
        match rank {
            _ if !(1..=MAX_WORLD_SIZE).contains(&world_size) => {
                Err(Error::usage(format!("world_size must be between 1 and {MAX_WORLD_SIZE}")))
            }
            None if world_size > 1 => {
                Err(Error::usage(format!("the world size is {world_size}, but no rank is set"))
                    .with_remedy("pass rank, set RANK, or start torch.distributed first"))
            }
            Some(rank) if rank >= world_size => {
                Err(Error::usage(format!("rank {rank} is not below the world size, {world_size}"))
                    .with_remedy("pass world_size or set WORLD_SIZE"))
            }
            _ => Ok((rank.unwrap_or(0), world_size)),
        }
    }
}

/// This copy's share of the machine's cores.
pub fn default_threads(cores: usize, turn: Turn) -> Result<usize> {
    let local_ranks = from_environment("LOCAL_WORLD_SIZE")?.or(from_environment("PADDLE_LOCAL_SIZE")?);
    let local_ranks = local_ranks.unwrap_or(1).max(1);
    Ok((cores / local_ranks).min(MAX_DEFAULT_THREADS).div_ceil(turn.of).max(1))
}
