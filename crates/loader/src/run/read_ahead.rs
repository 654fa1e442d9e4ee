//! Asks for remote audio many steps before it is decoded, so that a store's latency is not felt.

use std::collections::VecDeque;

use voxmill_store::Fetcher;

use super::Batcher;
use crate::plan::Item;

/// About what one thread decodes in a tenth of a second.
const BYTES_PER_THREAD: u64 = 32 << 20;
/// For steps that ask for little, or find all in the cache.
const MAX_STEPS: usize = 256;

/// How a batcher fetches ahead.
pub struct ReadAhead<B: Batcher> {
    /// Asks for what a batch of these items will need.
    pub begin: fn(&B, &[Item]) -> Option<Fetcher>,
    /// Gives that to the worker that is about to make the batch.
    pub hand_over: fn(&mut B::Worker, Option<Fetcher>),
}

/// Each of `steps`, in order, with what `begin` made of it some steps earlier.
pub fn ahead<Step>(
    steps: impl Iterator<Item = Step>,
    begin: impl Fn(&Step) -> Option<Fetcher>,
    threads: usize,
) -> impl Iterator<Item = (Step, Option<Fetcher>)> {
    let (mut steps, mut begun, mut bytes) = (steps.fuse(), VecDeque::new(), 0);
    std::iter::from_fn(move || {
        while bytes < BYTES_PER_THREAD * threads as u64
            && begun.len() < MAX_STEPS
            && let Some(step) = steps.next()
        {
            let fetcher = begin(&step);
            let asked = fetcher.as_ref().map(Fetcher::bytes_ahead);
            begun.push_back((step, fetcher));
            let Some(asked) = asked else { break };
            bytes += asked;
        }
        let (step, fetcher) = begun.pop_front()?;
        bytes -= fetcher.as_ref().map_or(0, Fetcher::bytes_ahead);
        Some((step, fetcher))
    })
}
