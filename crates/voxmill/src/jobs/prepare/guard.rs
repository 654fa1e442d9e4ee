//! What a new run of `prepare` may replace, and why not.

use std::path::Path;

use voxmill_base::inputs::keep_apart;
use voxmill_base::{Error, Result};
use voxmill_corpus::{Dataset, Description};

use super::PrepareOptions;
use super::inspect::REPORT;

/// Whether every file is as it was written.
pub fn is_intact(dataset: &Description, out: &Path) -> bool {
    dataset.files.keys().all(|name| dataset.is_unedited(name, out))
}

/// Fails unless the file `name` may be replaced or removed in going from `old` to `new`.
pub fn permit(
    name: &str,
    old: Option<&Description>,
    new: &Description,
    out: &Path,
    options: &PrepareOptions,
) -> Result<()> {
    const ELSEWHERE: &str = "prepare into another folder";
    let path = out.join(name);
    keep_apart(&path, options.tokenizer.iter().chain(&options.table).chain(&options.lexicon))?;
    let is_description = name == Dataset::DESCRIPTION;
    let (cause, other_way) = match old.filter(|old| is_description || old.files.contains_key(name)) {
        _ if options.overwrite => return Ok(()),
        None => ("voxmill did not write this file", ELSEWHERE),
        Some(old) if old.options.get("pack").is_some() => ("this file is of a packed dataset", ELSEWHERE),
        // The description and the report only tell of the other files, which are judged themselves.
        Some(old) if is_description && old.normalization == new.normalization => return Ok(()),
        Some(_) if is_description => ("transcripts would be normalised differently", ELSEWHERE),
        Some(old) if !old.is_unedited(name, out) => ("this file has been edited", ELSEWHERE),
        Some(_) if name == REPORT => return Ok(()),
        Some(_) if name.starts_with(Dataset::LANG) => ("it would change", "give the same --lexicon"),
        Some(old)
            if ["tokens.txt", Dataset::TOKENIZER]
                .iter()
                .any(|it| old.files.get(*it) != new.files.get(*it)) =>
        {
            (
                "the tokenizer would change, and models trained with it would not fit",
                "keep it with --tokenizer",
            )
        }
        Some(_) => ("the dataset that is there has other utterances", ELSEWHERE),
    };
    Err(Error::occupied(cause)
        .with_remedy(format!("pass --overwrite to replace it, or {other_way}"))
        .in_file(path))
}
