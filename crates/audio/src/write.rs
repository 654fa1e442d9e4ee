//! Writes WAV and FLAC.

mod convert;

use std::path::Path;

use voxmill_base::{Error, Result, ResultExt, atomic};

use crate::pcm::require_finite;
use crate::{AudioInfo, flac, wav};

/// A format that can be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileFormat {
    /// 16-bit PCM WAV.
    Wav,
    /// 16-bit FLAC.
    Flac,
    /// WAV of 32-bit floats, which are neither rounded nor clipped.
    FloatWav,
}

impl FileFormat {
    /// The format with this extension, in any letter case.
    pub fn from_extension(extension: &str) -> Result<Self> {
        match &*extension.to_ascii_lowercase() {
            "wav" => Ok(Self::Wav),
            "flac" => Ok(Self::Flac),
            _ => Err(Error::usage(format!("audio cannot be written as {extension:?}"))
                .with_remedy("use wav or flac")),
        }
    }

    /// The format that a file's name asks for.
    pub fn from_path(path: &Path) -> Result<Self> {
        Self::from_extension(&path.extension().unwrap_or_default().to_string_lossy()).in_file(path)
    }
}

/// Writes `[sample][channel]` floats, in the format that the extension names. See [`encode`].
pub fn write(path: impl AsRef<Path>, samples: &[f32], channels: u16, sample_rate: u32) -> Result<()> {
    let path = path.as_ref();
    let bytes = encode(FileFormat::from_path(path)?, samples, channels, sample_rate).in_file(path)?;
    atomic::write_unsynced(path, bytes)
}

/// The bytes of a file of `[sample][channel]` floats. Samples outside `[-1, 1)` are clipped.
///
/// Rounding is libsndfile's: to the nearest for FLAC, and down for WAV.
pub fn encode(format: FileFormat, samples: &[f32], channels: u16, sample_rate: u32) -> Result<Vec<u8>> {
    let mut encoder = Encoder::new(format, channels, sample_rate, length_of(samples, channels)?)?;
    encoder.push(samples)?;
    Ok(encoder.take_bytes())
}

fn length_of(samples: &[f32], channels: u16) -> Result<u64> {
    let channels = usize::from(channels.max(1));
    if !samples.len().is_multiple_of(channels) {
        return Err(Error::usage(format!(
            "{} samples do not divide among {channels} channels",
            samples.len()
        )));
    }
    Ok((samples.len() / channels) as u64)
}

/// Encodes a file of known length from pieces of any size.
struct Encoder {
    format: FileFormat,
    info: AudioInfo,
    /// Samples pushed so far, per channel.
    pushed: u64,
    /// The samples that do not yet fill a FLAC frame.
    pending: Vec<i16>,
    bytes: Vec<u8>,
}

impl Encoder {
    fn new(format: FileFormat, channels: u16, sample_rate: u32, len: u64) -> Result<Self> {
        let info = AudioInfo::new("", sample_rate.into(), channels.into(), len).map_err(|error| {
            Error::usage(error.message()).with_remedy("pass samples as (samples, channels)")
        })?;
        let bytes = match format {
            FileFormat::Wav | FileFormat::FloatWav => wav::header(&info, format == FileFormat::FloatWav),
            FileFormat::Flac => flac::encode::header(&info)?,
        };
        Ok(Self { format, info, pushed: 0, pending: Vec::new(), bytes })
    }

    /// Adds `[sample][channel]` floats.
    fn push(&mut self, samples: &[f32]) -> Result<()> {
        let channels = usize::from(self.info.channels);
        require_finite(samples, self.pushed, channels)?;
        let earlier_frames = self.pushed as usize / flac::encode::BLOCK_LEN;
        self.pushed += (samples.len() / channels) as u64;
        match self.format {
            FileFormat::Wav => {
                self.bytes.extend(samples.iter().flat_map(|&x| ((round::<16>(x) >> 16) as i16).to_le_bytes()))
            }
            FileFormat::FloatWav => self.bytes.extend(samples.iter().flat_map(|x| x.to_le_bytes())),
            FileFormat::Flac => {
                self.pending.extend(samples.iter().map(|&x| round::<0>(x) as i16));
                let is_last = self.pushed == self.info.num_samples.0;
                let held_back =
                    if is_last { 0 } else { self.pending.len() % (flac::encode::BLOCK_LEN * channels) };
                let ready = self.pending.len() - held_back;
                flac::encode::frames(&self.pending[..ready], earlier_frames, &self.info, &mut self.bytes)?;
                self.pending.drain(..ready);
            }
        }
        Ok(())
    }

    /// The bytes made since the last call.
    fn take_bytes(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.bytes)
    }
}

/// A sample clipped to 16 bits, with `FRACTION` more bits, rounded with ties to even.
#[inline]
fn round<const FRACTION: u32>(sample: f32) -> i32 {
    // Adding this leaves the rounded integer in the low bits, and vectorises on every processor.
    const SHIFTER: f64 = (3u64 << 51) as f64;
    let scaled = f64::from((sample * 32768.0).clamp(-32768.0, 32767.0)) * f64::from(1 << FRACTION);
    (scaled + SHIFTER).to_bits() as i32
}
