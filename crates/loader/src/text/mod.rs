//! Batches of lines for language models.

mod index;

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use voxmill_base::{Context, Error, Ragged, Result};
use voxmill_corpus::{AnySource, Manifest, ReadOptions};
use voxmill_labels::{Labels, Request, Units};

use self::index::TokenIndex;
use crate::plan::{Budget, Draws, Item, Mix, Recipe, Size, Sizes, WINDOW};
use crate::run::{settings, timed};
use crate::selection::SplitChoice;
use crate::tokens::hex;
use crate::{Batcher, Epochs, Hooks, Padded, Stats};

/// Shuffled, bucketed and padded batches of lines, under a budget of tokens.
pub type TextLoader = Epochs<Text>;

/// Where lines come from.
#[derive(Clone, Debug)]
pub enum TextSource {
    /// A text file, gzipped or not. Every line counts, blank or not.
    File(PathBuf),
    /// The transcripts of a speech source.
    Transcripts(Manifest),
}

impl TextSource {
    /// A folder, or a file named like a manifest, is a speech source; any other file is text.
    pub fn open(source: impl Into<AnySource>, options: &ReadOptions, context: &Context) -> Result<Self> {
        match source.into() {
            AnySource::Path(path) if !options.names_a_source(&path) => Ok(Self::File(path)),
            source => Manifest::read(source, options, context).map(Self::Transcripts),
        }
    }

    fn manifest(&self) -> Option<&Manifest> {
        if let Self::Transcripts(manifest) = self { Some(manifest) } else { None }
    }
}

/// The options of a [`TextLoader`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TextLoaderOptions {
    /// The splits of a speech source to load, by name or pattern.
    pub split: Vec<String>,
    /// Each source's share of an epoch's lines; by size if absent.
    pub weights: Option<Vec<f64>>,
    /// The encoding of text files, if not UTF-8 or marked UTF-16.
    pub encoding: Option<String>,
    /// The start symbol, if not the tokenizer's or else the end symbol.
    pub bos_id: Option<i32>,
    /// The end symbol, if not the tokenizer's.
    pub eos_id: Option<i32>,
    /// The most that batch size times the longest input may be.
    pub max_tokens: u64,
    /// The most lines in a batch.
    pub max_utterances: Option<u64>,
    /// Count `n` tokens as `n + n * n / quadratic_tokens` against the budget.
    pub quadratic_tokens: Option<u64>,
    /// Shuffle, and batch lines of like length; otherwise keep their order.
    pub shuffle: bool,
    /// Leave out what cannot fill an epoch's last step on every rank.
    pub drop_last: bool,
    /// The seed of the shuffle.
    pub seed: u64,
}

impl Default for TextLoaderOptions {
    fn default() -> Self {
        Self {
            split: Vec::new(),
            weights: None,
            encoding: None,
            bos_id: None,
            eos_id: None,
            max_tokens: 8192,
            max_utterances: None,
            quadratic_tokens: None,
            shuffle: true,
            drop_last: false,
            seed: 0,
        }
    }
}

/// Lines, padded with zeros. It has none if a rank had nothing left.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TextBatch {
    /// Each line's index in its file, from 0, or its utterance's id.
    pub ids: Vec<Value>,
    /// Which of the loader's sources each is from.
    pub sources: Vec<i64>,
    /// The start symbol, then the line's ids.
    pub inputs: Padded,
    /// The line's ids, then the end symbol.
    pub targets: Padded,
}

/// Everything that batches of lines are made from.
pub struct Text {
    options: TextLoaderOptions,
    sources: Vec<(TextSource, TokenIndex)>,
    tokenizer: Value,
    unk_id: Option<i32>,
    bos_eos: (i32, i32),
}

