//! A track's sample table, read from the file a few rows at a time.
//!
//! Packets lie end to end in chunks. `stco` has each chunk's offset, `stsc` how many packets the chunks
//! of each run hold, and `stsz` each packet's size.

use voxmill_base::Result;
use voxmill_store::Blob;

use super::boxes::{Fields, bad_tables, find};
use super::tables::require_first_entry;
use crate::pcm::integer;
use crate::track::window::Window;

/// Where the rows of one box are in the file.
#[derive(Clone, Copy)]
struct Rows {
    start: u64,
    count: u64,
    row_bytes: u64,
}

impl Rows {
    fn get<'a>(&self, row: u32, window: &'a mut Window<'_>) -> Result<&'a [u8]> {
        if u64::from(row) >= self.count {
            return Err(bad_tables());
        }
        let bytes = window.get(self.start + u64::from(row) * self.row_bytes, self.row_bytes)?;
        if bytes.len() as u64 == self.row_bytes { Ok(bytes) } else { Err(bad_tables()) }
    }
}

#[derive(Clone, Copy)]
pub(super) struct SampleTable {
    /// How many packets are played.
    pub count: u32,
    /// The size of every packet, if they have one.
    pub fixed_size: Option<u64>,
    sizes: Rows,
    chunks: Rows,
    runs: Rows,
}

/// A packet in a [`SampleTable`], with what it takes to go on from there.
#[derive(Clone, Copy, Default)]
pub(super) struct Cursor {
    pub packet: u32,
    /// The byte offset of that packet, unless its chunk is yet to be entered.
    pub offset: u64,
    pub left_in_chunk: u32,
    next_chunk: u32,
    next_run: u32,
    per_chunk: u32,
}

impl SampleTable {
    /// The first `limit` packets of `stbl`, which is a part of `moov`, whose body is at `moov_start`.
    pub fn new(
        stbl: &[u8],
        limit: u64,
        row_bytes: Option<usize>,
        moov: &[u8],
        moov_start: u64,
    ) -> Result<Self> {
        let rows = |fields: &mut Fields<'_>, row_bytes: u64| {
            let count = fields.take(4)?;
            let start = moov_start + (fields.rest.as_ptr().addr() - moov.as_ptr().addr()) as u64;
            Ok::<_, voxmill_base::Error>((
                count,
                Rows { start, count: count.min(fields.rest.len() as u64 / row_bytes), row_bytes },
            ))
        };
        let mut stsz = Fields::at(stbl, &[b"stsz"])?;
        // Old QuickTime files give uncompressed samples a size of one.
        let fixed_size = Some(stsz.take(4)?)
            .filter(|&size| size > 0)
            .map(|size| row_bytes.map_or(size, |bytes| bytes as u64));
        let (count, sizes) = rows(&mut stsz, 4)?;
        let whole = |name, row_bytes| match rows(&mut Fields::at(stbl, &[name])?, row_bytes)? {
            (count, rows) if count == rows.count => Ok(rows),
            _ => Err(bad_tables()),
        };
        let chunks = if find(stbl, &[b"co64"]).is_some() { whole(b"co64", 8) } else { whole(b"stco", 4) }?;
        Ok(Self { count: count.min(limit) as u32, fixed_size, sizes, chunks, runs: whole(b"stsc", 12)? })
    }

    /// `known` is the file's bytes from `start` on, which need not be read again.
    pub fn reader<'a>(self, blob: &'a Blob, start: u64, known: &'a [u8]) -> TableReader<'a> {
        let [sizes, chunks, runs] = [(); 3].map(|()| Window::narrow(blob, start, known));
        TableReader { table: self, sizes, chunks, runs }
    }
}

pub(super) struct TableReader<'a> {
    pub table: SampleTable,
    sizes: Window<'a>,
    chunks: Window<'a>,
    runs: Window<'a>,
}

impl TableReader<'_> {
    pub fn size(&mut self, packet: u32) -> Result<u64> {
        match self.table.fixed_size {
            Some(size) => Ok(size),
            None => self.table.sizes.get(packet, &mut self.sizes).map(|size| integer(size, true)),
        }
    }

    /// Moves `cursor` on to the next chunk that has packets, unless its own has some left.
    pub fn enter_chunk(&mut self, cursor: &mut Cursor) -> Result<()> {
        let SampleTable { count, chunks, runs, .. } = self.table;
        while cursor.left_in_chunk == 0 {
            cursor.offset = integer(chunks.get(cursor.next_chunk, &mut self.chunks)?, true);
            cursor.next_chunk += 1;
            while u64::from(cursor.next_run) < runs.count {
                // A run names its first chunk, counted from 1.
                let run = runs.get(cursor.next_run, &mut self.runs)?;
                if integer(&run[..4], true) > cursor.next_chunk.into() {
                    break;
                }
                require_first_entry(integer(&run[8..], true))?;
                (cursor.per_chunk, cursor.next_run) = (integer(&run[4..8], true) as u32, cursor.next_run + 1);
            }
            cursor.left_in_chunk = cursor.per_chunk.min(count - cursor.packet);
        }
        Ok(())
    }
}
