//! Uncompressed and G.711 samples, in whatever container.

use std::sync::Arc;

use fearless_simd::dispatch;
use voxmill_base::{Error, ErrorKind, Result};
use voxmill_store::Blob;

use crate::AudioInfo;
use crate::info::unsupported;
use crate::sink::Sink;
use crate::stream::{Opened, Scratch, Stream};

/// Bytes are fetched and converted in pieces that stay in cache.
const PIECE_BYTES: usize = 1 << 17;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Signed,
    Unsigned,
    Float,
    ALaw,
    MuLaw,
}

/// How one sample is stored.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Coding {
    kind: Kind,
    bytes: usize,
    big_endian: bool,
    name: &'static str,
}

impl Coding {
    pub fn new(kind: Kind, bytes: u64, big_endian: bool) -> Result<Self> {
        let names = match (kind, bytes) {
            (Kind::Unsigned, 1) => ["pcm_u8"; 2],
            (Kind::ALaw, 1) => ["pcm_alaw"; 2],
            (Kind::MuLaw, 1) => ["pcm_mulaw"; 2],
            (Kind::Signed, 1) => ["pcm_s8"; 2],
            (Kind::Signed, 2) => ["pcm_s16le", "pcm_s16be"],
            (Kind::Signed, 3) => ["pcm_s24le", "pcm_s24be"],
            (Kind::Signed, 4) => ["pcm_s32le", "pcm_s32be"],
            (Kind::Signed, 5) => ["pcm_s40le", "pcm_s40be"],
            (Kind::Signed, 6) => ["pcm_s48le", "pcm_s48be"],
            (Kind::Signed, 7) => ["pcm_s56le", "pcm_s56be"],
            (Kind::Signed, 8) => ["pcm_s64le", "pcm_s64be"],
            (Kind::Float, 4) => ["pcm_f32le", "pcm_f32be"],
            (Kind::Float, 8) => ["pcm_f64le", "pcm_f64be"],
            _ => return Err(unsupported(format!("{kind:?} PCM with {bytes} bytes a sample"))),
        };
        Ok(Self { kind, bytes: bytes as usize, big_endian, name: names[usize::from(big_endian)] })
    }

    /// The coding that AIFF-C and QuickTime name by `tag`, if it is one of these. `bits` and
    /// `big_endian` count where the tag does not tell.
    pub fn from_apple_tag(tag: &[u8], bits: u64, big_endian: bool) -> Option<Result<Self>> {
        let (kind, bytes, big_endian) = match &tag.to_ascii_lowercase()[..] {
            b"none" | b"twos" => (Kind::Signed, bits.div_ceil(8), true),
            b"sowt" => (Kind::Signed, bits.div_ceil(8), false),
            b"raw " => (Kind::Unsigned, bits.div_ceil(8), true),
            b"in24" => (Kind::Signed, 3, big_endian),
            b"in32" => (Kind::Signed, 4, big_endian),
            b"fl32" => (Kind::Float, 4, big_endian),
            b"fl64" => (Kind::Float, 8, big_endian),
            b"alaw" => (Kind::ALaw, 1, true),
            b"ulaw" => (Kind::MuLaw, 1, true),
            _ => return None,
        };
        Some(Self::new(kind, bytes, big_endian))
    }

    /// The bytes of one sample of every channel.
    pub fn row_bytes(self, channels: u16) -> usize {
        self.bytes * usize::from(channels)
    }

    /// Converts interleaved samples to `[channel][sample]`.
    pub fn convert_planar(self, bytes: &[u8], planes: &mut [Vec<f32>]) -> Result<()> {
        let (mut samples, channels) = (vec![0.0; bytes.len() / self.bytes], planes.len());
        self.convert(bytes, &mut samples);
        require_finite(&samples, 0, channels)?;
        for (channel, plane) in planes.iter_mut().enumerate() {
            plane.clear();
            plane.extend(samples.chunks_exact(channels).map(|row| row[channel]));
        }
        Ok(())
    }

