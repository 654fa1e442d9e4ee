//! Encoding on one thread, and batches across threads.

use rayon::prelude::*;
use voxmill_base::random::Rng;
use voxmill_base::{Context, Error, Ragged, Result};

use crate::model::Scratch;
use crate::model::proto::ModelType;
use crate::tokenizer::Units;
use crate::{Neighbours, Normalization, Tokenizer};

/// About how much text a thread takes at a time. Less than two of these is not worth a thread.
const TASK_BYTES: usize = 32 << 10;

/// One thread's encoder. It caches words, so keep it for as long as there is text.
pub struct Encoder {
    tokenizer: Tokenizer,
    /// The tokenizer's, unless text comes normalised.
    normalization: Normalization,
    scratch: Scratch,
}

/// A checked strength of subword sampling; see [`Tokenizer::sampling`].
#[derive(Clone, Copy, Debug)]
pub struct Sampling(f64);

impl Encoder {
    /// Appends the ids of `text`. Only a tokenizer without an unknown token can fail.
    pub fn encode(&mut self, text: &str, ids: &mut Vec<i32>) -> Result<()> {
        self.push_ids(text, None, ids)
    }

    /// Appends the ids that `text` has between two special tokens of a template. Only a checkpoint's
    /// tokenizer cuts text differently there.
    pub fn encode_between(&mut self, text: &str, neighbours: Neighbours, ids: &mut Vec<i32>) -> Result<()> {
        match &self.tokenizer.0.units {
            Units::Pretrained(pretrained) => pretrained.encode(text, neighbours, ids),
            _ => self.encode(text, ids),
        }
    }

    /// Appends the ids of a random cut of `text`, which `rng` alone decides.
    pub fn sample(
        &mut self,
        text: &str,
        sampling: Sampling,
        rng: &mut Rng,
        ids: &mut Vec<i32>,
    ) -> Result<()> {
        self.push_ids(text, Some((sampling.0, rng)), ids)
    }

    #[inline]
    fn push_ids(&mut self, text: &str, random: Option<(f64, &mut Rng)>, ids: &mut Vec<i32>) -> Result<()> {
        let (text, scratch) = (self.normalization.apply(text), &mut self.scratch);
        match (&self.tokenizer.0.units, random) {
            (Units::Model(model), None) => model.encode(&text, scratch, ids),
            (Units::Model(model), Some((alpha, rng))) => model.sample(&text, alpha, rng, scratch, ids),
            (Units::Numbered(numbered), random) => {
                numbered.tokens.push_ids(ids, |visit| numbered.each_unit(&text, random, scratch, visit))?;
            }
            (Units::Table(table), _) => table.tokens.push_ids(ids, |visit| table.each_unit(&text, visit))?,
            (Units::Pretrained(pretrained), _) => pretrained.encode(&text, Neighbours::default(), ids)?,
        }
        Ok(())
    }

    /// Visits the pieces of `text`, or of a random cut of it. Text that the tokenizer lacks is
    /// spelt as itself.
    pub fn each_piece(
        &mut self,
        text: &str,
        random: Option<(Sampling, &mut Rng)>,
        mut visit: impl FnMut(&str),
    ) {
        let (text, scratch) = (self.normalization.apply(text), &mut self.scratch);
        let random = random.map(|(sampling, rng)| (sampling.0, rng));
        match &self.tokenizer.0.units {
            Units::Model(model) => model.each_piece(&text, random, scratch, visit),
            Units::Numbered(numbered) => {
                numbered.each_unit(&text, random, scratch, &mut |unit, _| visit(unit))
            }
            Units::Table(table) => table.each_unit(&text, &mut |unit, _| visit(unit)),
            Units::Pretrained(pretrained) => pretrained.each_piece(&text, visit),
        }
    }

    /// Visits each character of `text` that the tokenizer lacks, after normalisation and with
    /// repeats. With word units it visits words, and of a model with a table, pieces.
    pub fn each_unknown(&mut self, text: &str, mut visit: impl FnMut(&str)) {
        let (text, scratch) = (self.normalization.apply(text), &mut self.scratch);
        let mut if_unlisted = |unit: &str, id: Option<i32>| {
            if id.is_none() {
                visit(unit);
            }
        };
        match &self.tokenizer.0.units {
            Units::Model(model) => model.each_unknown(&text, scratch, |unit| if_unlisted(unit, None)),
            Units::Numbered(numbered) => numbered.each_unit(&text, None, scratch, &mut if_unlisted),
            Units::Table(table) => table.each_unit(&text, &mut if_unlisted),
            Units::Pretrained(pretrained) => pretrained.each_unknown(&text, |unit| if_unlisted(unit, None)),
        }
    }

