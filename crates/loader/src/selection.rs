//! What a loader takes from its sources: splits, and a prepared dataset's way with text.

use voxmill_base::{Error, Result};
use voxmill_corpus::{Manifest, NO_SPLIT};
use voxmill_text::{Normalization, Tokenizer};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The rows of `manifest` in `splits`. With none named there must be only one to choose, so that
/// nobody trains on test data by accident.
///
/// Among `several` sources, one that has no splits is taken whole.
pub fn select_splits(manifest: Manifest, splits: &[String], several: bool) -> Result<Manifest> {
    let names = manifest.split_names();
    let selected = if splits.is_empty() || (several && names.is_empty()) {
        let codes = if names.is_empty() { &[] } else { manifest.split_codes() };
        if codes.iter().any(|&code| code != codes[0]) {
            let used =
                (0..names.len()).filter(|&code| codes.contains(&(code as u16))).map(|code| names[code]);
            let listed: Vec<_> =
                used.chain(codes.contains(&NO_SPLIT).then_some("rows with no split")).collect();
            return Err(Error::usage(format!("has several splits: {}", listed.join(", ")))
                .with_remedy("choose with --split, which takes patterns such as \"train*\"")
                .in_file(manifest.source()));
        }
        manifest
    } else {
        manifest.select(manifest.rows_in_splits(splits)?)
    };
    if selected.is_empty() {
        return Err(Error::malformed("holds no utterances").in_file(selected.source()));
    }
    Ok(selected)
}

/// The tokenizer of the prepared datasets among `manifests`, which must all have the same.
pub fn shared_tokenizer<'a>(manifests: impl Iterator<Item = &'a Manifest>) -> Result<Option<Tokenizer>> {
    let paths: Vec<_> = manifests.filter_map(|manifest| manifest.dataset()?.tokenizer_path()).collect();
    let tokenizers = paths.iter().map(Tokenizer::load).collect::<Result<Vec<_>>>()?;
    if let Some(other) =
        tokenizers.iter().position(|other| other.fingerprint() != tokenizers[0].fingerprint())
    {
        return Err(Error::usage(format!("{} and {} differ", paths[0].display(), paths[other].display()))
            .with_remedy("choose one with --tokenizer"));
    }
    Ok(tokenizers.into_iter().next())
}

/// `fingerprint`, changed by any normalisation that does something.
pub fn hash_normalization(normalization: &Normalization, fingerprint: u64) -> u64 {
    if normalization.is_identity() {
        return fingerprint;
    }
    xxh3_64_with_seed(&serde_json::to_vec(normalization).expect("options are JSON"), fingerprint)
}
