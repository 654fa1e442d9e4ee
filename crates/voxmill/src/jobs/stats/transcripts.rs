//! How long transcripts are.

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::Serialize;
use voxmill_base::random::Rng;
use voxmill_base::{Context, Result, text_file};
use voxmill_corpus::Manifest;
use voxmill_labels::Labels;
use voxmill_text::Tokenizer;

use super::Distribution;
use crate::jobs::labels::{Unknown, Unknowns};

const TASK_ROWS: usize = 512;

/// The transcripts of a source, or of a sample of it, after normalisation.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Transcripts {
    /// How many were read.
    pub read: usize,
    /// Whether those are only a sample.
    pub sampled: bool,
    /// Words in each.
    pub words: Option<Distribution>,
    /// Characters, spaces aside, per second of audio.
    pub characters_per_second: Option<Distribution>,
    /// Tokens in each, given a tokenizer.
    pub tokens: Option<Distribution>,
    /// The tokenizer's size.
    pub vocab_size: Option<usize>,
    /// What the tokenizer lacks, commonest first.
    pub unknown_characters: Vec<Unknown>,
}

#[derive(Default)]
struct Counts {
    words: Vec<f32>,
    rates: Vec<f32>,
    tokens: Vec<f32>,
    unknown: Unknowns,
}

impl Transcripts {
    /// Reads at most `limit` rows, one from each of that many equal stretches.
    pub(super) fn of(
        manifest: &Manifest,
        seconds: &[f32],
        labels: &Labels,
        limit: usize,
        context: &Context,
    ) -> Result<Self> {
        let (len, mut rng) = (manifest.len(), Rng::new(&[]));
        let wanted = len.min(limit);
        let draw = |stretch: usize| {
            let (start, end) = (stretch * len / wanted, (stretch + 1) * len / wanted);
            start + rng.below((end - start) as u64) as usize
        };
        let rows: Vec<usize> = (0..wanted).map(draw).collect();
        context.begin("reading transcripts", Some(rows.len() as u64));
        let task = |rows: &[usize]| {
            context.advance(rows.len() as u64).map(|()| count(manifest, rows, seconds, labels))
        };
        let parts: Vec<_> =
            context.install(|| rows.par_chunks(TASK_ROWS).map(task).collect::<Result<_>>())?;
        let mut all = Counts::default();
        for part in parts {
            all.words.extend(part.words);
            all.rates.extend(part.rates);
            all.tokens.extend(part.tokens);
            all.unknown.append(part.unknown);
        }
        Ok(Self {
            read: all.words.len(),
            sampled: wanted < len,
            words: Distribution::of(all.words, 1.0),
            characters_per_second: Distribution::of(all.rates, 0.1),
            tokens: Distribution::of(all.tokens, 1.0),
            vocab_size: labels.tokenizer().map(Tokenizer::vocab_size),
            unknown_characters: all.unknown.commonest_first(),
        })
    }
}

fn count(manifest: &Manifest, rows: &[usize], seconds: &[f32], labels: &Labels) -> Counts {
    let (mut counts, mut ids) = (Counts::default(), Vec::new());
    let mut encoder = labels.encoder();
    for &row in rows {
        let Some(text) = manifest.text(row).map(|text| labels.normalize(text)) else { continue };
        counts.words.push(text_file::words(&text).count() as f32);
        let characters = text.chars().filter(|character| !character.is_whitespace()).count();
        counts.rates.extend(Some(characters as f32 / seconds[row]).filter(|rate| rate.is_finite()));
        let Some(encoder) = &mut encoder else { continue };
        ids.clear();
        let unknown = encoder.encode_any_length(&text, None, &mut ids).ok();
        counts.tokens.extend(unknown.map(|_| ids.len() as f32));
        if unknown != Some(0) {
            encoder.each_unknown(&text, |unit| counts.unknown.add(unit, manifest.id(row)));
        }
    }
    counts
}
