//! MP4 and its relatives: M4A, M4B, QuickTime and 3GP, whole or in fragments.

mod boxes;
mod edits;
mod entry;
mod sample_table;
mod tables;

use std::ops::Range;

use voxmill_base::{Error, Result};
use voxmill_store::Blob;

use self::boxes::{Fields, bad_tables, children, find};
pub(super) use self::edits::rescale;
use self::edits::{Edit, priming};
use self::entry::Entry;
use self::sample_table::{Cursor, SampleTable};
use self::tables::{Extent, Extents};
use super::index::{Counter, Index, Layout, Packet};
use super::setup::Setup;
use super::window::Window;
use crate::info::{changed, damaged, no_audio_track};

/// The tables of a minute or two. Reading those again would cost a short remote file more requests.
const MAX_KEPT_BYTES: usize = 1 << 15;

fn truncated(expected: u64, found: u64) -> Error {
    damaged(format!("the MP4 file is truncated: expected {expected} bytes, found {found}"))
}

/// The boxes that describe a file's contents.
struct Outline {
    moov: Vec<u8>,
    /// Where that body is in the file.
    moov_start: u64,
    /// For each `moof` box, where it is and its body.
    fragments: Vec<(Range<u64>, Vec<u8>)>,
}

impl Outline {
    fn read(blob: &Blob) -> Result<Self> {
        let (file_size, mut offset) = (blob.size()?, 0);
        let (mut window, mut moov, mut fragments) = (Window::new(blob, file_size), None, Vec::new());
        while let Some((name, header_size, size)) = boxes::header(window.get(offset, 16)?) {
            let is_needed = matches!(&name, b"mdat" | b"moov" | b"moof");
            let end = match size {
                0 if is_needed => file_size,
                0 => offset + header_size,
                _ => offset.saturating_add(size),
            };
            if end > file_size && is_needed {
                return Err(truncated(end, file_size));
            }
            if end > file_size || (size == 0 && !name.is_ascii()) || name == [0; 4] {
                break;
            }
            let mut body =
                || window.get(offset + header_size, end - offset - header_size).map(<[u8]>::to_vec);
            match &name {
                b"moov" if moov.is_none() => moov = Some((offset + header_size, body()?)),
                b"moof" => fragments.push((offset..end, body()?)),
                _ => {}
            }
            offset = end;
        }
        let (moov_start, moov) =
            moov.ok_or_else(|| damaged("the MP4 file is truncated or damaged: it has no moov box"))?;
        // Other bytes may follow the boxes, but must not hide fragments.
        if find(&moov, &[b"mvex"]).is_some() && has_fragment(&mut window, offset..file_size)? {
            return Err(damaged(format!("the MP4 file is damaged at byte {offset}")));
        }
        Ok(Self { moov, moov_start, fragments })
    }
}

