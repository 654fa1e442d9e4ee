//! The ID3 and APE tags that taggers put around MP3, AAC and FLAC streams.

use voxmill_base::Result;
use voxmill_store::Blob;

/// The offset of the first byte after any ID3v2 tags.
pub(crate) fn skip_leading(blob: &Blob) -> Result<u64> {
    let mut offset = 0;
    while let [b'I', b'D', b'3', 2..=4, _, flags, ref size @ ..] = *blob.get(offset, 10)? {
        let footer = if flags & 0x10 == 0 { 0 } else { 10 };
        offset += 10 + footer + size.iter().fold(0, |size, &byte| size << 7 | u64::from(byte & 0x7f));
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
