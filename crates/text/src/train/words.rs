//! Reads the training text down to its distinct words, with their counts.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use voxmill_base::random::Rng;
use voxmill_base::{Context, Error, Result, option, option_name, text_file};

use super::TrainOptions;
use super::specials::Specials;
use crate::counts::Counts;
use crate::model::normalizer::Normalizer;
use crate::model::proto::ModelType;
use crate::model::trie::Symbols;

/// Stands where the text had a special piece. No piece can hold it.
pub const GAP: char = '\0';

/// Normalised words, each with the space that pieces attach to it.
pub struct Words {
    pub counts: Vec<(Box<str>, u64)>,
    /// How many lines they came from.
    pub lines: u64,
}

struct Reader<'a> {
    options: &'a TrainOptions,
    context: &'a Context,
    normalizer: Normalizer,
    specials: Symbols,
    lines: AtomicU64,
    too_long: AtomicU64,
}

/// `open` gives the text as blocks of whole lines. It is called again only to draw a sample.
pub fn read<Blocks>(
    open: impl Fn() -> Blocks,
    options: &TrainOptions,
    specials: &Specials,
    context: &Context,
) -> Result<Words>
where
    Blocks: Iterator<Item = Result<String>> + Send,
{
    let space_is_suffix = options.treat_whitespace_as_suffix;
    let normalizer = Normalizer::new(&options.normalizer_spec(), space_is_suffix, Symbols::new([""; 0]))?;
    let specials =
        Symbols::new(specials.values().map(|(piece, _)| String::from_iter(normalizer.unspell(piece))));
    let reader = Reader { options, context, normalizer, specials, lines: 0.into(), too_long: 0.into() };
    let counts =
        if options.input_sentence_size == 0 { reader.count(open())? } else { reader.count_some(open)? };

    let (lines, too_long, limit) =
        (reader.lines.into_inner(), reader.too_long.into_inner(), options.max_sentence_length);
    let skipped =
        format!("skipped {too_long} line{} of over {limit} bytes", if too_long == 1 { "" } else { "s" });
    let counts = counts.into_vec();
    if counts.iter().all(|(word, _)| word.trim_matches([' ', GAP]).is_empty()) {
        return Err(match too_long {
            0 => Error::malformed("the training text is empty"),
            _ => Error::malformed(format!("no training text is left: {skipped}"))
                .with_remedy(format!("raise {}", option_name("max_sentence_length"))),
        });
    } else if too_long > 0 {
        context.note(format!(
            "{skipped}; raise {} to learn from longer ones",
            option_name("max_sentence_length")
        ));
    }
    Ok(Words { counts, lines })
}

impl Reader<'_> {
    fn is_usable(&self, line: &str) -> bool {
        let too_long = line.len() > self.options.max_sentence_length as usize;
        if too_long {
            self.too_long.fetch_add(1, Relaxed);
        }
        !too_long && !line.is_empty()
    }

    fn count(&self, blocks: impl Iterator<Item = Result<String>> + Send) -> Result<Counts> {
        self.context.begin("reading lines", None);
        self.lines.store(0, Relaxed);
        Counts::gather(blocks, self.context, |block, counts| {
            let (mut normalized, mut lines) = (String::new(), 0);
            for line in text_file::lines(&block).filter(|line| self.is_usable(line)) {
                self.normalizer.normalize(line, &mut normalized);
                self.blank_out_specials(&mut normalized);
                self.count_words(&normalized, counts);
                lines += 1;
            }
            self.lines.fetch_add(lines, Relaxed);
            self.context.advance(lines)
        })
    }

    /// Counts `input_sentence_size` lines. Recipes set a limit that is seldom reached, so the first
    /// pass hopes to take all; a second draws the sample, since holding it would take its size.
    fn count_some<Blocks: Iterator<Item = Result<String>> + Send>(
        &self,
        open: impl Fn() -> Blocks,
    ) -> Result<Counts> {
        let (limit, mut total) = (self.options.input_sentence_size, 0);
        let first = self.count(self.select(open(), || {
            total += 1;
            total <= limit
        }))?;
        if total <= limit {
            return Ok(first);
        }
        let how = if self.options.shuffle_input_sentence { "a random" } else { "the first" };
        self.context.note(format!(
            "learning from {how} {limit} of {total} lines, as {} asks",
            option_name("input_sentence_size")
        ));
        if !self.options.shuffle_input_sentence {
            return Ok(first);
        }
        drop(first);
        self.too_long.store(0, Relaxed);
        let (mut rng, mut wanted, mut left) = (Rng::new(&[]), limit, total);
        let sample = self.count(self.select(open(), || {
            let chosen = rng.below(left) < wanted;
            (wanted, left) = (wanted - u64::from(chosen), left.saturating_sub(1));
            chosen
        }))?;
        if left > 0 {
            return Err(Error::unsupported(
                "drawing a sample reads the text twice, and the second time it was shorter",
            )
            .with_remedy(format!(
                "save it to a file, or pass {}",
                option("shuffle_input_sentence").set(false)
            )));
        }
        Ok(sample)
    }

    /// The usable lines that `choose`, asked once for each in order, takes.
    fn select(
        &self,
        blocks: impl Iterator<Item = Result<String>> + Send,
        mut choose: impl FnMut() -> bool + Send,
    ) -> impl Iterator<Item = Result<String>> + Send {
        blocks.map(move |block| {
            let block = block?;
            let mut chosen = String::with_capacity(block.len());
            chosen.extend(
                text_file::lines(&block)
                    .filter(|line| self.is_usable(line) && choose())
                    .flat_map(|line| [line, "\n"]),
            );
            Ok(chosen)
        })
    }

    fn blank_out_specials(&self, line: &mut String) {
        let Some(first) = line.bytes().position(|byte| self.specials.may_start_with(byte)) else { return };
        let tail = line.split_off(first);
        let mut rest = tail.as_str();
        while let Some(character) = rest.chars().next() {
            let special = self.specials.prefix(rest);
            line.push(if special.is_some() { GAP } else { character });
            rest = &rest[special.map_or(character.len_utf8(), str::len)..];
        }
    }

    fn count_words(&self, line: &str, counts: &mut Counts) {
        let (options, bytes, mut start) = (self.options, line.as_bytes(), 0);
        let whole_words = options.model_type == ModelType::Word;
        let space_is_suffix = options.treat_whitespace_as_suffix && !whole_words;
        let keeps_runs = options.allow_whitespace_only_pieces && !whole_words;
        if options.split_by_whitespace || whole_words {
            for space in memchr::memchr_iter(b' ', bytes) {
                let cut = space + usize::from(space_is_suffix);
                if cut > 0 && !(keeps_runs && bytes[cut - 1] == b' ' && bytes.get(cut) == Some(&b' ')) {
                    counts.add(&line[start..cut]);
                    start = cut;
                }
            }
        }
        if start < line.len() {
            counts.add(&line[start..]);
        }
    }
}
