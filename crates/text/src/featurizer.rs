//! PaddleSpeech's text features, whose ids are positions in a vocabulary file.

use std::path::Path;

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_base::{Error, Ragged, Result, text_file};

use crate::table::characters;
use crate::{Encoder, Tokenizer};

pub(crate) const BLANK: &str = "<blank>";
pub(crate) const UNKNOWN: &str = "<unk>";
pub(crate) const END: &str = "<eos>";
pub(crate) const SPACE: &str = "<space>";
const MASK: &str = "<mask>";

/// What the tokens of a vocabulary are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum UnitType {
    /// Characters.
    Char,
    /// Runs of text between whitespace.
    Word,
    /// The pieces of a SentencePiece model.
    Spm,
}

/// Cuts text into tokens.
#[derive(Clone, Debug)]
pub enum Splitter {
    /// Into characters.
    Char,
    /// At whitespace.
    Word,
    /// Into a model's pieces.
    Spm(Tokenizer),
}

impl Splitter {
    /// Visits the tokens of `text`, trimmed. With `name_spaces`, a space character is `<space>`.
    pub fn each_token(&self, text: &str, name_spaces: bool, mut visit: impl FnMut(&str)) {
        let text = text_file::trim(text);
        match self {
            Self::Char => characters(text)
                .for_each(|token| visit(if name_spaces && token == " " { SPACE } else { token })),
            Self::Word => text_file::words(text).for_each(visit),
            Self::Spm(tokenizer) => tokenizer.encoder().each_piece(text, None, visit),
        }
    }

    pub(crate) fn encoder(&self) -> Option<Encoder> {
        if let Self::Spm(tokenizer) = self { Some(tokenizer.encoder()) } else { None }
    }

    /// The text of `tokens`.
    pub fn join(&self, tokens: &[&str]) -> String {
        match self {
            Self::Char => tokens.iter().map(|&token| if token == SPACE { " " } else { token }).collect(),
            Self::Word => tokens.join(" "),
            Self::Spm(tokenizer) => tokenizer.decode_pieces(tokens.iter().copied()),
        }
    }
}

/// The tokens of a vocabulary file: each line up to its first space. `<blank>` is put first, and
/// `<eos>` and, if asked for, `<mask>` last, unless the file has them.
pub fn read_vocabulary(path: impl AsRef<Path>, with_mask: bool) -> Result<Vec<String>> {
    let text = text_file::read(path, None)?;
    let mut tokens = Vec::from_iter(
        text_file::lines(&text).map(|line| line.split_once(' ').map_or(line, |parts| parts.0)),
    );
    if !tokens.contains(&BLANK) {
        tokens.insert(0, BLANK);
    }
    for last in [END].into_iter().chain(with_mask.then_some(MASK)) {
        if !tokens.contains(&last) {
            tokens.push(last);
        }
    }
    Ok(tokens.into_iter().map(String::from).collect())
}

/// Turns text into positions in a list of tokens, and back.
#[derive(Debug)]
pub struct Featurizer {
    splitter: Splitter,
    tokens: Vec<String>,
    /// The last position of each token.
    ids: HashMap<String, i32>,
    /// By SentencePiece id, for the pieces that the list has.
    piece_ids: Vec<Option<i32>>,
    /// The first position of `<blank>`, or -1.
    pub blank_id: i32,
    /// The first position of `<unk>`, or -1.
    pub unk_id: i32,
    /// The first position of `<eos>`, or -1. It also starts sentences.
    pub eos_id: i32,
}

/// A language model's batch. The matrices are `[line][width]`, padded with the blank.
#[derive(Debug)]
pub struct Collated<'a> {
    /// The first word of each line.
    pub keys: Vec<&'a str>,
    /// `<eos>`, then the ids of the rest of each line.
    pub inputs: Vec<i64>,
    /// Those ids, then `<eos>`.
    pub targets: Vec<i64>,
    /// The length of each row before padding.
    pub lengths: Vec<i64>,
    /// The longest length.
    pub width: usize,
}

impl Featurizer {
    /// `tokens` is used as it is.
    pub fn new(splitter: Splitter, tokens: Vec<String>) -> Self {
        let ids: HashMap<_, _> = tokens.iter().cloned().zip(0..).collect();
        let mut piece_ids = Vec::new();
        if let Splitter::Spm(tokenizer) = &splitter {
            let listed = |id| {
                ids.get(tokenizer.id_to_piece(id).ok()?).copied().filter(|_| Some(id) != tokenizer.unk_id())
            };
            piece_ids.extend((0..tokenizer.vocab_size() as i32).map(listed));
        }
        let first = |name| tokens.iter().position(|token| token == name).map_or(-1, |id| id as i32);
        Self {
            blank_id: first(BLANK),
            unk_id: first(UNKNOWN),
            eos_id: first(END),
            splitter,
            tokens,
            ids,
            piece_ids,
        }
    }

    /// The ids of `text`. A token that is not listed is `<unk>`.
    pub fn featurize(&self, text: &str) -> Result<Vec<i32>> {
        let mut ids = Vec::new();
        self.push_ids(text, &mut self.splitter.encoder(), &mut ids).map(|()| ids)
    }

    fn push_ids(&self, text: &str, encoder: &mut Option<Encoder>, ids: &mut Vec<i32>) -> Result<()> {
        if let Some(encoder) = encoder {
            let start = ids.len();
            encoder.encode(text_file::trim(text), ids)?;
            if ids[start..].iter_mut().all(|id| self.piece_ids[*id as usize].map(|own| *id = own).is_some()) {
                return Ok(());
            }
            // Text that the model lacks may be listed under its own spelling.
            ids.truncate(start);
        }
        let mut missing = None;
        self.splitter.each_token(text, true, |token| {
            match self.ids.get(token).or_else(|| self.ids.get(UNKNOWN)) {
                Some(&id) => ids.push(id),
                None => _ = missing.get_or_insert_with(|| token.to_owned()),
            }
        });
        missing.map_or(Ok(()), |token| {
            Err(Error::lookup(format!("the vocabulary has neither {token:?} nor {UNKNOWN}")))
        })
    }

    /// The text of `ids`, up to the first `<eos>`.
    pub fn defeaturize(&self, ids: &[i32]) -> Result<String> {
        let token = |&id: &i32| {
            let token = self.tokens.get(id as usize).map(String::as_str);
            token.ok_or_else(|| {
                Error::lookup(format!("no token has id {id}; there are {}", self.tokens.len()))
            })
        };
        let tokens: Result<Vec<_>> = ids.iter().take_while(|&&id| id != self.eos_id).map(token).collect();
        Ok(self.splitter.join(&tokens?))
    }

    /// The batch of `lines`, each a key, a space and a text.
    pub fn collate<'a>(&self, lines: &'a [impl AsRef<str>]) -> Result<Collated<'a>> {
        let (mut keys, mut rows, mut encoder) =
            (Vec::with_capacity(lines.len()), Ragged::default(), self.splitter.encoder());
        for line in lines.iter().map(AsRef::as_ref) {
            let (key, text) = line.split_once(' ').unwrap_or((line, ""));
            keys.push(text_file::trim(key));
            rows.push_with(|ids| self.push_ids(text, &mut encoder, ids))?;
        }
        let (eos, blank) = (Some(self.eos_id), i64::from(self.blank_id));
        let ((inputs, width), (targets, _)) =
            (rows.pad_between(eos, None, blank), rows.pad_between(None, eos, blank));
        Ok(Collated {
            keys,
            inputs,
            targets,
            lengths: rows.rows().map(|row| row.len() as i64 + 1).collect(),
            width,
        })
    }
}
