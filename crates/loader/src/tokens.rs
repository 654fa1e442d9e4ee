//! Text to ids, and ids to padded matrices.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;
use voxmill_base::random::Rng;
use voxmill_base::{Error, Ragged, Result};
use voxmill_text::{Encoder, Sampling, Tokenizer};

/// A user's own tokenizer.
pub type Encode = Arc<dyn Fn(&str) -> Result<Vec<i32>> + Send + Sync>;

/// Rows of ids, padded with zeros.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Padded {
    /// `[row][position]`.
    pub values: Vec<i64>,
    /// Positions per row.
    pub width: usize,
    /// How many of each row's positions hold ids.
    pub lengths: Vec<i64>,
}

impl Padded {
    pub(crate) fn new(rows: &Ragged<i32>) -> Self {
        Self::between(None, rows, None)
    }

    /// The inputs and the targets of next-token prediction: `bos` before each row, and `eos` after.
    pub(crate) fn shifted(rows: &Ragged<i32>, (bos, eos): (i32, i32)) -> (Self, Self) {
        (Self::between(Some(bos), rows, None), Self::between(None, rows, Some(eos)))
    }

    fn between(before: Option<i32>, rows: &Ragged<i32>, after: Option<i32>) -> Self {
        let added = before.iter().chain(&after).count();
        let (values, width) = rows.pad_between(before, after, 0);
        Self { values, width, lengths: rows.rows().map(|row| (row.len() + added) as i64).collect() }
    }
}

/// Whatever turns text into ids.
#[derive(Clone)]
pub enum Labeller {
    Pieces(Tokenizer, Option<Sampling>),
    /// With a fingerprint, unless it is the user's own.
    Other(Encode, Option<u64>),
}

/// A [`Labeller`] with one thread's caches.
pub enum LabelEncoder {
    Pieces(Box<Encoder>, Option<Sampling>),
    Other(Encode),
}

impl Labeller {
    /// Differs between labellers whose ids may differ, where that can be known.
    pub fn fingerprint(&self) -> Option<u64> {
        match self {
            Self::Pieces(tokenizer, _) => Some(tokenizer.fingerprint()),
            Self::Other(_, fingerprint) => *fingerprint,
        }
    }

    /// The tokenizer's file, if it was loaded from one.
    pub fn path(&self) -> Option<&Path> {
        if let Self::Pieces(tokenizer, _) = self { tokenizer.path() } else { None }
    }

    /// How a saved state names it.
    pub fn setting(&self) -> Value {
        self.fingerprint().map_or("a function".into(), hex)
    }

    /// The start and end ids: those given, else the tokenizer's.
    pub fn bos_eos(&self, bos: Option<i32>, eos: Option<i32>) -> Result<(i32, i32)> {
        let own = if let Self::Pieces(tokenizer, _) = self { Some(tokenizer) } else { None };
        let eos = eos.or_else(|| own?.eos_id());
        let both = bos.or_else(|| own?.bos_id()).or(eos).zip(eos);
        both.ok_or_else(|| {
            Error::usage("the tokenizer has no end-of-sentence symbol").with_remedy("pass --eos-id")
        })
    }

    pub fn encoder(&self) -> LabelEncoder {
        match self {
            Self::Pieces(tokenizer, sampling) => {
                LabelEncoder::Pieces(Box::new(tokenizer.encoder()), *sampling)
            }
            Self::Other(encode, _) => LabelEncoder::Other(Arc::clone(encode)),
        }
    }
}

impl LabelEncoder {
    /// Appends the ids of `text`. Without `rng`, nothing is sampled.
    pub fn encode(&mut self, text: &str, rng: Option<Rng>, ids: &mut Vec<i32>) -> Result<()> {
        match (self, rng) {
            (Self::Pieces(encoder, Some(sampling)), Some(mut rng)) => {
                encoder.sample(text, *sampling, &mut rng, ids)
            }
            (Self::Pieces(encoder, _), _) => encoder.encode(text, ids),
            (Self::Other(encode), _) => encode(text).map(|encoded| ids.extend(encoded)),
        }
    }
}

/// A fingerprint as text, since some JSON readers round integers past 53 bits.
pub fn hex(fingerprint: u64) -> Value {
    format!("{fingerprint:016x}").into()
}
