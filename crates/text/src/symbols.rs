//! `tokens.txt` and `words.txt`.

use std::path::Path;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use voxmill_base::{Error, Result, ResultExt, text_file};

/// What separates the fields of a line.
pub(crate) const GAPS: [char; 2] = [' ', '\t'];

/// Symbols and their ids, one to one.
#[derive(Clone, Debug)]
pub struct SymbolTable {
    ids: IndexMap<Box<str>, i32, RandomState>,
    /// Where in `ids` each id is, unless that is at the id itself, as in nearly every table.
    displaced: HashMap<i32, usize>,
    largest: i32,
}

impl Default for SymbolTable {
    fn default() -> Self {
        Self::parse("").expect("an empty table is valid")
    }
}

impl PartialEq for SymbolTable {
    fn eq(&self, other: &Self) -> bool {
        self.ids == other.ids
    }
}

/// The symbol and the number of a line `symbol number`. The symbol may itself be a space.
pub(crate) fn numbered(line: &str) -> Option<(&str, i64)> {
    let (symbol, number) = line.trim_end_matches(GAPS).rsplit_once(GAPS)?;
    let trimmed = symbol.trim_matches(GAPS);
    Some((if trimmed.is_empty() { " " } else { trimmed }, number.parse().ok()?))
}

impl SymbolTable {
    /// The symbol for no symbol.
    pub const EPSILON: &str = "<eps>";

    /// Appends the line `symbol id`.
    pub fn write_line(symbol: &str, id: i32, out: &mut String) {
        out.extend([symbol, " ", itoa::Buffer::new().format(id), "\n"]);
    }

    /// Reads a file; see [`SymbolTable::parse`].
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Self::parse(&text_file::read(&path, None)?).in_file(path)
    }

    /// Reads lines of `symbol id`. Without an id 0, `<eps> 0` is implied, as in k2.
    pub fn parse(text: &str) -> Result<Self> {
        let lines = (1..).zip(text_file::lines(text)).filter(|(_, line)| !text_file::trim(line).is_empty());
        let mut table = Self::empty();
        table.ids.reserve(text.len() / 14);
        table.insert_lines(lines)?;
        if table.symbol(0).is_none() {
            table.insert(Self::EPSILON, 0).map_err(|error| error.with_remedy("give id 0 to a symbol"))?;
        }
        Ok(table)
    }

    pub(crate) fn empty() -> Self {
        Self { ids: IndexMap::default(), displaced: HashMap::default(), largest: 0 }
    }

    /// Exactly the symbols of these lines, which come with their numbers.
    pub(crate) fn from_lines<'a>(lines: impl Iterator<Item = (u64, &'a str)>) -> Result<Self> {
        let mut table = Self::empty();
        table.insert_lines(lines).map(|()| table)
    }

    fn insert_lines<'a>(&mut self, lines: impl Iterator<Item = (u64, &'a str)>) -> Result<()> {
        for (number, line) in lines {
            let entry = numbered(line).filter(|(symbol, _)| *symbol == " " || !symbol.contains(GAPS));
            let expected = || Error::malformed(format!("expected a symbol and its id, found {line:?}"));
            entry.ok_or_else(expected).and_then(|(symbol, id)| self.insert(symbol, id)).at_line(number)?;
        }
        Ok(())
    }

    pub(crate) fn insert(&mut self, symbol: &str, id: i64) -> Result<()> {
        let id = match i32::try_from(id) {
            Ok(id @ 0..) => id,
            _ if id < 0 => return Err(Error::malformed(format!("{symbol:?} has the negative id {id}"))),
            _ => return Err(Error::malformed(format!("{symbol:?} has the id {id}, which is too large"))),
        };
        if let Some(holder) = self.symbol(id) {
            return Err(Error::malformed(format!("{symbol:?} cannot have id {id}, which {holder:?} has")));
        }
        let (index, first) = (self.ids.len(), *self.ids.entry(symbol.into()).or_insert(id));
        if first != id {
            return Err(Error::malformed(format!("{symbol:?} has two ids, {first} and {id}")));
        }
        if index != id as usize {
            self.displaced.insert(id, index);
        }
        self.largest = self.largest.max(id);
        Ok(())
    }

    /// The symbol's id. A new symbol gets `id`, or else the largest id plus one.
    pub fn add(&mut self, symbol: &str, id: Option<i32>) -> Result<i32> {
        if let Some(known) = self.id(symbol) {
            return Ok(known);
        }
        if symbol.is_empty() || symbol.contains(text_file::is_whitespace) {
            return Err(Error::malformed(format!(
                "{symbol:?} cannot be a symbol: it is empty or holds whitespace"
            )));
        }
        let id = id.or(self.largest.checked_add(1)).ok_or_else(|| Error::limit("no id is left"))?;
        self.insert(symbol, id.into()).map(|()| id)
    }

    /// The id of a symbol.
    #[inline]
    pub fn id(&self, symbol: &str) -> Option<i32> {
        self.ids.get(symbol).copied()
    }

    /// The id of a symbol that must be there. The error calls the table `name`.
    pub fn require(&self, symbol: &str, name: &str) -> Result<i32> {
        self.id(symbol).ok_or_else(|| Error::lookup(format!("{symbol:?} is not in {name}")))
    }

    /// The symbol with an id.
    pub fn symbol(&self, id: i32) -> Option<&str> {
        let index = self.displaced.get(&id).copied().unwrap_or(id as usize);
        self.ids.get_index(index).filter(|(_, found)| **found == id).map(|(symbol, _)| &**symbol)
    }

    pub(crate) fn largest_id(&self) -> i32 {
        self.largest
    }

    /// The symbols, in the order that they were added.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &str> + Clone {
        self.ids.keys().map(|symbol| &**symbol)
    }

    /// The number of symbols.
    pub fn size(&self) -> usize {
        self.ids.len()
    }

    /// Every id with its symbol, ascending.
    pub fn entries(&self) -> Vec<(i32, &str)> {
        let mut entries: Vec<_> = self.ids.iter().map(|(symbol, &id)| (id, &**symbol)).collect();
        entries.sort_unstable_by_key(|entry| entry.0);
        entries
    }

    /// The symbols, sorted by text.
    pub fn symbols(&self) -> Vec<&str> {
        let mut symbols: Vec<_> = self.ids.keys().map(|symbol| &**symbol).collect();
        symbols.sort();
        symbols
    }

    /// The table's file, in id order.
    pub fn to_text(&self) -> String {
        let mut text = String::new();
        self.entries().into_iter().for_each(|(id, symbol)| Self::write_line(symbol, id, &mut text));
        text
    }
}
