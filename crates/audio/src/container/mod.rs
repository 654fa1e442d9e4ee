//! Vorbis, Opus and FLAC in Ogg, and AAC in MP4, through Symphonia's readers.

mod mp4;
mod ogg;
mod opus;
mod packets;
mod source;

use std::ops::Range;
use std::sync::Arc;

use symphonia::core::codecs::audio::AudioCodecParameters;
use symphonia::core::codecs::audio::well_known::*;
use symphonia::core::packet::Packet;
use voxmill_base::Result;
use voxmill_store::Blob;

use self::opus::Opus;
use self::packets::Packets;
use crate::AudioInfo;
use crate::codec::{Codec, aac_delay};
use crate::info::{cut_short, damaged, unsupported};
use crate::sink::Sink;
use crate::stream::{Opened, Scratch, Stream};

/// No real stream is this long.
const MAX_LEN: u64 = 1 << 48;
const AAC_PACKET_LEN: i64 = 1024;
/// An Ogg page that fails its CRC is dropped silently, and shows only as a jump in the times of
/// the page after next. So this many packets, a page's most, are read past a segment.
const PAGE_PACKETS: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Ogg,
    Mp4,
}

struct Container {
    blob: Arc<Blob>,
    kind: Kind,
    /// The reader, while it still stands at the first packet.
    unread: Option<Packets>,
    /// The decoder, if opening had to make one and it has seen no packet.
    unused: Option<Codec>,
    parameters: AudioCodecParameters,
    info: AudioInfo,
    /// The time, in samples, of the first sample that counts.
    origin: i64,
    /// The samples that the codec needs to settle after a seek; `None` if times are no guide.
    pre_roll: Option<i64>,
    /// Each with the sample that it ends before.
    packets: Vec<(i64, Packet)>,
}

pub(crate) fn open(blob: &Arc<Blob>, kind: Kind) -> Result<Opened> {
    match kind {
        Kind::Ogg => opus::require_speakers(blob.head())?,
        Kind::Mp4 => mp4::require_whole(blob)?,
    }
    let mut reader = Packets::open(blob, kind)?;
    let container = if kind == Kind::Ogg { "Ogg" } else { "MP4" };
    let track = reader.track.clone();
    let found = track.and_then(|track| Some((track.codec_params.as_ref()?.audio()?.clone(), track)));
    let (parameters, track) =
        found.ok_or_else(|| unsupported(format!("{container} with no known audio track")))?;
    let (codec, pre_roll) = match (kind, parameters.codec) {
        (Kind::Ogg, CODEC_ID_VORBIS) => ("vorbis", 8192),
        // Six times what RFC 7845 asks for: speech modes converge slowly.
        (Kind::Ogg, CODEC_ID_OPUS) => ("opus", 24_000),
        (Kind::Ogg, CODEC_ID_FLAC) => ("flac", 0),
        (Kind::Mp4, CODEC_ID_AAC) => ("aac", 2 * AAC_PACKET_LEN),
        (_, other) => return Err(unsupported(format!("{} in {container}", codec_name(other)))),
    };
    let channels = parameters.channels.as_ref().map_or(0, |channels| channels.count());
    let mut info = AudioInfo::new(codec, parameters.sample_rate.unwrap_or(0).into(), channels as u64, 0)?;
    let (mut pre_roll, mut unused) = (Some(pre_roll), None);
    let (origin, end, unread) = if kind == Kind::Ogg {
        let end = track
            .num_frames
            .ok_or_else(|| damaged("the Ogg stream is truncated or damaged: its last page was not found"))?;
        let delay = match (codec, &parameters.extra_data) {
            ("opus", Some(head)) => {
                info.sndfile_rate = opus::sndfile_rate(head);
                opus::pre_skip(head).into()
            }
            _ => track.delay.unwrap_or(0),
        };
        (track.start_ts.get().saturating_add(delay.into()).max(0) as u64, end, Some(reader))
    } else {
        let refusal = |_| unsupported("HE-AAC, or AAC with more than two channels,");
        unused = Some(Codec::new(&parameters).map_err(refusal)?);
        let ticks = track.time_base.map_or(info.sample_rate, |base| base.denom.get());
        let origin = match mp4::start_time(blob, track.id)? {
            0 => Packets::open(blob, kind)?.next_packet()?.map_or(0, |first| aac_delay(&first.data)),
            time => time.saturating_mul(info.sample_rate.into()) / u64::from(ticks),
        };
        pre_roll = pre_roll.filter(|_| ticks == info.sample_rate);
        match track.num_frames.filter(|&end| end > 0 && pre_roll.is_some()) {
            // As in FFmpeg, the last packet is kept whole.
            Some(end) => (origin, end.min(MAX_LEN).next_multiple_of(AAC_PACKET_LEN as u64), Some(reader)),
            None => {
                let packets = std::iter::from_fn(|| reader.next_packet().transpose());
                pre_roll = None;
                (
                    origin,
                    packets.map(|packet| packet.map(|_| AAC_PACKET_LEN as u64)).sum::<Result<_>>()?,
                    None,
                )
            }
        }
    };
    if end >= MAX_LEN {
        return Err(damaged(format!("the {container} stream claims {end} samples")));
    }
    info.num_samples.0 = end.saturating_sub(origin);
    let (blob, origin, packets) = (Arc::clone(blob), origin as i64, Vec::new());
    let stream = Container { blob, kind, unread, unused, parameters, info, origin, pre_roll, packets };
    Ok((info, Box::new(stream)))
}

