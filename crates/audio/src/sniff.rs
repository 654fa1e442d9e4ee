//! Tells a recording's format from its first bytes.

use std::sync::Arc;

use voxmill_base::{Error, Result};
use voxmill_store::Blob;

use crate::info::{damaged, unsupported};
use crate::stream::Opened;
use crate::{AudioInfo, aiff, au, flac, gsm, mpeg, ogg, sphere, tags, track, wav};

/// Audio that is recognised only to be named: offset, signature, name.
const OTHER_AUDIO: &[(usize, &[u8], &str)] = &[
    (0, b"#!AMR", "AMR audio"),
    (0, b"#!SILK", "SILK audio"),
    (0, b"caff", "Core Audio Format"),
    (0, b"wvpk", "WavPack audio"),
    (0, b"MAC ", "Monkey's Audio"),
    (0, b"ajkg", "Shorten audio"),
    (0, b"riff", "Wave64 audio"),
    (0, b"MThd", "MIDI"),
    (0, b"FLV\x01", "Flash video"),
    (0, b"\x0b\x77", "AC-3 audio"),
    (0, b"\x30\x26\xb2\x75", "Windows Media (WMA) audio"),
    (0, b"\xff\xf8", "FLAC without its fLaC header"),
    (0, b"\0\0\x01\xba", "MPEG program stream video"),
    (0, b"\x47\x40", "an MPEG transport stream"),
    (8, b"AVI ", "AVI video"),
];

/// What is often found in the place of audio.
const NOT_AUDIO: &[(&[u8], &str)] = &[
    (b"version https://git-lfs", "a Git LFS pointer; run `git lfs pull`"),
    (b"\x00\x05\x16\x07", "a macOS `._` companion file"),
    (b"<", "HTML or XML, perhaps from a failed download"),
    (b"\x1f\x8b", "gzip data; decompress it"),
    (b"PK\x03\x04", "a zip archive; unpack it"),
];

pub(crate) fn open(blob: &Arc<Blob>) -> Result<Opened> {
    if blob.head().is_empty() {
        return Err(Error::malformed("the file is empty (0 bytes)").with_remedy("fetch it again"));
    }
    let start = tags::skip(blob, 0)?;
    let head = blob.get(start, 64)?;
    match *head {
        [b'f', b'L', b'a', b'C', ..] => flac::open(blob, start),
        [b'R', b'I', b'F', b'F' | b'X', _, _, _, _, b'W', b'A', b'V', b'E', ..]
        | [b'R', b'F', b'6', b'4', ..]
        | [b'B', b'W', b'6', b'4', ..] => wav::open(blob, start),
        [b'N', b'I', b'S', b'T', b'_', b'1', b'A', ..] => sphere::open(blob),
        [b'F', b'O', b'R', b'M', _, _, _, _, b'A', b'I', b'F', b'F' | b'C', ..] => aiff::open(blob, start),
        [b'.', b's', b'n', b'd', ..] if start == 0 => au::open(blob),
        [b'O', b'g', b'g', b'S', ..] => ogg::open(blob),
        [0x1a, 0x45, 0xdf, 0xa3, ..] => track::open_matroska(blob),
        _ if is_mp4(&head) => track::open_mp4(blob),
        _ => match (refusal(&head), mpeg::open(blob, start..blob.size()?)) {
            (_, Ok(Some(opened))) => Ok(opened),
            (Some(refusal), _) => Err(refusal),
            (None, failed) => failed.and_then(|_| gsm::open_bare(blob))?.ok_or_else(|| unknown(&head, start)),
        },
    }
}

/// Old QuickTime files start with some other box than `ftyp`.
fn is_mp4(head: &[u8]) -> bool {
    matches!(head.get(4..8), Some(b"ftyp" | b"moov" | b"mdat"))
        || matches!(head.get(..8), Some([0, 0, _, _, name @ ..]) if matches!(name, b"wide" | b"free" | b"skip"))
}

impl AudioInfo {
    /// The extension for a file of this audio that starts with `bytes`. It goes by content, since a
    /// file's name may be wrong or there may be none.
    pub fn extension(&self, bytes: &[u8]) -> &'static str {
        match bytes {
            [b'f', b'L', b'a', b'C', ..] => "flac",
            [b'R', b'I', b'F', ..] => "wav",
            [b'N', b'I', b'S', b'T', ..] => "sph",
            [b'O', b'g', b'g', b'S', ..] if self.codec != "opus" => "ogg",
            [0x1a, 0x45, 0xdf, 0xa3, ..] => "webm",
            [b'F', b'O', b'R', b'M', ..] => "aiff",
            [b'.', b's', b'n', b'd', ..] => "au",
            _ if is_mp4(bytes) => "m4a",
            _ if self.codec.contains("pcm") => "wav",
            _ => self.codec,
        }
    }
}

/// The error for a file with a known signature.
fn refusal(head: &[u8]) -> Option<Error> {
    let has = |offset: usize, signature| head.get(offset..).is_some_and(|rest| rest.starts_with(signature));
    if let Some((.., name)) = OTHER_AUDIO.iter().find(|(offset, signature, _)| has(*offset, signature)) {
        return Some(unsupported(name));
    }
    let (_, what) = NOT_AUDIO.iter().find(|(signature, _)| has(0, signature))?;
    Some(Error::malformed(format!("the file is not audio but {what}")))
}

/// The error for any other file, whose tags take `start` bytes.
fn unknown(head: &[u8], start: u64) -> Error {
    if start > 0 {
        return damaged("the file is truncated or damaged: no audio follows its ID3 tag");
    }
    if head.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace()) {
        return Error::malformed("the file is not audio but text");
    }
    Error::malformed("the file is not audio in a known format, or is raw PCM with no header")
        .with_remedy("raw samples need a header, which sox or ffmpeg can add")
}
