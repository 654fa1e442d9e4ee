//! Which rows of a manifest are for training.

use std::collections::BTreeSet;

use voxmill_base::{Error, Result};

use crate::{Manifest, is_training_split};

impl Manifest {
    /// Whether the row's split [is for training](is_training_split); `None` if it has no split.
    pub fn in_training_split(&self, row: usize) -> Option<bool> {
        self.split(row).map(is_training_split)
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
