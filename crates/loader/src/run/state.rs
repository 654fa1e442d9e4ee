//! The checkpoint: a place in a plan, and what that plan was made from.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use voxmill_base::{Error, Result};

use super::Batcher;
use crate::plan::{self, Cursor, WorldSizes};

/// A place in the endless series of epochs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub epoch: u64,
    /// The plan's version: an epoch that an earlier release began ends as it was planned.
    pub version: u32,
    pub cursor: Cursor,
    pub world_sizes: WorldSizes,
}

impl Position {
    pub fn start_of(epoch: u64) -> Self {
        Self { epoch, version: plan::VERSION, cursor: Cursor::default(), world_sizes: WorldSizes::default() }
    }

    pub fn start_of_next(self) -> Self {
        Self::start_of(self.epoch.wrapping_add(1))
    }
}

/// What a loader has delivered so far. It is the same on every rank.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct State {
    /// The version of this format and of the plan that it points into.
    pub version: u32,
    /// The epoch that goes on, or starts, next.
    pub epoch: u64,
    /// Whole batches of that epoch that all ranks together have consumed.
    pub batches: u64,
    /// Items consumed of the batch after those.
    pub items: usize,
    /// Each number of ranks that the epoch has run on, after the count of batches consumed before it.
    /// The order of the batches depends on them.
    #[serde(default)]
    pub world_sizes: Vec<(u64, u32)>,
    /// Fingerprints of the data, and the options that batches depend on.
    pub settings: Map<String, Value>,
}

impl State {
    /// Reads what a `State` was serialised as.
    pub fn from_json(saved: Value) -> Result<Self> {
        saved["version"].as_u64().map_or(Ok(()), check_version)?;
        serde_json::from_value(saved)
            .map_err(|error| Error::malformed(format!("not a loader state: {error}")))
    }

    pub(super) fn new(position: Position, settings: Map<String, Value>) -> Self {
        let Position { epoch, version, cursor: Cursor { batches, items }, world_sizes } = position;
        Self { version, epoch, batches, items, world_sizes: world_sizes.changes().to_vec(), settings }
    }

    /// The position, if the state was saved with `batcher`'s settings.
    pub(super) fn position(&self, batcher: &impl Batcher) -> Result<Position> {
        check_version(self.version.into())?;
        let changes = batcher.changes_since(self)?;
        if !changes.is_empty() {
            return Err(Error::usage(format!("the state is from another loader: {}", changes.join(", ")))
                .with_remedy("restore what changed, or start an epoch afresh with set_epoch"));
        }
        let cursor = Cursor { batches: self.batches, items: self.items };
        if cursor == Cursor::default() {
            return Ok(Position::start_of(self.epoch));
        }
        let world_sizes = WorldSizes::new(&self.world_sizes, self.batches)
            .ok_or_else(|| damaged("has world_sizes that no run could have had"))?;
        Ok(Position { epoch: self.epoch, version: self.version, cursor, world_sizes })
    }
}

pub(super) fn damaged(fault: &str) -> Error {
    Error::malformed(format!("the loader state {fault}")).with_remedy("it is damaged: use an earlier one")
}

fn check_version(version: u64) -> Result<()> {
    if !(1..=plan::VERSION.into()).contains(&version) {
        return Err(Error::unsupported(format!("the loader state has version {version}"))
            .with_remedy(format!("this voxmill reads versions up to {}; upgrade it", plan::VERSION)));
    }
    Ok(())
}

/// `options` as a state's settings, with some `replaced` or added. Those with no value are left out.
pub fn settings<'a>(
    options: &impl Serialize,
    replaced: impl IntoIterator<Item = (&'a str, Option<Value>)>,
) -> Map<String, Value> {
    let Ok(Value::Object(mut settings)) = serde_json::to_value(options) else {
        unreachable!("options are JSON objects")
    };
    settings.extend(replaced.into_iter().map(|(name, value)| (name.to_owned(), value.into())));
    settings.retain(|_, value| !value.is_null());
    settings
}

/// Describes each of the settings whose value is not the one that was saved.
pub fn changed_settings(saved: &Map<String, Value>, now: &Map<String, Value>) -> Vec<String> {
    let mut changes = Vec::new();
    differences("", saved, now, &mut changes);
    changes
}

fn differences(prefix: &str, saved: &Map<String, Value>, now: &Map<String, Value>, found: &mut Vec<String>) {
    for name in now.keys().chain(saved.keys().filter(|name| !now.contains_key(*name))) {
        match (saved.get(name).unwrap_or(&Value::Null), now.get(name).unwrap_or(&Value::Null)) {
            (Value::Object(saved), Value::Object(now)) => {
                differences(&format!("{prefix}{name}."), saved, now, found)
            }
            // Some checkpoint formats write 200.0 as 200.
            (saved, now) if saved == now || (now.is_f64() && saved.as_f64() == now.as_f64()) => {}
            (saved, now) => found.push(format!("{prefix}{name} was {saved} and is {now}")),
        }
    }
}
