//! Units with their normalisation, and one thread's encoder for them.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use voxmill_base::random::Rng;
use voxmill_base::{Context, Error, Result, option, output};
use voxmill_corpus::StoredLabels;
use voxmill_lang::WordLookup;
use voxmill_text::{Encoder, Neighbours, Normalization, Sampling, Tokenizer};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The most tokens of one utterance. Every row of its batch is padded to as many, at 8 bytes each.
pub const MAX_TOKENS: usize = 100_000;

/// A user's own tokenizer.
pub type Encode = Arc<dyn Fn(&str) -> Result<Vec<i32>> + Send + Sync>;

/// What normalised text is cut into. Clones are cheap.
#[derive(Clone)]
pub enum Units {
    /// A SentencePiece model, a token table or a checkpoint's tokenizer.
    Tokenizer(Tokenizer),
    /// The pronunciations of a lang directory; see [`Units::lexicon`].
    Lexicon {
        /// The words' tokens.
        lookup: Arc<WordLookup>,
        /// The directory.
        lang: PathBuf,
        /// The lookup's, which takes a pass over all words.
        fingerprint: u64,
    },
    /// The user's function. It must give the same ids for the same text.
    Function(Encode),
}

impl Units {
    /// Loads a lang directory.
    pub fn lexicon(lang: &Path) -> Result<Self> {
        let lookup = WordLookup::load(lang)?;
        Ok(Self::Lexicon {
            fingerprint: lookup.fingerprint(),
            lookup: Arc::new(lookup),
            lang: lang.to_owned(),
        })
    }

    /// The file or directory that they were loaded from.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Tokenizer(tokenizer) => tokenizer.path(),
            Self::Lexicon { lang, .. } => Some(lang),
            Self::Function(_) => None,
        }
    }
}

/// The steps from one source's transcripts to ids. Clones are cheap.
///
/// There may be no units: transcripts are then only normalised.
#[derive(Clone, Default)]
pub struct Labels {
    pub(crate) units: Option<Units>,
    pub(crate) normalization: Normalization,
    pub(crate) sampling: Option<Sampling>,
}

impl Labels {
    /// Exactly these, for a job that has already [resolved](crate::Request::resolve) the normalisation.
    pub fn new(tokenizer: Option<Tokenizer>, normalization: Normalization) -> Self {
        Self { units: tokenizer.map(Units::Tokenizer), normalization, sampling: None }
    }

    /// What text is cut into.
    pub fn units(&self) -> Option<&Units> {
        self.units.as_ref()
    }

    /// The units, if they are a tokenizer.
    pub fn tokenizer(&self) -> Option<&Tokenizer> {
        if let Some(Units::Tokenizer(tokenizer)) = &self.units { Some(tokenizer) } else { None }
    }

    /// The file or directory that the units were loaded from.
    pub fn path(&self) -> Option<&Path> {
        self.units.as_ref()?.path()
    }

    /// What is done to a transcript before it is cut.
    pub fn normalization(&self) -> &Normalization {
        &self.normalization
    }

    /// A transcript as it is encoded.
    #[inline]
    pub fn normalize<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.normalization.apply(text)
    }

    /// Records the normalisation in a lang directory, so that a copy of the directory has it too.
    pub fn store_normalization(&self, lang: &Path, overwrite: bool, context: &Context) -> Result<()> {
        if self.normalization.is_identity() {
            return Ok(());
        }
        let json = format!("{:#}\n", serde_json::json!(self.normalization));
        output::write(&lang.join(StoredLabels::NORMALIZATION), json, overwrite, context)
    }

    /// An encoder for this thread, unless there are no units.
    pub fn encoder(&self) -> Option<LabelEncoder> {
        self.units.as_ref().map(|units| {
            LabelEncoder(match units {
                Units::Tokenizer(tokenizer) => Cutter::Tokenizer {
                    encoder: Box::new(tokenizer.encoder().for_normalized_text()),
                    sampling: self.sampling,
                    unk_id: tokenizer.unk_id(),
                },
                Units::Lexicon { lookup, .. } => Cutter::Lexicon(Arc::clone(lookup)),
                Units::Function(encode) => Cutter::Function(Arc::clone(encode)),
            })
        })
    }

    /// Differs between units whose ids may differ. A function, or no units, has none.
    ///
    /// Saved loader states hold this, so it must not change between releases.
    pub fn units_fingerprint(&self) -> Option<u64> {
        match self.units.as_ref()? {
            Units::Tokenizer(tokenizer) => Some(tokenizer.fingerprint()),
            Units::Lexicon { fingerprint, .. } => Some(*fingerprint),
            Units::Function(_) => None,
        }
    }

    /// `fingerprint`, changed by any normalisation that does something.
    ///
    /// Saved loader states hold this of each manifest's fingerprint.
    pub fn hash_normalization(&self, fingerprint: u64) -> u64 {
        if self.normalization.is_identity() {
            return fingerprint;
        }
        xxh3_64_with_seed(&serde_json::to_vec(&self.normalization).expect("options are JSON"), fingerprint)
    }

    /// Of the units and the normalisation together: the key for a cache of ids.
    pub fn fingerprint(&self) -> Option<u64> {
        self.units_fingerprint().map(|units| self.hash_normalization(units))
    }

    /// How a saved loader state names the units, if there are any.
    pub fn setting(&self) -> Option<serde_json::Value> {
        let name = |fingerprint| format!("{fingerprint:016x}").into();
        self.units.as_ref().map(|_| self.units_fingerprint().map_or("a function".into(), name))
    }

    /// The start and end ids: those given, else the tokenizer's.
    pub fn bos_eos(&self, bos: Option<i32>, eos: Option<i32>) -> Result<(i32, i32)> {
        let eos = eos.or_else(|| self.tokenizer()?.eos_id());
        let both = bos.or_else(|| self.tokenizer()?.bos_id()).or(eos).zip(eos);
        both.ok_or_else(|| {
            Error::usage("the tokenizer has no end-of-sentence symbol")
                .with_remedy(format!("pass {}", option("eos_id")))
        })
    }
}

