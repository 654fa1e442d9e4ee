//! Trains SentencePiece models. Text is first reduced to its distinct words, so memory follows
//! their number, and the same text gives the same model on any number of threads.

mod alphabet;
mod bpe;
mod options;
mod runs;
mod seeds;
mod specials;
mod unigram;
mod words;

use std::path::Path;

use prost::Message;
use voxmill_base::text_file::{Block, TextReader};
use voxmill_base::{Context, Error, Result, option, option_name};

use self::alphabet::Alphabet;
pub use self::options::{NormalizationRule, TrainOptions};
use self::runs::Runs;
use self::specials::Specials;
use self::words::Words;
use crate::Tokenizer;
use crate::model::MAX_PIECE_BYTES;
use crate::model::proto::{Kind, ModelProto, ModelType, Piece};

/// About how much text a thread takes at a time.
const BLOCK_BYTES: usize = 1 << 16;
/// How many pieces are learnt only to tell a user who asked for too few how many there could be.
const PROBED_PIECES: usize = 50_000;

/// Text that has been read, and can be learnt from.
pub struct Trainer<'a> {
    options: &'a TrainOptions,
    context: &'a Context,
    specials: Specials,
    words: Words,
    alphabet: Alphabet<'a>,
}

impl<'a> Trainer<'a> {
    /// Reads sentences. A line break in one starts another.
    pub fn from_lines<Lines>(lines: Lines, options: &'a TrainOptions, context: &'a Context) -> Result<Self>
    where
        Lines: Iterator<Item: AsRef<str>> + Clone + Send,
    {
        Self::from_blocks(|| line_blocks(lines.clone()), options, context)
    }

    /// Reads text files, gzipped or not, with a sentence on each line.
    pub fn from_files(
        paths: &[impl AsRef<Path> + Sync],
        encoding: Option<&str>,
        options: &'a TrainOptions,
        context: &'a Context,
    ) -> Result<Self> {
        let open = || {
            paths.iter().flat_map(|path| file_blocks(path.as_ref(), encoding)).map(|block| Ok(block?.text))
        };
        Self::from_blocks(open, options, context)
    }

    /// Reads blocks of whole lines. `open` is called a second time only to draw a sample.
    pub fn from_blocks<Blocks>(
        open: impl Fn() -> Blocks,
        options: &'a TrainOptions,
        context: &'a Context,
    ) -> Result<Self>
    where
        Blocks: Iterator<Item = Result<String>> + Send,
    {
        options.check()?;
        let specials = specials::specials(options)?;
        let words = words::read(open, options, &specials, context)?;
        Ok(Self { alphabet: Alphabet::new(&words, &specials, options), options, context, specials, words })
    }

    /// A model of the size that the options ask for. If there is none, the error gives the
    /// feasible range. A char model needs only room for its characters.
    pub fn train(&self) -> Result<Tokenizer> {
        let (options, size) = (self.options, self.options.vocab_size as usize);
        if options.use_all_vocab {
            return self.assemble(self.learn(usize::MAX)?);
        }
        let (smallest, probe) = (self.smallest(), self.smallest() + PROBED_PIECES);
        let pieces = self.learn(if size < smallest { probe } else { size })?;
        let reached = pieces.len() + self.specials.len();
        let may_fall_short = !options.hard_vocab_limit || options.model_type == ModelType::Char;
        if size >= smallest && (reached == size || may_fall_short) {
            return self.assemble(pieces);
        }
        let (fault, remedy) = match size < smallest {
            true => (
                "small for the characters and special pieces",
                format!(
                    "raise {}, or lower {}",
                    option_name("vocab_size"),
                    option_name("character_coverage")
                ),
            ),
            false => (
                "large",
                format!(
                    "lower {}, or pass {}",
                    option_name("vocab_size"),
                    option("hard_vocab_limit").set(false)
                ),
            ),
        };
        let largest = if reached == probe && size < smallest {
            format!("{reached} or more")
        } else {
            reached.to_string()
        };
        let range = format!("{} allow from {smallest} to {largest}", self.describe_text());
        Err(Error::limit(format!("a vocabulary of {size} pieces is too {fault}: {range}"))
            .with_remedy(remedy))
    }

    /// For a size that nobody chose: the nearest feasible model, with a note if its size differs.
    /// Char and word models take every character or word.
    pub fn train_nearest(&self) -> Result<Tokenizer> {
        if matches!(self.options.model_type, ModelType::Char | ModelType::Word) {
            return self.assemble(self.learn(usize::MAX)?);
        }
        let size = self.options.vocab_size as usize;
        let tokenizer = self.assemble(self.learn(size.max(self.smallest()))?)?;
        let (reached, text) = (tokenizer.vocab_size(), self.describe_text());
        if reached != size {
            let bound = if reached < size { "allow no more" } else { "need that many for their characters" };
            self.context.note(format!("the vocabulary has {reached} pieces, not {size}: {text} {bound}"));
        }
        Ok(tokenizer)
    }

