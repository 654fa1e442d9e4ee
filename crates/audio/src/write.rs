//! Writes 16-bit WAV and FLAC.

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
    let len = samples.len() / usize::from(channels.max(1));
    let info = AudioInfo::new("", sample_rate.into(), channels.into(), len as u64)
        .map_err(|error| Error::usage(error.message()).with_remedy("pass samples as (samples, channels)"))?;
    if len * usize::from(channels) != samples.len() {
        return Err(Error::usage(format!(
            "{} samples do not divide among {channels} channels",
            samples.len()
        )));
    }
    require_finite(samples, 0, channels.into())?;
    match format {
        FileFormat::Wav => Ok(wav::encode(samples.iter().map(|&x| (round::<16>(x) >> 16) as i16), &info)),
        FileFormat::Flac => {
            flac::encode(&samples.iter().map(|&x| round::<0>(x) as i16).collect::<Vec<_>>(), &info)
        }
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