/// The units of some [`Labels`], with one thread's caches.
///
/// It takes text that is [normalised](Labels::normalize) already, so one encoder serves all the
/// sources that were [resolved together](crate::Request::resolve_all).
pub struct LabelEncoder(Cutter);

enum Cutter {
    Tokenizer { encoder: Box<Encoder>, sampling: Option<Sampling>, unk_id: Option<i32> },
    Lexicon(Arc<WordLookup>),
    Function(Encode),
}

impl LabelEncoder {
    /// Appends the ids of `normalized`, and returns how many tokens or words were unknown. Without
    /// `rng`, no subwords are sampled. More ids than [`MAX_TOKENS`] are an error.
    pub fn encode(&mut self, normalized: &str, rng: Option<Rng>, ids: &mut Vec<i32>) -> Result<usize> {
        self.encode_between(normalized, Neighbours::default(), rng, ids)
    }

    /// As [`LabelEncoder::encode`], for text between two special tokens of a template.
    pub fn encode_between(
        &mut self,
        normalized: &str,
        neighbours: Neighbours,
        rng: Option<Rng>,
        ids: &mut Vec<i32>,
    ) -> Result<usize> {
        let start = ids.len();
        let unknown = self.push_ids(normalized, neighbours, rng, ids)?;
        if ids.len() - start > MAX_TOKENS {
            let message = format!(
                "its transcript has {} tokens, and a batch takes {MAX_TOKENS} a row",
                ids.len() - start
            );
            return Err(Error::limit(message).with_remedy("cut it into shorter utterances, or leave it out"));
        }
        Ok(unknown)
    }

    /// As [`LabelEncoder::encode`], for ids that are not to be padded, or have a budget of their own.
    pub fn encode_any_length(
        &mut self,
        normalized: &str,
        rng: Option<Rng>,
        ids: &mut Vec<i32>,
    ) -> Result<usize> {
        self.push_ids(normalized, Neighbours::default(), rng, ids)
    }

    fn push_ids(
        &mut self,
        normalized: &str,
        neighbours: Neighbours,
        rng: Option<Rng>,
        ids: &mut Vec<i32>,
    ) -> Result<usize> {
        match &mut self.0 {
            Cutter::Tokenizer { encoder, sampling, unk_id } => {
                let start = ids.len();
                match sampling.zip(rng) {
                    Some((sampling, mut rng)) => encoder.sample(normalized, sampling, &mut rng, ids)?,
                    None => encoder.encode_between(normalized, neighbours, ids)?,
                }
                Ok(unk_id.map_or(0, |unk_id| ids[start..].iter().filter(|&&id| id == unk_id).count()))
            }
            Cutter::Lexicon(lookup) => lookup.encode(normalized, ids),
            Cutter::Function(encode) => {
                ids.extend(encode(normalized)?);
                Ok(0)
            }
        }
    }

    /// Visits each character or word of `normalized` that the units lack. A function lacks none.
    pub fn each_unknown(&mut self, normalized: &str, visit: impl FnMut(&str)) {
        match &mut self.0 {
            Cutter::Tokenizer { encoder, .. } => encoder.each_unknown(normalized, visit),
            Cutter::Lexicon(lookup) => lookup.unknown_words(normalized).for_each(visit),
            Cutter::Function(_) => {}
        }
    }
}
