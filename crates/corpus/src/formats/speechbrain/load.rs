//! The rules of `load_data_csv`: which columns rows keep, what their cells become, and what is refused.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::Path;

use voxmill_base::{Error, text_file};

use super::{Records, expand};

const ID: &str = "ID";

/// A cell, with its `$name`s replaced.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell<'a> {
    /// A cell of the column `duration`.
    Seconds(f64),
    /// A cell of any other column.
    Text(&'a str),
}

/// Where [`load`] gets replacements, and puts rows.
pub trait Rows {
    /// What a cell is kept as.
    type Value;
    /// What ends the loading.
    type Error;

    /// Turns a fault of the file into such an error.
    fn error(error: Error) -> Self::Error;

    /// What `$name` stands for, if anything. Each name is asked for once.
    fn replacement(&mut self, name: &str) -> Result<Option<String>, Self::Error>;

    /// Takes the names of a row's values. It is called once, before any row.
    fn set_columns(&mut self, names: &[&str]) -> Result<(), Self::Error>;

    /// Makes a value. Equal cells in neighbouring rows, such as a speaker's, share one.
    fn value(&mut self, cell: Cell<'_>) -> Self::Value;

    /// Adds a row, and returns whether its id is new.
    fn add(&mut self, id: &str, values: &[Self::Value]) -> Result<bool, Self::Error>;
}

/// Gives `rows` each record of `text`, which is the file at `path`.
pub fn load<R: Rows>(text: &str, path: &Path, rows: &mut R) -> Result<(), R::Error> {
    let mut records = Records::new(text);
    let mut read = |cells: &mut _| records.read(cells).map_err(|error| R::error(error.in_file(path)));
    let (mut header, mut cells) = (Vec::new(), Vec::new());
    let header_line = read(&mut header)?.unwrap_or(1);
    // As in a dict, a repeated name has the place of its first column and the cells of its last.
    let last: HashMap<&str, usize> =
        header.iter().enumerate().map(|(index, name)| (&**name, index)).collect();
    let mut unseen = last.clone();
    let id_column = unseen.remove(ID);
    let (names, indices): (Vec<&str>, Vec<usize>) =
        header.iter().filter_map(|name| unseen.remove_entry(&**name)).unzip();
    rows.set_columns(&names)?;

    let (mut above, mut values): (Vec<Cow<'_, str>>, Vec<R::Value>) = (Vec::new(), Vec::new());
    let mut replacements: HashMap<String, String> = HashMap::new();
    while let Some(line) = read(&mut cells)? {
        let fail = |error: Error| R::error(error.in_file(path).at_line(line));
        let id_column = id_column.ok_or_else(|| fail(no_id(&header).at_line(header_line)))?;
        if cells.len() != header.len() {
            let message = format!("{} fields, but the header has {}", cells.len(), header.len());
            let remedy = "complete the row, or put quotes around a cell that holds a comma";
            return Err(fail(Error::malformed(message).with_remedy(remedy)));
        }
        for (place, (&index, &name)) in indices.iter().zip(&names).enumerate() {
            if above.get(index) == Some(&cells[index]) {
                continue;
            }
            let expanded = expand(&cells[index], |name, out| {
                if let Some(known) = replacements.get(name) {
                    out.push_str(known);
                } else {
                    let found = rows.replacement(name)?.ok_or_else(|| fail(no_replacement(name)))?;
                    out.push_str(&found);
                    replacements.insert(name.to_owned(), found);
                }
                Ok(())
            })?;
            let value = rows.value(parse(name, expanded.as_deref().unwrap_or(&cells[index])).map_err(fail)?);
            match values.get_mut(place) {
                Some(kept) => *kept = value,
                None => values.push(value),
            }
        }
        let id = &*cells[id_column];
        if !rows.add(id, &values)? {
            let first = line_of(text, id_column, id);
            return Err(fail(Error::malformed(format!("the id {id:?} is also on line {first}"))));
        }
        std::mem::swap(&mut above, &mut cells);
    }
    Ok(())
}

#[inline]
fn parse<'a>(column: &str, text: &'a str) -> Result<Cell<'a>, Error> {
    if column != "duration" {
        return Ok(Cell::Text(text));
    }
    let seconds = text_file::trim(text).parse().map(Cell::Seconds);
    seconds.map_err(|_| Error::malformed(format!("the duration {text:?} is not a number")))
}

/// The line of the first record whose cell in `column` is `id`.
fn line_of(text: &str, column: usize, id: &str) -> u64 {
    let (mut records, mut cells) = (Records::new(text), Vec::new());
    let mut lines =
        std::iter::from_fn(|| Some((records.read(&mut cells).ok()??, cells[column] == id))).skip(1);
    lines.find(|&(_, found)| found).map_or(0, |(line, _)| line)
}

fn no_id(header: &[Cow<'_, str>]) -> Error {
    Error::lookup(format!("no column is called {ID}; the first line has {header:?}")).with_remedy(
        "start with a comma-separated header, or use voxmill.Manifest.read, which finds the dialect",
    )
}

fn no_replacement(name: &str) -> Error {
    Error::lookup(format!("${name} has no replacement")).with_remedy(format!("add {name:?} to replacements"))
}
