//! What [`Epochs`](super::Epochs) asks of the speech loader and the text loader.

use serde_json::{Map, Value};
use voxmill_base::{Context, Ragged, Result};

use super::{State, Stats, changed_settings};
use crate::plan::{Draws, Item, Sizes};

/// Makes one kind of batch.
pub trait Batcher: Sizes + 'static {
    /// What it makes.
    type Batch: Send + 'static;
    /// One thread's scratch space.
    type Worker: Send + 'static;

    /// Scratch space for a new thread.
    fn worker(&self) -> Result<Self::Worker>;

    /// The batch of `rows`, which may be none. Each is one item, unless the plan joins them.
    /// `stats` starts empty.
    fn make(
        &self,
        worker: &mut Self::Worker,
        rows: &Ragged<Item>,
        draws: &Draws,
        stats: &mut Stats,
    ) -> Result<Self::Batch>;

    /// All that the batches depend on, seed and epoch aside, for a saved state to be checked against.
    fn settings(&self) -> Map<String, Value>;

    /// Describes each way in which [`Batcher::settings`] differs from those of a saved state.
    fn changes_since(&self, saved: &State) -> Result<Vec<String>> {
        Ok(changed_settings(&saved.settings, &self.settings()))
    }

    /// Makes [`Size::tokens`](crate::plan::Size::tokens) known, if it is worked out only on demand.
    fn count_tokens(&self, _: &Context) -> Result<()> {
        Ok(())
    }
}
