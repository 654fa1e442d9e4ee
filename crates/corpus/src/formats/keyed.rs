//! Files of `key value` lines: Kaldi's tables, and most corpora's transcripts.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use voxmill_base::text_file::{self, is_whitespace, lines, trim};
use voxmill_base::{Error, Result};
use voxmill_store::disk;

use super::records::{Quoting, Syntax};
use crate::builder::Builder;

pub struct KeyedFile {
    pub path: PathBuf,
    text: String,
}

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub line: u64,
    pub key: &'a str,
    pub value: &'a str,
}

impl KeyedFile {
    pub fn read(path: &Path, builder: &mut Builder<'_>) -> Result<Self> {
        builder.inputs.push(path.to_owned());
        Self::open(path, builder.options.encoding.as_deref())
    }

    pub fn open(path: &Path, encoding: Option<&str>) -> Result<Self> {
        Ok(Self { text: disk::timed(|| text_file::read(path, encoding))?, path: path.to_owned() })
    }

    /// The lines that are not blank, trimmed, with their numbers.
    pub fn lines(&self) -> impl Iterator<Item = (u64, &str)> {
        // Files joined by `cat` keep their byte order marks.
        let trimmed = lines(&self.text).map(|line| trim(line.trim_start_matches('\u{feff}')));
        (1..).zip(trimmed).filter(|(_, line)| !line.is_empty())
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.lines().map(|(line, text)| {
            let (key, value) = text.split_once(is_whitespace).unwrap_or((text, ""));
            Entry { line, key, value: trim(value) }
        })
    }
}

/// The cells of a corpus's table. Quotes are text, unless a spreadsheet has put them around the id too.
pub fn cells(line: &str, delimiter: u8) -> Vec<Cow<'_, str>> {
    let quoting = if line.starts_with('"') { Quoting::IfClosed } else { Quoting::Literal };
    let mut cells = Vec::new();
    Syntax { delimiter, quoting, width: 0 }.record(line, &mut cells).map_or(Vec::new(), |_| cells)
}

/// The cells of a line that has tabs between at most the columns `names`, or else only a space
/// after its id.
pub fn columns<'a, const N: usize>(line: &'a str, names: [&str; N]) -> Result<[Option<Cow<'a, str>>; N]> {
    let cells = match line.split_once(is_whitespace) {
        Some((id, text)) if !line.contains('\t') => vec![id.into(), trim(text).into()],
        _ => cells(line, b'\t'),
    };
    if cells.iter().skip(N).any(|cell| !cell.is_empty()) {
        let error = Error::malformed(format!("{} fields between tabs, not {N}", cells.len()));
        return Err(error.with_remedy(format!("keep only {}", names.join(", "))));
    }
    let mut cells = cells.into_iter();
    Ok(names.map(|_| cells.next()))
}
