//! MP3, MP2 and AAC in ADTS: runs of frames with no container and no index.

mod header;
mod layer3;
mod table;

use std::ops::Range;
use std::sync::Arc;

use symphonia::core::audio::{Channels, Position};
use symphonia::core::codecs::audio::AudioCodecParameters;
use symphonia::core::codecs::audio::well_known::{CODEC_ID_AAC, CODEC_ID_MP2, CODEC_ID_MP3};
use voxmill_base::{Error, Result};
use voxmill_store::Blob;

use self::header::{Coding, Header, Shape};
use self::layer3::RESERVOIR_BYTES;
use self::table::{STRIDE, Table, find_frame};
use crate::codec::Codec;
use crate::info::{damaged, unsupported};
use crate::sink::Sink;
use crate::stream::{Opened, Scratch, Stream};
use crate::{AudioInfo, tags};

/// How far into a file its first frame is looked for.
const SEARCH_BYTES: usize = 1 << 14;
/// The frames that the filters need before their output is exact.
const SETTLING_FRAMES: u64 = 2;

/// A frame's header, and all of its bytes.
type Frame<'a> = (Header, &'a [u8]);

struct Mpeg {
    blob: Arc<Blob>,
    table: Arc<Table>,
}

/// Opens the stream at or soon after `start`, if there is one.
pub(crate) fn open(blob: &Arc<Blob>, start: u64) -> Result<Option<Opened>> {
    let bytes = blob.get(start, SEARCH_BYTES)?;
    let Some((at, first)) = find_frame(&bytes) else { return Ok(None) };
    if bytes[..at].iter().any(|&byte| byte != 0) {
        return Err(damaged(format!(
            "the MPEG audio is damaged: {at} stray bytes come before its first frame"
        )));
    }
    let table = Table::of(blob, start + at as u64, first)?;
    let shape = table.shape;
    let codec = match shape.coding {
        Coding::Mp2 => "mp2",
        Coding::Mp3 => "mp3",
        Coding::Aac if matches!(shape.channels, 1 | 2) => "aac",
        Coding::Aac => return Err(unsupported("multichannel AAC")),
    };
    let info = AudioInfo::new(codec, shape.sample_rate.into(), shape.channels.into(), table.num_samples)?;
    Ok(Some((info, Box::new(Mpeg { blob: Arc::clone(blob), table }))))
}

fn changed() -> Error {
    damaged("the file changed while it was being read")
}

fn codec(shape: Shape) -> Result<Codec> {
    let mut parameters = AudioCodecParameters::new();
    parameters.for_codec(match shape.coding {
        Coding::Mp2 => CODEC_ID_MP2,
        Coding::Mp3 => CODEC_ID_MP3,
        Coding::Aac => CODEC_ID_AAC,
    });
    parameters.channels = Position::from_count(shape.channels.into()).map(Channels::Positioned);
    Codec::new(parameters.with_sample_rate(shape.sample_rate))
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
        let entries = (settling / STRIDE).saturating_sub(8)..wanted.end.div_ceil(STRIDE);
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
        let mut codec = codec(*shape)?;
        for (index, (header, frame)) in (first..).zip(frames) {
            let packet = if shape.coding == Coding::Aac { &frame[header.overhead..] } else { frame };
            match codec.decode(packet, shape.channels) {
                Ok(planes) => sink.push_planar(place(index), planes),
                // These only fill the reservoir, and lack their own.
                Err(_) if index < settling => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