    /// This encoder, for text that has had the [tokenizer's normalisation](Tokenizer::normalization).
    #[must_use]
    pub fn for_normalized_text(mut self) -> Self {
        self.normalization = Normalization::default();
        self
    }
}

impl Drop for Encoder {
    fn drop(&mut self) {
        if let Ok(mut idle) = self.tokenizer.0.idle.try_lock() {
            idle.push(std::mem::take(&mut self.scratch));
        }
    }
}

impl Tokenizer {
    /// An encoder for this thread. It takes over the cache of one that was dropped, if it can.
    pub fn encoder(&self) -> Encoder {
        // Never wait: a forked child may have inherited the lock held.
        let scratch = self.0.idle.try_lock().ok().and_then(|mut idle| idle.pop());
        Encoder {
            tokenizer: self.clone(),
            normalization: self.normalization().clone(),
            scratch: scratch.unwrap_or_default(),
        }
    }

    /// Checks `alpha` for this tokenizer. For BPE it is the chance that a merge is dropped. A
    /// unigram model draws from all cuts, by their probability to the power `alpha`.
    pub fn sampling(&self, alpha: f64) -> Result<Sampling> {
        if self.is_pretrained() {
            return Err(Error::unsupported("a checkpoint's tokenizer cannot sample subwords")
                .with_remedy("leave sampling off, or use a SentencePiece model"));
        }
        let largest = match self.model_type() {
            ModelType::Bpe => 1.0,
            ModelType::Unigram => 1e6,
            _ => return Err(Error::usage("only unigram and BPE models can sample subwords")),
        };
        if !(0.0..=largest).contains(&alpha) {
            return Err(Error::usage(format!("alpha is {alpha}, but must be between 0 and {largest}")));
        }
        Ok(Sampling(alpha))
    }

    /// The ids of `text`.
    pub fn encode(&self, text: &str) -> Result<Vec<i32>> {
        let mut ids = Vec::with_capacity(text.len() / 2 + 8);
        self.encoder().encode(text, &mut ids).map(|()| ids)
    }

    /// The pieces of `text`; see [`Encoder::each_piece`].
    pub fn pieces(&self, text: &str) -> Vec<String> {
        let mut pieces = Vec::new();
        self.encoder().each_piece(text, None, |piece| pieces.push(piece.to_owned()));
        pieces
    }

    /// The ids of `texts`, `[text][token]`. A small batch stays on the calling thread.
    pub fn encode_batch(&self, texts: &[impl AsRef<str> + Sync], context: &Context) -> Result<Ragged<i32>> {
        self.map_batch(texts, context, |encoder, _, text, ids| encoder.encode(text, ids))
    }

    /// Random cuts of `texts`. Text `i` draws from `rng(i)`.
    pub fn sample_batch(
        &self,
        texts: &[impl AsRef<str> + Sync],
        sampling: Sampling,
        rng: impl Fn(usize) -> Rng + Sync,
        context: &Context,
    ) -> Result<Ragged<i32>> {
        self.map_batch(texts, context, |encoder, index, text, ids| {
            encoder.sample(text, sampling, &mut rng(index), ids)
        })
    }

    /// The rows that `encode` fills, given each text and its index.
    pub(crate) fn map_batch<T: Copy + Send>(
        &self,
        texts: &[impl AsRef<str> + Sync],
        context: &Context,
        encode: impl Fn(&mut Encoder, usize, &str, &mut Vec<T>) -> Result<()> + Sync,
    ) -> Result<Ragged<T>> {
        let encode_range = |first: usize, len: usize| {
            context.check()?;
            let (mut encoder, mut ids) = (self.encoder(), Ragged::default());
            for (index, text) in (first..).zip(&texts[first..texts.len().min(first + len)]) {
                ids.push_with(|ids| encode(&mut encoder, index, text.as_ref(), ids))?;
            }
            Ok(ids)
        };
        let tasks = texts.iter().map(|text| text.as_ref().len()).sum::<usize>() / TASK_BYTES;
        if tasks < 2 {
            return encode_range(0, texts.len());
        }
        let len = texts.len().div_ceil(tasks);
        let firsts = (0..texts.len()).into_par_iter().step_by(len);
        let parts: Result<Vec<_>> =
            context.install(|| firsts.map(|first| encode_range(first, len)).collect());
        Ok(Ragged::concat(&parts?))
    }
}
