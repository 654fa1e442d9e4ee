//! What training takes from a manifest: which rows, and what is done to their transcripts.

use std::collections::BTreeSet;
use std::path::Path;

use serde::de::DeserializeOwned;
use voxmill_base::{Context, Error, Result};

use crate::{Dataset, Manifest, paths};

/// Whether `name` starts with `train`, in any case.
pub fn is_training_split(name: &str) -> bool {
    name.get(.."train".len()).is_some_and(|start| start.eq_ignore_ascii_case("train"))
}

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

    /// What is done to transcripts before `units`, a tokenizer's file or a lang directory, encodes
    /// them: the normalisation of this prepared dataset or, if that is nothing, of the one that
    /// `units` is part of. `T` is the text crate's type.
    pub fn normalization<T: DeserializeOwned + Default + PartialEq>(
        &self,
        units: Option<&Path>,
    ) -> Result<T> {
        let own: T = self.dataset().map(Dataset::normalization).transpose()?.unwrap_or_default();
        if own == T::default() { Dataset::normalization_for(units) } else { Ok(own) }
    }
}

impl Dataset {
    /// The normalisation of the dataset whose tokenizer or lang directory is `units`, if any is.
    /// Their ids were made for text in that form, wherever it comes from.
    pub fn normalization_for<T: DeserializeOwned + Default>(units: Option<&Path>) -> Result<T> {
        let is_part = |path: &&Path| {
            [Self::TOKENIZER, "tokens.txt", Self::LANG].iter().any(|name| path.ends_with(name))
        };
        let real = units.map(paths::real).transpose()?;
        match real.as_deref().filter(is_part).and_then(Path::parent) {
            Some(folder) if folder.join(Self::DESCRIPTION).exists() => {
                Self::open(folder, &Context::default())?.normalization()
            }
            _ => Ok(T::default()),
        }
    }
}
