//! Where a track's packets lie: first those in the movie's own tables, then those in its fragments.

use voxmill_base::Result;

use super::boxes::{Fields, children};
use super::sample_table::{Cursor, TableReader};
use crate::info::{damaged, unsupported};
use crate::pcm::integer;
use crate::track::index::fill_a_place;

/// Uncompressed audio lists each sample by itself. Up to this many are read as one packet.
const PCM_PACKET_LEN: u64 = 4096;

/// The bytes of a packet.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub offset: u64,
    pub size: u64,
}

/// Collects a track's packets, and checks that the file holds them.
pub(super) struct Extents {
    pub list: Vec<Extent>,
    file_size: u64,
    /// The bytes that more packets could take, at one or more each. Tables can list billions that
    /// are empty or that overlap.
    room: u64,
    /// For uncompressed audio, the bytes of one sample of every channel.
    row_bytes: Option<u64>,
}

impl Extents {
    pub fn new(file_size: u64, row_bytes: Option<usize>) -> Self {
        Self { list: Vec::new(), file_size, room: file_size, row_bytes: row_bytes.map(|bytes| bytes as u64) }
    }

    /// Adds `count` packets of `size` bytes each, and returns the offset after them.
    fn add(&mut self, offset: u64, count: u64, size: u64) -> Result<u64> {
        self.room = (self.room.checked_sub(count.saturating_mul(size.max(1)))).ok_or_else(|| {
            damaged("the file is truncated or damaged: it lists more packets than it can hold")
        })?;
        let end = offset.saturating_add(count * size);
        if end > self.file_size {
            return Err(super::truncated(end, self.file_size));
        }
        let step = if self.row_bytes == Some(size) { size * PCM_PACKET_LEN } else { size.max(1) };
        let extent = |offset: u64| Extent { offset, size: step.min(end - offset) };
        self.list.extend((offset..end).step_by(step as usize).map(extent));
        Ok(end)
    }

    /// Adds a place's worth of the packets in `table`, from `cursor` on, and moves that past them.
    pub fn add_table(&mut self, table: &mut TableReader<'_>, cursor: &mut Cursor) -> Result<()> {
        let (first, mut start) = (self.list.len(), None);
        while cursor.packet < table.table.count {
            table.enter_chunk(cursor)?;
            let span = cursor.offset.abs_diff(*start.get_or_insert(cursor.offset));
            if fill_a_place(self.list.len() - first, span) {
                break;
            }
            let size = table.size(cursor.packet)?;
            let is_pcm = table.table.fixed_size.is_some() && self.row_bytes == Some(size);
            let count = if is_pcm { cursor.left_in_chunk.min(PCM_PACKET_LEN as u32) } else { 1 };
            cursor.offset = self.add(cursor.offset, count.into(), size)?;
            (cursor.packet, cursor.left_in_chunk) = (cursor.packet + count, cursor.left_in_chunk - count);
        }
        Ok(())
    }

    /// Adds the packets of track `id` in the fragment `moof`, whose box starts at `start`.
    pub fn add_fragment(&mut self, mvex: &[u8], moof: &[u8], start: u64, id: u64) -> Result<()> {
        // Unless they say otherwise, one track's bytes follow another's.
        let mut offset = start;
        for traf in children(moof, b"traf") {
            let mut header = Fields::at(traf, &[b"tfhd"])?;
            let track = header.take(4)?;
            let base =
                header.take_if(0x1, 8)?.unwrap_or(if header.flags & 0x2_0000 == 0 { offset } else { start });
            let (entry, _duration) = (header.take_if(0x2, 4)?, header.take_if(0x8, 4)?);
            let default_size = header.take_if(0x10, 4)?.unwrap_or_else(|| default_size(mvex, track));
            if track == id {
                require_first_entry(entry.unwrap_or(1))?;
            }
            offset = base;
            for trun in children(traf, b"trun") {
                let mut run = Fields::full(trun)?;
                let count = run.take(4)?;
                if let Some(step) = run.take_if(0x1, 4)? {
                    offset = base.saturating_add_signed((step as i32).into());
                }
                run.take_if(0x4, 4)?;
                let mut add = |offset: u64, count: u64, size: u64| {
                    if track == id {
                        self.add(offset, count, size)
                    } else {
                        Ok(offset.saturating_add(count * size))
                    }
                };
                if run.flags & 0x200 == 0 {
                    offset = add(offset, count, default_size)?;
                    continue;
                }
                for _ in 0..count {
                    let (_duration, size) = (run.take_if(0x100, 4)?, run.take(4)?);
                    let (_flags, _time_offset) = (run.take_if(0x400, 4)?, run.take_if(0x800, 4)?);
                    offset = add(offset, 1, size)?;
                }
            }
        }
        Ok(())
    }
}

/// The size that the movie gives to the packets in a track's fragments.
fn default_size(mvex: &[u8], track: u64) -> u64 {
    let all = children(mvex, b"trex");
    let own = all.filter_map(<[u8]>::first_chunk::<20>).find(|trex| integer(&trex[4..8], true) == track);
    own.map_or(0, |trex| integer(&trex[16..], true))
}

pub(super) fn require_first_entry(number: u64) -> Result<()> {
    if number > 1 { Err(unsupported("MP4 whose audio format changes mid-stream")) } else { Ok(()) }
}