    pub fn name(self) -> &'static str {
        self.name
    }

    #[inline(always)]
    fn convert(self, bytes: &[u8], out: &mut [f32]) {
        const SCALE_32: f32 = 1.0 / (1u64 << 31) as f32;
        match (self.kind, self.bytes) {
            (Kind::ALaw, _) => self.each(bytes, out, |[byte]| a_law(byte) as f32 / 32768.0),
            (Kind::MuLaw, _) => self.each(bytes, out, |[byte]| mu_law(byte) as f32 / 32768.0),
            (Kind::Unsigned, _) => self.each(bytes, out, |[byte]| f32::from(byte) / 128.0 - 1.0),
            (Kind::Float, 4) => self.each(bytes, out, f32::from_le_bytes),
            (Kind::Float, _) => self.each(bytes, out, |sample| f64::from_le_bytes(sample) as f32),
            (_, 1) => self.each(bytes, out, |sample| f32::from(i8::from_le_bytes(sample)) / 128.0),
            (_, 2) => self.each(bytes, out, |sample| f32::from(i16::from_le_bytes(sample)) / 32768.0),
            (_, 3) => self.each(bytes, out, |[a, b, c]| i32::from_le_bytes([0, a, b, c]) as f32 * SCALE_32),
            (_, 4) => self.each(bytes, out, |sample| i32::from_le_bytes(sample) as f32 * SCALE_32),
            (_, width) => {
                for (out, sample) in out.iter_mut().zip(bytes.chunks_exact(width)) {
                    let value = integer(sample, self.big_endian) << (64 - 8 * width);
                    *out = value as i64 as f32 / (1u64 << 63) as f32;
                }
            }
        }
    }

    /// Maps each sample's little-endian bytes through `value`.
    #[inline(always)]
    fn each<const N: usize>(self, bytes: &[u8], out: &mut [f32], value: impl Fn([u8; N]) -> f32) {
        let pairs = out.iter_mut().zip(bytes.as_chunks::<N>().0);
        if self.big_endian {
            for (out, sample) in pairs {
                *out = value(std::array::from_fn(|index| sample[N - 1 - index]));
            }
        } else {
            for (out, sample) in pairs {
                *out = value(*sample);
            }
        }
    }
}

/// An unsigned integer of up to eight bytes.
pub(crate) fn integer(bytes: &[u8], big_endian: bool) -> u64 {
    let append = |value: u64, byte: &u8| value << 8 | u64::from(*byte);
    if big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rfold(0, append) }
}

#[inline(always)]
fn a_law(byte: u8) -> i32 {
    let code = i32::from(byte ^ 0x55);
    let (exponent, step) = (code >> 4 & 7, (code & 15) << 4 | 8);
    let magnitude = if exponent == 0 { step } else { (step + 256) << exponent >> 1 };
    if code & 0x80 == 0 { -magnitude } else { magnitude }
}

#[inline(always)]
fn mu_law(byte: u8) -> i32 {
    const BIAS: i32 = 132;
    let code = i32::from(!byte);
    let magnitude = ((((code & 15) << 3) + BIAS) << (code >> 4 & 7)) - BIAS;
    if code & 0x80 == 0 { magnitude } else { -magnitude }
}

struct Pcm {
    blob: Arc<Blob>,
    offset: u64,
    coding: Coding,
    channels: usize,
}

/// The samples that start at `offset`. The caller has checked that the file holds all of `info`'s.
pub(crate) fn open(blob: &Arc<Blob>, offset: u64, coding: Coding, info: AudioInfo) -> Opened {
    (info, Box::new(Pcm { blob: Arc::clone(blob), offset, coding, channels: info.channels.into() }))
}

impl Stream for Pcm {
    fn decode(&mut self, scratch: &mut Scratch, sink: &mut Sink<'_>) -> Result<()> {
        let row_bytes = self.coding.bytes * self.channels;
        while sink.remaining() > 0 {
            let (first, len) = (sink.position(), sink.remaining().min(PIECE_BYTES / row_bytes));
            let offset = self.offset + first * row_bytes as u64;
            let bytes = scratch.fetched.load(&self.blob, offset..offset + (len * row_bytes) as u64)?;
            let out = if sink.takes_all() {
                sink.claim(first as i64, len).1
            } else {
                scratch.samples.resize(len * self.channels, 0.0);
                &mut scratch.samples[..]
            };
            dispatch!(scratch.level, _ => self.coding.convert(bytes, out));
            if self.coding.kind == Kind::Float {
                require_finite(out, first, self.channels)?;
            }
            if !sink.takes_all() {
                sink.push_interleaved(first as i64, &scratch.samples);
            }
        }
        Ok(())
    }
}

/// Fails on NaN or infinity in interleaved samples that start at sample `first`.
pub(crate) fn require_finite(samples: &[f32], first: u64, channels: usize) -> Result<()> {
    // With no early exit, this is vectorised.
    if samples.iter().fold(true, |finite, sample| finite & sample.is_finite()) {
        return Ok(());
    }
    let index = samples.iter().take_while(|sample| sample.is_finite()).count();
    let position = first + (index / channels) as u64;
    Err(Error::new(
        ErrorKind::NotFinite,
        format!("sample {position} is NaN or infinite ({})", samples[index]),
    )
    .with_remedy("fix the program that made the audio"))
}
