//! Files of `key value` lines: Kaldi's tables, and most corpora's transcripts.

use std::path::{Path, PathBuf};

use voxmill_base::Result;
use voxmill_base::text_file::{self, is_whitespace, lines, trim};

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
        Ok(Self { text: text_file::read(path, builder.options.encoding.as_deref())?, path: path.to_owned() })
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
