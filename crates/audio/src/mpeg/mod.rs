//! MP3, MP2 and AAC in ADTS: runs of frames with no container and no index.

mod header;
mod table;

use std::ops::Range;
use std::sync::Arc;

use symphonia::core::audio::{Channels, Position};
use symphonia::core::codecs::audio::AudioCodecParameters;
use symphonia::core::codecs::audio::well_known::{CODEC_ID_AAC, CODEC_ID_MP2, CODEC_ID_MP3};
use voxmill_base::Result;
use voxmill_store::Blob;

use self::header::{Coding, Header};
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
/// How far back an MP3 frame's coded samples may start.
const RESERVOIR_BYTES: usize = 511;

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

impl Mpeg {
    fn codec(&self) -> Result<Codec> {
        let shape = self.table.shape;
        let mut parameters = AudioCodecParameters::new();
        parameters.for_codec(match shape.coding {
            Coding::Mp2 => CODEC_ID_MP2,
            Coding::Mp3 => CODEC_ID_MP3,
            Coding::Aac => CODEC_ID_AAC,
        });
        parameters.channels = Position::from_count(shape.channels.into()).map(Channels::Positioned);
        Codec::new(parameters.with_sample_rate(shape.sample_rate))
    }

    /// Loads the frames of some entries of the table, each with its header.
    fn load<'a>(&self, entries: Range<u64>, scratch: &'a mut Scratch) -> Result<Vec<(Header, &'a [u8])>> {
        let Table { offsets, shape, .. } = &*self.table;
        let range = offsets[entries.start as usize]..offsets[entries.end as usize];
        let (mut bytes, mut frames) = (scratch.fetched.load(&self.blob, range)?, Vec::new());
        while !bytes.is_empty() {
            let header = Header::parse(bytes).filter(|header| header.shape == *shape);
            let size = header.map(|header| header.size).or_else(|| tags::size(bytes));
            let frame = size.and_then(|size| bytes.split_off(..size));
            let frame = frame.ok_or_else(|| damaged("the file changed while it was being read"))?;
            frames.extend(header.map(|header| (header, frame)));
        }
        Ok(frames)
    }
}

impl Stream for Mpeg {
    fn decode(&mut self, scratch: &mut Scratch, sink: &mut Sink<'_>) -> Result<()> {
        let Table { shape, delay, .. } = *self.table;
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

        let mut codec = self.codec()?;
        for (index, (header, frame)) in (first..wanted.end).zip(frames.iter().skip((first - base) as usize)) {
            let packet = if shape.coding == Coding::Aac { &frame[header.overhead..] } else { frame };
            match codec.decode(packet, shape.channels) {
                Ok(planes) => sink.push_planar((index * shape.frame_len) as i64 - delay as i64, planes),
                // These only fill the reservoir, and lack their own.
                Err(_) if index < settling => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
