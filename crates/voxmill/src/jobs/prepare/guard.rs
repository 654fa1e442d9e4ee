//! What a new run of `prepare` may replace.

use std::path::Path;

use voxmill_base::inputs::keep_apart;
use voxmill_base::{Error, Result};
use voxmill_corpus::{Dataset, Description, hash_file};

use super::PrepareOptions;

/// Trained models depend on the ids in these.
const TABLES: [&str; 4] = [Dataset::TOKENIZER, "tokens.txt", "lang/words.txt", "lang/tokens.txt"];

/// Whether every file is as it was written.
pub fn is_intact(dataset: &Description, out: &Path) -> bool {
    dataset.files.iter().all(|(name, hash)| hash_file(&out.join(name)).is_ok_and(|now| now == *hash))
}

/// Fails if going from `old` to `new` would lose something that a rerun could not bring back.
pub fn check(
    old: Option<&Description>,
    new: &Description,
    out: &Path,
    options: &PrepareOptions,
) -> Result<()> {
    let written = |name: &str| old.and_then(|old| old.files.get(name));
    let is_packed = old.is_some_and(|old| old.options.get("pack").is_some());
    let dropped = TABLES.into_iter().filter(|name| written(name).is_some() && !new.files.contains_key(*name));
    for name in new.files.keys().map(String::as_str).chain(dropped) {
        let path = out.join(name);
        if !path.exists() {
            continue;
        }
        let now = hash_file(&path)?;
        if Some(&now) == new.files.get(name) {
            continue;
        }
        keep_apart(&path, options.tokenizer.iter().chain(&options.lexicon))?;
        let (cause, other_way) = match written(name) {
            _ if options.overwrite => continue,
            None => ("voxmill did not write this file", "prepare into another folder"),
            Some(hash) if *hash != now => ("this file has been edited", "prepare into another folder"),
            Some(_) if is_packed => ("this file is of a packed dataset", "prepare into another folder"),
            Some(_) if !TABLES.contains(&name) => continue,
            Some(_) if name.starts_with(Dataset::LANG) => ("its ids would change", "give the same --lexicon"),
            Some(_) => (
                "the tokenizer would change, and models trained with it would not fit",
                "keep it with --tokenizer",
            ),
        };
        return Err(Error::occupied(cause)
            .with_remedy(format!("pass --overwrite to replace it, or {other_way}"))
            .in_file(path));
    }
    Ok(())
}
