//! Counts the frames of a stream, the only exact way to its length or to a place in it.

use std::ops::Range;
use std::sync::Arc;

use voxmill_base::Result;
use voxmill_store::Blob;

use super::header::{Coding, Header, LengthTag, MAX_OVERHEAD, Shape};
use super::layer3;
use crate::cache::Cache;
use crate::info::{cut_short, damaged, unsupported};
use crate::{aac, tags};

/// The frames from one entry of a table to the next.
pub(super) const STRIDE: u64 = 32;
const PIECE_BYTES: usize = 1 << 17;
/// More than any two frames.
const LOOK_AHEAD_BYTES: usize = 1 << 14;

static TABLES: Cache<Table> = Cache::new(|table| size_of_val(&table.offsets[..]));

/// Where the frames of a stream are.
pub(super) struct Table {
    pub shape: Shape,
    /// The offset of every [`STRIDE`]th frame, then the end of the last.
    pub offsets: Vec<u64>,
    /// Decoded samples before the first that counts.
    pub delay: u64,
    pub num_samples: u64,
    /// Whether it is MP3 whose every frame the lanes take.
    pub is_plain: bool,
}

/// The first header that another like it follows, which is how a stream is told from other bytes.
pub(super) fn find_frame(bytes: &[u8]) -> Option<(usize, Header)> {
    memchr::memchr_iter(0xff, bytes).find_map(|at| {
        let header = Header::parse(&bytes[at..])?;
        let mut next = at + header.size;
        for _ in 0..2 {
            if at == 0 && tags::strip_trailing(bytes).len() == next {
                break;
            }
            next += Header::parse(bytes.get(next..)?).filter(|next| next.shape == header.shape)?.size;
        }
        Some((at, header))
    })
}

impl Table {
    /// The table of the stream in `range`, which starts with the frame `first`.
    pub fn of(blob: &Blob, range: Range<u64>, first: Header) -> Result<Arc<Self>> {
        TABLES.get_or_build(blob, || Self::count(blob, range, first))
    }

    /// The offset after the last frame.
    pub fn end(&self) -> u64 {
        self.offsets[self.offsets.len() - 1]
    }

    fn count(blob: &Blob, Range { start, end: size }: Range<u64>, first: Header) -> Result<Self> {
        let shape = first.shape;
        let frame = blob.get(start, first.size)?;
        let tag = LengthTag::parse(&frame, &first).filter(|_| shape.coding == Coding::Mp3);
        let mut offset = start + tag.map_or(0, |_| first.size as u64);
        let delay = if shape.coding == Coding::Aac { aac::delay(&frame) } else { 0 };
        let tag = tag.unwrap_or(LengthTag { delay, ..LengthTag::default() });
        let (mut offsets, mut frames, mut is_plain) = (Vec::new(), 0, shape.coding == Coding::Mp3);
        let samples = |frames: u64| (frames * shape.frame_len).saturating_sub(tag.delay + tag.padding);
        let end = 'pieces: loop {
            let (piece, mut at) = (blob.get(offset, PIECE_BYTES + MAX_OVERHEAD)?, 0);
            while let Some(header) = piece.get(at..).filter(|_| at < PIECE_BYTES).and_then(Header::parse) {
                if header.shape != shape {
                    break;
                }
                if offset + (at + header.size) as u64 > size {
                    // Stream captures and some encoders stop within a frame. Only a tag can tell
                    // that more was lost than that.
                    if shape.coding == Coding::Mp3 && tag.frames.is_none_or(|expected| expected <= frames) {
                        break 'pieces offset + at as u64;
                    }
                    return Err(cut_short(samples(tag.frames.unwrap_or(0).max(frames + 1)), samples(frames)));
                }
                if frames % STRIDE == 0 {
                    offsets.push(offset + at as u64);
                }
                is_plain = is_plain && layer3::is_plain(&piece[at..], &header);
                (frames, at) = (frames + 1, at + header.size);
            }
            offset += at as u64;
            if at >= PIECE_BYTES {
                continue;
            }
            match next_frame(blob, offset..size)? {
                None => break offset,
                Some((_, header)) if header.shape != shape => {
                    return Err(unsupported("audio whose rate or channels change mid-stream"));
                }
                // Files joined end to end have tags between their frames.
                Some((next, _)) if next > offset && next == tags::skip(blob, offset)? => offset = next,
                Some(_) => {
                    let sample = samples(frames);
                    return Err(damaged(format!(
                        "the audio is damaged at byte {offset}, after {sample} samples"
                    )));
                }
            }
        };
        offsets.push(end);
        offsets.shrink_to_fit();
        // A count that is wrong by itself is a false tag. With the size wrong too, audio is missing.
        let expected = tag.frames.unwrap_or(frames);
        if expected > frames + 1 && tag.bytes.is_some_and(|bytes| bytes > end + first.size as u64) {
            return Err(cut_short(samples(expected), samples(frames)));
        }
        let padding = if tag.frames == Some(frames) { tag.padding } else { 0 };
        let num_samples = (frames * shape.frame_len).saturating_sub(tag.delay + padding);
        Ok(Self { shape, offsets, delay: tag.delay, num_samples, is_plain })
    }
}

/// The next frame of a stream anywhere in `range`, after the tags at its start.
fn next_frame(blob: &Blob, range: Range<u64>) -> Result<Option<(u64, Header)>> {
    for offset in (tags::skip(blob, range.start)?..range.end).step_by(PIECE_BYTES) {
        if let Some((at, header)) = find_frame(&blob.get(offset, PIECE_BYTES + LOOK_AHEAD_BYTES)?) {
            return Ok(Some((offset + at as u64, header)));
        }
    }
    Ok(None)
}
