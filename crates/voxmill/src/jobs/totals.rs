//! How much a manifest holds, for jobs that write one.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;
use voxmill_corpus::Manifest;

/// A number of utterances, and how long they last.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Amount {
    /// How many there are.
    pub utterances: u64,
    /// `None` if any length is unknown.
    pub hours: Option<f64>,
}

/// The amount of a manifest, and of each of its splits.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Totals {
    /// All rows.
    #[serde(flatten)]
    pub all: Amount,
    /// By name.
    pub splits: BTreeMap<String, Amount>,
}

impl Totals {
    /// Counts, without opening any audio.
    pub fn of(manifest: &Manifest) -> Self {
        let (none, names) = (Amount { utterances: 0, hours: Some(0.0) }, manifest.split_names());
        let (mut all, mut splits) = (none, vec![none; names.len()]);
        for (row, code) in manifest.split_codes().iter().enumerate() {
            for amount in [Some(&mut all), splits.get_mut(usize::from(*code))].into_iter().flatten() {
                amount.utterances += 1;
                amount.hours =
                    amount.hours.zip(manifest.seconds(row)).map(|(hours, seconds)| hours + seconds / 3600.0);
            }
        }
        let splits = names.into_iter().map(str::to_owned).zip(splits);
        Self { all, splits: splits.filter(|(_, amount)| amount.utterances > 0).collect() }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} utterance{}", self.utterances, if self.utterances == 1 { "" } else { "s" })?;
        match self.hours {
            Some(hours) if hours >= 1.0 => write!(f, ", {hours:.1} hours"),
            Some(hours) => write!(f, ", {:.1} minutes", hours * 60.0),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.all)?;
        self.splits.iter().try_for_each(|(name, amount)| write!(f, "\n  {name}: {amount}"))?;
        match self.all.utterances - self.splits.values().map(|amount| amount.utterances).sum::<u64>() {
            rest if rest > 0 && !self.splits.is_empty() => write!(f, "\n  in no split: {rest}"),
            _ => Ok(()),
        }
    }
}
