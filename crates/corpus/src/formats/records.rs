//! Cuts delimited text into records and cells, and writes cells that it reads back.
//!
//! The `csv` crate forgives a stray quote by merging rows, and does not see a quote after the
//! space that SpeechBrain allows before it. This does neither.

use std::borrow::Cow;

use memchr::{memchr, memchr2, memchr3};
use voxmill_base::text_file::{Block, count_line_ends, lines};
use voxmill_base::{Error, Result};

use crate::fields::shorten;

/// How far a quoted cell may reach over line ends.
const MAX_QUOTED_BYTES: usize = 1 << 20;

/// What a double quote at the start of a cell means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quoting {
    /// It must be closed, maybe on a later line.
    Strict,
    /// As in Python's `csv` module with `skipinitialspace`, nothing is tidied: the text after a
    /// closing quote, the spaces after a cell and the line ends inside it are all kept.
    Python,
    /// It quotes the cell if it is closed properly on its line, and is otherwise text.
    IfClosed,
    /// It is text, unless the cell is closed properly and has doubled quotes inside.
    IfEscaped,
    /// It is text.
    Literal,
}

#[derive(Clone, Copy, Debug)]
pub struct Syntax {
    pub delimiter: u8,
    pub quoting: Quoting,
    /// How many cells a record should have.
    pub width: usize,
}

/// A cell in quotes.
pub struct Quoted<'a> {
    pub inside: &'a str,
    /// What follows the closing quote in the cell.
    after: &'a str,
    /// The bytes of the whole cell.
    pub len: usize,
}

