//! Cuts the objects of one list out of a JSON file, without holding the file.
//!
//! It only follows strings and brackets. The objects are parsed, and so checked, on other threads.

use std::fs::File;
use std::io::BufRead;
use std::path::Path;

use voxmill_base::text_file::gunzip;
use voxmill_base::{Error, Result};

const MAX_ELEMENT_BYTES: usize = 256 << 20;

/// The objects in a list, each with its line.
pub struct Elements {
    source: Box<dyn BufRead + Send>,
    line: u64,
    depth: usize,
    in_string: bool,
    escaped: bool,
    ended: bool,
}

impl Elements {
    /// Opens a file of one object at its list `key`. The text is an object of the members before that.
    pub fn open(path: &Path, key: &str) -> Result<(String, Self)> {
        let source = gunzip(File::open(path)?)?;
        let mut elements = Self { source, line: 1, depth: 0, in_string: false, escaped: false, ended: false };
        let mut header = Vec::new();
        loop {
            elements.copy_until(&mut header, |byte, depth| byte == b'[' && depth == 2 || depth == 0)?;
            if elements.depth == 0 {
                let error = Error::lookup(format!("the file has no list called {key:?} in UTF-8"));
                return Err(error.with_remedy("name the corpus's own JSON file"));
            }
            let before = header[..header.len() - 1].trim_ascii_end().strip_suffix(b":").unwrap_or_default();
            if before.trim_ascii_end().ends_with(format!("\"{key}\"").as_bytes()) {
                let header = elements.text(header)?;
                return Ok((format!("{}]}}", header.trim_start_matches('\u{feff}')), elements));
            }
        }
    }

    /// Adds to `copy` the bytes up to and with the first bracket that `is_last`, given the depth after it.
    fn copy_until(&mut self, copy: &mut Vec<u8>, is_last: impl Fn(u8, usize) -> bool) -> Result<()> {
        loop {
            let bytes = self.source.fill_buf()?;
            let found = bytes.iter().position(|&byte| {
                match byte {
                    _ if self.escaped => self.escaped = false,
                    b'"' => self.in_string = !self.in_string,
                    b'\\' => self.escaped = true,
                    b'[' | b'{' | b']' | b'}' if !self.in_string => {
                        let opens = matches!(byte, b'[' | b'{');
                        self.depth = if opens { self.depth + 1 } else { self.depth.saturating_sub(1) };
                        return is_last(byte, self.depth);
                    }
                    _ => {}
                }
                false
            });
            let len = found.map_or(bytes.len(), |at| at + 1);
            copy.extend_from_slice(&bytes[..len]);
            self.line += memchr::memchr_iter(b'\n', &bytes[..len]).count() as u64;
            self.source.consume(len);
            let error = match found {
                Some(_) => return Ok(()),
                None if len == 0 => {
                    Error::malformed("the JSON is cut off").with_remedy("copy the file again")
                }
                None if copy.len() <= MAX_ELEMENT_BYTES => continue,
                None => Error::limit(format!("a recording's entry is over {} MiB", MAX_ELEMENT_BYTES >> 20)),
            };
            return Err(error.at_line(self.line));
        }
    }

    fn text(&self, bytes: Vec<u8>) -> Result<String> {
        let refuse =
            |_| Error::malformed("not UTF-8 text").with_remedy("save the file as UTF-8").at_line(self.line);
        String::from_utf8(bytes).map_err(refuse)
    }

    fn next_element(&mut self) -> Result<Option<(u64, String)>> {
        let mut bytes = Vec::new();
        self.copy_until(&mut bytes, |_, _| true)?;
        if self.depth < 2 {
            return Ok(None);
        }
        let (line, mut element) = (self.line, bytes.split_off(bytes.len() - 1));
        self.copy_until(&mut element, |_, depth| depth == 2)?;
        Ok(Some((line, self.text(element)?)))
    }
}

impl Iterator for Elements {
    type Item = Result<(u64, String)>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = if self.ended { None } else { self.next_element().transpose() };
        self.ended = !matches!(next, Some(Ok(_)));
        next
    }
}
