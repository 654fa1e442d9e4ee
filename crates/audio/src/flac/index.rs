//! Finds the frames of a segment without decoding any, and checks their CRCs.
//!
//! A frame does not state its size. It ends where the next header starts, and since audio can look
//! like a header, only where the number follows on and the frame's own CRC comes out right.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use voxmill_base::{Error, Result};
use voxmill_store::Blob;

use super::header::{Header, StreamInfo, crc16};
use crate::info::{cut_short, damaged, unsupported};
use crate::stream::Arena;
use crate::tags;

/// Eight times the largest frame stored verbatim.
const MAX_FRAME_BYTES: usize = 16 << 20;
/// Headers that prove false are so rare that this many mean damage.
const MAX_FALSE_HEADERS: usize = 8;

/// A frame whose CRC is right.
#[derive(Clone, Debug)]
pub(super) struct Frame {
    pub header: Header,
    /// Its first sample.
    pub first: u64,
    /// Its place in the arena.
    pub bytes: Range<usize>,
}

/// A frame's byte offset in the file, and its first sample.
#[derive(Clone, Copy, Debug)]
struct Point {
    offset: u64,
    sample: u64,
}

/// The frames of a file, after its metadata.
pub(super) struct Index<'a> {
    blob: &'a Blob,
    info: &'a StreamInfo,
    bytes: Range<u64>,
}

impl<'a> Index<'a> {
    /// Skips the metadata blocks that start at `offset`.
    pub fn new(blob: &'a Blob, info: &'a StreamInfo, mut offset: u64) -> Result<Self> {
        let size = blob.size()?;
        while let [kind, a, b, c] = *blob.get(offset, 4)? {
            offset += 4 + u64::from(u32::from_be_bytes([0, a, b, c]));
            if kind & 0x80 != 0 && offset <= size {
                return Ok(Self { blob, info, bytes: offset..size });
            }
            if [kind, a, b, c] == [0; 4] {
                break;
            }
        }
        Err(damaged("the FLAC file is truncated or damaged within its metadata"))
    }

    /// Counts the samples of a stream whose header does not.
    pub fn measure(&self) -> Result<u64> {
        let (mut arena, mut total) = (Arena::default(), 0);
        if !self.bytes.is_empty() {
            let from = self.seek(u64::MAX, u64::MAX, &mut arena)?;
            let mut note = |frame: Frame| total = frame.first + u64::from(frame.header.len);
            self.walk(arena.load(self.blob, from.offset..self.bytes.end)?, from, u64::MAX, &mut note)?;
        }
        Ok(total)
    }

    /// Loads the frames that overlap `range`, in a stream of `total` samples.
    pub fn fetch(&self, range: Range<u64>, total: u64, arena: &mut Arena) -> Result<Vec<Frame>> {
        let from = self.seek(range.start, total, arena)?;
        let mut window =
            self.bytes_for(range.end - from.sample + 2 * self.info.max_block_len(), total) * 5 / 4;
        loop {
            let mut frames = Vec::new();
            let bytes = arena.load(self.blob, from.offset..self.bytes.end.min(from.offset + window + 64))?;
            let mut keep = |frame: Frame| {
                if frame.first + u64::from(frame.header.len) > range.start {
                    frames.push(frame);
                }
            };
            let Some(reached) = self.walk(bytes, from, range.end, &mut keep)? else {
                window = 2 * window + 1024;
                continue;
            };
            let used = (reached.offset - from.offset) as usize;
            if reached.sample < range.end {
                return Err(cut_short(total, reached.sample));
            }
            if reached.sample > total || (reached.sample == total && self.header(&bytes[used..]).is_some()) {
                return Err(damaged(format!("the FLAC header says {total} samples, but there are more")));
            }
            let base = arena.keep(used);
            frames
                .iter_mut()
                .for_each(|frame| frame.bytes = base + frame.bytes.start..base + frame.bytes.end);
            return Ok(frames);
        }
    }

    fn header(&self, bytes: &[u8]) -> Option<Header> {
        Header::parse(bytes, self.info)
    }

    /// The bytes that `samples` take on average.
    fn bytes_for(&self, samples: u64, total: u64) -> u64 {
        let size = self.bytes.end - self.bytes.start;
        (u128::from(size) * u128::from(samples.min(total)) / u128::from(total.max(1))) as u64
    }

