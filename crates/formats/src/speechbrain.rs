//! SpeechBrain's CSV annotations, cell for cell as its `load_data_csv` sees them.
//!
//! The dialect is that of Python's `csv` module with `skipinitialspace`, which the `csv` crate
//! lacks. Manifests in general are read by `voxmill_corpus`, which tidies cells and finds dialects.

mod load;

use std::borrow::Cow;
use std::io::Write;
use std::path::{Path, PathBuf};

use memchr::{memchr, memchr3};
use voxmill_base::atomic::AtomicFile;
use voxmill_base::text_file::{self, TextReader};
use voxmill_base::{Error, Result, ResultExt};

pub use self::load::{Cell, Rows, load};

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

    fn skip_line_end(&mut self) -> bool {
        let after = self.rest.strip_prefix("\r\n").or_else(|| self.rest.strip_prefix(['\r', '\n']));
        after.map(|after| (self.rest, self.line) = (after, self.line + 1)).is_some()
    }

    fn plain(&mut self) -> &'a str {
        let len = memchr3(b',', b'\n', b'\r', self.rest.as_bytes()).unwrap_or(self.rest.len());
        let cell;
        (cell, self.rest) = self.rest.split_at(len);
        cell
    }

    fn quoted(&mut self) -> Result<Cow<'a, str>> {
        let unmatched = || {
            Error::malformed("a cell starts with a quote, and does not end with its match")
                .with_remedy("put the cell in quotes, and double each quote inside it")
        };
        let (text, mut close) = (&self.rest[1..], 0);
        loop {
            close += memchr(b'"', &text.as_bytes()[close..]).ok_or_else(unmatched)?;
            if !text[close + 1..].starts_with('"') {
                break;
            }
            close += 2;
        }
        self.rest = &text[close + 1..];
        let (inside, after) = (&text[..close], self.plain());
        let line_ends = text_file::count_line_ends(inside);
        // Python keeps what follows a closing quote. Over several lines, that is rows being merged.
        if line_ends > 0 && !after.trim().is_empty() {
            return Err(unmatched());
        }
        self.line += line_ends;
        Ok(if after.is_empty() && !inside.contains('"') {
            inside.into()
        } else {
            (inside.replace("\"\"", "\"") + after).into()
        })
    }

    /// Puts the next record in `cells` and returns its line, or `None` at the end.
    pub fn read(&mut self, cells: &mut Vec<Cow<'a, str>>) -> Result<Option<u64>> {
        while self.skip_line_end() {}
        if self.rest.is_empty() {
            return Ok(None);
        }
        let line = self.line;
        cells.clear();
        loop {
            self.rest = self.rest.trim_start_matches(' ');
            cells.push(if self.rest.starts_with('"') {
                self.quoted().at_line(line)?
            } else {
                self.plain().into()
            });
            match self.rest.strip_prefix(',') {
                Some(rest) => self.rest = rest,
                None => return Ok(Some(line)),
            }
        }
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

/// Appends `cell`, in quotes if it would not be read back without them.
pub fn write_cell(cell: &str, out: &mut String) {
    if cell.starts_with(' ') || cell.contains([',', '"', '\r', '\n']) {
        out.extend(["\"", &cell.replace('"', "\"\""), "\""]);
    } else {
        out.push_str(cell);
    }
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
