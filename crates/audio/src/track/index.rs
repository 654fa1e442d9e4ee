//! Where a track's samples are, found by counting its packets.

use std::ops::Range;

use voxmill_base::Result;

use super::setup::{Lengths, Setup};
use super::{matroska, mp4};
use crate::{AudioInfo, aac};

/// Whether so many packets, spread over so many bytes of the file, are enough for one place. A segment
/// loads whole places, and each takes room in the index.
pub(super) fn fill_a_place(packets: usize, bytes: u64) -> bool {
    packets >= 128 || packets >= 32 && bytes >= 1 << 15 || packets >= 4 && bytes >= 1 << 17
}

pub(super) struct Packet {
    pub bytes: Vec<u8>,
    /// The samples at its end that do not count.
    pub padding: u64,
}

/// How packets are found, and what a mark's place means.
pub(super) enum Layout {
    /// A place is the number of a stretch of the tables, or of a fragment.
    Mp4(Box<mp4::Places>),
    /// A place is the offset of a block.
    Matroska(matroska::Selection),
}

/// A packet from which loading can start.
struct Mark {
    place: u64,
    /// The decoded samples up to the end of that packet.
    end: u64,
}

pub(super) struct Index {
    pub info: AudioInfo,
    pub setup: Setup,
    pub layout: Layout,
    /// The samples that the codec needs to settle before a segment.
    pub pre_roll: u64,
    /// The decoded samples before the first that counts.
    delay: u64,
    marks: Vec<Mark>,
    /// The place after the last packet.
    end_place: u64,
}

impl Index {
    /// The memory that its tables take.
    pub fn bytes(&self) -> usize {
        let places = if let Layout::Mp4(places) = &self.layout { places.bytes() } else { 0 };
        size_of_val(&self.marks[..]) + places
    }

    /// The places of the packets that `range` needs, and the sample before which the first ends.
    pub fn find(&self, range: Range<u64>) -> (Range<u64>, i64) {
        let from = (range.start + self.delay).saturating_sub(self.pre_roll);
        let first = &self.marks[self.marks.partition_point(|mark| mark.end < from).saturating_sub(1)];
        let last = self.marks.partition_point(|mark| mark.end < range.end + self.delay);
        let end_place = self.marks.get(last + 1).map_or(self.end_place, |mark| mark.place);
        (first.place..end_place, first.end as i64 - self.delay as i64)
    }
}

/// Builds an [`Index`] from a track's packets, in order.
pub(super) struct Counter {
    setup: Setup,
    lengths: Lengths,
    marks: Vec<Mark>,
    packets: usize,
    last_place: Option<u64>,
    samples: u64,
    smallest_packet: usize,
    own_delay: u64,
}

impl Counter {
    pub fn new(setup: Setup) -> Self {
        Self {
            lengths: setup.lengths(),
            own_delay: 0,
            setup,
            marks: Vec::new(),
            packets: 0,
            last_place: None,
            samples: 0,
            smallest_packet: usize::MAX,
        }
    }

    /// Whether [`Counter::add`] looks at the next packet's bytes, and not only at its size.
    pub fn needs_bytes(&self) -> bool {
        self.packets < aac::CHECKED_PACKETS || self.lengths.needs_bytes()
    }

    /// Counts a packet of `size` bytes. Packets that follow each other may share a place.
    pub fn add(&mut self, place: u64, bytes: &[u8], size: usize, padding: u64) -> Result<()> {
        if self.packets == 0 {
            self.own_delay = self.setup.read_first_packet(bytes)?;
        }
        if self.packets < aac::CHECKED_PACKETS {
            self.setup.check_packet(bytes)?;
        }
        self.samples += self.lengths.next(bytes, size)?.saturating_sub(padding);
        if self.last_place.replace(place) != Some(place) {
            self.marks.push(Mark { place, end: self.samples });
        }
        self.packets += 1;
        self.smallest_packet = self.smallest_packet.min(size);
        Ok(())
    }

    /// `delay` is the container's count of the samples to drop, which outranks the codec's own.
    pub fn finish(self, layout: Layout, end_place: u64, delay: Option<u64>) -> Result<Index> {
        let Self { setup, mut marks, samples, .. } = self;
        marks.shrink_to_fit();
        let delay = delay.unwrap_or(self.own_delay);
        let info = setup.info(samples.saturating_sub(delay))?;
        let pre_roll = setup.pre_roll(self.smallest_packet);
        Ok(Index { info, setup, layout, pre_roll, delay, marks, end_place })
    }
}