    /// Everything in `bytes` that passes for a header, with its offset.
    fn headers<'b>(&'b self, bytes: &'b [u8], variable: bool) -> impl Iterator<Item = (usize, Header)> + 'b {
        static SYNC_CODES: LazyLock<[Finder<'static>; 2]> =
            LazyLock::new(|| [Finder::new(b"\xff\xf8"), Finder::new(b"\xff\xf9")]);
        let found = SYNC_CODES[usize::from(variable)].find_iter(bytes);
        found.filter_map(|at| Some((at, self.header(&bytes[at..])?)))
    }

    /// The size of the frame that starts `bytes`, and the header after it unless it is the last.
    fn frame_end(&self, bytes: &[u8], header: &Header, at_end: bool) -> Option<(usize, Option<Header>)> {
        let near = &bytes[..bytes.len().min(MAX_FRAME_BYTES)];
        let next = self.headers(near, bytes[1] & 1 == 1).filter(|(_, next)| next.follows(header));
        if let Some((size, next)) = next.take(MAX_FALSE_HEADERS).find(|&(at, _)| crc16(&bytes[..at]) == 0) {
            return (size > header.size.into()).then_some((size, Some(next)));
        }
        let mut last =
            [tags::strip_trailing(near), near].into_iter().filter(|_| at_end && near.len() == bytes.len());
        last.find(|frame| frame.len() > header.size.into() && crc16(frame) == 0)
            .map(|frame| (frame.len(), None))
    }

    /// Visits the frames of `bytes`, which start at `from`, until sample `stop` or the stream's
    /// end, and returns that point. `None` if more bytes are needed.
    fn walk(
        &self,
        bytes: &[u8],
        from: Point,
        stop: u64,
        visit: &mut dyn FnMut(Frame),
    ) -> Result<Option<Point>> {
        let at_end = from.offset + bytes.len() as u64 == self.bytes.end;
        let (mut at, mut first) = (0, from.sample);
        let mut next = self.header(bytes);
        if next.is_none() {
            return Err(self.damage(first));
        }
        while let Some(header) = next.filter(|_| first < stop) {
            if !header.conforms {
                return Err(unsupported("a change of rate, depth or channels in mid-stream"));
            }
            let Some((size, following)) = self.frame_end(&bytes[at..], &header, at_end) else {
                let hopeless = at_end || bytes.len() - at > MAX_FRAME_BYTES;
                return if hopeless { Err(self.damage(first)) } else { Ok(None) };
            };
            visit(Frame { header, first, bytes: at..at + size });
            (at, first, next) = (at + size, first + u64::from(header.len), following);
        }
        Ok(Some(Point { offset: from.offset + at as u64, sample: first }))
    }

    fn damage(&self, valid: u64) -> Error {
        let expected = match self.info.num_samples() {
            0 => String::new(),
            total => format!("expected {total} samples, "),
        };
        damaged(format!(
            "the FLAC audio is truncated or damaged: {expected}found {valid} before a frame fails its CRC"
        ))
    }

    /// The first valid frame with a successor in `range` of the file: its offset and both headers.
    fn find(
        &self,
        range: Range<u64>,
        variable: bool,
        arena: &mut Arena,
    ) -> Result<Option<(u64, Header, Header)>> {
        let mut window = 1 << 13;
        loop {
            let end = range.end.min(range.start + window);
            let bytes = arena.load(self.blob, range.start..end)?;
            let found = self.headers(bytes, variable).take(MAX_FALSE_HEADERS).find_map(|(at, header)| {
                Some((range.start + at as u64, header, self.frame_end(&bytes[at..], &header, false)?.1?))
            });
            if found.is_some() || end == range.end || window > MAX_FRAME_BYTES as u64 {
                return Ok(found);
            }
            window *= 2;
        }
    }

    /// A frame at or shortly before sample `target`, by interpolation search.
    fn seek(&self, target: u64, total: u64, arena: &mut Arena) -> Result<Point> {
        let mut low = Point { offset: self.bytes.start, sample: 0 };
        let mut high = Point { offset: self.bytes.end, sample: total };
        let block = self.info.max_block_len().max(1024);
        if target < 8 * block {
            return Ok(low);
        }
        let variable = self.blob.get(low.offset, 2)?.ends_with(&[0xf9]);
        let Some((offset, first, second)) = self.find(self.bytes.clone(), variable, arena)? else {
            return Ok(low);
        };
        if offset != low.offset {
            return Ok(low);
        }
        let samples_per_number = u64::from(first.len) / (second.number - first.number);
        for round in 0.. {
            let span = high.offset - low.offset;
            if target - low.sample < 6 * block || span < 1 << 15 {
                break;
            }
            // Interpolation can crawl on uneven audio, so later rounds alternate with bisection.
            let share = (target - low.sample - 3 * block) as f64 / (high.sample - low.sample) as f64;
            let share = if round > 4 && round % 2 == 1 { 0.5 } else { share };
            let guess = low.offset + ((span as f64 * share) as u64).clamp(1, span - (1 << 14));
            let found = self.find(guess..self.bytes.end, variable, arena)?.and_then(|(offset, header, _)| {
                Some(Point { offset, sample: header.number.checked_sub(first.number)? * samples_per_number })
            });
            match found.filter(|point| point.offset < high.offset && point.sample > low.sample) {
                Some(point) if point.sample <= target => low = point,
                Some(point) => high = Point { offset: guess, sample: point.sample },
                None => high.offset = guess,
            }
        }
        Ok(low)
    }
}