    fn describe_text(&self) -> String {
        format!("{} lines with {} distinct words", self.words.lines, self.words.counts.len())
    }

    fn smallest(&self) -> usize {
        let needed =
            if self.options.model_type == ModelType::Word { 1 } else { self.alphabet.characters.len() };
        (self.specials.len() + needed).max(self.specials.keys().last().map_or(0, |id| id + 1))
    }

    /// The pieces and scores, in id order, of a model of `size` or, failing that, the largest.
    fn learn(&self, size: usize) -> Result<Vec<(String, f32)>> {
        let Self { options, context, words, alphabet, .. } = self;
        let size = size - self.specials.len();
        let longer = size.saturating_sub(alphabet.characters.len());
        let characters =
            alphabet.characters.iter().map(|&(character, count)| (String::from(character), count));
        let by_frequency = |counted: Vec<(String, u64)>, total: u64| {
            counted
                .into_iter()
                .map(|(piece, count)| (piece, (count.max(1) as f64 / total as f64).ln() as f32))
                .collect()
        };
        let mut pieces: Vec<(String, f32)> = match options.model_type {
            ModelType::Unigram => {
                unigram::learn(&Runs::new(words, alphabet)?, alphabet, longer, options, context)?
            }
            ModelType::Bpe => {
                let merged = bpe::learn(&Runs::new(words, alphabet)?, alphabet, longer, context)?;
                let pieces = merged.into_iter().chain(characters.map(|entry| entry.0));
                return Ok(pieces.enumerate().map(|(rank, piece)| (piece, -(rank as f32))).collect());
            }
            ModelType::Char => {
                by_frequency(characters.clone().collect(), characters.map(|entry| entry.1).sum())
            }
            ModelType::Word => {
                let is_covered = |word: &str| word.chars().all(|character| alphabet.letter(character) != 0);
                let spelt = |word: &str| String::from_iter(word.chars().map(alphabet::spell));
                let covered = words.counts.iter().filter(|(word, _)| is_covered(word));
                let pieces = covered.map(|(word, count)| (spelt(word), *count));
                let total = words.counts.iter().map(|entry| entry.1).sum();
                by_frequency(pieces.filter(|(piece, _)| piece.len() < MAX_PIECE_BYTES).collect(), total)
            }
        };
        pieces.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
        pieces.truncate(size);
        Ok(pieces)
    }

    fn assemble(&self, learnt: Vec<(String, f32)>) -> Result<Tokenizer> {
        let (size, mut learnt) = (learnt.len() + self.specials.len(), learnt.into_iter());
        if let Some((id, (piece, _))) = self.specials.range(size..).next() {
            return Err(Error::limit(format!(
                "{piece} is to have id {id}, but the text gives only {size} pieces"
            ))
            .with_remedy("give it a lower id"));
        }
        let piece = |id| match self.specials.get(&id) {
            Some((text, kind)) => {
                Some(Piece { text: text.clone(), score: Some(0.0), kind: Some(*kind as i32) })
            }
            None => learnt.next().map(|(text, score)| Piece {
                text,
                score: Some(score),
                kind: Some(Kind::Normal as i32),
            }),
        };
        let model = ModelProto {
            pieces: (0..size).map_while(piece).collect(),
            trainer: Some(self.options.trainer_spec(size)),
            normalizer: Some(self.options.normalizer_spec()),
            denormalizer: None,
        };
        Tokenizer::from_bytes(model.encode_to_vec())
    }
}

/// Lines joined into blocks, for [`Trainer::from_blocks`].
pub fn line_blocks(lines: impl Iterator<Item: AsRef<str>>) -> impl Iterator<Item = Result<String>> {
    let mut lines = lines.fuse();
    std::iter::from_fn(move || {
        let mut block = String::new();
        while block.len() < BLOCK_BYTES
            && let Some(line) = lines.next()
        {
            block.extend([line.as_ref(), "\n"]);
        }
        (!block.is_empty()).then_some(Ok(block))
    })
}

/// The blocks of a text file, or the failure to open it.
pub fn file_blocks(
    path: &Path,
    encoding: Option<&str>,
) -> impl Iterator<Item = Result<Block>> + Send + use<> {
    let (reader, failure) = match TextReader::open(path, encoding) {
        Ok(reader) => (Some(reader), None),
        Err(error) => (None, Some(Err(error))),
    };
    reader.into_iter().flatten().chain(failure)
}
