//! The packets of an Ogg file's audio stream.

use std::cmp::Reverse;
use std::sync::Arc;

use symphonia::core::codecs::audio::AudioCodecParameters;
use symphonia::core::formats::{FormatReader, SeekMode, SeekTo, Track};
use symphonia::core::packet::Packet;
use symphonia::core::units::Timestamp;
use symphonia::default::formats::OggReader;
use voxmill_base::Result;
use voxmill_store::Blob;

use super::pages::{self, Patch};
use super::source;
use crate::codec::guarded;
use crate::info::{damaged, no_audio_track, unsupported};
use crate::opus;

/// How the first packet of a stream starts, for the codecs that are decoded.
const DECODED: [&[u8]; 3] = [b"\x01vorbis", b"OpusHead", b"\x7fFLAC"];
/// How the first packet starts, and the codec's name, for the codecs that are refused.
const REFUSED: [(&[u8], &str); 4] = [
    (b"Speex   ", "Speex"),
    (b"CELT    ", "CELT"),
    (b"PCM     ", "PCM"),
    (b"fLaC", "FLAC of before version 1.1.1"),
];

pub(super) struct Packets {
    reader: OggReader<'static>,
    /// The next packet, if [`Packets::peek_time`] has read it.
    peeked: Option<Packet>,
    pub track: Track,
    pub parameters: AudioCodecParameters,
}

/// The serial numbers of the streams that can be decoded, in the file's order. There is at least one.
fn audio_streams(blob: &Blob) -> Result<Vec<u32>> {
    let (streams, mut serials) = (pages::streams(blob)?, Vec::new());
    for (serial, packet) in &streams {
        opus::require_speakers(packet)?;
        serials.extend(DECODED.iter().any(|signature| packet.starts_with(signature)).then_some(*serial));
    }
    if !serials.is_empty() {
        return Ok(serials);
    }
    let has = |signature: &[u8]| streams.iter().any(|(_, packet)| packet.starts_with(signature));
    Err(match REFUSED.iter().find(|(signature, _)| has(signature)) {
        Some((_, name)) => unsupported(format!("{name} in Ogg")),
        None if streams.iter().all(|(_, packet)| packet.len() < 8) => {
            damaged("the Ogg stream is truncated or damaged: its first page was not found")
        }
        None => no_audio_track("Ogg"),
    })
}

impl Packets {
    /// As in FFmpeg, the stream is the first of those with the most channels.
    pub fn open(blob: &Arc<Blob>, patch: Option<Patch>) -> Result<Self> {
        let (serials, source) = (audio_streams(blob)?, source::from_blob(blob, patch)?);
        let reader = guarded(|| OggReader::try_new(source, Default::default()))?;
        let audio = serials.iter().filter_map(|&serial| {
            let track = reader.tracks().iter().find(|track| track.id == serial)?;
            Some((track.clone(), track.codec_params.as_ref()?.audio()?.clone()))
        });
        let (track, parameters) = audio
            .min_by_key(|(_, parameters)| {
                Reverse(parameters.channels.as_ref().map(|channels| channels.count()))
            })
            .ok_or_else(|| damaged("the Ogg stream is damaged: its codec's header is not valid"))?;
        Ok(Self { reader, peeked: None, track, parameters })
    }

    /// Goes to the packet that has `time`, or one before it.
    pub fn seek(&mut self, time: i64) -> Result<()> {
        self.peeked = None;
        let to = SeekTo::Timestamp { ts: Timestamp::new(time), track_id: self.track.id };
        guarded(|| self.reader.seek(SeekMode::Accurate, to)).map(drop)
    }

    /// The time of the next packet.
    pub fn peek_time(&mut self) -> Result<Option<i64>> {
        self.peeked = self.next_packet()?;
        Ok(self.peeked.as_ref().map(|packet| packet.pts.get()))
    }

    pub fn next_packet(&mut self) -> Result<Option<Packet>> {
        if let Some(packet) = self.peeked.take() {
            return Ok(Some(packet));
        }
        while let Some(packet) = guarded(|| self.reader.next_packet())? {
            if packet.track_id == self.track.id {
                return Ok(Some(packet));
            }
        }
        Ok(None)
    }
}
