//! A `tokenizer.json`, run by the `tokenizers` crate.
//!
//! The library finds special tokens wherever text spells them, and even when told not to, a unigram
//! model still has them among its pieces. So it is given each special token under an alias, which
//! starts with a mark that no transcript holds. A transcript that spells `</s>` is then only text,
//! while a template puts the aliases around its text and gets the library's own handling of the
//! spaces beside a special token.

use std::cell::RefCell;

use foldhash::{HashMap, HashSet};
use serde_json::{Value, json};
use tokenizers::{DecodeOptions, EncodeOptions, Token};
use voxmill_base::{Error, Result, text_file};

use super::{ADDED, AddedToken, Neighbours, ROLES};
use crate::table::{Tokens, characters};
use crate::{ModelType, SymbolTable};

thread_local! {
    /// The library's ids of the text that this thread last encoded.
    static INNER_IDS: RefCell<Vec<Token>> = const { RefCell::new(Vec::new()) };
}

pub struct Pipeline {
    inner: tokenizers::Tokenizer,
    options: EncodeOptions,
    model_type: ModelType,
    /// What starts every alias.
    mark: String,
    /// Each added token as the library spells it, and the library's id for it, by its true id.
    added: HashMap<i32, (String, u32)>,
    /// The library numbers added tokens from here, and these ids alone may differ from the true ones.
    model_size: u32,
    true_ids: HashMap<u32, i32>,
    /// The model's own unknown token. One that cuts text into bytes has none.
    unk_id: Option<i32>,
}

fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::unsupported(format!("the tokenizers library cannot read it: {error}"))
}

/// The model's pieces. A unigram model lists them with their scores, and the others map them to ids.
fn pieces_of(vocab: &Value) -> Result<SymbolTable> {
    let mut symbols = SymbolTable::empty();
    let wrong = || Error::malformed("the model's vocab is not pieces with scores or with ids");
    for (piece, id) in vocab.as_object().into_iter().flatten() {
        symbols.insert(piece, id.as_i64().ok_or_else(wrong)?)?;
    }
    for (id, entry) in vocab.as_array().map_or(&[][..], Vec::as_slice).iter().enumerate().rev() {
        let piece = entry[0].as_str().ok_or_else(wrong)?;
        // Of a piece that is listed twice, the library uses the last.
        if symbols.id(piece).is_none() {
            symbols.insert(piece, id as i64)?;
        }
    }
    Ok(symbols)
}

/// Respells the `specials` in a model that would otherwise cut them out of text whole.
fn hide_specials(model: &mut Value, specials: &HashSet<&str>, mark: &str) {
    let hidden = |piece: &str| specials.contains(piece).then(|| format!("{mark}{piece}"));
    let (is_word_level, unk_token) = (model["type"] == "WordLevel", model["unk_token"].clone());
    match &mut model["vocab"] {
        Value::Array(entries) => {
            for entry in entries {
                if let Some(alias) = entry[0].as_str().and_then(hidden) {
                    entry[0] = alias.into();
                }
            }
        }
        Value::Object(ids) if is_word_level => {
            for special in specials.iter().filter(|special| unk_token != **special) {
                if let Some(id) = ids.swap_remove(*special) {
                    ids.insert(format!("{mark}{special}"), id);
                }
            }
        }
        _ => {}
    }
}

impl Pipeline {
    /// `hash` is that of the document, and makes the mark.
    pub fn new(mut document: Value, added: &[AddedToken], hash: u64) -> Result<(Self, Tokens)> {
        document.as_object_mut().map(|root| root.shift_remove(ROLES));
        tokenizers::canonicalize_value(&mut document).map_err(unreadable)?;
        let (model, mark) = (&mut document["model"], format!("<{hash:016x}>"));
        let model_type = match model["type"].as_str() {
            Some("BPE") => ModelType::Bpe,
            Some("Unigram") => ModelType::Unigram,
            _ => ModelType::Word,
        };
        let symbols = pieces_of(&model["vocab"])?;
        let unk_id = match model["unk_token"].as_str() {
            Some(token) => symbols.id(token),
            None => model["unk_id"].as_i64().and_then(|id| id.try_into().ok()),
        };
        let mut tokens = Tokens::new(symbols, unk_id)?;
        let model_size = tokens.symbols.largest_id() + 1;
        if let Some(ids) = model["vocab"].as_object_mut() {
            // The library numbers added tokens from the count of pieces, so gaps would give two tokens one id.
            let gaps = (0..model_size).filter(|&id| tokens.symbols.symbol(id).is_none());
            ids.extend(gaps.map(|id| (format!("{mark}{id}"), id.into())));
        }
        // A single character is text, whatever role it was given.
        let specials =
            added.iter().filter(|token| token.is_special() && token.content.chars().nth(1).is_some());
        hide_specials(model, &specials.map(|token| token.content.as_str()).collect(), &mark);

        let mut respelt = Vec::new();
        for token in added.iter().filter(|token| !token.content.is_empty()) {
            if tokens.symbols.id(&token.content).is_none() {
                tokens.symbols.insert(&token.content, token.id.into())?;
            }
            let id = tokens.symbols.id(&token.content).unwrap_or(token.id);
            let content = [if token.is_special() { &mark } else { "" }, &token.content].concat();
            respelt.push(AddedToken { id, content, special: false, ..token.clone() });
        }
        document[ADDED] = json!(respelt);
        for token in document[ADDED].as_array_mut().into_iter().flatten() {
            token["control"] = false.into();
        }
        let inner = tokenizers::from_json(&document.to_string()).map_err(unreadable)?;
        let inner_ids: HashMap<_, _> = inner
            .get_added_vocabulary()
            .get_added_tokens_decoder()
            .map(|(id, token)| (token.content, id))
            .collect();
        let with_inner_id = |token: AddedToken| {
            let inner_id = *inner_ids.get(&token.content)?;
            Some((token.id, (token.content, inner_id)))
        };
        let added: HashMap<_, _> = respelt.into_iter().filter_map(with_inner_id).collect();
        let pipeline = Self {
            inner,
            options: EncodeOptions::no_specials(),
            model_type,
            mark,
            true_ids: added.iter().map(|(&id, (_, inner_id))| (*inner_id, id)).collect(),
            added,
            model_size: model_size as u32,
            unk_id,
        };
        Ok((pipeline, Tokens::new(tokens.symbols, unk_id)?))
    }

