//! A dataset's tokenizer and lang directory.

use std::path::Path;

use voxmill_base::{Context, Result, ResultExt, atomic};
use voxmill_corpus::{Dataset, Manifest};
use voxmill_text::{ModelType, Tokenizer, TrainOptions, Trainer};

use super::PrepareSettings;

const DEFAULT_VOCAB_SIZE: u32 = 500;

/// Writes them into `folder`, and returns the tokenizer: `given`, or one trained now.
pub fn write(
    manifest: &Manifest,
    given: Option<Tokenizer>,
    settings: &PrepareSettings,
    folder: &Path,
    context: &Context,
) -> Result<Option<Tokenizer>> {
    let (options, normalization) = (&settings.options, &settings.normalization);
    if let Some(lexicon) = &options.lexicon {
        let texts =
            (0..manifest.len()).filter_map(|row| manifest.text(row)).map(|text| normalization.apply(text));
        let (lang, counts) = (folder.join(Dataset::LANG), voxmill_lang::count_words(texts));
        voxmill_lang::build_phone(&lang, Some(lexicon), &counts, &settings.phones, true, context)?;
    }
    let asked = options.unit.is_some() || options.vocab_size.is_some();
    let tokenizer = match given {
        Some(tokenizer) => tokenizer,
        None if !asked && !manifest.has_field("text") => {
            let fields = manifest.field_names().collect::<Vec<_>>().join(", ");
            context.note(format!(
                "the source has no transcripts, so the dataset has no tokenizer; if one of {fields} holds them, pass --column text=NAME"
            ));
            return Ok(None);
        }
        None => {
            let training = match &options.train_split {
                Some(pattern) => manifest.select(manifest.rows_in_splits(&[pattern])?),
                None => manifest.training_rows().map_err(|error| {
                    error.with_remedy("say which the tokenizer learns from with --train-split")
                })?,
            };
            let texts = (0..training.len())
                .filter_map(|row| training.text(row))
                .map(|text| normalization.apply(text));
            let size = options.vocab_size.unwrap_or(DEFAULT_VOCAB_SIZE);
            let train_options = TrainOptions::for_ctc(options.unit.unwrap_or(ModelType::Bpe), size);
            let trainer = Trainer::from_lines(texts, &train_options, context).in_file(manifest.source())?;
            if options.vocab_size.is_some() { trainer.train() } else { trainer.train_nearest() }?
        }
    };
    if tokenizer.table_unit().is_none() {
        tokenizer.save(folder.join(Dataset::TOKENIZER))?;
    }
    let lines = tokenizer.vocabulary().map(|(id, token)| format!("{token} {id}\n"));
    atomic::write(folder.join("tokens.txt"), lines.collect::<String>())?;
    Ok(Some(tokenizer))
}
