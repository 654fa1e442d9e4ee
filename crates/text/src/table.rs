//! Character or word units whose ids a `tokens.txt` or a `vocab.txt` gives.

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_base::{Error, Result, ResultExt, text_file};

use crate::model::normalizer::SPACE_MARK;

/// Ids may leave gaps, but a table of them is allocated.
const MAX_ID: usize = 1 << 24;
/// The tokens that may stand for a space, by precedence.
const SPACES: [&str; 4] = ["<space>", "▁", " ", "|"];
const UNKNOWNS: [&str; 3] = ["<unk>", "<UNK>", "[UNK]"];
/// The most tokens of several characters, special ones aside, that a character table holds.
const MAX_MARKS: usize = 8;

/// What the tokens of a table are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TableUnit {
    /// Single characters.
    Char,
    /// Runs of text between whitespace.
    Word,
}

pub struct Table {
    pub unit: TableUnit,
    /// By id; empty at a gap.
    pub tokens: Vec<String>,
    pub unk_id: Option<i32>,
    space_id: Option<i32>,
    ids: HashMap<String, i32>,
}

/// A line `symbol id`. The symbol may itself be a space.
fn numbered(line: &str) -> Option<(&str, usize)> {
    let (symbol, id) = line.trim_end_matches([' ', '\t']).rsplit_once([' ', '\t'])?;
    let trimmed = symbol.trim_matches([' ', '\t']);
    Some((if trimmed.is_empty() { " " } else { trimmed }, id.parse().ok()?))
}

/// Symbols such as `<blk>`, `[PAD]` and `#1`, which are not text.
fn is_special(token: &str) -> bool {
    let wrapped = |open, close| token.starts_with(open) && token.ends_with(close);
    wrapped('<', '>')
        || wrapped('[', ']')
        || token.strip_prefix('#').is_some_and(|n| n.parse::<u32>().is_ok())
}

impl Table {
    /// Reads lines of `symbol id`, or of a symbol alone, whose id is its line's index.
    pub fn parse(text: &str, unit: Option<TableUnit>) -> Result<Self> {
        let is_blank = |line: &&str| line.trim_matches([' ', '\t']).is_empty();
        let has_ids = text_file::lines(text).find(|line| !is_blank(line)).and_then(numbered).is_some();
        let (mut tokens, mut ids) = (Vec::<String>::new(), HashMap::default());
        for (index, line) in text_file::lines(text).enumerate() {
            let entry = match line.trim_matches([' ', '\t']) {
                "" if has_ids || line != " " => continue,
                _ if has_ids => numbered(line).filter(|&(_, id)| id < MAX_ID),
                "" => Some((line, index)),
                token => Some((token, index)).filter(|_| !token.contains([' ', '\t'])),
            };
            let mut add = || {
                let form =
                    if has_ids { format!("a token and an id below {MAX_ID}") } else { "one token".into() };
                let (token, id) = entry.ok_or_else(|| Error::malformed(format!("expected {form}")))?;
                tokens.resize(tokens.len().max(id + 1), String::new());
                if !tokens[id].is_empty() || ids.insert(token.to_owned(), id as i32).is_some() {
                    return Err(Error::malformed(format!("the token {token:?} or its id is listed twice")));
                }
                tokens[id] = token.into();
                Ok(())
            };
            add().at_line(index as u64 + 1)?;
        }
        if ids.is_empty() {
            return Err(Error::malformed("the table has no tokens"));
        }
        let long = || tokens.iter().filter(|token| token.chars().nth(1).is_some() && !is_special(token));
        if let Some(piece) = long().find(|token| token.contains(SPACE_MARK)) {
            return Err(Error::unsupported(format!(
                "{piece:?} is a SentencePiece piece, and a table cannot cut text into those"
            ))
            .with_remedy("give the .model file instead"));
        }
        // Character tables often hold a few marks such as `sil`.
        let mostly_long = 2 * long().count() > ids.keys().filter(|token| !is_special(token)).count();
        let is_words = mostly_long || long().count() > MAX_MARKS;
        let first_of = |names: &[&str]| names.iter().find_map(|&name| ids.get(name).copied());
        let unit = unit.unwrap_or(if is_words { TableUnit::Word } else { TableUnit::Char });
        Ok(Self { unit, unk_id: first_of(&UNKNOWNS), space_id: first_of(&SPACES), tokens, ids })
    }

    pub fn id(&self, token: &str) -> Option<i32> {
        self.ids.get(token).copied()
    }

    /// Visits each unit of `text`, with its id if it has one. A run of whitespace between
    /// characters is one space token, or nothing if the table has none.
    pub fn each_unit(&self, text: &str, mut visit: impl FnMut(&str, Option<i32>)) {
        for (index, word) in text_file::words(text).enumerate() {
            if self.unit == TableUnit::Word {
                visit(word, self.id(word));
                continue;
            }
            if let Some(space) = self.space_id.filter(|_| index > 0) {
                visit(&self.tokens[space as usize], Some(space));
            }
            characters(word).for_each(|character| visit(character, self.id(character)));
        }
    }

    pub fn encode(&self, text: &str, ids: &mut Vec<i32>) -> Result<()> {
        let mut missing = None;
        self.each_unit(text, |unit, id| match id.or(self.unk_id) {
            Some(id) => ids.push(id),
            None => _ = missing.get_or_insert_with(|| unit.to_owned()),
        });
        missing.map_or(Ok(()), |unit| {
            Err(Error::lookup(format!("the token table has neither {unit:?} nor <unk>"))
                .with_remedy("add one of them to it"))
        })
    }

    pub fn decode<'a>(&self, tokens: impl Iterator<Item = (&'a str, Option<i32>)>) -> String {
        match self.unit {
            TableUnit::Word => tokens.map(|(token, _)| token).collect::<Vec<_>>().join(" "),
            TableUnit::Char => tokens
                .map(|(token, id)| if id.is_some() && id == self.space_id { " " } else { token })
                .collect(),
        }
    }
}

/// Each character of `text`, as a slice.
pub fn characters(text: &str) -> impl Iterator<Item = &str> {
    text.char_indices().map(|(at, character)| &text[at..at + character.len_utf8()])
}
