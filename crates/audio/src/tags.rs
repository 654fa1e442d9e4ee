//! The ID3 and APE tags that taggers put around MP3, AAC and FLAC streams.

use voxmill_base::Result;
use voxmill_store::Blob;

/// The size of the ID3 tag that starts `bytes`, if one does.
pub(crate) fn size(bytes: &[u8]) -> Option<usize> {
    match bytes.first_chunk::<10>()? {
        [b'I', b'D', b'3', 2..=4, _, flags, size @ ..] => {
            let footer = if flags & 0x10 == 0 { 0 } else { 10 };
            Some(10 + footer + size.iter().fold(0, |size, &byte| size << 7 | usize::from(byte & 0x7f)))
        }
        [b'T', b'A', b'G', ..] => Some(128),
        _ => None,
    }
}

/// The offset of the first byte after any ID3 tags at `offset`.
pub(crate) fn skip(blob: &Blob, mut offset: u64) -> Result<u64> {
    while let Some(size) = size(&blob.get(offset, 10)?) {
        offset += size as u64;
    }
    Ok(offset)
}

/// `bytes` without a final ID3v1 tag, and an APE tag before that.
pub(crate) fn strip_trailing(mut bytes: &[u8]) -> &[u8] {
    if let Some((rest, [b'T', b'A', b'G', ..])) = bytes.split_last_chunk::<128>() {
        bytes = rest;
    }
    if let Some(footer) = bytes.last_chunk::<32>().filter(|footer| footer.starts_with(b"APETAGEX")) {
        let size = u32::from_le_bytes([footer[12], footer[13], footer[14], footer[15]]) as usize;
        let header = if footer[23] & 0x80 == 0 { 0 } else { 32 };
        bytes = &bytes[..bytes.len().saturating_sub(size + header)];
    }
    bytes
}
