//! A count of the characters or words that labels lack.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How many utterances are named for each unknown character or word.
const EXAMPLES: usize = 3;

/// A character or word that a tokenizer or lexicon lacks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Unknown {
    /// The character or word.
    pub text: String,
    /// How often it occurs.
    pub count: u64,
    /// The first few utterances that have it.
    pub ids: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Unknowns(BTreeMap<String, Unknown>);

impl Unknowns {
    pub fn add(&mut self, text: &str, id: &str) {
        self.count(Unknown { text: text.to_owned(), count: 1, ids: vec![id.to_owned()] });
    }

    /// Adds the counts of later rows.
    pub fn append(&mut self, later: Self) {
        later.0.into_values().for_each(|unknown| self.count(unknown));
    }

    fn count(&mut self, more: Unknown) {
        let Some(known) = self.0.get_mut(&more.text) else {
            self.0.insert(more.text.clone(), more);
            return;
        };
        known.count += more.count;
        known.ids.extend(more.ids);
        known.ids.dedup();
        known.ids.truncate(EXAMPLES);
    }

    pub fn commonest_first(self) -> Vec<Unknown> {
        let mut unknowns: Vec<_> = self.0.into_values().collect();
        unknowns.sort_by_key(|unknown| Reverse(unknown.count));
        unknowns
    }
}

/// The first few of `unknowns` on one line, each with its count and an utterance.
pub(super) fn summarise(unknowns: &[Unknown]) -> String {
    const SHOWN: usize = 8;
    let spell = |unknown: &Unknown| {
        let example = unknown.ids.first().map_or("", String::as_str);
        format!("{:?} ({}, as in {example:?})", unknown.text, unknown.count)
    };
    let list = unknowns.iter().take(SHOWN).map(spell).collect::<Vec<_>>().join(", ");
    match unknowns.len().saturating_sub(SHOWN) {
        0 => list,
        more => format!("{list} and {more} more"),
    }
}