fn codec_name(codec: symphonia::core::codecs::audio::AudioCodecId) -> String {
    let names = [
        (CODEC_ID_ALAC, "ALAC"),
        (CODEC_ID_AC3, "AC-3"),
        (CODEC_ID_EAC3, "E-AC-3"),
        (CODEC_ID_FLAC, "FLAC"),
        (CODEC_ID_MP3, "MP3"),
        (CODEC_ID_OPUS, "Opus"),
    ];
    names
        .iter()
        .find(|(id, _)| *id == codec)
        .map_or_else(|| format!("codec {codec}"), |(_, name)| (*name).into())
}

impl Container {
    /// Collects the packets of `range`, seeking to time `target` if there is one. Returns false if
    /// the times found there are too irregular to place a segment by.
    fn collect(&mut self, range: &Range<i64>, target: Option<i64>) -> Result<bool> {
        let mut reader = self.unread.take().map_or_else(|| Packets::open(&self.blob, self.kind), Ok)?;
        if let Some(time) = target
            && (self.kind == Kind::Mp4 || ogg::has_one_stream(&self.blob)?)
        {
            reader.seek(time)?;
        }
        self.packets.clear();
        let needed_from = range.start - self.pre_roll.unwrap_or(2 * AAC_PACKET_LEN);
        let (mut time, mut extra) = (None, if self.kind == Kind::Ogg { PAGE_PACKETS } else { 0 });
        let mut held = 0;
        while let Some(packet) = reader.next_packet()? {
            let (start, len) = match self.kind {
                Kind::Ogg => (packet.pts.get(), packet.block_dur().get() as i64),
                Kind::Mp4 if target.is_none() => (time.unwrap_or(0), AAC_PACKET_LEN),
                Kind::Mp4 => (packet.pts.get(), AAC_PACKET_LEN),
            };
            let expected = time.replace(start.saturating_add(len)).unwrap_or(start);
            if self.kind == Kind::Mp4 && (start != expected || start % AAC_PACKET_LEN != 0) {
                return Ok(false);
            }
            if start != expected {
                let sample = expected.saturating_sub(self.origin);
                return Err(damaged(format!(
                    "the Ogg stream is damaged: audio is missing near sample {sample}"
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
        if end < range.end { Err(cut_short(self.info.num_samples.0, end.max(0) as u64)) } else { Ok(true) }
    }
}

impl Stream for Container {
    fn fetch(&mut self, range: Range<u64>, _: &mut Scratch) -> Result<()> {
        let range = range.start as i64..range.end as i64;
        let target = self.pre_roll.filter(|&pre_roll| range.start > 2 * pre_roll);
        if !self.collect(&range, target.map(|pre_roll| self.origin + range.start - pre_roll))? {
            self.collect(&range, None)?;
        }
        Ok(())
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
        let ready = self.unused.take().or_else(|| scratch.codec.take()?.again(&self.parameters));
        let mut codec = ready.map_or_else(|| Codec::new(&self.parameters), Ok)?;
        for (end, packet) in packets {
            push(end, codec.decode(&packet.data, channels)?);
        }
        scratch.codec = Some(codec);
        Ok(())
    }
}
