//! Writes a shard: for each utterance `KEY.flac` (or whatever its codec) and `KEY.json`.

use std::fmt::Write as _;
use std::io::Write;

use tar::{Builder, Header};
use voxmill_base::Result;
use voxmill_dataset::Hashing;

use crate::formats::jsonl::object::write_row;
use crate::manifest::stored::CHECKSUM;
use crate::{Row, Value};

pub(super) const BLOCK: u64 = 512;

/// Writes one tar, and the lines of the manifest that point into it. The bytes depend on nothing
/// but the rows and their audio.
pub struct ShardWriter<W: Write> {
    name: String,
    tar: Builder<Hashing<W>>,
    lines: Vec<u8>,
}

/// Where in its shard a recording lies. Those that come first are less.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StoredAudio {
    offset: u64,
    len: u64,
    checksum: u64,
}

impl StoredAudio {
    /// Writes the manifest's line for `row`, whose audio is this one in `shard`.
    pub fn write_line(self, shard: &str, mut row: Row<'_>, out: &mut Vec<u8>) {
        row.audio = Some(shard.to_owned().into());
        (row.byte_offset, row.byte_length) = (Some(self.offset), Some(self.len));
        row.custom.retain(|(name, _)| name != CHECKSUM);
        row.custom.push((CHECKSUM.into(), Value::Text(format!("{:016x}", self.checksum).into())));
        write_row(&row, out);
    }
}

/// `id`, with what a tar or WebDataset would read something into (dots, slashes) as `%XX`.
pub(super) fn key_of(id: &str) -> String {
    let mut key = String::new();
    for character in id.chars() {
        if character.is_ascii() && !character.is_ascii_alphanumeric() && !"-_".contains(character) {
            write!(key, "%{:02X}", character as u8).expect("a string takes anything");
        } else {
            key.push(character);
        }
    }
    key
}

impl<W: Write> ShardWriter<W> {
    /// Starts the shard that the manifest will call `name`.
    pub fn new(name: &str, out: W) -> Self {
        let tar = Builder::new(Hashing::new(out));
        Self { name: name.to_owned(), tar, lines: Vec::new() }
    }

    /// Adds an utterance that is all of `audio`. Where `row` says its audio was is ignored.
    pub fn add(&mut self, mut row: Row<'_>, extension: &str, audio: &[u8]) -> Result<()> {
        (row.audio, row.byte_offset, row.byte_length, row.start) = (None, None, None, None);
        row.custom.retain(|(name, _)| name != CHECKSUM);
        let (id, mut json) = (row.id.as_deref().unwrap_or_default(), Vec::new());
        write_row(&row, &mut json);
        let stored = self.add_audio(id, extension, audio)?;
        self.append(&format!("{}.json", key_of(id)), &json)?;
        stored.write_line(&self.name, row, &mut self.lines);
        Ok(())
    }

    /// Adds a recording whose rows are not known yet.
    pub fn add_audio(&mut self, name: &str, extension: &str, audio: &[u8]) -> Result<StoredAudio> {
        let offset = self.append(&format!("{}.{extension}", key_of(name)), audio)?;
        Ok(StoredAudio { offset, len: audio.len() as u64, checksum: voxmill_store::checksum(audio) })
    }

    /// How many bytes have been written.
    pub fn size(&self) -> u64 {
        self.tar.get_ref().len
    }

    /// Returns where the member's bytes begin.
    fn append(&mut self, name: &str, bytes: &[u8]) -> Result<u64> {
        let (mut header, len) = (Header::new_gnu(), bytes.len() as u64);
        header.set_size(len);
        header.set_mode(0o644);
        header.set_uid(0);
        header.set_gid(0);
        self.tar.append_data(&mut header, name, bytes)?;
        Ok(self.tar.get_ref().len - len.next_multiple_of(BLOCK))
    }

    /// Ends the tar. Returns its writer, its size, its hash and its lines of the manifest.
    pub fn finish(self) -> Result<(W, u64, String, Vec<u8>)> {
        let Hashing { out, len, hasher } = self.tar.into_inner()?;
        Ok((out, len, format!("{:032x}", hasher.digest128()), self.lines))
    }
}