impl TextLoader {
    /// Encodes each source, or finds it encoded already. The tokenizer is one of `hooks`, else that
    /// of the prepared datasets.
    pub fn new(
        sources: Vec<TextSource>,
        options: &TextLoaderOptions,
        hooks: Hooks,
        context: &Context,
    ) -> Result<Self> {
        let limits = [Some(options.max_tokens), options.max_utterances, options.quadratic_tokens];
        if sources.is_empty() || limits.contains(&Some(0)) || hooks.transform.is_some() {
            return Err(Error::usage(
                "a text loader takes at least one source, positive budgets and no transform",
            ));
        }
        let units = hooks.tokenizer.map(Units::Tokenizer).or(hooks.encode.map(Units::Function));
        let labels =
            Request { units, ..Request::default() }.resolve_all(sources.iter().map(TextSource::manifest))?;
        let tokenizer = labels[0].setting().ok_or_else(|| Error::usage("a text loader needs a tokenizer"))?;
        let unk_id = labels[0].tokenizer().and_then(|tokenizer| tokenizer.unk_id());
        let (bos_eos, several) = (labels[0].bos_eos(options.bos_id, options.eos_id)?, sources.len() > 1);
        let budget = Budget {
            padded_len: options.max_tokens,
            padded_tokens: u64::MAX,
            items: options.max_utterances.unwrap_or(u64::MAX),
            quadratic_len: options.quadratic_tokens,
        };
        let mut splits = SplitChoice::new(&options.split, sources.len());
        let mut largest = Size::default();
        let index = |(source, labels): (TextSource, Labels)| {
            let (index, source) = match source {
                TextSource::File(path) if !options.split.is_empty() && !several => {
                    return Err(Error::usage("a text file has no splits").in_file(path));
                }
                TextSource::File(ref path) => {
                    (TokenIndex::of_file(path, options.encoding.as_deref(), &labels, context)?, source)
                }
                TextSource::Transcripts(manifest) => {
                    let manifest = splits.select(manifest, context)?;
                    (TokenIndex::of_manifest(&manifest, &labels, context)?, TextSource::Transcripts(manifest))
                }
            };
            largest = largest.max(check_lengths(&source, &index, &budget)?);
            Ok((source, index))
        };
        let sources = sources.into_iter().zip(labels).map(index).collect::<Result<Vec<_>>>()?;
        let mix = Mix::new(
            sources.iter().map(|(_, index)| index.len() as u64).collect(),
            options.weights.as_deref(),
        )?;
        let recipe = Recipe {
            mix,
            budget,
            largest,
            joining: None,
            sizes_vary: false,
            seed: options.seed,
            shuffle: options.shuffle,
            drop_last: options.drop_last,
            run: 1,
            window: WINDOW,
        };
        let text = Text { options: options.clone(), sources, tokenizer, unk_id, bos_eos };
        Ok(Self::from_parts(text, recipe, 0, context))
    }
}

fn size_of_line(index: &TokenIndex, line: usize) -> Size {
    Size { len: u32::try_from(index.count(line) + 1).unwrap_or(u32::MAX), tokens: 0 }
}

/// Refuses lines that no batch can hold. Returns the size of the longest.
fn check_lengths(source: &TextSource, index: &TokenIndex, budget: &Budget) -> Result<Size> {
    let largest = (0..index.len()).map(|line| size_of_line(index, line)).fold(Size::default(), Size::max);
    let mut over = (0..index.len()).filter(|&line| !budget.holds(1, size_of_line(index, line)));
    let error = |line: usize, more: usize| {
        let (len, most) = (size_of_line(index, line).len, budget.padded_len);
        Error::limit(format!(
            "makes an input of {len} tokens, too many for a budget of {most} (and {more} more do)"
        ))
        .with_remedy("raise max_tokens, or split long lines")
    };
    match (source, if budget.holds(1, largest) { None } else { over.next() }) {
        (TextSource::File(path), _) if index.len() == 0 => {
            Err(Error::malformed("holds no lines").in_file(path))
        }
        (TextSource::File(path), Some(line)) => {
            Err(error(line, over.count()).at_line(line as u64 + 1).in_file(path))
        }
        (TextSource::Transcripts(manifest), Some(row)) => Err(manifest.locate(row, error(row, over.count()))),
        (_, None) => Ok(largest),
    }
}

impl Sizes for Text {
    fn size(&self, item: Item, _: &Draws) -> Size {
        size_of_line(&self.sources[item.source as usize].1, item.row as usize)
    }
}

impl Batcher for Text {
    type Batch = TextBatch;
    type Worker = ();

    fn worker(&self) -> Result<()> {
        Ok(())
    }

    fn make(&self, (): &mut (), rows: &Ragged<Item>, _: &Draws, stats: &mut Stats) -> Result<TextBatch> {
        let items = rows.values();
        let (mut lines, mut ids) = (Ragged::default(), Vec::with_capacity(items.len()));
        timed(&mut stats.seconds.read, || {
            for item in items {
                let ((source, index), line) = (&self.sources[item.source as usize], item.row as usize);
                lines.push_with(|ids| index.read(line, ids));
                ids.push(source.manifest().map_or(line.into(), |manifest| manifest.id(line).into()));
            }
        });
        let (inputs, targets) = timed(&mut stats.seconds.tokens, || Padded::shifted(&lines, self.bos_eos));
        stats.utterances = items.len() as u64;
        stats.unknown_tokens =
            self.unk_id.map_or(0, |unk_id| lines.values().iter().filter(|&&id| id == unk_id).count() as u64);
        stats.positions = ((lines.values().len() + lines.len()) as u64, inputs.values.len() as u64);
        Ok(TextBatch { ids, sources: items.iter().map(|item| item.source.into()).collect(), inputs, targets })
    }

    fn settings(&self) -> Map<String, Value> {
        let data = self.sources.iter().map(|(_, index)| hex(index.fingerprint())).collect();
        let replaced = [
            ("data", Some(data)),
            ("tokenizer", Some(self.tokenizer.clone())),
            ("drop_last", self.options.drop_last.then_some(true.into())),
            ("split", None),
            ("encoding", None),
        ];
        settings(&self.options, replaced)
    }
}