    pub fn model_type(&self) -> ModelType {
        self.model_type
    }

    /// Appends the ids that `text` has between its neighbours.
    pub fn encode(&self, text: &str, neighbours: Neighbours, ids: &mut Vec<i32>) -> Result<()> {
        let [before, after] = [neighbours.before, neighbours.after].map(|id| self.added.get(&id?));
        if before.is_none() && after.is_none() {
            return self.encode_alone(text, ids);
        }
        let [first, last] = [before, after].map(|token| token.map_or("", |(spelling, _)| spelling));
        let start = ids.len();
        self.encode_alone(&[first, text, last].concat(), ids)?;
        let [first, last] = [before.and(neighbours.before), after.and(neighbours.after)];
        let own =
            ids[start..].strip_prefix(first.as_slice()).and_then(|own| own.strip_suffix(last.as_slice()));
        let Some(len) = own.map(<[i32]>::len) else {
            // A token that is found only as a word of its own touches the text. The template names it all the same.
            ids.truncate(start);
            return self.encode_alone(text, ids);
        };
        ids.drain(start..start + first.as_slice().len());
        ids.truncate(start + len);
        Ok(())
    }

    fn encode_alone(&self, text: &str, ids: &mut Vec<i32>) -> Result<()> {
        INNER_IDS.with_borrow_mut(|inner_ids| {
            inner_ids.clear();
            self.inner
                .encode_into(text, &self.options, inner_ids)
                .map_err(|error| Error::lookup(format!("the tokenizer cannot encode the text: {error}")))?;
            ids.extend(inner_ids.iter().map(|token| match token.id() {
                id if id < self.model_size => id as i32,
                id => self.true_ids.get(&id).copied().unwrap_or(id as i32),
            }));
            Ok(())
        })
    }

    /// The library gives no offsets, so a text with an unknown token is encoded again: each word,
    /// and then each character of a word that has one.
    pub fn each_unknown(&self, text: &str, visit: &mut dyn FnMut(&str)) {
        let mut ids = Vec::new();
        let mut has_unknown = |text: &str| {
            ids.clear();
            self.encode_alone(text, &mut ids).is_err() || self.unk_id.is_some_and(|id| ids.contains(&id))
        };
        if !has_unknown(text) {
            return;
        }
        for word in text_file::words(text) {
            if !has_unknown(word) {
                continue;
            }
            let unknown: Vec<_> = characters(word).filter(|character| has_unknown(character)).collect();
            let is_word =
                unknown.is_empty() || (self.model_type == ModelType::Word && unknown.concat() == word);
            if is_word { visit(word) } else { unknown.into_iter().for_each(&mut *visit) }
        }
    }

    pub fn decode<'a>(&self, pieces: impl Iterator<Item = (&'a str, Option<i32>)>) -> String {
        let (mut text, mut run) = (String::new(), Vec::new());
        let decode =
            |run: &[u32]| self.inner.decode(run, &DecodeOptions::keep_specials()).unwrap_or_default();
        for (piece, id) in pieces {
            match id {
                Some(id) => run.push(self.added.get(&id).map_or(id as u32, |&(_, inner_id)| inner_id)),
                None => text.extend([&decode(&std::mem::take(&mut run)), piece]),
            }
        }
        (text + &decode(&run)).replace(&self.mark, "")
    }
}
