//! A track's codec: how many samples each packet holds, and how to decode it.

use fearless_simd::Level;
use symphonia::core::codecs::audio::well_known::*;
use voxmill_base::{Error, Result};

use super::vorbis;
use crate::aac::Aac;
use crate::codec::{Codec, parameters};
use crate::info::damaged;
use crate::opus::{self, Opus};
use crate::pcm::{self, integer};
use crate::{AudioInfo, aac, flac, mpeg};

#[derive(Clone, Copy)]
enum Kind {
    Aac,
    Alac { packet_len: u64 },
    Flac(flac::StreamInfo),
    Mp2,
    Mp3,
    Opus,
    Pcm(pcm::Coding),
    Vorbis(vorbis::Blocks),
}

/// A codec with its configuration.
pub(super) struct Setup {
    kind: Kind,
    pub sample_rate: u32,
    pub channels: u16,
    config: Box<[u8]>,
}

fn bad_config(codec: &str) -> Error {
    damaged(format!("the {codec} configuration is missing or damaged"))
}

fn bad_packet() -> Error {
    damaged("the audio is damaged: a packet has no valid header")
}

impl Setup {
    fn new(kind: Kind, sample_rate: u64, channels: u64, config: &[u8]) -> Result<Self> {
        let AudioInfo { sample_rate, channels, .. } = AudioInfo::new("", sample_rate, channels, 0)?;
        Ok(Self { kind, sample_rate, channels, config: config.into() })
    }

    pub fn aac(config: &[u8]) -> Result<Self> {
        let (sample_rate, channels) = aac::read_config(config)?;
        Self::new(Kind::Aac, sample_rate.into(), channels.into(), &[])
    }

    pub fn alac(cookie: &[u8]) -> Result<Self> {
        let fixed = cookie.first_chunk::<24>().ok_or_else(|| bad_config("ALAC"))?;
        let kind = Kind::Alac { packet_len: integer(&fixed[..4], true) };
        Self::new(kind, integer(&fixed[20..], true), fixed[9].into(), fixed)
    }

    /// `blocks` are the metadata blocks, of which the first is STREAMINFO.
    pub fn flac(blocks: &[u8]) -> Result<Self> {
        let body = blocks.get(4..).and_then(<[u8]>::first_chunk).ok_or_else(|| bad_config("FLAC"))?;
        let stream = flac::StreamInfo(*body);
        Self::new(Kind::Flac(stream), stream.sample_rate().into(), stream.channels().into(), body)
    }

    /// MP2 or MP3. The first packet tells which, and outranks the container's rate and channels.
    pub fn mpeg(sample_rate: u64, channels: u64) -> Result<Self> {
        Self::new(Kind::Mp3, sample_rate, channels, &[])
    }

    /// `head` is an `OpusHead` packet.
    pub fn opus(head: &[u8]) -> Result<Self> {
        opus::require_speakers(head)?;
        let channels = *head.get(9).ok_or_else(|| bad_config("Opus"))?;
        Self::new(Kind::Opus, opus::SAMPLE_RATE.into(), channels.into(), head)
    }

    pub fn pcm(coding: pcm::Coding, sample_rate: u64, channels: u64) -> Result<Self> {
        Self::new(Kind::Pcm(coding), sample_rate, channels, &[])
    }

    /// `headers` are the three header packets, with Xiph lacing.
    pub fn vorbis(headers: &[u8]) -> Result<Self> {
        let (sample_rate, channels, blocks) =
            vorbis::read_headers(headers).ok_or_else(|| bad_config("Vorbis"))?;
        Self::new(Kind::Vorbis(blocks), sample_rate.into(), channels.into(), headers)
    }

    pub fn info(&self, num_samples: u64) -> Result<AudioInfo> {
        let name = match self.kind {
            Kind::Aac => "aac",
            Kind::Alac { .. } => "alac",
            Kind::Flac(_) => "flac",
            Kind::Mp2 => "mp2",
            Kind::Mp3 => "mp3",
            Kind::Opus => "opus",
            Kind::Pcm(coding) => coding.name(),
            Kind::Vorbis(_) => "vorbis",
        };
        AudioInfo::new(name, self.sample_rate.into(), self.channels.into(), num_samples)
    }

    pub fn is_aac(&self) -> bool {
        matches!(self.kind, Kind::Aac)
    }

    /// The `OpusHead`, if the codec is Opus.
    pub fn opus_head(&self) -> Option<&[u8]> {
        matches!(self.kind, Kind::Opus).then_some(&self.config)
    }

    pub fn is_mpeg(&self) -> bool {
        matches!(self.kind, Kind::Mp2 | Kind::Mp3)
    }

    /// For uncompressed audio, the bytes of one sample of every channel.
    pub fn row_bytes(&self) -> Option<usize> {
        if let Kind::Pcm(coding) = self.kind { Some(coding.row_bytes(self.channels)) } else { None }
    }

