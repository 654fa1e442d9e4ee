//! SpeechBrain's CSV annotations, cell for cell as its `load_data_csv` sees them.
//!
//! A [`Manifest`](crate::Manifest) reads the same files, but tidies cells and finds the dialect.

mod load;

use std::borrow::Cow;
use std::io::Write;
use std::path::{Path, PathBuf};

use memchr::memchr;
use voxmill_base::atomic::AtomicFile;
use voxmill_base::text_file::TextReader;
use voxmill_base::{Error, Result, ResultExt};

pub use self::load::{Cell, Rows, load};

use super::records::{Quoting, Syntax, line_len};

const SYNTAX: Syntax = Syntax { delimiter: b',', quoting: Quoting::Python, width: 0 };

/// The records of a CSV text, empty lines aside.
#[derive(Clone, Debug)]
pub struct Records<'a> {
    rest: &'a str,
    line: u64,
}

impl<'a> Records<'a> {
    /// Starts at line 1.
    pub fn new(text: &'a str) -> Self {
        Self { rest: text, line: 1 }
    }

    /// Puts the next record in `cells` and returns its line, or `None` at the end.
    pub fn read(&mut self, cells: &mut Vec<Cow<'a, str>>) -> Result<Option<u64>> {
        while self.rest.starts_with(['\r', '\n']) {
            (self.rest, self.line) = (&self.rest[line_len(self.rest)..], self.line + 1);
        }
        if self.rest.is_empty() {
            return Ok(None);
        }
        let line = self.line;
        let (len, line_count) = SYNTAX.record(self.rest, cells).at_line(line)?;
        (self.rest, self.line) = (&self.rest[len..], line + line_count);
        Ok(Some(line))
    }
}

/// Replaces each `$name` in `cell` with what `append` adds for it. A name is the longest run of
/// letters, digits, `_` and `.`.
pub fn expand<E>(
    cell: &str,
    mut append: impl FnMut(&str, &mut String) -> Result<(), E>,
) -> Result<Option<String>, E> {
    let Some(first) = memchr(b'$', cell.as_bytes()) else { return Ok(None) };
    let mut expanded = String::with_capacity(cell.len() + 64);
    expanded.push_str(&cell[..first]);
    for piece in cell[first + 1..].split('$') {
        let len = piece
            .find(|next: char| !next.is_alphanumeric() && next != '_' && next != '.')
            .unwrap_or(piece.len());
        match piece.split_at(len) {
            ("", _) => expanded.push('$'),
            (name, _) => append(name, &mut expanded)?,
        }
        expanded.push_str(&piece[len..]);
    }
    Ok(Some(expanded))
}

/// The cells as one record, without a line ending.
pub fn record(cells: impl IntoIterator<Item = impl AsRef<str>>) -> Result<String> {
    let mut record = Vec::new();
    SYNTAX.write_record(cells, &mut record)?;
    Ok(String::from_utf8(record).expect("cells, commas and quotes are text"))
}

/// Writes the first file's header, then the other lines of each file. All must have that header.
pub fn merge(inputs: &[PathBuf], output: &Path) -> Result<()> {
    let first = inputs.first().ok_or_else(|| Error::usage("there are no files to merge"))?;
    let (mut file, mut header) = (AtomicFile::create(output)?, None);
    for input in inputs {
        let mut blocks = TextReader::open(input, None)?.peekable();
        if blocks.peek().is_none() {
            return Err(Error::malformed("the file is empty, without even a header").in_file(input));
        }
        for block in blocks {
            for (number, line) in block?.lines() {
                if number == 1 {
                    match header.replace(line.to_owned()) {
                        None => {}
                        Some(known) if known == line => continue,
                        Some(known) => {
                            let message =
                                format!("the header is {line:?}, but {} has {known:?}", first.display());
                            return Err(Error::malformed(message).in_file(input).at_line(1));
                        }
                    }
                }
                file.write_all(line.as_bytes())?;
                file.write_all(b"\n")?;
            }
        }
    }
    file.commit()
}
