//! The one place where bytes become text and text becomes lines.
//!
//! Files may be gzipped. A byte order mark picks UTF-8 or UTF-16 and is dropped; otherwise the
//! encoding is the one asked for, UTF-8 by default. Lines end in LF, CRLF or a lone CR.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use encoding_rs::{Decoder, DecoderResult, Encoding};
use flate2::bufread::MultiGzDecoder;

use crate::{Error, Result, ResultExt};

/// The longest line of a file that is read by lines.
pub const MAX_LINE_BYTES: usize = 16 << 20;
/// The most text that [`read`] holds, after decompression.
pub const MAX_FILE_BYTES: u64 = 2 << 30;
const BLOCK_BYTES: usize = 1 << 18;

/// The bytes of `source`, decompressed if they are gzip (of one member or several).
pub fn gunzip<'a>(source: impl Read + Send + 'a) -> io::Result<Box<dyn BufRead + Send + 'a>> {
    let mut source = BufReader::with_capacity(BLOCK_BYTES, source);
    if source.fill_buf()?.starts_with(&[0x1f, 0x8b]) {
        return Ok(Box::new(BufReader::with_capacity(BLOCK_BYTES, MultiGzDecoder::new(source))));
    }
    Ok(Box::new(source))
}

/// The whole text of a file. `encoding` is a WHATWG label such as `windows-1252` or `gbk`.
pub fn read(path: impl AsRef<Path>, encoding: Option<&str>) -> Result<String> {
    TextReader::open(path, encoding)?.read_all()
}

/// Whole lines of a file, with their endings.
#[derive(Clone, Debug)]
pub struct Block {
    /// The number of the first line, counted from 1.
    pub first_line: u64,
    /// The lines.
    pub text: String,
}

impl Block {
    /// Each line with its number, without its ending.
    pub fn lines(&self) -> impl Iterator<Item = (u64, &str)> {
        (self.first_line..).zip(lines(&self.text))
    }
}

/// Streams a file as [`Block`]s of about 256 KiB, which threads can parse side by side.
pub struct TextReader {
    source: Box<dyn BufRead + Send>,
    decoder: Decoder,
    name: PathBuf,
    /// Decoded and not yet handed out.
    pending: String,
    next_line: u64,
    ended: bool,
}

impl TextReader {
    /// Opens a file; see [`read`] for `encoding`.
    pub fn open(path: impl AsRef<Path>, encoding: Option<&str>) -> Result<Self> {
        Self::new(File::open(&path).in_file(&path)?, path, encoding)
    }

    /// Reads any stream. Errors call it `name`.
    pub fn new(
        source: impl Read + Send + 'static,
        name: impl AsRef<Path>,
        encoding: Option<&str>,
    ) -> Result<Self> {
        let label = encoding.unwrap_or("utf-8");
        let encoding = Encoding::for_label(label.as_bytes()).ok_or_else(|| {
            Error::usage(format!("unknown encoding {label:?}"))
                .with_remedy("use a name such as utf-8, utf-16le, windows-1252 or gbk")
        })?;
        Ok(Self {
            source: gunzip(source).in_file(&name)?,
            decoder: encoding.new_decoder(),
            name: name.as_ref().to_owned(),
            pending: String::new(),
            next_line: 1,
            ended: false,
        })
    }

    /// All the text that remains, however long its lines.
    pub fn read_all(mut self) -> Result<String> {
        while !self.ended {
            self.decode_more().in_file(&self.name)?;
            if self.pending.len() as u64 > MAX_FILE_BYTES {
                let error = Error::limit(format!("holds over {} GiB of text", MAX_FILE_BYTES >> 30));
                return Err(error.with_remedy("split it").in_file(&self.name));
            }
        }
        Ok(self.pending)
    }

    fn decode_more(&mut self) -> Result<()> {
        let bytes = self.source.fill_buf()?;
        let before = self.pending.len();
        self.ended = bytes.is_empty();
        let room = self.decoder.max_utf8_buffer_length_without_replacement(bytes.len());
        self.pending.reserve(room.expect("a block's size does not overflow"));
        let (outcome, used) =
            self.decoder.decode_to_string_without_replacement(bytes, &mut self.pending, self.ended);
        self.source.consume(used);
        let nul = memchr::memchr(0, &self.pending.as_bytes()[before..]);
        if nul.is_none() && !matches!(outcome, DecoderResult::Malformed(..)) {
            return Ok(());
        }
        let valid = &self.pending[..nul.map_or(self.pending.len(), |at| before + at)];
        let detail = if nul.is_some() { " (it holds a NUL)" } else { "" };
        Err(Error::malformed(format!("not {} text{detail}", self.decoder.encoding().name()))
            .with_remedy("save the file as UTF-8, or name its encoding")
            .at_line(self.next_line + count_line_ends(valid)))
    }

