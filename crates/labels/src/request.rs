//! The one rule for which labels apply to a source.
//!
//! The units are those that the user named, else the sources' own tokenizer. The normalisation is
//! the one that the user named, else the source's own, else that of the dataset that the units are
//! part of: their ids were made for text in that form, wherever the text comes from.

use std::path::Path;

use voxmill_base::{Error, Result, ResultExt};
use voxmill_corpus::{Manifest, StoredLabels};
use voxmill_text::{Normalization, Tokenizer};

use crate::{Labels, Units};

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
        let units = match &self.units {
            None if !self.ignore_stored_tokenizer => shared_tokenizer(&stored)?.map(Units::Tokenizer),
            given => given.clone(),
        };
        let sampling = match (&units, self.subword_sampling) {
            (_, None) => None,
            (Some(Units::Tokenizer(tokenizer)), Some(alpha)) => Some(tokenizer.sampling(alpha)?),
            _ => {
                let error = Error::usage("subword_sampling needs a SentencePiece model");
                return Err(error.with_remedy("pass --tokenizer"));
            }
        };
        let labels_of = |(source, stored): (Option<&Manifest>, &StoredLabels)| {
            let normalization = match source {
                Some(source) if self.normalization.is_identity() => parse(stored).in_file(source.source())?,
                _ => self.normalization.clone(),
            };
            let labels = Labels { units: units.clone(), normalization, sampling };
            labels.or_normalization_of(units.as_ref().and_then(Units::path))
        };
        sources.into_iter().zip(&stored).map(labels_of).collect()
    }
}

impl Labels {
    /// If these labels normalise nothing, they take the normalisation that was stored with `units`,
    /// a tokenizer's file or a lang directory.
    pub fn or_normalization_of(mut self, units: Option<&Path>) -> Result<Self> {
        if let Some(path) = units.filter(|_| self.normalization.is_identity()) {
            self.normalization = parse(&StoredLabels::around(path)?).in_file(path)?;
        }
        Ok(self)
    }
}

fn parse(stored: &StoredLabels) -> Result<Normalization> {
    let parsed = serde_json::from_value::<Option<Normalization>>(stored.normalization.clone());
    parsed
        .map(Option::unwrap_or_default)
        .map_err(|error| Error::malformed(format!("its stored normalisation cannot be read: {error}")))
}

/// The tokenizer of the sources that have one, which must all have the same.
fn shared_tokenizer(stored: &[StoredLabels]) -> Result<Option<Tokenizer>> {
    let mut first: Option<(&Path, Tokenizer)> = None;
    for labels in stored {
        let Some(path) = labels.tokenizer() else { continue };
        let tokenizer = Tokenizer::load(path)?;
        let (first_path, first) = first.get_or_insert((path, tokenizer.clone()));
        if tokenizer.fingerprint() != first.fingerprint() {
            return Err(Error::usage(format!("{} and {} differ", first_path.display(), path.display()))
                .with_remedy("choose one with --tokenizer"));
        }
    }
    Ok(first.map(|(_, tokenizer)| tokenizer))
}
