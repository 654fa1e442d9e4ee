//! Which items an epoch holds.
//!
//! Items are in groups: sources, or the classes of `balance`. A group is an endless series of passes
//! over its items, of which each epoch takes the next `quota`.

use std::ops::Range;
use std::sync::Arc;

use voxmill_base::random::{Rng, mix};
use voxmill_base::{Error, Result};

use super::permutation::Permutation;
use super::pools::{self, Blocks};
use super::{Item, Purpose};
use crate::timing::gcd;

/// The source and the row of each item of each class.
type Members = Arc<Vec<Vec<(u32, u32)>>>;

/// How many items each group has, and how many it gives to each epoch.
#[derive(Clone, Debug)]
pub struct Mix {
    lens: Vec<u64>,
    quotas: Vec<u64>,
    /// `None` if the groups are the sources.
    members: Option<Members>,
    pools: Option<Arc<Pools>>,
}

/// What an epoch needs to be taken in [pools].
#[derive(Debug)]
struct Pools {
    /// Each group's blocks, if it has any.
    blocks: Vec<Option<Blocks>>,
    /// The items of a pool.
    len: u64,
}

/// `total` in parts that follow `weights`, each within one of its exact share.
fn apportion(total: u64, weights: &[f64]) -> Vec<u64> {
    // Rounding the running total makes the parts add up.
    let (sum, mut weight_so_far, mut given) = (weights.iter().sum::<f64>(), 0.0, 0);
    let part = |weight: &f64| {
        weight_so_far += weight;
        let until = (weight_so_far / sum * total as f64).round() as u64;
        until.saturating_sub(std::mem::replace(&mut given, until))
    };
    weights.iter().map(part).collect()
}

impl Mix {
    /// An epoch is as long as the sources together. Without `weights`, each gives all it has.
    pub fn new(lens: Vec<u64>, weights: Option<&[f64]>) -> Result<Self> {
        let Some(weights) = weights else {
            return Ok(Self { quotas: lens.clone(), lens, members: None, pools: None });
        };
        let sum = weights.iter().sum::<f64>();
        if weights.len() != lens.len() || !weights.iter().all(|&weight| weight > 0.0) || !sum.is_finite() {
            return Err(Error::usage(format!("weights takes {} positive numbers, one a source", lens.len())));
        }
        let quotas = apportion(lens.iter().sum(), weights);
        if let Some(source) = (0..lens.len()).find(|&source| quotas[source] == 0 || lens[source] == 0) {
            return Err(Error::usage(format!("source {} would give nothing to an epoch", source + 1))
                .with_remedy("raise its weight, or leave it out"));
        }
        Ok(Self { lens, quotas, members: None, pools: None })
    }

    /// Each class's share of an epoch is its count to `power`. `class_ids` is `[source][row]`, and every
    /// class has a row. If a class would give nothing, its id is the error.
    pub fn balanced(class_ids: &[Vec<u32>], classes: usize, power: f64) -> Result<Self, usize> {
        let mut members = vec![Vec::new(); classes];
        for (source, ids) in (0..).zip(class_ids) {
            (0..).zip(ids).for_each(|(row, &id)| members[id as usize].push((source, row)));
        }
        let lens: Vec<u64> = members.iter().map(|rows| rows.len() as u64).collect();
        let weights: Vec<f64> = lens.iter().map(|&len| (len as f64).powf(power)).collect();
        let quotas = apportion(lens.iter().sum(), &weights);
        match quotas.iter().position(|&quota| quota == 0) {
            Some(class) => Err(class),
            None => Ok(Self { lens, quotas, members: Some(Arc::new(members)), pools: None }),
        }
    }

    /// What `each` makes of the sources and rows of each group's members.
    pub fn map_groups<T>(&self, each: &mut impl FnMut(&mut dyn Iterator<Item = (u32, u32)>) -> T) -> Vec<T> {
        let of_group = |group: usize| match &self.members {
            Some(members) => each(&mut members[group].iter().copied()),
            None => each(&mut (0..self.lens[group] as u32).map(|row| (group as u32, row))),
        };
        (0..self.lens.len()).map(of_group).collect()
    }

    /// The same items, in [pools] whose `blocks` unpack to about `pool_bytes`.
    #[must_use]
    pub fn in_pools(self, blocks: Vec<Option<Blocks>>, pool_bytes: u64) -> Self {
        let bytes_of = |(group, blocks): (usize, &Option<Blocks>)| {
            Some(
                u128::from(blocks.as_ref()?.bytes) * u128::from(self.quotas[group])
                    / u128::from(self.lens[group]),
            )
        };
        let epoch_bytes: u128 = blocks.iter().enumerate().filter_map(bytes_of).sum();
        let len = u128::from(self.len()) * u128::from(pool_bytes) / epoch_bytes.max(1);
        let len = len.clamp(1, self.len().into()) as u64;
        Self { pools: Some(Arc::new(Pools { blocks, len })), ..self }
    }

    pub(super) fn pool_len(&self) -> Option<u64> {
        self.pools.as_ref().map(|pools| pools.len)
    }