    fn next_block(&mut self) -> Result<Option<Block>> {
        let end = loop {
            if self.ended {
                break self.pending.len();
            }
            let searched = self.pending.len().saturating_sub(1);
            self.decode_more()?;
            // A final CR may be half of a CRLF, so it waits for the next block.
            let settled = self.pending.strip_suffix('\r').unwrap_or(&self.pending).as_bytes();
            if let Some(at) = memchr::memrchr2(b'\n', b'\r', &settled[searched..]) {
                break searched + at + 1;
            }
            if self.pending.len() > MAX_LINE_BYTES {
                let error = Error::limit(format!("the line is over {} MiB long", MAX_LINE_BYTES >> 20));
                return Err(error.with_remedy("put one record on each line").at_line(self.next_line));
            }
        };
        let rest = self.pending.split_off(end);
        let block = Block { first_line: self.next_line, text: std::mem::replace(&mut self.pending, rest) };
        self.next_line += count_line_ends(&block.text);
        Ok((end > 0).then_some(block))
    }
}

impl Iterator for TextReader {
    type Item = Result<Block>;

    fn next(&mut self) -> Option<Self::Item> {
        let block = self.next_block().in_file(&self.name);
        if block.is_err() {
            (self.ended, self.pending) = (true, String::new());
        }
        block.transpose()
    }
}

/// The lines of `text`, without their endings. Blank lines count.
pub fn lines(mut text: &str) -> impl Iterator<Item = &str> + Clone {
    std::iter::from_fn(move || {
        if text.is_empty() {
            return None;
        }
        let end = memchr::memchr2(b'\n', b'\r', text.as_bytes()).unwrap_or(text.len());
        let (line, rest) = text.split_at(end);
        text = rest.strip_prefix("\r\n").or_else(|| rest.get(1..)).unwrap_or("");
        Some(line)
    })
}

/// How many lines end within `text`.
pub fn count_line_ends(text: &str) -> u64 {
    let bytes = text.as_bytes();
    let lone_returns = memchr::memchr_iter(b'\r', bytes).filter(|at| bytes.get(at + 1) != Some(&b'\n'));
    (memchr::memchr_iter(b'\n', bytes).count() + lone_returns.count()) as u64
}

/// Whitespace as Python's `str.split` has it: Unicode's, and U+001C to U+001F.
#[inline]
pub fn is_whitespace(character: char) -> bool {
    character.is_whitespace() || ('\u{1c}'..='\u{1f}').contains(&character)
}

/// `text` without [whitespace](is_whitespace) at its ends.
pub fn trim(text: &str) -> &str {
    text.trim_matches(is_whitespace)
}

/// The runs of `text` between [whitespace](is_whitespace).
pub fn words(text: &str) -> impl Iterator<Item = &str> + Clone {
    text.split(is_whitespace).filter(|word| !word.is_empty())
}

#[cfg(test)]
mod tests {
    use std::io::{Cursor, Write};

    use super::*;
    use crate::ErrorKind;

    fn numbered(source: impl Read + Send + 'static) -> Result<Vec<String>> {
        let mut all = Vec::new();
        for block in TextReader::new(source, "f", None)? {
            all.extend(block?.lines().map(|(number, line)| format!("{number}:{line}")));
        }
        Ok(all)
    }

    #[test]
    fn every_saved_form_gives_the_same_lines() {
        let text = "\u{feff}é\r\n\rb\nc";
        let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(text.as_bytes()).unwrap();
        for bytes in [text.into(), utf16, gzip.finish().unwrap()] {
            assert_eq!(numbered(Cursor::new(bytes)).unwrap(), ["1:é", "2:", "3:b", "4:c"]);
        }
    }

    #[test]
    fn a_read_may_end_anywhere() {
        let bytes = "aé\r\nb\r\rc\r".as_bytes();
        for cut in 1..bytes.len() {
            assert_eq!(numbered(bytes[..cut].chain(&bytes[cut..])).unwrap(), ["1:aé", "2:b", "3:", "4:c"]);
        }
    }

    #[test]
    fn bad_bytes_are_reported_with_their_line() {
        for bytes in [&b"a\r\nb\nc\xe9d\n"[..], b"a\nb\nc\0", b"a\nb\n\xc3"] {
            assert_eq!(numbered(bytes).unwrap_err().line(), Some(3));
        }
        let latin = TextReader::new(&b"\xe9"[..], "f", Some("windows-1252")).unwrap();
        assert_eq!(latin.read_all().unwrap(), "é");
    }

    #[test]
    fn an_endless_line_is_refused() {
        assert_eq!(numbered(io::repeat(b'a')).unwrap_err().kind(), ErrorKind::Limit);
    }
}
