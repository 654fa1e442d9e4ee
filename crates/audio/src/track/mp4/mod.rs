//! MP4 and its relatives: M4A, M4B, QuickTime and 3GP, whole or in fragments.

mod boxes;
mod edits;
mod entry;
mod tables;

use std::ops::Range;

use voxmill_base::{Error, Result};
use voxmill_store::Blob;

use self::boxes::{Fields, bad_tables, children, find};
pub(super) use self::edits::rescale;
use self::edits::{Edit, priming};
use self::entry::Entry;
pub(super) use self::tables::Extent;
use self::tables::Extents;
use super::index::{Counter, Index, Layout, Packet};
use super::setup::Setup;
use super::window::Window;
use crate::info::{changed, damaged, no_audio_track};

fn truncated(expected: u64, found: u64) -> Error {
    damaged(format!("the MP4 file is truncated: expected {expected} bytes, found {found}"))
}

/// The boxes that describe a file's contents.
struct Outline {
    moov: Vec<u8>,
    /// For each `moof` box, where it starts and its body.
    fragments: Vec<(u64, Vec<u8>)>,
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
                b"moov" if moov.is_none() => moov = Some(body()?),
                b"moof" => fragments.push((offset, body()?)),
                _ => {}
            }
            offset = end;
        }
        let moov = moov.ok_or_else(|| damaged("the MP4 file is truncated or damaged: it has no moov box"))?;
        // Other bytes may follow the boxes, but must not hide fragments.
        if find(&moov, &[b"mvex"]).is_some() && has_fragment(&mut window, offset..file_size)? {
            return Err(damaged(format!("the MP4 file is damaged at byte {offset}")));
        }
        Ok(Self { moov, fragments })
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
    let Outline { moov, fragments } = Outline::read(blob)?;
    let AudioTrack { trak, stbl, id, ticks, setup, .. } = AudioTrack::choose(&moov)?;
    let (setup, edit) = (setup?, Edit::read(&moov, trak, ticks)?);

    let mut extents = Extents::new(blob.size()?, setup.row_bytes());
    // The edit list is written before any fragment, so its end says nothing about them.
    extents.add_table(stbl, if fragments.is_empty() { edit.packets(stbl)? } else { u64::MAX })?;
    for (start, moof) in &fragments {
        extents.add_fragment(&moov, moof, *start, id)?;
    }
    let extents = extents.list;

    let start = rescale(edit.start, ticks, setup.sample_rate.into());
    let delay = Some(start).filter(|&start| start > 0).max(priming(&moov).filter(|_| setup.is_aac()));
    let (mut counter, mut window) = (Counter::new(setup), Window::new(blob, blob.size()?));
    for (place, &Extent { offset, size }) in (0..).zip(&extents) {
        let bytes = if counter.needs_bytes() { window.get(offset, size)? } else { &[] };
        counter.add(place, bytes, size as usize, 0)?;
    }
    let end_place = extents.len() as u64;
    counter.finish(Layout::Mp4(extents), end_place, delay)
}

pub(super) fn load(blob: &Blob, extents: &[Extent]) -> Result<Vec<Packet>> {
    let mut window = Window::new(blob, extents.last().map_or(0, |last| last.offset + last.size));
    let load = |&Extent { offset, size }| {
        let bytes = window.get(offset, size)?.to_vec();
        if bytes.len() as u64 == size { Ok(Packet { bytes, padding: 0 }) } else { Err(changed()) }
    };
    extents.iter().map(load).collect()
}
