//! Finds the tokenizer among a checkpoint's files, and gathers it into one document.

use std::path::Path;

use serde_json::{Value, json};
use voxmill_base::{Error, Result, ResultExt, text_file};

use super::config::Config;
pub use super::config::read_json;
use super::{CHARACTERS, is_document};

const PIPELINE: &str = "tokenizer.json";
const VOCAB: &str = "vocab.json";
const MERGES: &str = "merges.txt";
/// The files that make a `vocab.json` beside them a checkpoint's, and not a plain token table.
const COMPANIONS: [&str; 4] =
    ["tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", MERGES];
/// The families whose `vocab.json` and `merges.txt` are GPT-2's kind of BPE, with no other step.
const BYTE_LEVEL: [&str; 4] = ["whisper", "gpt2", "roberta", "bart"];
/// The families whose `vocab.json` is one of characters.
const CTC: [&str; 12] = [
    "wav2vec2ctc",
    "wav2vec2",
    "wav2vec2-bert",
    "wav2vec2-conformer",
    "hubert",
    "wavlm",
    "data2vec-audio",
    "unispeech",
    "unispeech-sat",
    "sew",
    "sew-d",
    "mctct",
];

/// Whether `path` is a checkpoint's `vocab.json`.
pub fn is_vocab(path: &Path) -> bool {
    path.ends_with(VOCAB) && COMPANIONS.iter().any(|name| path.with_file_name(name).exists())
}

/// The document of a `tokenizer.json` that was read from `path`. Under that name, the files beside it count too.
pub fn with_companions(document: Value, path: &Path) -> Result<Value> {
    match path.parent().filter(|_| path.ends_with(PIPELINE) && document[CHARACTERS].is_null()) {
        Some(folder) => complete_pipeline(document, Config::read(folder)?),
        None => Ok(document),
    }
}

/// The document of the tokenizer in `folder`. `target_lang` picks among MMS's vocabularies.
pub fn read(folder: &Path, target_lang: Option<&str>) -> Result<Value> {
    let (config, has) = (Config::read(folder)?, |name| folder.join(name).exists());
    let is_among = |families: &[&str]| config.family.as_deref().is_some_and(|name| families.contains(&name));
    let is_ctc = is_among(&CTC) || (config.family.is_none() && !has(MERGES) && !has(PIPELINE));
    if has(VOCAB) && is_ctc {
        characters(&folder.join(VOCAB), config, target_lang)
    } else if has(PIPELINE) {
        let path = folder.join(PIPELINE);
        complete_pipeline(read_json(&path)?, config).in_file(path)
    } else if has(VOCAB) && has(MERGES) && is_among(&BYTE_LEVEL) {
        byte_level(folder, config)
    } else if has(VOCAB) {
        let family = config
            .family
            .map_or("a BPE model of no named class".into(), |name| format!("a {name} tokenizer"));
        Err(Error::unsupported(format!("{VOCAB} belongs to {family}, and does not say how text is cut"))
            .with_remedy(format!(
                "save it as a {PIPELINE} with transformers, or give the loader a function that encodes text"
            )))
    } else {
        Err(Error::lookup(format!("it has neither {PIPELINE} nor {VOCAB}")).with_remedy(
            "save the tokenizer with transformers 5, which writes one; for SentencePiece's own ids, name the model's file",
        ))
    }
}

/// The pieces of a list of pieces with scores, or of an object from piece to id.
fn entries(vocab: &Value) -> Vec<(String, i32)> {
    let listed = vocab.as_array().into_iter().flatten().zip(0..);
    let listed = listed.filter_map(|(entry, id)| Some((entry[0].as_str()?.to_owned(), id)));
    let mapped = vocab.as_object().into_iter().flatten();
    listed
        .chain(mapped.filter_map(|(piece, id)| Some((piece.clone(), id.as_i64()?.try_into().ok()?))))
        .collect()
}

fn complete_pipeline(mut document: Value, mut config: Config) -> Result<Value> {
    if !is_document(&document) {
        return Err(Error::malformed("it has no model with a vocab"));
    }
    if document[CHARACTERS].is_object() {
        return Ok(document);
    }
    if matches!(config.family.as_deref(), Some("whisper" | "gpt2")) {
        config.default_roles(&["bos_token", "eos_token", "unk_token"].map(|role| (role, "<|endoftext|>")));
    }
    // transformers lets this setting override the file's.
    if document["pre_tokenizer"]["type"] == "ByteLevel" && config.settings["add_prefix_space"].is_boolean() {
        document["pre_tokenizer"]["add_prefix_space"] = config.settings["add_prefix_space"].clone();
    }
    let vocab = entries(&document["model"]["vocab"]);
    config.complete(&mut document, &vocab).map(|()| document)
}

/// What transformers 4 saved of its Python tokenizers, such as `WhisperTokenizer`.
fn byte_level(folder: &Path, mut config: Config) -> Result<Value> {
    let merges = text_file::read(folder.join(MERGES), None)?;
    let merges: Vec<_> =
        merges.lines().filter(|line| !line.is_empty() && !line.starts_with("#version")).collect();
    let bytes =
        json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true});
    let model = json!({"type": "BPE", "vocab": read_json(&folder.join(VOCAB))?, "merges": merges});
    let document = json!({"version": "1.0", "pre_tokenizer": bytes, "decoder": bytes, "model": model});
    if matches!(config.family.as_deref(), Some("roberta" | "bart")) {
        config.default_roles(&SENTENCE_ROLES);
        config.default_roles(&[("mask_token", "<mask>")]);
    }
    complete_pipeline(document, config)
}

/// The special tokens of the tokenizers that come from fairseq.
const SENTENCE_ROLES: [(&str, &str); 4] =
    [("bos_token", "<s>"), ("eos_token", "</s>"), ("unk_token", "<unk>"), ("pad_token", "<pad>")];

fn characters(path: &Path, mut config: Config, target_lang: Option<&str>) -> Result<Value> {
    let mut vocab = read_json(path)?;
    let Some(keys) = vocab.as_object() else {
        return Err(Error::malformed("it is not an object from token to id").in_file(path));
    };
    if keys.values().any(Value::is_object) {
        let language = target_lang.or(config.settings["target_lang"].as_str());
        let Some(chosen) = language.and_then(|language| keys.get(language)).filter(|it| it.is_object())
        else {
            let some = keys.keys().take(5).map(String::as_str).collect::<Vec<_>>().join(", ");
            let fault =
                language.map_or("none is chosen".into(), |language| format!("{language:?} is not one"));
            return Err(Error::lookup(format!(
                "it has vocabularies for languages such as {some}, and {fault}"
            ))
            .with_remedy("set target_lang in tokenizer_config.json, or pass the transformers tokenizer")
            .in_file(path));
        };
        vocab = chosen.clone();
    }
    config.default_roles(&SENTENCE_ROLES);
    let listed = entries(&vocab);
    let mut document = json!({CHARACTERS: vocab, "do_lower_case": config.settings["do_lower_case"] == true});
    config.complete(&mut document, &listed).map(|()| document)
}
