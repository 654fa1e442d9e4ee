//! What a loader takes from its sources: splits, and a prepared dataset's way with text.

use voxmill_base::{Context, Error, Result};
use voxmill_corpus::{Manifest, NO_SPLIT, is_training_split};
use voxmill_text::{Case, Normalization, Tokenizer};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::tokens::Labeller;

/// Takes the splits that a loader was asked for from each of its sources in turn.
pub struct SplitChoice<'a> {
    patterns: &'a [String],
    several: bool,
    /// A split that was taken without being named.
    first: Option<String>,
}

impl<'a> SplitChoice<'a> {
    /// Among several `sources`, one that has no splits is taken whole.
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
                return Err(Error::usage(format!("has several splits: {}", listed.join(", ")))
                    .with_remedy("choose with --split, which takes patterns such as \"train*\"")
                    .in_file(manifest.source()));
            }
            if let Some(&name) = codes.first().and_then(|&code| names.get(usize::from(code))) {
                let first = self.first.get_or_insert_with(|| name.to_owned());
                if is_training_split(first) != is_training_split(name) {
                    return Err(Error::usage(format!(
                        "has the split {name}, and another source has {first}"
                    ))
                    .with_remedy("leave one out, or take both with --split \"*\"")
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

/// How many transcripts [`require_known_case`] looks at.
const SAMPLED_TEXTS: usize = 64;

/// Transcripts from all over `manifest`.
pub fn sample_texts(manifest: &Manifest) -> impl Iterator<Item = &str> {
    (0..manifest.len()).step_by(manifest.len() / SAMPLED_TEXTS + 1).filter_map(|row| manifest.text(row))
}

/// Fails if most of the first `texts` would be unknown only for their case: a tokenizer that is
/// copied out of its dataset leaves its normalisation behind.
pub fn require_known_case<'a>(
    labeller: &Labeller,
    normalization: &Normalization,
    texts: impl Iterator<Item = &'a str>,
) -> Result<()> {
    let Labeller::Pieces(tokenizer, _) = labeller else { return Ok(()) };
    let (texts, mut encoder) = (Vec::from_iter(texts.take(SAMPLED_TEXTS)), tokenizer.encoder());
    let mut unknown_share = |case| {
        let (mut unknown, mut all) = (0, 0);
        for text in texts.iter().map(|text| Normalization { case, ..*normalization }.apply(text)) {
            all += text.chars().filter(|c| !c.is_whitespace()).count();
            encoder.each_unknown(&text, |unit| unknown += unit.chars().count());
        }
        unknown as f64 / all.max(1) as f64
    };
    if unknown_share(normalization.case) <= 0.5 {
        return Ok(());
    }
    match [(Case::Lower, "lower"), (Case::Upper, "upper")]
        .into_iter()
        .find(|(case, _)| unknown_share(*case) < 0.25)
    {
        Some((_, name)) => Err(Error::usage(format!("the tokenizer knows this text only in {name} case"))
            .with_remedy(format!(
                "name the tokenizer in its dataset's folder, or prepare the text with it and --case {name}"
            ))),
        None => Ok(()),
    }
}

/// The tokenizer of the prepared datasets among `manifests`, which must all have the same.
pub fn shared_tokenizer<'a>(manifests: impl Iterator<Item = &'a Manifest>) -> Result<Option<Tokenizer>> {
    let paths: Vec<_> = manifests.filter_map(|manifest| manifest.dataset()?.tokenizer_path()).collect();
    let tokenizers = paths.iter().map(Tokenizer::load).collect::<Result<Vec<_>>>()?;
    if let Some(other) =
        tokenizers.iter().position(|other| other.fingerprint() != tokenizers[0].fingerprint())
    {
        return Err(Error::usage(format!("{} and {} differ", paths[0].display(), paths[other].display()))
            .with_remedy("choose one with --tokenizer"));
    }
    Ok(tokenizers.into_iter().next())
}

/// `fingerprint`, changed by any normalisation that does something.
pub fn hash_normalization(normalization: &Normalization, fingerprint: u64) -> u64 {
    if normalization.is_identity() {
        return fingerprint;
    }
    xxh3_64_with_seed(&serde_json::to_vec(normalization).expect("options are JSON"), fingerprint)
}
