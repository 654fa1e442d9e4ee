//! Matroska and WebM (RFC 9559).
//!
//! A browser writes no cues, no duration, and no sizes for the segment and its clusters. So the file
//! is read as one flat run of elements, in which a segment or a cluster is only a header.

mod ebml;
mod tracks;

use std::ops::Range;

use voxmill_base::{Error, Result};
use voxmill_store::Blob;

use self::ebml::{MAX_HEADER_BYTES, child, take_header, take_number};
use super::index::{Counter, Index, Layout, Packet, fill_a_place};
use super::mp4::rescale;
use super::window::Window;
use crate::info::{damaged, unsupported};
use crate::pcm::integer;

const FILE_HEADER: u64 = 0x1a45_dfa3;
const SEGMENT: u64 = 0x1853_8067;
const TRACKS: u64 = 0x1654_ae6b;
const CLUSTER: u64 = 0x1f43_b675;
const SIMPLE_BLOCK: u64 = 0xa3;
const BLOCK_GROUP: u64 = 0xa0;
const BLOCK: u64 = 0xa1;
const DISCARD_PADDING: u64 = 0x75a2;
/// The other elements of a segment or a cluster. Any id besides these is damage, which could
/// otherwise pass for one large element and hide the audio after it.
const IGNORED: [u64; 12] = [
    0x114d_9b74,
    0x1549_a966,
    0x1c53_bb6b,
    0x1941_a469,
    0x1043_a770,
    0x1254_c367,
    0xe7,
    0x5854,
    0xa7,
    0xab,
    0xec,
    0xbf,
];

const NANOSECONDS: u64 = 1_000_000_000;

/// The track whose blocks are read.
pub(super) struct Selection {
    number: u64,
    sample_rate: u32,
}

fn damaged_at(offset: u64) -> Error {
    damaged(format!("the Matroska file is damaged at byte {offset}"))
}

struct Element {
    id: u64,
    start: u64,
    body: Range<u64>,
}

/// Steps through the elements in a range of the file.
struct Elements<'a> {
    window: Window<'a>,
    rest: Range<u64>,
}

impl<'a> Elements<'a> {
    fn new(blob: &'a Blob, rest: Range<u64>) -> Self {
        Self { window: Window::new(blob, rest.end), rest }
    }

    fn next(&mut self) -> Result<Option<Element>> {
        let Range { start, end } = self.rest;
        // A browser's timed slices end with the first byte of the next block.
        if start + 1 >= end {
            return Ok(None);
        }
        let truncated =
            || damaged(format!("the Matroska file is truncated: the element at byte {start} is incomplete"));
        let whole = self.window.get(start, MAX_HEADER_BYTES)?;
        let mut rest = whole;
        let Some((id, size)) = take_header(&mut rest) else {
            return Err(if start + MAX_HEADER_BYTES > end { truncated() } else { damaged_at(start) });
        };
        let is_parent = matches!(id, SEGMENT | CLUSTER);
        let is_known =
            matches!(id, FILE_HEADER | TRACKS | SIMPLE_BLOCK | BLOCK_GROUP) || IGNORED.contains(&id);
        if !(is_parent || (is_known && size.is_some())) {
            return Err(damaged_at(start));
        }
        let body_start = start + (whole.len() - rest.len()) as u64;
        let body = body_start..body_start + size.unwrap_or(0);
        if body.end > end {
            return Err(truncated());
        }
        self.rest.start = if is_parent { body.start } else { body.end };
        Ok(Some(Element { id, start, body }))
    }

    fn body(&mut self, element: &Element) -> Result<&[u8]> {
        self.window.get(element.body.start, element.body.end - element.body.start)
    }

