//! What share of an epoch would be padding, at each of several budgets.

use schemars::JsonSchema;
use serde::Serialize;
use voxmill_base::random::Rng;

use super::{Budget, Item, Size, cut, sort};

/// The most utterances that are planned.
const SAMPLE: u64 = 1 << 16;

/// The batches that one `max_duration` gives.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Padding {
    /// The budget, in seconds.
    pub max_duration: u32,
    /// The mean size of a batch.
    pub utterances_per_batch: f64,
    /// The share of the batches that is padding.
    pub padding: f64,
    /// The same for batches drawn at random, with no sorting by length.
    pub padding_unsorted: f64,
}

impl Padding {
    /// Plans a sample of utterances that last `seconds`, at each budget that the
    /// longest of them fits.
    pub fn of(seconds: &[f32], budgets: &[u32]) -> Vec<Self> {
        let (mut rng, len) = (Rng::new(&[]), seconds.len() as u64);
        let item = |place| {
            let row = if len > SAMPLE { rng.below(len) } else { place };
            let size = Size { len: ((seconds[row as usize] * 1000.0).round() as u32).max(1), tokens: 0 };
            (Item { source: 0, pass: 0, row }, size)
        };
        let mut drawn: Vec<_> = (0..len.min(SAMPLE)).map(item).collect();
        rng.shuffle(&mut drawn);
        let sorted = sort::by_len(&drawn, sort::JITTER, 1, &mut rng);
        let longest = seconds.iter().copied().reduce(f32::max).unwrap_or(f32::INFINITY);
        let at = |&max_duration: &u32| {
            let padded_len = u64::from(max_duration) * 1000;
            let budget = Budget { padded_len, padded_tokens: u64::MAX, items: u64::MAX, quadratic_len: None };
            let (batches, padding) = measure(&mut sorted.clone(), &budget, false);
            let padding_unsorted = measure(&mut drawn, &budget, true).1;
            let utterances_per_batch = drawn.len() as f64 / batches as f64;
            Self { max_duration, utterances_per_batch, padding, padding_unsorted }
        };
        budgets.iter().filter(|budget| **budget as f32 >= longest).map(at).collect()
    }
}

/// The number of batches, and their share of padding.
fn measure(items: &mut [(Item, Size)], budget: &Budget, keep_order: bool) -> (usize, f64) {
    let offsets = cut::cut(items, budget, keep_order);
    let (mut used, mut padded) = (0, 0);
    for ends in offsets.windows(2) {
        let lens = items[ends[0]..ends[1]].iter().map(|(_, size)| u64::from(size.len));
        used += lens.clone().sum::<u64>();
        padded += lens.len() as u64 * lens.max().unwrap_or(0);
    }
    (offsets.len() - 1, 1.0 - used as f64 / padded as f64)
}
