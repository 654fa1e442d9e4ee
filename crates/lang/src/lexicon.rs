//! Words with their pronunciations, in flat arrays.

use std::ops::Range;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use voxmill_base::{Error, Ragged, Result, ResultExt, text_file};

use crate::sorting::sorted_order;
use crate::{BACKOFF, EPSILON, NOISE_WORD, SILENCE_WORD, SymbolTable};

#[derive(Clone, Debug)]
struct Entry {
    word: Range<usize>,
    probability: f64,
    /// 0 for an entry that is not from the file.
    line: u64,
}

/// Entries in order; a word may have several.
#[derive(Clone, Debug, Default)]
pub struct Lexicon {
    path: Option<PathBuf>,
    /// The words, end to end.
    text: String,
    entries: Vec<Entry>,
    /// `[entry][token]`: positions in `token_names`.
    tokens: Ragged<u32>,
    token_names: IndexSet<Box<str>, RandomState>,
}

/// Only spaces and tabs separate fields; a line holds no CR or LF.
pub(crate) fn fields(line: &str) -> impl Iterator<Item = &str> + Clone {
    let (bytes, mut at) = (line.as_bytes(), 0);
    let is_gap = |byte: &u8| matches!(byte, b' ' | b'\t');
    std::iter::from_fn(move || {
        let start = at + bytes[at..].iter().position(|byte| !is_gap(byte))?;
        at = bytes[start..].iter().position(is_gap).map_or(bytes.len(), |len| start + len);
        Some(&line[start..at])
    })
}

impl Lexicon {
    pub(crate) fn of_file(path: &Path) -> Self {
        Self { path: Some(path.to_owned()), ..Self::default() }
    }

