//! Token tables: ids for characters, for words, or for the pieces of a SentencePiece model.

mod dialects;
mod numbering;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use unicode_script::{Script, UnicodeScript};
use voxmill_base::{Error, Result, option, text_file};

pub use self::numbering::NumberedModel;
use crate::SymbolTable;
use crate::model::normalizer::SPACE_MARK;

/// Ids may leave gaps, but users size their models by the largest.
const MAX_ID: i32 = 1 << 24;
/// The tokens that may stand for a space, by precedence.
const SPACES: [&str; 4] = ["<space>", "▁", " ", "|"];
const UNKNOWNS: [&str; 3] = ["<unk>", "<UNK>", "[UNK]"];
/// The most tokens of several characters, special ones aside, that a character table holds.
const MAX_MARKS: usize = 8;
/// What opens and closes a tag such as `<noise>`.
const BRACKETS: [(u8, u8); 3] = [(b'<', b'>'), (b'[', b']'), (b'{', b'}')];
const MAX_TAG_BYTES: usize = 64;

/// What the tokens of a table are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TableUnit {
    /// Single characters, and tags.
    Char,
    /// Runs of text between whitespace.
    Word,
    /// The words that are listed, and the characters of all others.
    Mixed,
}

/// Tokens with their ids, whatever cuts text into them.
pub struct Tokens {
    pub symbols: SymbolTable,
    pub unk_id: Option<i32>,
}

impl Tokens {
    fn parse(text: &str) -> Result<Self> {
        let symbols = dialects::parse(text)?;
        let unk_id = UNKNOWNS.iter().find_map(|name| symbols.id(name));
        Self::new(symbols, unk_id)
    }

    pub fn new(symbols: SymbolTable, unk_id: Option<i32>) -> Result<Self> {
        if symbols.size() == 0 {
            return Err(Error::malformed("the table has no tokens"));
        } else if symbols.largest_id() >= MAX_ID {
            return Err(Error::limit(format!("the id {} is not below {MAX_ID}", symbols.largest_id())));
        }
        Ok(Self { symbols, unk_id })
    }

    /// The tokens that are text.
    fn ordinary(&self) -> impl Iterator<Item = &str> + Clone {
        self.symbols.iter().filter(|token| !is_special(token))
    }

    /// Appends the id of each unit that `cut` visits, or that of `<unk>`.
    pub fn push_ids(
        &self,
        ids: &mut Vec<i32>,
        cut: impl FnOnce(&mut dyn FnMut(&str, Option<i32>)),
    ) -> Result<()> {
        let mut missing = None;
        cut(&mut |unit, id| match id.or(self.unk_id) {
            Some(id) => ids.push(id),
            None => _ = missing.get_or_insert_with(|| unit.to_owned()),
        });
        missing.map_or(Ok(()), |unit| {
            Err(Error::lookup(format!("the token table has neither {unit:?} nor <unk>"))
                .with_remedy("add one of them to it"))
        })
    }
}

