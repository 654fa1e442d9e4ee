//! Reads the labels that sources keep.

use std::path::Path;

use voxmill_base::{Error, Result, ResultExt, option, text_file};
use voxmill_corpus::StoredLabels;
use voxmill_text::{Normalization, SymbolTable, TableUnit, Tokenizer};

pub fn normalization(stored: &StoredLabels) -> Result<Normalization> {
    let parsed = serde_json::from_value::<Option<Normalization>>(stored.normalization.clone());
    parsed
        .map(Option::unwrap_or_default)
        .map_err(|error| Error::malformed(format!("its stored normalisation cannot be read: {error}")))
}

/// Each source's tokenizer. Those that there are must all give the same ids.
pub fn tokenizers(all: &[StoredLabels]) -> Result<Vec<Option<Tokenizer>>> {
    let mut first: Option<(&Path, Tokenizer)> = None;
    let mut tokenizers = Vec::new();
    for stored in all {
        let Some(path) = stored.tokenizer() else {
            tokenizers.push(None);
            continue;
        };
        // What the tokens suggest may change between releases; a dataset's ids must not.
        let tokenizer = match stored.is_word_table {
            true => Tokenizer::load_table(path, Some(TableUnit::Word)),
            false => Tokenizer::load(path),
        }?;
        if let Some(table) = stored.table.as_deref().filter(|table| *table != path && table.exists()) {
            require_same_ids(&tokenizer, table).in_file(path)?;
        }
        let (first_path, first) = first.get_or_insert((path, tokenizer.clone()));
        if tokenizer.fingerprint() != first.fingerprint() {
            return Err(Error::usage(format!("{} and {} differ", first_path.display(), path.display()))
                .with_remedy(format!("choose one with {}", option("tokenizer"))));
        }
        tokenizers.push(Some(tokenizer));
    }
    Ok(tokenizers)
}

/// Models are sized, and their output is read, by `tokens.txt`; so a tokenizer that was replaced
/// without it would give wrong labels. Disambiguation symbols after the pieces do no harm.
fn require_same_ids(tokenizer: &Tokenizer, table: &Path) -> Result<()> {
    let text = text_file::read(table, None)?;
    if text == tokenizer.table_text() {
        return Ok(());
    }
    let listed = SymbolTable::parse(&text).in_file(table)?;
    let moved = tokenizer.vocabulary().find(|&(id, piece)| listed.symbol(id) != Some(piece));
    let is_added = |&(id, token): &(i32, &str)| tokenizer.id_to_piece(id).is_err() && !token.starts_with('#');
    let Some((id, _)) = moved.or_else(|| listed.entries().into_iter().find(is_added)) else { return Ok(()) };
    let spell = |token: Option<&str>| token.map_or("nothing".into(), |token| format!("{token:?}"));
    Err(Error::malformed(format!(
        "it does not agree with {}: id {id} is {} here and {} there",
        table.display(),
        spell(tokenizer.id_to_piece(id).ok()),
        spell(listed.symbol(id))
    ))
    .with_remedy(format!(
        "put back the file that was replaced, or prepare the dataset again with {} and {}",
        option("tokenizer"),
        option("overwrite").set(true)
    )))
}