    /// A fingerprint of the pools, if there are any.
    pub fn pools_identity(&self) -> Option<u64> {
        let pools = self.pools.as_ref()?;
        let blocks = pools.blocks.iter().flatten().flat_map(|blocks| blocks.members.rows());
        let numbers = blocks.flat_map(|block| block.iter().copied().chain([u32::MAX]));
        Some(numbers.fold(pools.len, |hash, number| mix(hash.wrapping_add(1) ^ u64::from(number) << 32)))
    }

    /// How many items a block has, in the group where that is the most on average; 1 without blocks.
    pub(super) fn block_len(&self) -> u64 {
        let blocks = self.pools.iter().flat_map(|pools| pools.blocks.iter().flatten());
        blocks.map(|blocks| (blocks.members.values().len() / blocks.members.len()) as u64).max().unwrap_or(1)
    }

    /// The indices, for [`EpochItems::get`], of the items at `places` of an epoch that is taken in pools.
    pub(super) fn interleaved(&self, places: Range<u64>) -> impl Iterator<Item = u64> {
        pools::interleaved(&self.quotas, places)
    }

    /// Items per epoch.
    pub fn len(&self) -> u64 {
        self.lens.iter().sum()
    }

    /// The length and the quota of each group that has items.
    fn groups(&self) -> impl Iterator<Item = (u64, u64)> {
        self.lens.iter().copied().zip(self.quotas.iter().copied()).filter(|&(len, _)| len > 0)
    }

    /// Whether epochs differ in their items.
    pub(super) fn varies(&self) -> bool {
        self.groups().any(|(len, quota)| !quota.is_multiple_of(len))
    }

    /// The most times that an item can come in one epoch: the most passes that an epoch takes from.
    pub(super) fn most_copies(&self) -> u64 {
        let latest_start = |len: u64, quota: u64| len - gcd(len.into(), quota.into()) as u64;
        self.groups().map(|(len, quota)| (latest_start(len, quota) + quota).div_ceil(len)).max().unwrap_or(0)
    }

    /// The items of one epoch. Neighbours stay together in runs of `run`.
    pub(super) fn epoch(&self, seed: u64, epoch: u64, run: u64) -> EpochItems {
        let (mut first, mut stretches) = (0, Vec::new());
        for (group, (&len, &quota)) in self.lens.iter().zip(&self.quotas).enumerate() {
            let (mut taken, mut left) = (u128::from(epoch) * u128::from(quota), quota);
            while left > 0 {
                let (pass, skipped) = ((taken / u128::from(len)) as u64, (taken % u128::from(len)) as u64);
                let is_whole = skipped == 0 && left >= len;
                let count = if is_whole { left - left % len } else { left.min(len - skipped) };
                let rng = Rng::new(&[seed, pass, group as u64, Purpose::Pass as u64]);
                let order = match self.pools.as_ref().map(|pools| &pools.blocks[group]) {
                    None if is_whole => Order::AsListed,
                    None | Some(None) => Order::Computed(Permutation::new(len, run, rng)),
                    Some(Some(blocks)) => Order::Listed(blocks.shuffled(rng)),
                };
                stretches.push(Stretch {
                    first,
                    group: group as u32,
                    len,
                    pass: pass as u32,
                    skipped,
                    order,
                });
                (first, taken, left) = (first + count, taken + u128::from(count), left - count);
            }
        }
        EpochItems { stretches, members: self.members.clone() }
    }
}

/// Whole passes over one group, or the part of one pass that falls in an epoch.
#[derive(Clone, Debug)]
struct Stretch {
    /// The index of its first item in the epoch.
    first: u64,
    group: u32,
    /// The items of one pass.
    len: u64,
    /// Its first pass.
    pass: u32,
    /// How much of that pass earlier epochs took.
    skipped: u64,
    /// Decides which items fall in which epoch, and in which pool.
    order: Order,
}

#[derive(Clone, Debug)]
enum Order {
    /// For whole passes, which are shuffled with the rest of the epoch.
    AsListed,
    Computed(Permutation),
    Listed(Vec<u32>),
}

/// An epoch's items, group after group.
#[derive(Clone, Debug)]
pub struct EpochItems {
    stretches: Vec<Stretch>,
    members: Option<Members>,
}

impl EpochItems {
    #[inline]
    pub fn get(&self, index: u64) -> Item {
        let stretch = &self.stretches[self.stretches.partition_point(|stretch| stretch.first <= index) - 1];
        let place = stretch.skipped + index - stretch.first;
        let (passes, place) =
            if place < stretch.len { (0, place) } else { (place / stretch.len, place % stretch.len) };
        let member = match &stretch.order {
            Order::AsListed => place,
            Order::Computed(order) => order.get(place),
            Order::Listed(members) => members[place as usize].into(),
        };
        let (source, row) = self.members.as_ref().map_or((stretch.group, member), |members| {
            let (source, row) = members[stretch.group as usize][member as usize];
            (source, row.into())
        });
        Item { source, pass: stretch.pass.wrapping_add(passes as u32), row }
    }
}
