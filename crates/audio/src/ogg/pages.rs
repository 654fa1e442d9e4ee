//! What Symphonia does not tell about an Ogg file's pages (RFC 3533).

use std::collections::BTreeMap;

use symphonia::core::checksum::Crc32;
use symphonia::core::io::Monitor;
use voxmill_base::Result;
use voxmill_store::Blob;

use crate::pcm::integer;

const HEADER_BYTES: usize = 27;
const MAX_PAGE_BYTES: usize = HEADER_BYTES + 255 * 256;
/// More than any real file has.
const MAX_STREAMS: usize = 64;
const BEGINS_STREAM: u8 = 2;
const ENDS_STREAM: u8 = 4;

/// A page's header, to be read in the place of the one at `offset`.
#[derive(Clone, Copy)]
pub(super) struct Patch {
    pub offset: u64,
    pub header: [u8; HEADER_BYTES],
}

/// The header of the page that starts `bytes`, the sizes of its segments, and its whole size.
fn parse(bytes: &[u8]) -> Option<(&[u8; HEADER_BYTES], &[u8], usize)> {
    let (header, rest) = bytes.split_first_chunk::<HEADER_BYTES>()?;
    let segments =
        rest.get(..header[26].into()).filter(|_| header.starts_with(b"OggS\0") && header[5] < 8)?;
    Some((header, segments, HEADER_BYTES + segments.iter().map(|&len| 1 + usize::from(len)).sum::<usize>()))
}

/// The checksum of a page with `header`, and `rest` after it.
fn checksum(header: &[u8; HEADER_BYTES], rest: &[u8]) -> [u8; 4] {
    let mut crc = Crc32::new(0);
    [&header[..22], &[0; 4], &header[26..], rest].into_iter().for_each(|bytes| crc.process_buf_bytes(bytes));
    crc.crc().to_le_bytes()
}

/// The serial number of each stream in the file's order, with the start of its first packet.
pub(super) fn streams(blob: &Blob) -> Result<Vec<(u32, Vec<u8>)>> {
    let (mut streams, mut offset) = (Vec::new(), 0);
    while streams.len() < MAX_STREAMS {
        let bytes = blob.get(offset, 512)?;
        let Some((header, segments, size)) = parse(&bytes).filter(|page| page.0[5] & BEGINS_STREAM != 0)
        else {
            break;
        };
        let packet = &bytes[HEADER_BYTES + segments.len()..size.min(bytes.len())];
        streams.push((integer(&header[14..18], false) as u32, packet.to_vec()));
        offset += size as u64;
    }
    Ok(streams)
}

/// Symphonia's seek never ends if it meets a packet of another stream. All streams begin in the
/// first pages, so there is no other if the second page is valid and begins none.
pub(super) fn has_one_stream(blob: &Blob) -> Result<bool> {
    let Some((_, size)) = valid_page(blob, 0)? else { return Ok(false) };
    Ok(valid_page(blob, size)?.is_some_and(|(flags, _)| flags & BEGINS_STREAM == 0))
}

/// Whether the file is nothing but valid pages, and each stream's are numbered from 0 with no gap.
pub(super) fn are_all_there(blob: &Blob) -> Result<bool> {
    let (mut counts, mut offset) = (BTreeMap::new(), 0);
    while offset < blob.size()? {
        let Some((_, size)) = valid_page(blob, offset)? else { return Ok(false) };
        let header = blob.get(offset, HEADER_BYTES)?;
        let count = counts.entry(integer(&header[14..18], false)).or_insert(0);
        if integer(&header[18..22], false) != *count {
            return Ok(false);
        }
        *count += 1;
        offset += size;
    }
    Ok(true)
}

/// The flags and size of the page at `offset`, if there is one and its CRC holds.
fn valid_page(blob: &Blob, offset: u64) -> Result<Option<(u8, u64)>> {
    let head = blob.get(offset, HEADER_BYTES + 255)?;
    let Some((header, _, size)) = parse(&head) else { return Ok(None) };
    let is_valid = header[22..26] == checksum(header, &blob.get(offset, size)?[HEADER_BYTES..]);
    Ok(is_valid.then_some((header[5], size as u64)))
}

/// Marks the last page as the end of its stream, which Telegram and some other recorders leave out.
/// `None` unless the file ends with a whole, valid page, and that page with a whole packet.
pub(super) fn mark_last_page(blob: &Blob) -> Result<Option<Patch>> {
    let start = blob.size()?.saturating_sub(MAX_PAGE_BYTES as u64);
    let tail = blob.get(start, MAX_PAGE_BYTES)?;
    Ok(memchr::memmem::rfind_iter(&tail, b"OggS").find_map(|at| {
        let ((header, segments, size), rest) = (parse(&tail[at..])?, &tail[at + HEADER_BYTES..]);
        if at + size != tail.len()
            || segments.last() == Some(&255)
            || header[22..26] != checksum(header, rest)
        {
            return None;
        }
        let mut header = *header;
        header[5] |= ENDS_STREAM;
        let crc = checksum(&header, rest);
        header[22..26].copy_from_slice(&crc);
        Some(Patch { offset: start + at as u64, header })
    }))
}
