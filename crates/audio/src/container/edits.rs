//! The edit list of an MP4 track, which says where its audio starts. Symphonia ignores it.

use std::ops::Range;

use voxmill_base::Result;
use voxmill_store::Blob;

use crate::info::unsupported;
use crate::pcm::integer;

/// The boxes looked at within one parent.
const MAX_BOXES: usize = 256;

/// The bodies of the boxes called `name` that lie directly within `range`.
fn children(blob: &Blob, mut range: Range<u64>, name: &[u8; 4]) -> Result<Vec<Range<u64>>> {
    let mut found = Vec::new();
    for _ in 0..MAX_BOXES {
        let header = blob.get(range.start, 16)?;
        let (header_size, size) = match header.get(..4).map(|size| integer(size, true)) {
            _ if range.is_empty() || header.len() < 16 => break,
            Some(1) => (16, integer(&header[8..], true)),
            Some(size @ 8..) => (8, size),
            _ => (8, range.end - range.start),
        };
        let end = range.start.saturating_add(size).min(range.end);
        if header[4..8] == *name {
            found.push(range.start + header_size..end);
        }
        range.start = end;
    }
    Ok(found)
}

/// The body of the first box at `path` within `range`, cut or zero-padded to 128 bytes.
fn body(blob: &Blob, mut range: Range<u64>, path: &[&[u8; 4]]) -> Result<[u8; 128]> {
    for name in path {
        range = children(blob, range, name)?.into_iter().next().unwrap_or(0..0);
    }
    let mut body = [0; 128];
    blob.read_at(range.start, &mut body[..range.end.saturating_sub(range.start).min(128) as usize])?;
    Ok(body)
}

/// The media time, in the track's own units, of its first sample that is played.
pub(super) fn start_time(blob: &Blob, track_id: u32) -> Result<u64> {
    let movie = children(blob, 0..blob.size()?, b"moov")?.into_iter().next().unwrap_or(0..0);
    // Times are twice as wide in version 1 of a box.
    let time_bytes = |body: &[u8]| if body[0] == 1 { 8 } else { 4 };
    for track in children(blob, movie, b"trak")? {
        let header = body(blob, track.clone(), &[b"tkhd"])?;
        if integer(&header[4 + 2 * time_bytes(&header)..][..4], true) != u64::from(track_id) {
            continue;
        }
        let list = body(blob, track, &[b"edts", b"elst"])?;
        let width = time_bytes(&list);
        let edits = list[8..].chunks_exact(2 * width + 4).take(integer(&list[4..8], true) as usize);
        // A negative time is a pause before the track starts.
        let mut starts =
            edits.filter(|edit| edit[width] < 0x80).map(|edit| integer(&edit[width..2 * width], true));
        let start = starts.next().unwrap_or(0);
        return if starts.next().is_none() {
            Ok(start)
        } else {
            Err(unsupported("MP4 spliced from several edits"))
        };
    }
    Ok(0)
}