fn has_fragment(window: &mut Window<'_>, range: Range<u64>) -> Result<bool> {
    const STEP: u64 = 1 << 20;
    for offset in range.step_by(STEP as usize) {
        if memchr::memmem::find(window.get(offset, STEP + 8)?, b"\0\0\0\x10mfhd").is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

struct AudioTrack<'a> {
    trak: &'a [u8],
    stbl: &'a [u8],
    id: u64,
    /// In a second.
    ticks: u64,
    setup: Result<Setup>,
    /// FFmpeg's order of preference: not empty, then enabled, then with the most channels.
    rank: (bool, bool, u64),
}

impl<'a> AudioTrack<'a> {
    fn read(trak: &'a [u8]) -> Result<Self> {
        let mut header = Fields::at(trak, &[b"tkhd"])?;
        let ticks = Fields::at(trak, &[b"mdia", b"mdhd"])?.after_dates()?;
        let stbl = find(trak, &[b"mdia", b"minf", b"stbl"]).ok_or_else(bad_tables)?;
        let entry = Entry::read(stbl, ticks)?;
        let setup = entry.setup();
        let has_packets = Fields::at(stbl, &[b"stsz"])?.take(8)? as u32 > 0;
        let channels = setup.as_ref().map_or(entry.channels, |setup| setup.channels.into());
        let rank = (has_packets, header.flags & 1 == 1, channels);
        Ok(Self { trak, stbl, id: header.after_dates()?, ticks, setup, rank })
    }

    /// The first of the best.
    fn choose(moov: &'a [u8]) -> Result<Self> {
        let is_audio =
            |trak: &&[u8]| find(trak, &[b"mdia", b"hdlr"]).and_then(|hdlr| hdlr.get(8..12)) == Some(b"soun");
        let tracks: Vec<_> =
            children(moov, b"trak").filter(is_audio).map(Self::read).collect::<Result<_>>()?;
        tracks.into_iter().rev().max_by_key(|track| track.rank).ok_or_else(|| no_audio_track("MP4"))
    }
}

pub(super) fn index(blob: &Blob) -> Result<Index> {
    let Outline { moov, moov_start, fragments } = Outline::read(blob)?;
    let AudioTrack { trak, stbl, id, ticks, setup, .. } = AudioTrack::choose(&moov)?;
    let (setup, edit) = (setup?, Edit::read(&moov, trak, ticks)?);
    let start = rescale(edit.start, ticks, setup.sample_rate.into());
    let delay = Some(start).filter(|&start| start > 0).max(priming(&moov).filter(|_| setup.is_aac()));

    // The edit list is written before any fragment, so its end says nothing about them.
    let limit = if fragments.is_empty() { edit.packets(stbl)? } else { u64::MAX };
    let table = SampleTable::new(stbl, limit, setup.row_bytes(), &moov, moov_start)?;
    let mvex = find(&moov, &[b"mvex"]).unwrap_or_default().to_vec();
    let (row_bytes, mut cursors) = (setup.row_bytes(), Vec::new());
    let mut extents = Extents::new(blob.size()?, row_bytes);
    let (mut counter, mut window, mut place) = (Counter::new(setup), Window::new(blob, blob.size()?), 0);
    let mut count = |list: &mut Vec<Extent>| {
        for Extent { offset, size } in list.drain(..) {
            let bytes = if counter.needs_bytes() { window.get(offset, size)? } else { &[] };
            counter.add(place, bytes, size as usize, 0)?;
        }
        place += 1;
        Ok::<_, Error>(())
    };
    let (mut reader, mut cursor) = (table.reader(blob, moov_start, &moov), Cursor::default());
    while cursor.packet < table.count {
        cursors.push(cursor);
        extents.add_table(&mut reader, &mut cursor)?;
        count(&mut extents.list)?;
    }
    for (fragment, moof) in &fragments {
        extents.add_fragment(&mvex, moof, fragment.start, id)?;
        count(&mut extents.list)?;
    }
    cursors.shrink_to_fit();
    let fragments = fragments.iter().map(|(fragment, _)| fragment.clone()).collect();
    let kept = (moov_start, if moov.len() <= MAX_KEPT_BYTES { moov } else { Vec::new() });
    let places = Places { table, cursors, kept, fragments, mvex, id, row_bytes };
    counter.finish(Layout::Mp4(places.into()), place, delay)
}

/// Where a track's packets are listed. The lists stay in the file, since those of ten hours take 7 MB.
pub(super) struct Places {
    table: SampleTable,
    /// The first places.
    cursors: Vec<Cursor>,
    /// Where the movie's box has its body, and that body if it is small.
    kept: (u64, Vec<u8>),
    /// The other places: the bytes of each `moof` box.
    fragments: Vec<Range<u64>>,
    mvex: Vec<u8>,
    id: u64,
    row_bytes: Option<usize>,
}

impl Places {
    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.cursors[..])
            + size_of_val(&self.fragments[..])
            + self.kept.1.len()
            + self.mvex.len()
    }

    pub fn load(&self, blob: &Blob, places: Range<u64>) -> Result<Vec<Packet>> {
        let mut extents = Extents::new(blob.size()?, self.row_bytes);
        let mut reader = self.table.reader(blob, self.kept.0, &self.kept.1);
        let fragment = |place: usize| self.fragments.get(place.checked_sub(self.cursors.len())?);
        let places = places.start as usize..places.end as usize;
        let mut window =
            Window::new(blob, places.clone().last().and_then(fragment).map_or(0, |last| last.end));
        for place in places {
            match fragment(place) {
                Some(Range { start, end }) => {
                    let moof =
                        children(window.get(*start, end - start)?, b"moof").next().ok_or_else(changed)?;
                    extents.add_fragment(&self.mvex, moof, *start, self.id)?;
                }
                None => extents.add_table(&mut reader, &mut { self.cursors[place] })?,
            }
        }
        window.read_up_to(extents.list.last().map_or(0, |last| last.offset + last.size));
        let load = |Extent { offset, size }| {
            let bytes = window.get(offset, size)?.to_vec();
            if bytes.len() as u64 == size { Ok(Packet { bytes, padding: 0 }) } else { Err(changed()) }
        };
        extents.list.into_iter().map(load).collect()
    }
}
