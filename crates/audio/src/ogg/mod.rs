//! Vorbis, Opus and FLAC in Ogg, through Symphonia's reader.

mod packets;
mod pages;
mod source;

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::Level;
use symphonia::core::codecs::audio::AudioCodecParameters;
use symphonia::core::codecs::audio::well_known::{CODEC_ID_OPUS, CODEC_ID_VORBIS};
use symphonia::core::packet::Packet;
use voxmill_base::Result;
use voxmill_store::Blob;

use self::packets::Packets;
use self::pages::Patch;
use crate::AudioInfo;
use crate::codec::Codec;
use crate::info::{cut_short, damaged};
use crate::opus::{self, Opus};
use crate::sink::Sink;
use crate::stream::{Opened, Scratch, Stream};

/// No real stream is this long.
const MAX_LEN: u64 = 1 << 48;
/// A page that fails its CRC is dropped silently, and shows only as a jump in the times of the page
/// after next. So this many packets, a page's most, are read past a segment.
const PAGE_PACKETS: usize = 256;

struct Ogg {
    blob: Arc<Blob>,
    patch: Option<Patch>,
    /// The reader, while it still stands at the first packet.
    unread: Option<Packets>,
    parameters: AudioCodecParameters,
    info: AudioInfo,
    /// The time, in samples, of the first sample that counts.
    origin: i64,
    /// The samples that the codec needs to settle after a seek.
    pre_roll: i64,
    /// Each with the sample that it ends before.
    packets: Vec<(i64, Packet)>,
}

pub(crate) fn open(blob: &Arc<Blob>) -> Result<Opened> {
    let (mut reader, mut patch) = (Packets::open(blob, None)?, None);
    if reader.track.num_frames.is_none() {
        patch = pages::mark_last_page(blob)?;
        reader = Packets::open(blob, patch)?;
    }
    // Symphonia says that a stream of one page starts at 0, and only its packets tell otherwise. A
    // longer stream that has lost all pages but its last looks the same.
    let mut start = reader.track.start_ts.get();
    if let Some(first) = reader.peek_time()?.filter(|first| *first > start)
        && pages::are_all_there(blob)?
    {
        start = first;
    }
    let (track, parameters) = (&reader.track, reader.parameters.clone());
    let end = track
        .num_frames
        .ok_or_else(|| damaged("the Ogg stream is truncated or damaged: its last page was not found"))?;
    if end >= MAX_LEN {
        return Err(damaged(format!("the Ogg stream claims {end} samples")));
    }
    let head = parameters.extra_data.as_deref().unwrap_or_default();
    let (codec, pre_roll, delay) = match parameters.codec {
        CODEC_ID_OPUS => ("opus", opus::PRE_ROLL as i64, opus::pre_skip(head).into()),
        CODEC_ID_VORBIS => ("vorbis", 8192, track.delay.unwrap_or(0)),
        _ => ("flac", 0, 0),
    };
    let origin = start.saturating_add(delay.into()).max(0);
    let sample_rate = parameters.sample_rate.unwrap_or(0).into();
    let channels = parameters.channels.as_ref().map_or(0, |channels| channels.count() as u64);
    let mut info = AudioInfo::new(codec, sample_rate, channels, end.saturating_sub(origin as u64))?;
    if parameters.codec == CODEC_ID_OPUS {
        info.sndfile_rate = opus::sndfile_rate(head);
    }
    let (blob, unread) = (Arc::clone(blob), Some(reader));
    Ok((info, Box::new(Ogg { blob, patch, unread, parameters, info, origin, pre_roll, packets: Vec::new() })))
}

impl Stream for Ogg {
    fn fetch(&mut self, range: Range<u64>, _: &mut Scratch) -> Result<()> {
        let range = range.start as i64..range.end as i64;
        let needed_from = range.start - self.pre_roll;
        let mut reader = self.unread.take().map_or_else(|| Packets::open(&self.blob, self.patch), Ok)?;
        if needed_from > self.pre_roll && pages::has_one_stream(&self.blob)? {
            reader.seek(self.origin + needed_from)?;
        }
        self.packets.clear();
        let (mut time, mut extra, mut held) = (None, PAGE_PACKETS, 0);
        while let Some(packet) = reader.next_packet()? {
            let (start, len) = (packet.pts.get(), packet.block_dur().get() as i64);
            let expected = time.replace(start.saturating_add(len)).unwrap_or(start);
            if start != expected {
                let sample = expected.saturating_sub(self.origin);
                return Err(damaged(format!(
                    "the Ogg stream is damaged: audio is missing, or its times jump, near sample {sample}"
                )));
            }
            let end = start.saturating_add(len).saturating_sub(self.origin);
            if self.packets.last().is_some_and(|(end, _)| *end >= range.end) {
                let Some(left) = extra.checked_sub(1) else { break };
                extra = left;
            } else if end > needed_from {
                self.packets.push((end, packet));
                held += len;
            }
        }
        // The times say where the packets lie, and may leave a gap before the first.
        let end = self.packets.last().map_or(0, |(end, _)| *end).min(range.start + held);
        if end < range.end { Err(cut_short(self.info.num_samples.0, end.max(0) as u64)) } else { Ok(()) }
    }

    fn decode_wideband(&self, level: Level, start: u64, out: &mut [f32]) -> Option<()> {
        let head =
            self.parameters.extra_data.as_deref().filter(|_| self.parameters.codec == CODEC_ID_OPUS)?;
        let packets = self.packets.iter().map(|(_, packet)| &packet.data[..]);
        opus::decode_wideband(level, head, packets, self.packets.first()?.0.checked_sub(start as i64)?, out)
    }

    fn decode(&mut self, scratch: &mut Scratch, sink: &mut Sink<'_>) -> Result<()> {
        let (packets, channels) = (std::mem::take(&mut self.packets), self.info.channels);
        // Blocks are placed by their ends, since a codec's first one may come out short.
        let mut push = |end: i64, planes: &[Vec<f32>]| sink.push_planar(end - planes[0].len() as i64, planes);
        if self.parameters.codec == CODEC_ID_OPUS {
            let mut opus = Opus::new(self.parameters.extra_data.as_deref().unwrap_or_default())?;
            return packets
                .iter()
                .try_for_each(|(end, packet)| opus.decode(&packet.data).map(|planes| push(*end, planes)));
        }
        let ready = scratch.codec.take().and_then(|codec| codec.again(&self.parameters));
        let mut codec = ready.map_or_else(|| Codec::new(&self.parameters), Ok)?;
        for (end, packet) in packets {
            push(end, codec.decode(&packet.data, channels)?);
        }
        scratch.codec = Some(codec);
        Ok(())
    }
}