impl Syntax {
    /// Puts the cells of the first record of `text` in `cells`, and returns the bytes and the
    /// lines that it takes.
    pub fn record<'a>(&self, text: &'a str, cells: &mut Vec<Cow<'a, str>>) -> Result<(usize, u64)> {
        let (bytes, mut at, mut line_count) = (text.as_bytes(), 0, 1);
        cells.clear();
        loop {
            while bytes.get(at) == Some(&b' ') {
                at += 1;
            }
            let quoted = if bytes.get(at) == Some(&b'"') { self.quoted(&text[at..])? } else { None };
            if let Some(quoted) = quoted {
                line_count += count_line_ends(quoted.inside);
                cells.push(self.unquote(&quoted));
                at += quoted.len;
            } else {
                let cell = self.bare(&text[at..]);
                cells.push(
                    if self.quoting == Quoting::Python { cell } else { cell.trim_end_matches([' ', '\t']) }
                        .into(),
                );
                at += cell.len();
            }
            match bytes[at..] {
                [] => return Ok((at, line_count)),
                [b'\r', b'\n', ..] => return Ok((at + 2, line_count)),
                [b'\r' | b'\n', ..] => return Ok((at + 1, line_count)),
                _ => at += 1,
            }
        }
    }

    /// The start of `text`, up to a delimiter or the end of the line.
    #[inline]
    fn bare<'a>(&self, text: &'a str) -> &'a str {
        &text[..memchr3(self.delimiter, b'\n', b'\r', text.as_bytes()).unwrap_or(text.len())]
    }

    /// The cell that `text` starts with, if it is in quotes.
    pub fn quoted<'a>(&self, text: &'a str) -> Result<Option<Quoted<'a>>> {
        let reach = match self.quoting {
            _ if !text.starts_with('"') => return Ok(None),
            Quoting::Literal => return Ok(None),
            Quoting::IfEscaped => self.bare(text).len(),
            Quoting::IfClosed => memchr2(b'\n', b'\r', text.as_bytes()).unwrap_or(text.len()),
            Quoting::Strict => text.len().min(MAX_QUOTED_BYTES),
            Quoting::Python => text.len(),
        };
        let cell = closing_quote(&text.as_bytes()[..reach]).map(|close| {
            let after = self.bare(&text[close + 1..]);
            Quoted { inside: &text[1..close], after, len: close + 1 + after.len() }
        });
        let cell = cell.filter(|Quoted { inside, after, .. }| match self.quoting {
            // Over several lines, text after the closing quote is rows being merged.
            Quoting::Python => after.trim().is_empty() || count_line_ends(inside) == 0,
            _ if !after.trim_start_matches(' ').is_empty() => false,
            Quoting::IfEscaped => inside.contains('"'),
            _ => !self.swallows_rows(inside),
        });
        if cell.is_none() && matches!(self.quoting, Quoting::Strict | Quoting::Python) {
            let error = Error::malformed("a cell starts with a quote, and does not end with its match");
            return Err(error.with_remedy("put the cell in quotes, and double each quote inside it"));
        }
        Ok(cell)
    }

    fn unquote<'a>(&self, &Quoted { inside, after, .. }: &Quoted<'a>) -> Cow<'a, str> {
        if after.is_empty() && !inside.contains(['"', '\r']) {
            return inside.into();
        }
        let text = inside.replace("\"\"", "\"");
        if self.quoting == Quoting::Python {
            text + after
        } else {
            text.replace("\r\n", "\n").replace('\r', "\n")
        }
        .into()
    }

    /// Appends `cell`, in quotes if [`Syntax::record`] would not read it back without them.
    fn write_cell(&self, cell: &str, out: &mut Vec<u8>) -> Result<()> {
        let (bytes, delimiter) = (cell.as_bytes(), self.delimiter);
        let mut needs_quotes = memchr2(delimiter, b'"', bytes).is_some()
            || if self.quoting == Quoting::Python { cell.starts_with(' ') } else { cell.trim() != cell };
        if memchr3(b'\n', b'\r', 0, bytes).is_some() {
            let refuse = |what: &str| {
                let error = Error::unsupported(format!("{what} in a field: {:?}", shorten(cell)));
                Err(error.with_remedy("remove it, or write JSON"))
            };
            if bytes.contains(&0) {
                return refuse("a table cannot hold a NUL");
            } else if !matches!(self.quoting, Quoting::Strict | Quoting::Python) {
                return refuse("TSV's format cannot hold a line break");
            }
            needs_quotes = true;
        }
        if needs_quotes {
            out.push(b'"');
            out.extend_from_slice(cell.replace('"', "\"\"").as_bytes());
            out.push(b'"');
        } else {
            out.extend_from_slice(bytes);
        }
        Ok(())
    }

    /// Appends `cells` as one record, without a line ending.
    pub fn write_record(
        &self,
        cells: impl IntoIterator<Item = impl AsRef<str>>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        for (column, cell) in cells.into_iter().enumerate() {
            out.extend((column > 0).then_some(self.delimiter));
            self.write_cell(cell.as_ref(), out)?;
        }
        Ok(())
    }

    /// Two stray quotes can pair up over line ends. What they hold then has a row's delimiters,
    /// and the name of an audio file.
    fn swallows_rows(&self, inside: &str) -> bool {
        let delimiter = char::from(self.delimiter);
        memchr2(b'\n', b'\r', inside.as_bytes()).is_some()
            && inside.matches(delimiter).count() + 1 >= self.width
            && lines(inside)
                .flat_map(|line| line.split(delimiter))
                .any(|cell| crate::file_names::audio_stem(cell.trim()).is_some())
    }

    /// Whether `text` ends inside a quoted cell that may yet be closed.
    fn ends_in_quotes(&self, text: &str) -> bool {
        let (bytes, mut at) = (text.as_bytes(), 0);
        while let Some(quote) = memchr(b'"', &bytes[at..]).map(|found| at + found) {
            let before = bytes[..quote].iter().rfind(|byte| **byte != b' ');
            at = quote + 1;
            if before.is_none_or(|before| [self.delimiter, b'\n', b'\r'].contains(before)) {
                let Some(close) = closing_quote(&bytes[quote..]) else {
                    return bytes.len() - quote < MAX_QUOTED_BYTES;
                };
                at = quote + close + 1;
            }
        }
        false
    }

    /// Joins blocks so that each ends where a record does.
    pub fn whole_records(
        self,
        mut blocks: impl Iterator<Item = Result<Block>>,
    ) -> impl Iterator<Item = Result<Block>> {
        std::iter::from_fn(move || {
            Some(blocks.next()?.and_then(|mut block| {
                let mut checked_to = 0;
                while self.quoting == Quoting::Strict && self.ends_in_quotes(&block.text[checked_to..]) {
                    let Some(next) = blocks.next() else { break };
                    checked_to = self.last_record_start(&block.text, checked_to);
                    block.text += &next?.text;
                }
                Ok(block)
            }))
        })
    }

    /// Where the first record that does not parse starts, at or after `from`.
    fn last_record_start(&self, text: &str, mut from: usize) -> usize {
        let mut cells = Vec::new();
        while let Ok((len @ 1.., _)) = self.record(&text[from..], &mut cells) {
            from += len;
        }
        from
    }
}

/// Where the quote is that closes the one that `bytes` starts with.
fn closing_quote(bytes: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        at += memchr(b'"', &bytes[at..])?;
        if bytes.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}

/// The length of the first line of `text`, with its ending.
pub fn line_len(text: &str) -> usize {
    let len = lines(text).next().map_or(0, str::len);
    len + if text[len..].starts_with("\r\n") { 2 } else { usize::from(len < text.len()) }
}
