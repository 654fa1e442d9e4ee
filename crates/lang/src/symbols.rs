//! `tokens.txt` and `words.txt`.

use std::path::Path;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use voxmill_base::{Error, Result, ResultExt, text_file};

use crate::EPSILON;

/// Symbols and their ids, one to one. Id 0 always exists.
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

/// Appends the line `symbol id`.
pub(crate) fn write_line(symbol: &str, id: i32, out: &mut String) {
    out.extend([symbol, " ", itoa::Buffer::new().format(id), "\n"]);
}

impl SymbolTable {
    /// Reads a file; see [`SymbolTable::parse`].
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Self::parse(&text_file::read(&path, None)?).in_file(path)
    }

    /// Reads lines of `symbol id`. Without an id 0, `<eps> 0` is implied.
    pub fn parse(text: &str) -> Result<Self> {
        let ids = IndexMap::with_capacity_and_hasher(text.len() / 14, RandomState::default());
        let mut table = Self { ids, displaced: HashMap::default(), largest: 0 };
        for (number, line) in (1..).zip(text_file::lines(text)) {
            let mut fields = text_file::words(line);
            match (fields.next(), fields.next().map(str::parse), fields.next()) {
                (None, ..) => {}
                (Some(symbol), Some(Ok(id)), None) => table.insert(symbol, id).at_line(number)?,
                _ => {
                    return Err(Error::malformed(format!("expected a symbol and its id, found {line:?}"))
                        .at_line(number));
                }
            }
        }
        if table.symbol(0).is_none() {
            table.insert(EPSILON, 0).map_err(|error| error.with_remedy("give id 0 to a symbol"))?;
        }
        Ok(table)
    }

    fn insert(&mut self, symbol: &str, id: i32) -> Result<()> {
        if id < 0 {
            return Err(Error::malformed(format!("{symbol:?} has the negative id {id}")));
        }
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
        self.insert(symbol, id).map(|()| id)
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

    /// The number of symbols, at least 1.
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
        self.entries().into_iter().for_each(|(id, symbol)| write_line(symbol, id, &mut text));
        text
    }
}