    /// Learns what only the packets tell, and returns the delay that the codec itself declares.
    pub fn read_first_packet(&mut self, packet: &[u8]) -> Result<u64> {
        match self.kind {
            Kind::Aac => return Ok(aac::delay(packet)),
            Kind::Opus => return Ok(opus::pre_skip(&self.config).into()),
            Kind::Mp2 | Kind::Mp3 => {
                let shape = mpeg::shape(packet).ok_or_else(bad_packet)?;
                self.kind = if shape.coding == mpeg::Coding::Mp2 { Kind::Mp2 } else { Kind::Mp3 };
                (self.sample_rate, self.channels) = (shape.sample_rate, shape.channels);
            }
            _ => {}
        }
        Ok(0)
    }

    /// Fails if `packet` shows that the codec is not the one declared.
    pub fn check_packet(&self, packet: &[u8]) -> Result<()> {
        if self.is_aac() {
            aac::require_low_complexity(packet, self.sample_rate, self.channels)
        } else {
            Ok(())
        }
    }

    /// The samples that the codec needs to settle before a segment.
    pub fn pre_roll(&self, smallest_packet_bytes: usize) -> u64 {
        match self.kind {
            Kind::Aac => 2 * aac::PACKET_LEN,
            Kind::Mp2 | Kind::Mp3 => mpeg::pre_roll(smallest_packet_bytes),
            Kind::Opus => opus::PRE_ROLL,
            Kind::Vorbis(_) => 8192,
            Kind::Alac { .. } | Kind::Flac(_) | Kind::Pcm(_) => 0,
        }
    }

    pub fn lengths(&self) -> Lengths {
        Lengths { kind: self.kind, channels: self.channels, previous_block: None }
    }

    pub fn decoder(&self, level: Level) -> Result<Decoder> {
        let id = match self.kind {
            Kind::Opus => return Ok(Decoder::Opus(Opus::new(&self.config)?)),
            Kind::Pcm(coding) => return Ok(Decoder::Pcm(coding, vec![Vec::new(); self.channels.into()])),
            Kind::Aac => return Ok(Decoder::Aac(Aac::new(level, self.sample_rate, self.channels))),
            Kind::Alac { .. } => CODEC_ID_ALAC,
            Kind::Flac(_) => CODEC_ID_FLAC,
            Kind::Mp2 => CODEC_ID_MP2,
            Kind::Mp3 => CODEC_ID_MP3,
            Kind::Vorbis(_) => CODEC_ID_VORBIS,
        };
        let mut parameters = parameters(id, self.sample_rate, self.channels);
        parameters.extra_data = Some(self.config.clone()).filter(|config| !config.is_empty());
        Ok(Decoder::Symphonia { codec: Codec::new(&parameters)?, channels: self.channels, id })
    }
}

/// Tells the samples per channel in each of a run of packets.
pub(super) struct Lengths {
    kind: Kind,
    channels: u16,
    previous_block: Option<u64>,
}

impl Lengths {
    /// Whether [`Lengths::next`] looks at a packet's bytes, and not only at its size.
    pub fn needs_bytes(&self) -> bool {
        !matches!(self.kind, Kind::Aac | Kind::Pcm(_))
    }

    pub fn next(&mut self, packet: &[u8], size: usize) -> Result<u64> {
        let len = match self.kind {
            Kind::Aac => Some(aac::PACKET_LEN),
            // A short packet sets its 20th bit, and has its length from the 24th on.
            Kind::Alac { packet_len } => match packet.first_chunk::<7>() {
                Some(header) if header[2] & 0x10 != 0 => {
                    Some(integer(&header[2..], true) >> 1 & 0xffff_ffff).filter(|&len| len <= packet_len)
                }
                _ => Some(packet_len),
            }
            .filter(|&len| len <= 1 << 16),
            Kind::Flac(stream) => flac::Header::parse(packet, &stream).map(|header| header.len.into()),
            Kind::Mp2 | Kind::Mp3 => mpeg::shape(packet).map(|shape| shape.frame_len),
            Kind::Opus => opus::packet_len(packet),
            Kind::Pcm(coding) => {
                let row_bytes = coding.row_bytes(self.channels);
                size.is_multiple_of(row_bytes).then_some((size / row_bytes) as u64)
            }
            // Each block overlaps the one before it, so the first gives no samples.
            Kind::Vorbis(blocks) => blocks
                .size(packet)
                .map(|block| self.previous_block.replace(block).map_or(0, |previous| (previous + block) / 4)),
        };
        len.ok_or_else(bad_packet)
    }
}

pub(super) enum Decoder {
    Aac(Aac),
    Opus(Opus),
    Pcm(pcm::Coding, Vec<Vec<f32>>),
    Symphonia { codec: Codec, channels: u16, id: symphonia::core::codecs::audio::AudioCodecId },
}

impl Decoder {
    /// One packet, as `[channel][sample]`.
    pub fn decode(&mut self, packet: &[u8]) -> Result<&[Vec<f32>]> {
        match self {
            Self::Aac(aac) => aac.decode(packet),
            Self::Opus(opus) => opus.decode(packet),
            Self::Pcm(coding, planes) => coding.convert_planar(packet, planes).map(|()| &planes[..]),
            Self::Symphonia { id: CODEC_ID_FLAC, .. } if flac::crc16(packet) != 0 => {
                Err(damaged("the FLAC audio is damaged: a frame fails its checksum"))
            }
            Self::Symphonia { codec, channels, .. } => codec.decode(packet, *channels),
        }
    }
}