/// A table that cuts text by itself.
pub struct Table {
    pub unit: TableUnit,
    pub tokens: Tokens,
    space: Option<(&'static str, i32)>,
}

/// Symbols such as `<blk>`, `[PAD]`, `#1` and fairseq's padding, which are not text.
fn is_special(token: &str) -> bool {
    let is_numbered =
        |prefix| token.strip_prefix(prefix).is_some_and(|rest: &str| rest.parse::<u32>().is_ok());
    let is_tag =
        |&(open, close): &(u8, u8)| token.starts_with(char::from(open)) && token.ends_with(char::from(close));
    BRACKETS.iter().any(is_tag) || is_numbered("#") || is_numbered("madeupword")
}

fn is_long(token: &str) -> bool {
    token.chars().nth(1).is_some()
}

fn is_han(character: char) -> bool {
    !character.is_ascii() && character.script() == Script::Han
}

/// Fails if the tokens are parts of words, since only the model that made them says where to cut.
fn refuse_pieces<'a>(long: impl Iterator<Item = &'a str> + Clone) -> Result<()> {
    if let Some(piece) = long.clone().find(|token| token.contains(SPACE_MARK)) {
        return Err(Error::unsupported(format!(
            "{piece:?} is a SentencePiece piece, and a table alone cannot cut text into those"
        ))
        .with_remedy(
            format!("give the .model file with this as its table: Tokenizer.load(MODEL, table=TABLE), or prepare with {} and {}", option("tokenizer").set("MODEL"), option("table").set("TABLE")),
        ));
    }
    // The marks of WordPiece, subword-nmt and byte-level BPE. A few ordinary words may have them too.
    let mut marked = long
        .clone()
        .filter(|token| token.starts_with("##") || token.ends_with("@@") || token.starts_with('Ġ'));
    match marked.next() {
        Some(piece) if 20 * (1 + marked.count()) > long.count() => Err(Error::unsupported(format!(
            "{piece:?} is a piece of a word, and a table alone cannot cut text into those"
        ))
        .with_remedy(r#"give the loader a function that encodes text or, if the text is cut already, Tokenizer.load(TABLE, unit="word")"#)),
        _ => Ok(()),
    }
}

impl Table {
    /// Reads any of the [`dialects`]. Without a `unit`, the tokens show which it is.
    pub fn parse(text: &str, unit: Option<TableUnit>) -> Result<Self> {
        let tokens = Tokens::parse(text)?;
        let space = SPACES.into_iter().find_map(|name| Some((name, tokens.symbols.id(name)?)));
        let unit = match unit {
            // Transcripts may be cut into pieces already.
            Some(TableUnit::Word) => TableUnit::Word,
            _ => {
                refuse_pieces(tokens.ordinary().filter(|token| is_long(token)))?;
                unit.unwrap_or_else(|| Self::unit_of(&tokens, space.is_some()))
            }
        };
        Ok(Self { unit, tokens, space })
    }

    fn unit_of(tokens: &Tokens, has_space: bool) -> TableUnit {
        let (long, single): (Vec<_>, Vec<_>) = tokens.ordinary().partition(|token| is_long(token));
        let has_han =
            |tokens: &[&str]| tokens.iter().filter(|token| token.contains(is_han)).count() > MAX_MARKS;
        let mostly_long = long.len() > single.len();
        if !mostly_long && long.len() <= MAX_MARKS {
            // Character tables often hold a few marks such as `sil`.
            TableUnit::Char
        } else if (has_han(&single) && !has_han(&long)) || (has_space && !mostly_long) {
            TableUnit::Mixed
        } else {
            TableUnit::Word
        }
    }

    /// Visits each unit of `text`, with its id if it has one. Unless the units are words, a run of
    /// whitespace is one space token, or nothing if the table has none.
    pub fn each_unit(&self, text: &str, visit: &mut dyn FnMut(&str, Option<i32>)) {
        let id = |token: &str| self.tokens.symbols.id(token);
        for (index, mut word) in text_file::words(text).enumerate() {
            if self.unit == TableUnit::Word {
                visit(word, id(word));
                continue;
            }
            if let Some((space, id)) = self.space.filter(|_| index > 0) {
                visit(space, Some(id));
            }
            let mut starts_word = true;
            while let Some(first) = word.chars().next() {
                let listed = |unit: &&str| id(unit).is_some();
                let mut whole = leading_tag(word).filter(listed);
                if self.unit == TableUnit::Mixed && starts_word {
                    // Han characters end a word as spaces do.
                    whole = whole.or_else(|| word.split(is_han).next().filter(listed));
                }
                let unit = whole.unwrap_or(&word[..first.len_utf8()]);
                visit(unit, id(unit));
                (word, starts_word) = (&word[unit.len()..], self.unit == TableUnit::Mixed && is_han(first));
            }
        }
    }

    pub fn decode<'a>(&self, tokens: impl Iterator<Item = &'a str>) -> String {
        let (mut text, mut previous) = (String::new(), None);
        for token in tokens {
            let is_apart = previous.replace(token).is_some_and(|previous| match self.unit {
                TableUnit::Word => true,
                TableUnit::Char => false,
                TableUnit::Mixed => self.space.is_none() && is_long(previous) && is_long(token),
            });
            let is_space =
                self.unit != TableUnit::Word && self.space.is_some_and(|(space, _)| space == token);
            text.extend([if is_apart { " " } else { "" }, if is_space { " " } else { token }]);
        }
        text
    }
}

/// The text in brackets that `word` starts with, if any.
#[inline]
fn leading_tag(word: &str) -> Option<&str> {
    let (_, close) = BRACKETS.iter().find(|(open, _)| word.as_bytes().first() == Some(open))?;
    word.bytes().take(MAX_TAG_BYTES).position(|byte| byte == *close).map(|last| &word[..=last])
}

/// Each character of `text`, as a slice.
pub fn characters(text: &str) -> impl Iterator<Item = &str> {
    text.char_indices().map(|(at, character)| &text[at..at + character.len_utf8()])
}
