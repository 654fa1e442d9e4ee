//! What Symphonia ignores in MP4 boxes: where a track's audio starts, and whether all are whole.

use std::ops::Range;

use voxmill_base::Result;
use voxmill_store::Blob;

use super::packets::too_many_packets;
use crate::info::{damaged, unsupported};
use crate::pcm::integer;

/// The boxes looked at within one parent.
const MAX_BOXES: usize = 256;

/// The name and body of the box at the start of `range`. The body may end beyond `range`.
fn first_box(blob: &Blob, range: &Range<u64>) -> Result<Option<([u8; 4], Range<u64>)>> {
    let bytes = blob.get(range.start, 16)?;
    let Some(&[a, b, c, d, name @ ..]) = bytes.first_chunk::<8>().filter(|_| !range.is_empty()) else {
        return Ok(None);
    };
    let (header_size, size) = match u32::from_be_bytes([a, b, c, d]) {
        1 => (16, integer(&bytes[8..], true).max(16)),
        size @ 8.. => (8, size.into()),
        _ => (8, range.end - range.start),
    };
    Ok(Some((name, range.start + header_size..range.start.saturating_add(size))))
}

/// Fails if the file ends within its audio or its tables, or if its fragments list more packets than
/// it has bytes. Symphonia would step through them all.
pub(super) fn require_whole(blob: &Blob) -> Result<()> {
    let (mut rest, mut packets) = (0..blob.size()?, 0);
    while let Some((name, body)) = first_box(blob, &rest)? {
        if body.end > rest.end && matches!(&name, b"mdat" | b"moov" | b"moof") {
            return Err(damaged(format!(
                "the MP4 file is truncated: expected {} bytes, found {}",
                body.end, rest.end
            )));
        }
        // Symphonia looks for more boxes inside one that states no size.
        let is_open = name != *b"mdat" && integer(&blob.get(rest.start, 4)?, true) == 0;
        if name == *b"moof" || is_open {
            let fragment = blob.get(body.start, body.end.saturating_sub(body.start) as usize)?;
            let count = |at: usize| fragment.get(at + 8..at + 12).map_or(0, |count| integer(count, true));
            packets += memchr::memmem::find_iter(&fragment, b"trun").map(count).sum::<u64>();
            if packets > rest.end {
                return Err(too_many_packets());
            }
        }
        rest.start = body.end;
    }
    Ok(())
}

/// The bodies of the boxes called `name` that lie directly within `range`.
fn children(blob: &Blob, mut range: Range<u64>, name: &[u8; 4]) -> Result<Vec<Range<u64>>> {
    let mut found = Vec::new();
    for _ in 0..MAX_BOXES {
        let Some((child, body)) = first_box(blob, &range)? else { break };
        range.start = body.end;
        found.extend((child == *name).then_some(body.start..body.end.min(range.end)));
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
