//! Asks for audio many steps before it is decoded, so that the latency of a store or a disk is not felt.

use std::collections::VecDeque;

use voxmill_store::disk::{self, OpenFiles};
use voxmill_store::{Fetcher, Location};

use super::Batcher;
use crate::plan::Item;

/// How far ahead of each thread to read from a store.
const STORE_BYTES: u64 = 32 << 20;
/// A disk answers sooner than a store, and filling more memory than it needs delays the first batches.
const DISK_BYTES: u64 = 16 << 20;
/// For steps that ask for little, or find all in the cache.
const MAX_STEPS: usize = 256;

/// How a batcher fetches ahead.
pub struct ReadAhead<B: Batcher> {
    /// Whether the audio is in a store, and so is slow whatever the disk is.
    pub is_remote: bool,
    /// What a batch of these items will need, if all can be located.
    pub locations: fn(&B, &[Item]) -> Option<Vec<Location>>,
    /// Gives its fetcher to the worker that is about to make the batch.
    pub hand_over: fn(&mut B::Worker, Fetcher),
}

impl<B: Batcher> ReadAhead<B> {
    /// How many bytes to ask for before they are needed.
    pub fn budget(&self, threads: usize) -> u64 {
        threads as u64 * if self.is_remote { STORE_BYTES } else { DISK_BYTES }
    }

    /// The [locations](Self::locations) of a batch, at times when it pays to ask for them early.
    pub fn worth_asking(&self) -> impl Fn(&B, &[Item]) -> Option<Vec<Location>> + use<B> {
        let Self { is_remote, locations, .. } = *self;
        move |batcher, items| if is_remote || disk::is_slow() { locations(batcher, items) } else { None }
    }
}

/// Each of `steps`, in order, with its fetcher. That was begun some steps earlier if `early` gave its
/// locations, and is otherwise left for the worker to fill. All share the open shards.
pub fn ahead<Step>(
    steps: impl Iterator<Item = Step>,
    early: impl Fn(&Step) -> Option<Vec<Location>>,
    budget: u64,
) -> impl Iterator<Item = (Step, Fetcher)> {
    let (mut steps, mut begun, mut bytes) = (steps.fuse(), VecDeque::new(), 0);
    let files = OpenFiles::default();
    std::iter::from_fn(move || {
        while (begun.is_empty() || bytes < budget)
            && begun.len() < MAX_STEPS
            && let Some(step) = steps.next()
        {
            let locations = early(&step);
            let is_early = locations.is_some();
            let fetcher = Fetcher::sharing(&files).of(locations.into_iter().flatten());
            bytes += fetcher.bytes_ahead();
            begun.push_back((step, fetcher));
            if !is_early {
                break;
            }
        }
        let (step, fetcher) = begun.pop_front()?;
        bytes -= fetcher.bytes_ahead();
        Some((step, fetcher))
    })
}