    /// Reads icefall's plain form: a word and its tokens on each line. See also
    /// [`Lexicon::read_dictionary`].
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let mut lexicon = Self::of_file(path.as_ref());
        for (number, line) in (1..).zip(text_file::lines(&text_file::read(&path, None)?)) {
            let mut fields = fields(line);
            if let Some(word) = fields.next() {
                lexicon.push_line(word, fields, 1.0, number).at_line(number).in_file(&path)?;
            }
        }
        Ok(lexicon)
    }

    /// Adds an entry, if a file could hold it.
    pub fn push<'a>(&mut self, word: &'a str, tokens: impl Iterator<Item = &'a str> + Clone) -> Result<()> {
        let unfit = |field: &&str| field.is_empty() || field.contains([' ', '\t', '\n', '\r']);
        match tokens.clone().chain([word]).find(unfit) {
            Some(field) => {
                Err(Error::malformed(format!("{field:?}, in the entry of {word:?}, is not one field")))
            }
            None => self.push_line(word, tokens, 1.0, 0),
        }
    }

    pub(crate) fn push_line<'a>(
        &mut self,
        word: &str,
        tokens: impl Iterator<Item = &'a str>,
        probability: f64,
        line: u64,
    ) -> Result<()> {
        let mut tokens = tokens.peekable();
        if word == EPSILON {
            return Err(
                Error::malformed("<eps> is reserved and cannot be a word").with_remedy("remove the entry")
            );
        }
        if tokens.peek().is_none() {
            let error = Error::malformed(format!("{word:?} has no pronunciation"));
            return Err(error.with_remedy("put its tokens after it, separated by spaces or tabs"));
        }
        let names = &mut self.token_names;
        self.tokens.push(tokens.map(|token| {
            names.get_index_of(token).unwrap_or_else(|| names.insert_full(token.into()).0) as u32
        }));
        self.text.push_str(word);
        self.entries.push(Entry { word: self.text.len() - word.len()..self.text.len(), probability, line });
        Ok(())
    }

    /// Puts entries of one token each before all others.
    pub(crate) fn prepend(&mut self, entries: &[(&str, &str)]) -> Result<()> {
        let rest = std::mem::take(&mut self.tokens);
        entries.iter().try_for_each(|&(word, token)| self.push(word, [token].into_iter()))?;
        self.entries.rotate_right(entries.len());
        self.tokens = Ragged::concat(&[std::mem::take(&mut self.tokens), rest]);
        Ok(())
    }

    /// Replaces each word.
    pub(crate) fn rename(&mut self, rename: impl Fn(&str) -> String) {
        let old = std::mem::take(&mut self.text);
        for entry in &mut self.entries {
            let start = self.text.len();
            self.text.push_str(&rename(&old[entry.word.clone()]));
            entry.word = start..self.text.len();
        }
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The word of an entry. Panics if there is no such entry.
    pub fn word(&self, entry: usize) -> &str {
        &self.text[self.entries[entry].word.clone()]
    }

    /// The word of each entry.
    pub fn words(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        self.entries.iter().map(|entry| &self.text[entry.word.clone()])
    }

    /// `[entry][token]`: positions in [`Lexicon::token_names`].
    pub fn tokens(&self) -> &Ragged<u32> {
        &self.tokens
    }

    /// The distinct tokens.
    pub fn token_names(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        self.token_names.iter().map(|name| &**name)
    }

    pub(crate) fn has_token(&self, token: &str) -> bool {
        self.token_names.contains(token)
    }

    pub(crate) fn probability(&self, entry: usize) -> f64 {
        self.entries[entry].probability
    }

    /// Adds an entry's file and line to an error.
    pub(crate) fn place(&self, entry: usize, error: Error) -> Error {
        let error = self.path.iter().fold(error, Error::in_file);
        if let line @ 1.. = self.entries[entry].line { error.at_line(line) } else { error }
    }

    /// As [`Lexicon::place`], for the first entry that has the token at this position of the names.
    pub(crate) fn place_token(&self, token: usize, error: Error) -> Error {
        let entry = self.tokens.rows().position(|row| row.contains(&(token as u32)));
        self.place(entry.unwrap_or(0), error)
    }

    /// Appends an entry's line, with a probability column and the mark `#mark` if given.
    pub(crate) fn write_line(&self, entry: usize, with_probability: bool, mark: u32, out: &mut String) {
        out.push_str(self.word(entry));
        if with_probability {
            out.push_str(&format!(" {:?}", self.probability(entry)));
        }
        for &token in self.tokens.row(entry) {
            out.push(' ');
            out.push_str(&self.token_names[token as usize]);
        }
        if mark > 0 {
            out.extend([" #", itoa::Buffer::new().format(mark)]);
        }
        out.push('\n');
    }

    pub(crate) fn text_of(&self, entries: impl Iterator<Item = usize>, with_probability: bool) -> String {
        let mut text = String::new();
        entries.for_each(|entry| self.write_line(entry, with_probability, 0, &mut text));
        text
    }

    /// The plain form.
    pub fn to_text(&self) -> String {
        self.text_of(0..self.len(), false)
    }

    /// Per entry the `k` of its disambiguation symbol `#k`, or 0 if its tokens are neither another
    /// entry's nor a prefix of another's.
    pub fn disambiguation_marks(&self) -> Vec<u32> {
        let row = |entry: u32| self.tokens.row(entry as usize);
        let order = sorted_order(self.len(), self.token_names.len() as u32, row);
        let mut marks = vec![0; self.len()];
        let mut groups = order.chunk_by(|&a, &b| row(a) == row(b)).peekable();
        while let Some(group) = groups.next() {
            // In sorted order a sequence is directly followed by one that extends it, if any does.
            if group.len() > 1 || groups.peek().is_some_and(|next| row(next[0]).starts_with(row(group[0]))) {
                (1..).zip(group).for_each(|(mark, &entry)| marks[entry as usize] = mark);
            }
        }
        marks
    }

    /// Fails if a word has two entries.
    pub fn check_unique(&self) -> Result<()> {
        let mut first = HashMap::with_capacity_and_hasher(self.len(), RandomState::default());
        for (entry, word) in self.words().enumerate() {
            if let Some(line) = first.insert(word, self.entries[entry].line) {
                let error = Error::malformed(format!("{word:?} is also on line {line}"));
                return Err(
                    self.place(entry, error.with_remedy("use uniq_lexicon.txt, which has one entry a word"))
                );
            }
        }
        Ok(())
    }

    /// `[word][token]`: the token ids of each word id below that of `#0`, from its first entry.
    /// `<eps>`, `!SIL` and `<SPOKEN_NOISE>` have none.
    pub fn to_ragged(&self, words: &SymbolTable, tokens: &SymbolTable) -> Result<Ragged<i32>> {
        let count = words.require(BACKOFF, "the word table")?;
        let mut entries = vec![None; words.size()];
        for (entry, word) in self.words().enumerate() {
            if let Some(slot) = words.id(word).and_then(|id| entries.get_mut(id as usize)) {
                slot.get_or_insert(entry);
            }
        }
        let ids: Vec<_> = self.token_names().map(|token| tokens.require(token, "the token table")).collect();
        let mut rows = Ragged::default();
        for id in 0..count {
            let word =
                words.symbol(id).ok_or_else(|| Error::lookup(format!("the word table has no id {id}")))?;
            match entries[id as usize] {
                _ if [EPSILON, SILENCE_WORD, NOISE_WORD].contains(&word) => rows.push([]),
                Some(entry) => rows.push_with(|row| {
                    let mut tokens = self.tokens.row(entry).iter();
                    tokens
                        .try_for_each(|&token| ids[token as usize].clone().map(|id| row.push(id)))
                        .map_err(|error| self.place(entry, error))
                })?,
                None => {
                    let error =
                        Error::lookup(format!("{word:?} is in the word table but has no pronunciation"));
                    return Err(self.path.iter().fold(error, Error::in_file));
                }
            }
        }
        Ok(rows)
    }
}

#[cfg(test)]
mod tests {
    use voxmill_base::random::Rng;

    use super::*;

    #[test]
    fn marks_follow_their_definition() {
        let (mut rng, mut lexicon) = (Rng::new(&[1]), Lexicon::default());
        for _ in 0..400 {
            // A shared stem longer than a sort key, on half of the entries.
            let mut tokens = vec!["a"; 40 * rng.below(2) as usize];
            tokens.extend((0..=rng.below(6)).map(|_| ["a", "b", "c"][rng.below(3) as usize]));
            lexicon.push("w", tokens.into_iter()).unwrap();
        }
        let rows: Vec<_> = lexicon.tokens().rows().collect();
        let by_definition = rows.iter().enumerate().map(|(index, row)| {
            let marked = rows.iter().filter(|other| other.starts_with(row)).count() > 1;
            if marked { rows[..=index].iter().filter(|other| *other == row).count() as u32 } else { 0 }
        });
        assert_eq!(lexicon.disambiguation_marks(), by_definition.collect::<Vec<_>>());
    }
}
