//! All the faults of a source, grouped by cause.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;
use voxmill_base::{Error, Result};

use super::{Fault, Kind, Severity};
use crate::jobs::labels::{Unknown, summarise};
use crate::jobs::wording::{counted, duration};

/// How many faults of each kind are printed.
const SHOWN: usize = 5;

/// What a check found.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Findings {
    /// The rows of the source, readable or not.
    pub utterances: usize,
    /// Those with no error.
    #[serde(rename = "sound")]
    pub valid: usize,
    /// How many of the faults are errors.
    pub errors: usize,
    /// How many are warnings.
    pub warnings: usize,
    /// The audio that decoded.
    pub decoded_hours: f64,
    /// Errors first, then by kind, and then in the source's order.
    pub faults: Vec<Fault>,
    /// What the tokenizer lacks, commonest first.
    pub unknown_characters: Vec<Unknown>,
    /// What the lexicon lacks, commonest first.
    pub unknown_words: Vec<Unknown>,
    /// The rows that could be read.
    #[serde(skip)]
    pub(super) rows: usize,
}

impl Findings {
    /// The faults of each severity and kind that has any.
    pub fn groups(&self) -> impl Iterator<Item = &[Fault]> {
        self.faults.chunk_by(|a, b| (a.severity, a.kind) == (b.severity, b.kind))
    }

    /// The rows of the checked manifest that have no error.
    pub fn valid_rows(&self) -> Vec<u32> {
        let mut valid = vec![true; self.rows];
        let errors = self.faults.iter().filter(|fault| fault.severity == Severity::Error);
        errors.filter_map(|fault| fault.row).for_each(|row| valid[row as usize] = false);
        (0..self.rows as u32).filter(|row| valid[*row as usize]).collect()
    }

    /// The characters or words behind the faults of a kind.
    pub fn unknowns(&self, kind: Kind) -> &[Unknown] {
        match kind {
            Kind::UnknownCharacters => &self.unknown_characters,
            Kind::UnknownWords => &self.unknown_words,
            _ => &[],
        }
    }

    /// Fails if there is any error.
    pub fn verdict(&self) -> Result<()> {
        match self.utterances - self.valid {
            0 => Ok(()),
            bad => {
                Err(Error::malformed(format!("errors in {bad} of {}", counted(self.utterances, "utterance"))))
            }
        }
    }
}

/// The distinct remedies of some faults.
pub fn remedies(faults: &[Fault]) -> Vec<&str> {
    let mut remedies = Vec::new();
    for fault in faults {
        if !remedies.contains(&&*fault.remedy) {
            remedies.push(&*fault.remedy);
        }
    }
    remedies
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for group in self.groups() {
            let (Fault { kind, severity, .. }, shown) = (&group[0], &group[..group.len().min(SHOWN)]);
            writeln!(f, "{severity}: {} [{kind}]: {}", kind.title(), counted(group.len(), "utterance"))?;
            shown.iter().try_for_each(|fault| writeln!(f, "  {fault}"))?;
            if group.len() > SHOWN {
                writeln!(f, "  and {} more, which `voxmill check --json` lists", group.len() - SHOWN)?;
            }
            if let unknowns @ [_, ..] = self.unknowns(*kind) {
                writeln!(f, "  commonest: {}", summarise(unknowns))?;
            }
            remedies(shown).iter().try_for_each(|remedy| writeln!(f, "  remedy: {remedy}"))?;
            writeln!(f)?;
        }
        write!(
            f,
            "{} checked, {} decoded: {}, {}",
            counted(self.utterances, "utterance"),
            duration(self.decoded_hours),
            counted(self.errors, "error"),
            counted(self.warnings, "warning")
        )
    }
}
