//! Which items of which sources an epoch holds.

use voxmill_base::random::Rng;
use voxmill_base::{Error, Result};

use super::permutation::Permutation;
use super::{Item, Purpose};

/// How many items each source has, and how many it gives to each epoch.
#[derive(Clone, Debug)]
pub struct Mix {
    lens: Vec<u64>,
    quotas: Vec<u64>,
}

impl Mix {
    /// An epoch is as long as the sources together. Without `weights`, each gives all it has.
    pub fn new(lens: Vec<u64>, weights: Option<&[f64]>) -> Result<Self> {
        let Some(weights) = weights else { return Ok(Self { quotas: lens.clone(), lens }) };
        let (total, sum) = (lens.iter().sum::<u64>(), weights.iter().sum::<f64>());
        if weights.len() != lens.len() || !weights.iter().all(|&weight| weight > 0.0) || !sum.is_finite() {
            return Err(Error::usage(format!("weights takes {} positive numbers, one a source", lens.len())));
        }
        // Rounding the running total makes the quotas add up.
        let (mut weight_so_far, mut given, mut quotas) = (0.0, 0, Vec::new());
        for (source, weight) in weights.iter().enumerate() {
            weight_so_far += weight;
            let until = (weight_so_far / sum * total as f64).round() as u64;
            if until == given || lens[source] == 0 {
                return Err(Error::usage(format!("source {} would give nothing to an epoch", source + 1))
                    .with_remedy("raise its weight, or leave it out"));
            }
            quotas.push(until - given);
            given = until;
        }
        Ok(Self { lens, quotas })
    }

    /// Items per epoch.
    pub fn len(&self) -> u64 {
        self.lens.iter().sum()
    }

    /// The items of one epoch. Neighbours stay together in runs of `run`.
    pub fn epoch(&self, seed: u64, epoch: u64, run: u64) -> EpochItems {
        let (mut first, mut passes) = (0, Vec::new());
        for (source, (&len, &quota)) in self.lens.iter().zip(&self.quotas).enumerate() {
            // A source is an endless series of passes, of which each epoch takes the next `quota`.
            let (mut taken, mut left) = (u128::from(epoch) * u128::from(quota), quota);
            while left > 0 {
                let (pass, skipped) = ((taken / u128::from(len)) as u64, (taken % u128::from(len)) as u64);
                let count = left.min(len - skipped);
                let rng = Rng::new(&[seed, pass, source as u64, Purpose::Pass as u64]);
                let order = (count < len).then(|| Permutation::new(len, run, rng));
                passes.push(Pass { first, source: source as u32, pass: pass as u32, skipped, order });
                (first, taken, left) = (first + count, taken + u128::from(count), left - count);
            }
        }
        EpochItems(passes)
    }
}

/// The part of one pass over one source that falls in an epoch.
#[derive(Clone, Debug)]
struct Pass {
    /// The index of its first item in the epoch.
    first: u64,
    source: u32,
    pass: u32,
    /// How much of the pass earlier epochs took.
    skipped: u64,
    /// Decides which items fall in which epoch; `None` if the whole pass is in this one.
    order: Option<Permutation>,
}

/// An epoch's items, source after source.
#[derive(Clone, Debug)]
pub struct EpochItems(Vec<Pass>);

impl EpochItems {
    /// Whether the epoch takes from several passes over one source.
    pub fn may_repeat(&self) -> bool {
        self.0.windows(2).any(|passes| passes[0].source == passes[1].source)
    }

    #[inline]
    pub fn get(&self, index: u64) -> Item {
        let pass = &self.0[self.0.partition_point(|pass| pass.first <= index) - 1];
        let place = pass.skipped + index - pass.first;
        Item {
            source: pass.source,
            pass: pass.pass,
            row: pass.order.as_ref().map_or(place, |order| order.get(place)),
        }
    }
}
