//! Which share of each epoch this process makes.

use std::env;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_base::{Error, Result};

const MAX_WORLD_SIZE: usize = 1 << 14;
/// Eight threads make hours of features a second; more would only hold more batches in memory.
const MAX_DEFAULT_THREADS: usize = 8;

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

impl Placement {
    /// The rank and the world size, with the environment filling what was not given.
    pub fn resolve(self) -> Result<(usize, usize)> {
        let given_or =
            |given: Option<usize>, name| given.map_or_else(|| from_environment(name), |n| Ok(Some(n)));
        // A loader told that it is alone has rank 0, whatever the launcher says.
        let rank = given_or(self.rank.or((self.world_size == Some(1)).then_some(0)), "RANK")?;
        let world_size = given_or(self.world_size, "WORLD_SIZE")?.unwrap_or(1);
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
    let local_ranks = from_environment("LOCAL_WORLD_SIZE")?.unwrap_or(1).max(1);
    Ok((cores / local_ranks).min(MAX_DEFAULT_THREADS).div_ceil(turn.of).max(1))
}
