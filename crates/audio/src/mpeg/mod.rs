//! MP3, MP2 and AAC in ADTS: runs of frames with no container and no index.

mod header;
mod layer3;
mod table;

use std::ops::Range;
use std::sync::Arc;

use symphonia::core::codecs::audio::well_known::{CODEC_ID_MP2, CODEC_ID_MP3};
use voxmill_base::Result;
use voxmill_store::Blob;

pub(crate) use self::header::Coding;
use self::header::{Header, MAX_OVERHEAD, Shape};
use self::layer3::RESERVOIR_BYTES;
use self::table::{STRIDE, Table, find_frame};
use crate::aac::Aac;
use crate::codec::{Codec, parameters};
use crate::info::{changed, damaged};
use crate::sink::Sink;
use crate::stream::{Opened, Scratch, Stream};
use crate::{AudioInfo, aac, tags};

/// How far into a file its first frame is looked for.
const SEARCH_BYTES: usize = 1 << 14;
/// The most that can be left of a frame in which a capture began: the largest frame of MP2.
const MAX_STRAY_BYTES: usize = 2881;
/// The frames that the filters need before their output is exact.
const SETTLING_FRAMES: u64 = 2;

/// A frame's header, and all of its bytes.
type Frame<'a> = (Header, &'a [u8]);

struct Mpeg {
    blob: Arc<Blob>,
    table: Arc<Table>,
    channels: u16,
}

/// Opens the stream at or soon after the start of `range`, if there is one.
pub(crate) fn open(blob: &Arc<Blob>, range: Range<u64>) -> Result<Option<Opened>> {
    let size = range.end.saturating_sub(range.start);
    let bytes = blob.get(range.start, size.min(SEARCH_BYTES as u64) as usize)?;
    let Some((at, first)) = find_frame(&bytes) else { return Ok(None) };
    let stray = bytes[..at].iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    if stray > MAX_STRAY_BYTES {
        return Err(damaged(format!(
            "the MPEG audio is damaged: {at} stray bytes come before its first frame"
        )));
    }
    let start = range.start + at as u64;
    let table = Table::of(blob, start..range.end, first)?;
    // Any bytes may hold a few that look like frames.
    if stray > 0 && table.end() - start < (size / 2).min(SEARCH_BYTES as u64) {
        return Ok(None);
    }
    let (codec, channels) = match table.shape.coding {
        Coding::Mp2 => ("mp2", table.shape.channels),
        Coding::Mp3 => ("mp3", table.shape.channels),
        Coding::Aac => ("aac", aac_channels(&bytes[at..], table.shape)?),
    };
    let info = AudioInfo::new(codec, table.shape.sample_rate.into(), channels.into(), table.num_samples)?;
    Ok(Some((info, Box::new(Mpeg { blob: Arc::clone(blob), table, channels }))))
}

/// The channels of the ADTS stream that starts with `bytes`, if it is one that can be decoded.
fn aac_channels(mut bytes: &[u8], shape: Shape) -> Result<u16> {
    let next_packet = || {
        let header = Header::parse(bytes)?;
        bytes.split_off(..header.size).map(|frame| &frame[header.overhead..])
    };
    let packets: Vec<_> = std::iter::from_fn(next_packet).take(aac::CHECKED_PACKETS).collect();
    let channels = match packets.first().and_then(|packet| aac::program_channels(packet)) {
        Some(channels) if shape.channels == 0 => channels,
        _ => shape.channels,
    };
    aac::require_mono_or_stereo(channels)?;
    packets.iter().try_for_each(|packet| aac::require_low_complexity(packet, shape.sample_rate, channels))?;
    Ok(channels)
}

/// The shape of an MP2 or MP3 frame that a container holds.
pub(crate) fn shape(frame: &[u8]) -> Option<Shape> {
    Header::parse(frame).map(|header| header.shape).filter(|shape| shape.coding != Coding::Aac)
}

/// Enough samples before a segment to fill the reservoir and settle the filters.
pub(crate) fn pre_roll(smallest_frame_bytes: usize) -> u64 {
    let reservoir_frames = RESERVOIR_BYTES.div_ceil(smallest_frame_bytes.saturating_sub(MAX_OVERHEAD).max(1));
    (reservoir_frames as u64 + SETTLING_FRAMES + 1) * 1152
}

impl Mpeg {
    /// Loads the frames of some entries of the table, each with its header.
    fn load<'a>(&self, entries: Range<u64>, scratch: &'a mut Scratch) -> Result<Vec<Frame<'a>>> {
        let Table { offsets, shape, is_plain, .. } = &*self.table;
        let range = offsets[entries.start as usize]..offsets[entries.end as usize];
        let (mut bytes, mut frames) = (scratch.fetched.load(&self.blob, range)?, Vec::new());
        while !bytes.is_empty() {
            let is_as_counted =
                |header: &Header| header.shape == *shape && (!is_plain || layer3::is_plain(bytes, header));
            let header = Header::parse(bytes).filter(is_as_counted);
            let size = header.map(|header| header.size).or_else(|| tags::size(bytes));
            let frame = size.and_then(|size| bytes.split_off(..size));
            let frame = frame.ok_or_else(changed)?;
            frames.extend(header.map(|header| (header, frame)));
        }
        Ok(frames)
    }
}

impl Stream for Mpeg {
    fn decode(&mut self, scratch: &mut Scratch, sink: &mut Sink<'_>) -> Result<()> {
        let (Table { shape, delay, is_plain, .. }, level) = (&*self.table, scratch.level);
        let place = |frame: u64| (frame * shape.frame_len) as i64 - *delay as i64;
        let start = sink.position() + delay;
        let wanted = start / shape.frame_len..(start + sink.remaining() as u64).div_ceil(shape.frame_len);
        let settling = wanted.start.saturating_sub(SETTLING_FRAMES);
        // Eight entries hold a whole reservoir even if a frame adds only one byte to it.
        let reservoir_entries = if shape.coding == Coding::Mp3 { 8 } else { 0 };
        let entries = (settling / STRIDE).saturating_sub(reservoir_entries)..wanted.end.div_ceil(STRIDE);
        let base = entries.start * STRIDE;
        let frames = self.load(entries, scratch)?;

        let (mut first, mut missing) =
            (settling, if shape.coding == Coding::Mp3 { RESERVOIR_BYTES } else { 0 });
        for (header, _) in frames.iter().take((settling - base) as usize).rev() {
            if missing > 0 {
                (first, missing) =
                    (first - 1, missing.saturating_sub(header.size.saturating_sub(header.overhead)));
            }
        }

        let frames = frames.get((first - base) as usize..(wanted.end - base) as usize).ok_or_else(changed)?;
        if *is_plain {
            let (reservoir, frames) = frames.split_at((settling - first) as usize);
            return layer3::decode(level, reservoir, frames, place(settling), sink);
        }
        if shape.coding == Coding::Aac {
            let mut aac = Aac::new(level, shape.sample_rate, self.channels);
            for (index, (header, frame)) in (first..).zip(frames) {
                sink.push_planar(place(index), aac.decode(&frame[header.overhead..])?);
            }
            return Ok(());
        }
        let id = if shape.coding == Coding::Mp2 { CODEC_ID_MP2 } else { CODEC_ID_MP3 };
        let mut codec = Codec::new(&parameters(id, shape.sample_rate, self.channels))?;
        for (index, (_, frame)) in (first..).zip(frames) {
            match codec.decode(frame, self.channels) {
                Ok(planes) => sink.push_planar(place(index), planes),
                // These only fill the reservoir, and lack their own.
                Err(_) if index < settling => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
