//! Which splits a loader takes from its sources.

use voxmill_base::{Context, Error, Result, option};
use voxmill_corpus::{Manifest, NO_SPLIT, is_training_split, several_splits};

/// Takes the splits that a loader was asked for from each of its sources in turn.
pub struct SplitChoice<'a> {
    patterns: &'a [String],
    several: bool,
    /// A split that was taken without being named.
    first: Option<String>,
}

impl<'a> SplitChoice<'a> {
    /// Among several `sources`, one that has no splits is taken whole, unless its name says that it is
    /// for evaluation and the others are for training, or the other way round.
    pub fn new(patterns: &'a [String], sources: usize) -> Self {
        Self { patterns, several: sources > 1, first: None }
    }

    /// The rows of `manifest` in the splits. With none named there must be only one to choose, and
    /// all sources' must be for training or none, so that nobody trains on test data by accident.
    pub fn select(&mut self, manifest: Manifest, context: &Context) -> Result<Manifest> {
        let names = manifest.split_names();
        let codes = if names.is_empty() { &[] } else { manifest.split_codes() };
        let selected = if self.patterns.is_empty() || (self.several && names.is_empty()) {
            if codes.iter().any(|&code| code != codes[0]) {
                let used =
                    (0..names.len()).filter(|&code| codes.contains(&(code as u16))).map(|code| names[code]);
                let listed: Vec<_> =
                    used.chain(codes.contains(&NO_SPLIT).then_some("rows with no split")).collect();
                return Err(several_splits(&listed).in_file(manifest.source()));
            }
            if let Some(name) = manifest.implied_split_against(self.patterns) {
                let message = format!("is named after the split {name}, which was not asked for");
                let remedy = format!("leave it out, or add {name} to {}", voxmill_base::option_name("split"));
                return Err(Error::usage(message).with_remedy(remedy).in_file(manifest.source()));
            }
            let implied =
                (self.several && self.patterns.is_empty()).then(|| manifest.implied_split()).flatten();
            let stated = codes.first().and_then(|&code| names.get(usize::from(code)).copied());
            if let Some(name) = stated.or(implied.as_deref()) {
                let first = self.first.get_or_insert_with(|| name.to_owned());
                if is_training_split(first) != is_training_split(name) {
                    return Err(Error::usage(format!(
                        "has the split {name}, and another source has {first}"
                    ))
                    .with_remedy(format!("leave one out, or take both with {}", option("split").set("*")))
                    .in_file(manifest.source()));
                }
            }
            manifest
        } else {
            let (rows, source) = (manifest.rows_in_splits(self.patterns)?, manifest.source().display());
            if let count @ 1.. = codes.iter().filter(|&&code| code == NO_SPLIT).count() {
                context.note(format!("{source}: utterances left out for being in no split: {count}"));
            }
            manifest.select(rows)
        };
        if selected.is_empty() {
            return Err(Error::malformed("holds no utterances").in_file(selected.source()));
        }
        Ok(selected)
    }
}
