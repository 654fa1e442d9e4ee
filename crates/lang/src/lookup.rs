//! Transcripts to token ids, word by word.

use std::path::Path;

use voxmill_base::{Error, Ragged, Result, ResultExt, text_file};
use xxhash_rust::xxh3::Xxh3;

use crate::{Lexicon, SymbolTable, UNKNOWN_WORD};

/// A word table with the `[word][token]` rows of [`Lexicon::to_ragged`].
#[derive(Clone, Copy, Debug)]
pub struct Pronunciations<'a> {
    /// `words.txt`.
    pub words: &'a SymbolTable,
    /// By word id.
    pub rows: &'a Ragged<i32>,
}

impl<'a> Pronunciations<'a> {
    fn row(&self, id: i32, word: &str) -> Result<&'a [i32]> {
        if id as usize >= self.rows.len() {
            return Err(Error::malformed(format!("{word:?} is a reserved symbol, and has no pronunciation"))
                .with_remedy("remove it from the text"));
        }
        Ok(self.rows.row(id as usize))
    }

    /// The tokens of a word that must be in the table.
    pub fn of(&self, word: &str) -> Result<&'a [i32]> {
        self.row(self.words.require(word, "the word table")?, word)
    }

    /// Appends the tokens of each word of `text`, and `unknown` for each that is not in the table.
    /// Returns how many were not.
    pub fn encode(&self, text: &str, unknown: &[i32], ids: &mut Vec<i32>) -> Result<usize> {
        let mut lacking = 0;
        for word in text_file::words(text) {
            let id = self.words.id(word);
            lacking += usize::from(id.is_none());
            ids.extend_from_slice(id.map_or(Ok(unknown), |id| self.row(id, word))?);
        }
        Ok(lacking)
    }
}

/// The first pronunciation of each word of a lang directory.
#[derive(Clone, Debug)]
pub struct WordLookup {
    words: SymbolTable,
    rows: Ragged<i32>,
    unknown: Vec<i32>,
}

impl WordLookup {
    /// Reads both tables and `uniq_lexicon.txt`, or else `lexicon.txt`. The unknown word is that
    /// of `oov.txt`, or else `<UNK>`.
    pub fn load(lang: impl AsRef<Path>) -> Result<Self> {
        let present = |name| Some(lang.as_ref().join(name)).filter(|path| path.exists());
        let words = SymbolTable::read(lang.as_ref().join("words.txt"))?;
        let tokens = SymbolTable::read(lang.as_ref().join("tokens.txt"))?;
        let lexicon =
            Lexicon::read(present("uniq_lexicon.txt").unwrap_or_else(|| lang.as_ref().join("lexicon.txt")))?;
        let rows = lexicon.to_ragged(&words, &tokens).in_file(&lang)?;
        let oov = present("oov.txt").map_or(Ok(UNKNOWN_WORD.into()), |path| text_file::read(path, None))?;
        let unknown = Pronunciations { words: &words, rows: &rows }.of(oov.trim()).in_file(&lang)?.to_vec();
        if unknown.is_empty() {
            let error = Error::malformed(format!("the unknown word {:?} stands for no tokens", oov.trim()));
            return Err(error.with_remedy("name another in oov.txt").in_file(lang));
        }
        Ok(Self { words, rows, unknown })
    }

    /// Appends the token ids of a transcript, and returns how many of its words were unknown.
    pub fn encode(&self, text: &str, ids: &mut Vec<i32>) -> Result<usize> {
        Pronunciations { words: &self.words, rows: &self.rows }.encode(text, &self.unknown, ids)
    }

    /// The words of `text` that become the unknown word.
    pub fn unknown_words<'a>(&self, text: &'a str) -> impl Iterator<Item = &'a str> {
        text_file::words(text).filter(|word| self.words.id(word).is_none())
    }

    /// A hash of all that decides the ids.
    pub fn fingerprint(&self) -> u64 {
        let mut hash = Xxh3::new();
        hash.update(self.words.to_text().as_bytes());
        for row in self.rows.rows().chain([&self.unknown[..]]) {
            hash.update(bytemuck::cast_slice(row));
            hash.update(&[0xff; 4]);
        }
        hash.digest()
    }
}
