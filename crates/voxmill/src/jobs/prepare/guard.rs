//! What a new run of `prepare` may replace, and why not.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use voxmill_base::inputs::keep_apart;
use voxmill_base::{Error, Result, ResultExt, option, option_name};
use voxmill_corpus::{Dataset, Description, Staging, hash_file};

use super::PrepareOptions;
use super::inspect::REPORT;

/// Whether every file is as it was written.
pub fn is_intact(dataset: &Description, out: &Path) -> bool {
    dataset.files.keys().all(|name| dataset.is_unedited(name, out))
}

/// The hash of the manifest that is staged. The first release did not write the field `whole_file`,
/// so a manifest of its that differs only by that counts as the same.
pub fn manifest_hash(staging: &Staging) -> Result<String> {
    let path = staging.folder().join(Dataset::MANIFEST);
    let hash = hash_file(&path)?;
    let recorded = staging.previous().and_then(|previous| previous.files.get(Dataset::MANIFEST));
    let Some(recorded) = recorded.filter(|recorded| **recorded != hash) else { return Ok(hash) };
    let mut hasher = xxhash_rust::xxh3::Xxh3::new();
    for line in BufReader::new(File::open(&path).in_file(&path)?).split(b'\n') {
        let line = line.in_file(&path)?;
        match line.strip_suffix(br#", "whole_file": true}"#) {
            Some(rest) => [rest, b"}\n"],
            None => [&line[..], b"\n"],
        }
        .into_iter()
        .for_each(|part| hasher.update(part));
    }
    Ok(if format!("{:032x}", hasher.digest128()) == *recorded { recorded.clone() } else { hash })
}

/// Fails unless the file `name` may be replaced or removed in going from `old` to `new`.
pub fn permit(
    name: &str,
    old: Option<&Description>,
    new: &Description,
    out: &Path,
    options: &PrepareOptions,
) -> Result<()> {
    let elsewhere = || "prepare into another folder".to_owned();
    let path = out.join(name);
    keep_apart(&path, options.tokenizer.iter().chain(&options.table).chain(&options.lexicon))?;
    let is_description = name == Dataset::DESCRIPTION;
    let (cause, other_way) = match old.filter(|old| is_description || old.files.contains_key(name)) {
        _ if options.overwrite => return Ok(()),
        None => ("voxmill did not write this file", elsewhere()),
        Some(old) if old.options.get("pack").is_some() => ("this file is of a packed dataset", elsewhere()),
        // The description and the report only tell of the other files, which are judged themselves.
        Some(old) if is_description && old.normalization == new.normalization => return Ok(()),
        Some(_) if is_description => ("transcripts would be normalised differently", elsewhere()),
        Some(old) if !old.is_unedited(name, out) => ("this file has been edited", elsewhere()),
        Some(_) if name == REPORT => return Ok(()),
        Some(_) if name.starts_with(Dataset::LANG) => {
            ("it would change", format!("give the same {}", option_name("lexicon")))
        }
        Some(old)
            if ["tokens.txt", Dataset::TOKENIZER]
                .iter()
                .any(|it| old.files.get(*it) != new.files.get(*it)) =>
        {
            (
                "the tokenizer would change, and models trained with it would not fit",
                format!("keep it with {}", option("tokenizer")),
            )
        }
        Some(_) => ("the dataset that is there has other utterances", elsewhere()),
    };
    Err(Error::occupied(cause)
        .with_remedy(format!("pass {} to replace it, or {other_way}", option("overwrite").set(true)))
        .in_file(path))
}
