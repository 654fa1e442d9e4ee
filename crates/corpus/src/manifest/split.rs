//! Deals rows into splits.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_base::{Context, Error, Result, option};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::Manifest;
use crate::table::Table;

/// How to deal rows into splits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SplitOptions {
    /// A split and its share of the utterances [default: train=0.8, dev=0.1, test=0.1]
    #[schemars(extend("x-flag" = "share"))]
    pub shares: BTreeMap<String, f64>,
    /// Put all of a speaker's utterances in one split
    pub speaker_disjoint: bool,
    /// Another seed gives other splits
    pub seed: u64,
}

impl Manifest {
    /// The same rows with new values of `split`. The result does not depend on the rows' order.
    pub fn assign_splits(&self, options: &SplitOptions, context: &Context) -> Result<Self> {
        let default = [("train", 0.8), ("dev", 0.1), ("test", 0.1)];
        let given = options.shares.iter().map(|(name, share)| (name.as_str(), *share));
        let shares: Vec<(&str, f64)> =
            if options.shares.is_empty() { default.into() } else { given.collect() };
        let total: f64 = shares.iter().map(|(_, share)| share).sum();
        if shares.iter().any(|(name, share)| *share <= 0.0 || name.is_empty()) || (total - 1.0).abs() > 1e-3 {
            return Err(Error::usage(format!("shares must be named, above 0, and add up to 1, not {total}")));
        }
        let unknown = || {
            Error::lookup("has no speaker").with_remedy(format!(
                "name the speakers' column with {}",
                option("columns").entry("speaker", "NAME")
            ))
        };
        let key = |row| match options.speaker_disjoint {
            true => self.speaker(row).ok_or_else(|| self.locate(row, unknown())),
            false => Ok(self.id(row)),
        };
        let hashes = (0..self.len()).map(|row| Ok(xxh3_64_with_seed(key(row)?.as_bytes(), options.seed)));
        let hashes = hashes.collect::<Result<Vec<u64>>>()?;
        let mut sorted = hashes.clone();
        sorted.sort_unstable();
        let groups: Vec<&[u64]> = sorted.chunk_by(|a, b| a == b).collect();
        if groups.len() < shares.len() {
            let what = if options.speaker_disjoint { "speakers" } else { "utterances" };
            let error = Error::limit(format!("{} {what} cannot fill {} splits", groups.len(), shares.len()));
            return Err(error.with_remedy(format!("ask for fewer with {}", option("shares"))));
        }
        let dealt = deal(&groups.iter().map(|group| group.len()).collect::<Vec<_>>(), &shares);
        let part_of: HashMap<u64, usize> = groups.iter().map(|group| group[0]).zip(dealt).collect();
        if !self.table.split_names.is_empty() {
            context.note(format!(
                "new splits replace those that the rows had ({})",
                self.split_names().join(", ")
            ));
        }
        let mut table =
            Table { split: Default::default(), split_names: Default::default(), ..Table::clone(&self.table) };
        let codes = shares.iter().map(|(name, _)| table.split_code(name)).collect::<Result<Vec<_>>>()?;
        for (row, hash) in hashes.iter().enumerate() {
            table.split.set(self.at(row), Some(codes[part_of[hash]]));
        }
        Ok(Self { rows: self.rows.clone(), ..Self::new(table, None, Arc::clone(&self.origin)) })
    }
}

/// The part of each group: in turn, the one furthest below its share. None is left empty.
fn deal(sizes: &[usize], shares: &[(&str, f64)]) -> Vec<usize> {
    let total = sizes.iter().sum::<usize>() as f64;
    let mut room: Vec<f64> = shares.iter().map(|(_, share)| share * total).collect();
    let mut counts = vec![0; shares.len()];
    let mut parts = Vec::with_capacity(sizes.len());
    for size in sizes {
        let part = (0..room.len()).max_by(|a, b| room[*a].total_cmp(&room[*b])).unwrap_or(0);
        room[part] -= *size as f64;
        counts[part] += 1;
        parts.push(part);
    }
    while let Some(empty) = counts.iter().position(|count| *count == 0) {
        let spare =
            (0..sizes.len()).filter(|group| counts[parts[*group]] > 1).min_by_key(|group| sizes[*group]);
        let spare = spare.expect("there are as many groups as parts");
        counts[std::mem::replace(&mut parts[spare], empty)] -= 1;
        counts[empty] += 1;
    }
    parts
}
