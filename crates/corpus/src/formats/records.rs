//! Cuts delimited text into records and cells.
//!
//! The `csv` crate forgives a stray quote by merging rows, and does not see a quote after the
//! space that SpeechBrain allows before it. This does neither.

use std::borrow::Cow;

use memchr::{memchr, memchr2, memchr3};
use voxmill_base::text_file::{Block, count_line_ends, lines};
use voxmill_base::{Error, Result};

/// How far a quoted cell may reach over line ends.
const MAX_QUOTED_BYTES: usize = 1 << 20;

/// What a double quote at the start of a cell means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quoting {
    /// It must be closed, maybe on a later line.
    Strict,
    /// It quotes the cell if it is closed properly on its line, and is otherwise text.
    IfClosed,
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
            if let Some((inside, len)) = quoted {
                line_count += count_line_ends(inside);
                cells.push(if inside.contains(['"', '\r']) { unquote(inside).into() } else { inside.into() });
                at += len;
            } else {
                let len = memchr3(self.delimiter, b'\n', b'\r', &bytes[at..]).unwrap_or(bytes.len() - at);
                cells.push(text[at..at + len].trim_end_matches([' ', '\t']).into());
                at += len;
            }
            match bytes[at..] {
                [] => return Ok((at, line_count)),
                [b'\r', b'\n', ..] => return Ok((at + 2, line_count)),
                [b'\r' | b'\n', ..] => return Ok((at + 1, line_count)),
                _ => at += 1,
            }
        }
    }

    /// What is between the quotes of the cell that `text` starts with, and the cell's length.
    fn quoted<'a>(&self, text: &'a str) -> Result<Option<(&'a str, usize)>> {
        let reach = match self.quoting {
            Quoting::Literal => return Ok(None),
            Quoting::IfClosed => memchr2(b'\n', b'\r', text.as_bytes()).unwrap_or(text.len()),
            Quoting::Strict => text.len().min(MAX_QUOTED_BYTES),
        };
        let cell = closing_quote(&text.as_bytes()[..reach]).and_then(|close| {
            let after = text[close + 1..].trim_start_matches(' ');
            let ends = after.bytes().next().is_none_or(|next| [self.delimiter, b'\n', b'\r'].contains(&next));
            (ends && !self.swallows_rows(&text[1..close]))
                .then(|| (&text[1..close], text.len() - after.len()))
        });
        if cell.is_none() && self.quoting == Quoting::Strict {
            let error = Error::malformed("a cell starts with a quote, and does not end with its match");
            return Err(error.with_remedy("put the cell in quotes, and double each quote inside it"));
        }
        Ok(cell)
    }

    /// Two stray quotes can pair up over line ends. What they hold then has a row's delimiters,
    /// and the name of an audio file.
    fn swallows_rows(&self, inside: &str) -> bool {
        let delimiter = char::from(self.delimiter);
        memchr2(b'\n', b'\r', inside.as_bytes()).is_some()
            && inside.matches(delimiter).count() + 1 >= self.width
            && lines(inside)
                .flat_map(|line| line.split(delimiter))
                .any(|cell| crate::layouts::audio_stem(cell.trim()).is_some())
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

fn unquote(inside: &str) -> String {
    inside.replace("\"\"", "\"").replace("\r\n", "\n").replace('\r', "\n")
}

/// The length of the first line of `text`, with its ending.
pub fn line_len(text: &str) -> usize {
    let len = lines(text).next().map_or(0, str::len);
    len + if text[len..].starts_with("\r\n") { 2 } else { usize::from(len < text.len()) }
}
