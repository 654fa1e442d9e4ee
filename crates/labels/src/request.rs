//! The one rule for which labels apply to a source.
//!
//! The units are those that the user named, else the sources' own tokenizer. The normalisation is
//! the one that the user named, else the source's own, else the one stored beside the units. The
//! steps in a tokenizer's own file always apply: its ids were made for text in that form.

use std::path::Path;

use voxmill_base::{Error, Result, ResultExt, option, option_name};
use voxmill_corpus::{Manifest, StoredLabels};
use voxmill_text::{Normalization, Tokenizer};

use crate::{Labels, Units, stored};

/// What a user asked for. The default is a source's own labels.
#[derive(Clone, Default)]
pub struct Request {
    /// The units to use in place of the sources' own tokenizer.
    pub units: Option<Units>,
    /// Without `units`, have none: the sources' own tokenizer is not opened.
    pub ignore_stored_tokenizer: bool,
    /// The normalisation to use in place of the sources' own, unless it changes nothing.
    pub normalization: Normalization,
    /// Sample subwords: the chance of BPE dropout, or a unigram model's alpha.
    pub subword_sampling: Option<f64>,
}

impl Request {
    /// The tokenizer in the file at `path`, if one is named, and otherwise the sources' own.
    pub fn for_tokenizer(path: Option<&Path>, normalization: &Normalization) -> Result<Self> {
        let units = path.map(Tokenizer::load).transpose()?.map(Units::Tokenizer);
        Ok(Self { units, normalization: normalization.clone(), ..Self::default() })
    }

    /// The labels of one source. `None` is a source with no labels of its own, such as a text file.
    pub fn resolve(&self, source: Option<&Manifest>) -> Result<Labels> {
        self.resolve_all([source]).map(|mut labels| labels.remove(0))
    }

    /// The labels of each source. All have the same units; their normalisations may differ.
    pub fn resolve_all<'a>(
        &self,
        sources: impl IntoIterator<Item = Option<&'a Manifest>>,
    ) -> Result<Vec<Labels>> {
        let sources: Vec<_> = sources.into_iter().collect();
        let stored_of =
            |source: &Option<&Manifest>| source.map_or(Ok(StoredLabels::default()), Manifest::stored_labels);
        let stored = sources.iter().map(stored_of).collect::<Result<Vec<_>>>()?;
        let takes_stored = self.units.is_none() && !self.ignore_stored_tokenizer;
        let own = if takes_stored { stored::tokenizers(&stored)? } else { vec![None; stored.len()] };
        let units = self.units.clone().or_else(|| own.iter().flatten().next().cloned().map(Units::Tokenizer));
        let sampling = match (&units, self.subword_sampling) {
            (_, None) => None,
            (Some(Units::Tokenizer(tokenizer)), Some(alpha)) => Some(tokenizer.sampling(alpha)?),
            _ => {
                let error =
                    Error::usage(format!("{} needs a SentencePiece model", option_name("subword_sampling")));
                return Err(error.with_remedy(format!("pass {}", option("tokenizer"))));
            }
        };
        let labels_of = |((source, stored), own): ((Option<&Manifest>, &StoredLabels), Option<Tokenizer>)| {
            let normalization = match source {
                Some(source) if self.normalization.is_identity() => {
                    stored::normalization(stored).in_file(source.source())?
                }
                _ => self.normalization.clone(),
            };
            // A source's own tokenizer has the same ids as the shared one, but may normalise otherwise.
            let units = own.map(Units::Tokenizer).or_else(|| units.clone());
            let path = units.as_ref().and_then(Units::path).map(Path::to_owned);
            let labels = Labels { units, normalization, sampling }.or_normalization_of(path.as_deref())?;
            self.add_tokenizers_steps(labels)
        };
        sources.into_iter().zip(&stored).zip(own).map(labels_of).collect()
    }

    fn add_tokenizers_steps(&self, mut labels: Labels) -> Result<Labels> {
        let Some(steps) = labels.tokenizer().map(Tokenizer::normalization) else { return Ok(labels) };
        if steps.or(&self.normalization) != self.normalization.or(steps) {
            let error = Error::usage(format!(
                "the tokenizer normalises text in another way: {}",
                serde_json::json!(steps)
            ))
            .with_remedy("leave out the option that differs, or train a new tokenizer");
            return Err(labels.path().iter().fold(error, Error::in_file));
        }
        labels.normalization = steps.or(&labels.normalization);
        Ok(labels)
    }
}

impl Labels {
    /// If these labels normalise nothing, they take the normalisation that was stored with `units`,
    /// a tokenizer's file or a lang directory.
    pub fn or_normalization_of(mut self, units: Option<&Path>) -> Result<Self> {
        if let Some(path) = units.filter(|_| self.normalization.is_identity()) {
            self.normalization = stored::normalization(&StoredLabels::around(path)?).in_file(path)?;
        }
        Ok(self)
    }
}
