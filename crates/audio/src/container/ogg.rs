//! Whether an Ogg file is safe to seek in.

use symphonia::core::checksum::Crc32;
use symphonia::core::io::Monitor;
use voxmill_base::Result;
use voxmill_store::Blob;

const HEADER_BYTES: usize = 27;
const BEGINS_STREAM: u8 = 2;

/// Symphonia's seek never ends if it meets a packet of another stream. All streams begin in the
/// first pages, so there is no other if the second page is sound and begins none.
pub(super) fn has_one_stream(blob: &Blob) -> Result<bool> {
    let Some((_, size)) = sound_page(blob, 0)? else { return Ok(false) };
    Ok(sound_page(blob, size)?.is_some_and(|(flags, _)| flags & BEGINS_STREAM == 0))
}

/// The flags and size of the page at `offset`, if there is one and its CRC holds.
fn sound_page(blob: &Blob, offset: u64) -> Result<Option<(u8, u64)>> {
    let head = blob.get(offset, HEADER_BYTES + 255)?;
    let Some((header, rest)) = head.split_first_chunk::<HEADER_BYTES>() else { return Ok(None) };
    let segments = rest.iter().take(header[26].into());
    let size = HEADER_BYTES + segments.map(|&len| 1 + usize::from(len)).sum::<usize>();
    let (page, mut crc) = (blob.get(offset, size)?, Crc32::new(0));
    [&header[..22], &[0; 4], &page[26..]].into_iter().for_each(|bytes| crc.process_buf_bytes(bytes));
    let is_sound =
        header.starts_with(b"OggS\0") && header[5] < 8 && header[22..26] == crc.crc().to_le_bytes();
    Ok(is_sound.then_some((header[5], size as u64)))
}
