//! A dataset's tokenizer and lang directory.

use std::fs;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use voxmill_base::{Context, Error, Result, ResultExt, atomic, option, option_name};
use voxmill_corpus::{Dataset, Description, Manifest};
use voxmill_labels::Labels;
use voxmill_text::{ModelType, Tokenizer, TrainOptions, Trainer};

use super::{PrepareOptions, PrepareSettings};

const DEFAULT_VOCAB_SIZE: u32 = 500;

/// What a dataset's tokenizer cuts text into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    /// The likeliest sequence of independent pieces.
    Unigram,
    /// Byte-pair encoding: characters merge in a learnt order.
    Bpe,
    /// Whole words.
    Word,
    /// Single characters.
    Char,
    /// No tokenizer is trained.
    None,
}

impl From<ModelType> for Unit {
    fn from(model_type: ModelType) -> Self {
        match model_type {
            ModelType::Unigram => Self::Unigram,
            ModelType::Bpe => Self::Bpe,
            ModelType::Word => Self::Word,
            ModelType::Char => Self::Char,
        }
    }
}

/// The tokenizer that `options` name, if they name one and do not also ask for training.
pub fn given(options: &PrepareOptions) -> Result<Option<Tokenizer>> {
    let shapes_training = options.vocab_size.is_some() || options.train_split.is_some();
    match &options.tokenizer {
        Some(_) if options.unit.is_some() || options.vocab_size.is_some() => Err(Error::usage(format!(
            "{} and {} are for training, which {} replaces",
            option_name("unit"),
            option_name("vocab_size"),
            option_name("tokenizer")
        ))),
        Some(path) => Tokenizer::load_with_table(path, options.table.as_deref()).map(Some),
        None if options.table.is_some() => {
            Err(Error::usage(format!("{} numbers the pieces of a model", option_name("table")))
                .with_remedy(format!("name the model with {}", option("tokenizer"))))
        }
        None if options.unit == Some(Unit::None) && shapes_training => Err(Error::usage(format!(
            "{} and {} are for training, which {} turns off",
            option_name("vocab_size"),
            option_name("train_split"),
            option("unit").set("none")
        ))),
        None => Ok(None),
    }
}

/// Whether the dataset at `out` has this very tokenizer, with the same normalisation. Its file then
/// stays as it is, even if it is from before models held their normalisation.
pub fn is_in_dataset(
    tokenizer: &Tokenizer,
    dataset: Option<&Description>,
    settings: &PrepareSettings,
    out: &Path,
) -> bool {
    dataset.is_some_and(|dataset| dataset.normalization == json!(settings.normalization))
        && fs::read(out.join(Dataset::TOKENIZER)).is_ok_and(|bytes| bytes == tokenizer.as_bytes())
}

/// Trains the dataset's tokenizer, unless it is to have none.
pub fn train(
    manifest: &Manifest,
    settings: &PrepareSettings,
    context: &Context,
) -> Result<Option<Tokenizer>> {
    let (options, normalization) = (&settings.options, &settings.normalization);
    let model_type = match options.unit {
        Some(Unit::None) => return Ok(None),
        None if options.vocab_size.is_none() && !manifest.has_field("text") => {
            let fields = manifest.field_names().collect::<Vec<_>>().join(", ");
            context.note(format!(
                "the source has no transcripts, so the dataset has no tokenizer; if one of {fields} holds them, pass {}", option("columns").entry("text", "NAME")));
            return Ok(None);
        }
        None | Some(Unit::Bpe) => ModelType::Bpe,
        Some(Unit::Unigram) => ModelType::Unigram,
        Some(Unit::Word) => ModelType::Word,
        Some(Unit::Char) => ModelType::Char,
    };
    let training = match &options.train_split {
        Some(pattern) => manifest.select(manifest.rows_in_splits(&[pattern])?),
        None => manifest.training_rows().map_err(|error| {
            error.with_remedy(format!("say which the tokenizer learns from with {}", option("train_split")))
        })?,
    };
    let texts =
        (0..training.len()).filter_map(|row| training.text(row)).map(|text| normalization.apply(text));
    let train_options = TrainOptions::for_ctc(model_type, options.vocab_size.unwrap_or(DEFAULT_VOCAB_SIZE));
    let trainer = Trainer::from_lines(texts, &train_options, context).in_file(manifest.source())?;
    let tokenizer = if options.vocab_size.is_some() { trainer.train() } else { trainer.train_nearest() }?;
    let is_odd_space = |character: char| character != ' ' && character.is_whitespace();
    if let Some((_, token)) = tokenizer.vocabulary().find(|(_, token)| token.contains(is_odd_space)) {
        context.note(format!(
            "the token {token:?} holds a space of a special kind, which k2 cannot read in tokens.txt; {} makes all spaces plain", option("whitespace").set("collapse")));
    }
    tokenizer.with_normalization(normalization).map(Some)
}

/// Writes the tokenizer's files into `folder`, and the lang directory if there is a lexicon.
pub fn write(
    manifest: &Manifest,
    tokenizer: Option<&Tokenizer>,
    settings: &PrepareSettings,
    folder: &Path,
    context: &Context,
) -> Result<()> {
    if let Some(lexicon) = &settings.options.lexicon {
        let labels = Labels::new(None, settings.normalization.clone());
        let texts =
            (0..manifest.len()).filter_map(|row| manifest.text(row)).map(|text| labels.normalize(text));
        let (lang, counts) = (folder.join(Dataset::LANG), voxmill_lang::count_words(texts));
        let phones = settings.phones.or_encoding(settings.read.encoding.as_deref());
        voxmill_lang::build_phone(&lang, Some(lexicon), &counts, &phones, true, context)?;
        labels.store_normalization(&lang, true, context)?;
    }
    let Some(tokenizer) = tokenizer else { return Ok(()) };
    if tokenizer.table_unit().is_none() {
        tokenizer.save(folder.join(Dataset::TOKENIZER))?;
    }
    // A checkpoint's tokens may hold spaces and line breaks, which a table cannot.
    if tokenizer.is_pretrained() {
        return Ok(());
    }
    atomic::write(folder.join(Dataset::TOKENS), tokenizer.table_text())
}
