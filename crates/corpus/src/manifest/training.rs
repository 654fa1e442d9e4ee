//! Which rows of a manifest are for training.

use std::collections::BTreeSet;
use std::sync::Arc;

use voxmill_base::{Context, Error, Result};

use crate::split_names::{keyword, split_of_source};
use crate::table::Table;
use crate::{Manifest, is_training_split};

impl Manifest {
    /// Whether the row's split [is for training](is_training_split); `None` if it has no split.
    pub fn in_training_split(&self, row: usize) -> Option<bool> {
        self.split(row).map(is_training_split)
    }

    /// If no row has a split, the one that the source is named after, as `test.jsonl` is. It is not a
    /// field of the rows, and matters only beside other sources.
    pub fn implied_split(&self) -> Option<String> {
        self.table.split_names.is_empty().then(|| split_of_source(self.source()))?
    }

    /// The [implied split](Manifest::implied_split), if it is for training and all of `patterns` ask for
    /// evaluation, or the other way round.
    pub fn implied_split_against(&self, patterns: &[String]) -> Option<String> {
        let is_opposed = |name: &str, pattern: &str| {
            keyword(pattern).is_some() && is_training_split(pattern) != is_training_split(name)
        };
        self.implied_split()
            .filter(|name| !patterns.is_empty() && patterns.iter().all(|pattern| is_opposed(name, pattern)))
    }

    /// If joining `parts` would mix training and evaluation data, each gets its
    /// [implied split](Manifest::implied_split) as a field, so that the two can be told apart afterwards.
    pub(super) fn with_implied_splits(parts: &[Self], context: &Context) -> Result<Vec<Self>> {
        let implied: Vec<Option<String>> = parts.iter().map(Self::implied_split).collect();
        let stated = parts.iter().flat_map(|part| (0..part.len()).filter_map(|row| part.split(row)));
        let names: BTreeSet<&str> = stated.chain(implied.iter().flatten().map(String::as_str)).collect();
        let is_mixed =
            [true, false].iter().all(|&trains| names.iter().any(|name| is_training_split(name) == trains));
        let assign = |(part, name): (&Self, &Option<String>)| {
            let Some(name) = name.as_ref().filter(|_| is_mixed) else { return Ok(part.clone()) };
            context
                .note(format!("{}: its rows get the split {name}, from its name", part.source().display()));
            let mut table = Table::clone(&part.table);
            let code = table.split_code(name)?;
            (0..table.len).for_each(|at| table.split.set(at, Some(code)));
            Ok(Self { rows: part.rows.clone(), ..Self::new(table, None, Arc::clone(&part.origin)) })
        };
        parts.iter().zip(&implied).map(assign).collect()
    }

    /// The rows that a tokenizer learns from: all, unless there are several splits; then those
    /// [for training](Manifest::in_training_split) or in no split, of which there must be some.
    pub fn training_rows(&self) -> Result<Self> {
        let codes: BTreeSet<u16> = self.split_codes().chunk_by(|a, b| a == b).map(|run| run[0]).collect();
        if codes.len() <= 1 {
            return Ok(self.clone());
        }
        let trains = |row: &u32| self.in_training_split(*row as usize) != Some(false);
        let rows: Vec<u32> = (0..self.len() as u32).filter(trains).collect();
        if rows.is_empty() {
            let all = self.split_names();
            let names: Vec<&str> =
                codes.iter().filter_map(|code| all.get(usize::from(*code)).copied()).collect();
            return Err(Error::usage(format!("none of the splits {} starts with train", names.join(", "))));
        }
        Ok(self.select(rows))
    }
}