    /// Calls `each` with every packet that `element` holds of a track, and its samples of padding.
    fn packets(
        &mut self,
        element: &Element,
        track: &Selection,
        mut each: impl FnMut(&[u8], u64) -> Result<()>,
    ) -> Result<()> {
        let bad = || damaged_at(element.start);
        let is_other =
            |mut block: &[u8]| take_number(&mut block).is_some_and(|(number, _)| number != track.number);
        let (block, padding) = match element.id {
            // Video is skipped unread.
            SIMPLE_BLOCK if is_other(self.window.get(element.body.start, 8)?) => return Ok(()),
            SIMPLE_BLOCK => (self.body(element)?, &[][..]),
            BLOCK_GROUP => {
                let group = self.body(element)?;
                (child(group, BLOCK).ok_or_else(bad)?, child(group, DISCARD_PADDING).unwrap_or_default())
            }
            _ => return Ok(()),
        };
        if is_other(block) {
            return Ok(());
        }
        // A negative value would be padding at the start. Some writers leave out a leading zero
        // byte, but then the value is still below a packet's 120 ms.
        if padding.first().is_some_and(|&byte| byte >= 0x80) && padding.len() > 3 {
            return Err(unsupported("Matroska with padding at the start of a block"));
        }
        let padding = rescale(integer(padding, true), NANOSECONDS, track.sample_rate.into());
        let packets = unlace(block).ok_or_else(bad)?;
        let last = packets.len() - 1;
        let mut packets = packets.into_iter().enumerate().filter(|(_, packet)| !packet.is_empty());
        packets.try_for_each(|(number, packet)| each(packet, if number == last { padding } else { 0 }))
    }
}

/// The packets of a block, of which there is at least one.
fn unlace(mut block: &[u8]) -> Option<Vec<&[u8]>> {
    take_number(&mut block)?;
    let lacing = block.split_off(..3)?[2] >> 1 & 3;
    // The size of the last packet is implied.
    let listed = if lacing == 0 { 0 } else { usize::from(*block.split_off_first()?) };
    let mut sizes: Vec<usize> = Vec::new();
    for _ in 0..listed {
        sizes.push(match (lacing, sizes.last()) {
            (1, _) => {
                let run = block.split_off(..=block.iter().position(|&byte| byte < 255)?)?;
                run.iter().map(|&byte| usize::from(byte)).sum()
            }
            (2, _) => block.len() / (listed + 1),
            (_, None) => take_number(&mut block)?.0 as usize,
            (_, Some(previous)) => {
                let (step, bits) = take_number(&mut block)?;
                previous.checked_add(step as usize)?.checked_sub((1 << (bits - 1)) - 1)?
            }
        });
    }
    let mut packets: Vec<_> = sizes.into_iter().map(|size| block.split_off(..size)).collect::<Option<_>>()?;
    packets.push(block);
    Some(packets)
}

pub(super) fn index(blob: &Blob) -> Result<Index> {
    let joined = || unsupported("a chain of several Matroska recordings in one file");
    let mut elements = Elements::new(blob, 0..blob.size()?);
    let tracks::AudioTrack { number, setup, delay } = loop {
        match elements.next()? {
            Some(tracks) if tracks.id == TRACKS => break tracks::choose(elements.body(&tracks)?)?,
            // Whatever follows a segment of known size is no part of the recording, unless it is another.
            Some(Element { id: SEGMENT, body, .. }) if !body.is_empty() => {
                if integer(&blob.get(body.end, 4)?, true) == FILE_HEADER {
                    return Err(joined());
                }
                elements.rest.end = body.end;
            }
            None | Some(Element { id: CLUSTER, .. }) => {
                return Err(damaged("the Matroska file is truncated or damaged: it has no list of tracks"));
            }
            Some(_) => {}
        }
    };
    let track = Selection { number, sample_rate: setup.sample_rate };
    let mut counter = Counter::new(setup);
    let (mut place, mut packets) = (elements.rest.start, 0);
    while let Some(element) = elements.next()? {
        if element.id == FILE_HEADER {
            return Err(joined());
        }
        if packets == 0 || fill_a_place(packets, element.start - place) {
            (place, packets) = (element.start, 0);
        }
        elements.packets(&element, &track, |packet, padding| {
            packets += 1;
            counter.add(place, packet, packet.len(), padding)
        })?;
    }
    let delay = delay.map(|delay| rescale(delay, NANOSECONDS, track.sample_rate.into()));
    counter.finish(Layout::Matroska(track), elements.rest.start, delay)
}

/// The packets of `track` in the blocks that start within `range`.
pub(super) fn load(blob: &Blob, track: &Selection, range: Range<u64>) -> Result<Vec<Packet>> {
    // A cluster that starts in the range may end after it.
    let mut elements = Elements { window: Window::new(blob, range.end), rest: range.start..blob.size()? };
    let mut packets = Vec::new();
    while elements.rest.start < range.end
        && let Some(element) = elements.next()?
    {
        elements.packets(&element, track, |bytes, padding| {
            packets.push(Packet { bytes: bytes.to_vec(), padding });
            Ok(())
        })?;
    }
    Ok(packets)
}
