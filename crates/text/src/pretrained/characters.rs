//! wav2vec2's vocabulary of characters, which gives the ids of transformers' `Wav2Vec2CTCTokenizer`.

use std::borrow::Cow;
use std::cmp::Reverse;

use foldhash::HashMap;
use serde_json::Value;
use voxmill_base::{Error, Result};

use super::{AddedToken, CHARACTERS, Neighbours, Roles, field};
use crate::SymbolTable;
use crate::table::{Tokens, characters};

pub struct Characters {
    ids: HashMap<char, i32>,
    /// The tokens that are found before text is cut into characters: by their first character, longest first.
    whole: HashMap<char, Vec<AddedToken>>,
    /// For each token that takes whitespace along, whether it does so before and after itself.
    strips: HashMap<i32, (bool, bool)>,
    /// What a space becomes.
    delimiter: String,
    /// Whether text is upper-cased before it is cut, and lower-cased after decoding.
    do_lower_case: bool,
}

/// Python's whitespace, which includes four separators that Unicode's does not.
fn is_space(character: char) -> bool {
    character.is_whitespace() || ('\x1c'..='\x1f').contains(&character)
}

fn only_character(token: &str) -> Option<char> {
    token.chars().next().filter(|first| first.len_utf8() == token.len())
}

impl Characters {
    pub fn new(document: &Value, added: &[AddedToken], roles: &Roles) -> Result<(Self, Tokens)> {
        let mut symbols = SymbolTable::empty();
        for (token, id) in document[CHARACTERS].as_object().into_iter().flatten() {
            let no_id = || Error::malformed(format!("the id of {token:?} is not an integer"));
            symbols.insert(token, id.as_i64().ok_or_else(no_id)?)?;
        }
        let delimiter = roles.get("word_delimiter_token").map_or("|", String::as_str).to_owned();
        let is_special = |content: &str| {
            content != delimiter && added.iter().any(|token| token.content == content && token.is_special())
        };
        let entries = symbols.entries();
        let ordinary = entries.iter().filter(|(_, token)| !is_special(token));
        let ids = ordinary.filter_map(|&(id, token)| Some((only_character(token)?, id))).collect();
        let unk_id = roles.get("unk_token").and_then(|token| symbols.id(token));

        let long = entries.iter().filter(|(_, token)| only_character(token).is_none());
        let stripping = |&(id, token): &(i32, &str)| AddedToken {
            id,
            content: token.into(),
            lstrip: true,
            rstrip: true,
            ..AddedToken::default()
        };
        let mut tokens: Vec<_> = long.map(stripping).collect();
        for token in added {
            if symbols.id(&token.content).is_some() {
                continue;
            }
            if token.single_word {
                return Err(Error::unsupported(format!(
                    "the added token {:?} sets single_word",
                    token.content
                ))
                .with_remedy("add it to the tokenizer without that"));
            }
            symbols.insert(&token.content, token.id.into())?;
            tokens.push(token.clone());
        }
        let strips = tokens.iter().map(|token| (token.id, (token.lstrip, token.rstrip))).collect();
        tokens.sort_by_key(|token| Reverse(token.content.len()));
        let mut whole: HashMap<_, Vec<_>> = HashMap::default();
        for token in tokens.into_iter().filter(|token| !is_special(&token.content)) {
            if let Some(first) = token.content.chars().next() {
                whole.entry(first).or_default().push(token);
            }
        }
        let do_lower_case = field(document, "do_lower_case")?;
        Ok((Self { ids, whole, strips, delimiter, do_lower_case }, Tokens::new(symbols, unk_id)?))
    }

    /// `text` without the whitespace that its neighbours take along.
    pub fn trim_beside<'a>(&self, mut text: &'a str, neighbours: Neighbours) -> &'a str {
        let strips = |id: Option<i32>| id.and_then(|id| self.strips.get(&id)).copied().unwrap_or_default();
        if strips(neighbours.before).1 {
            text = text.trim_start_matches(is_space);
        }
        if strips(neighbours.after).0 {
            text = text.trim_end_matches(is_space);
        }
        text
    }

    /// The first whole token in `text`, and where it starts.
    fn find_whole(&self, text: &str) -> Option<(usize, &AddedToken)> {
        if self.whole.is_empty() {
            return None;
        }
        text.char_indices().find_map(|(at, first)| {
            Some((at, self.whole.get(&first)?.iter().find(|token| text[at..].starts_with(&token.content))?))
        })
    }

    /// Visits each unit of `text`, with its id if it has one.
    pub fn each_unit(&self, mut text: &str, visit: &mut dyn FnMut(&str, Option<i32>)) {
        while let Some((at, token)) = self.find_whole(text) {
            let (before, after) = (&text[..at], &text[at + token.content.len()..]);
            self.each_character(if token.lstrip { before.trim_end_matches(is_space) } else { before }, visit);
            visit(&token.content, Some(token.id));
            text = if token.rstrip { after.trim_start_matches(is_space) } else { after };
        }
        self.each_character(text, visit);
    }

    fn each_character(&self, text: &str, visit: &mut dyn FnMut(&str, Option<i32>)) {
        let text = if self.do_lower_case { Cow::Owned(text.to_uppercase()) } else { Cow::Borrowed(text) };
        let mut visit_one =
            |unit| visit(unit, only_character(unit).and_then(|it| self.ids.get(&it).copied()));
        for unit in characters(&text) {
            match unit {
                " " => characters(&self.delimiter).for_each(&mut visit_one),
                _ => visit_one(unit),
            }
        }
    }

    /// The text of labels. Repeats and blanks stay, since these are not a CTC model's frames.
    pub fn decode<'a>(&self, tokens: impl Iterator<Item = &'a str>) -> String {
        let text: String = tokens.map(|token| if token == self.delimiter { " " } else { token }).collect();
        if self.do_lower_case { text.to_lowercase() } else { text }
    }
}
