//! What is known of a recording without decoding it, and the limits on it.

use voxmill_base::{Error, Result, Samples, Seconds};

/// The most channels that a recording may have.
pub const MAX_CHANNELS: u16 = 1024;
/// The highest sample rate, in hertz.
pub const MAX_SAMPLE_RATE: u32 = 1_536_000;
/// The most samples, over all channels, that one read returns: 8 GiB, or 37 hours at 16 kHz.
pub const MAX_SAMPLES_PER_READ: u64 = 1 << 31;
/// How far past the end of its recording a segment may reach, and be clamped. It covers rounded
/// durations, and tools that count an MP3 encoder's delay as audio.
pub const OVERRUN_TOLERANCE: Seconds = Seconds(0.1);

/// A recording's format and exact length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AudioInfo {
    /// Samples per second.
    pub sample_rate: u32,
    /// At least one.
    pub channels: u16,
    /// Per channel, as decoding gives them.
    pub num_samples: Samples,
    /// FFmpeg's name for the coding, such as `flac` or `pcm_s16le`.
    pub codec: &'static str,
    /// The rate at which libsndfile, and so Lhotse and SpeechBrain, count this recording's samples.
    ///
    /// It differs from `sample_rate` only for Opus in Ogg, where it is the lowest of 8, 12, 16, 24
    /// and 48 kHz that is not below the encoder's input rate. It always divides `sample_rate`, and
    /// libsndfile's length is `num_samples` divided by that ratio, rounded down.
    pub sndfile_rate: u32,
}

impl AudioInfo {
    pub(crate) fn new(
        codec: &'static str,
        sample_rate: u64,
        channels: u64,
        num_samples: u64,
    ) -> Result<Self> {
        let shape = || format!("{channels} channels at {sample_rate} Hz");
        if sample_rate == 0 || channels == 0 {
            return Err(Error::malformed(format!("audio cannot have {}", shape())));
        }
        if sample_rate > MAX_SAMPLE_RATE.into() || channels > MAX_CHANNELS.into() {
            let limit = format!("{MAX_CHANNELS} channels and {MAX_SAMPLE_RATE} Hz");
            return Err(Error::limit(format!("{} is past the limit of {limit}", shape())));
        }
        let (sample_rate, num_samples) = (sample_rate as u32, Samples(num_samples));
        Ok(Self { sample_rate, channels: channels as u16, num_samples, codec, sndfile_rate: sample_rate })
    }

    /// How long the recording lasts.
    pub fn duration(&self) -> Seconds {
        self.num_samples.to_seconds(self.sample_rate)
    }

    /// The length of the segment at `start`: `len`, or up to the end of the recording if that is
    /// absent or overshoots by no more than [`OVERRUN_TOLERANCE`].
    pub fn clamp(&self, start: Samples, len: Option<Samples>) -> Result<Samples> {
        let past = |verb: &str, at: u64| {
            let (seconds, total) = (Samples(at).to_seconds(self.sample_rate).0, self.num_samples.0);
            Error::malformed(format!(
                "the segment {verb} at {seconds:.3} s (sample {at}), but the audio lasts {:.3} s ({total} samples)",
                self.duration().0
            ))
            .with_remedy("correct the segment, or replace the file if it has been cut")
        };
        let left = self.num_samples.0.checked_sub(start.0).ok_or_else(|| past("starts", start.0))?;
        let Some(Samples(len)) = len else { return Ok(Samples(left)) };
        let overrun = Samples(len.saturating_sub(left)).to_seconds(self.sample_rate);
        if overrun > OVERRUN_TOLERANCE || (left == 0 && len > 0) {
            return Err(past("ends", start.0.saturating_add(len)));
        }
        Ok(Samples(len.min(left)))
    }
}

/// The size of the output for `len` samples of `channels`, if that is within the limit.
pub(crate) fn check_read_size(len: u64, channels: usize) -> Result<usize> {
    let size = len.saturating_mul(channels as u64);
    if size > MAX_SAMPLES_PER_READ {
        let message = format!("{size} samples are past the limit of {MAX_SAMPLES_PER_READ} for one read");
        return Err(Error::limit(message).with_remedy("read it in segments"));
    }
    Ok(size as usize)
}

/// The error for audio whose bytes are not what was written.
pub(crate) fn damaged(message: impl std::fmt::Display) -> Error {
    Error::malformed(message).with_remedy("fetch or encode the file again")
}

/// The error for audio that ends before its header says it should.
pub(crate) fn cut_short(expected: u64, found: u64) -> Error {
    damaged(format!("the audio is truncated: expected {expected} samples, found {found}"))
}

/// The error for valid audio of a kind that is not decoded here.
pub(crate) fn unsupported(kind: impl std::fmt::Display) -> Error {
    Error::unsupported(format!("{kind} is not supported"))
        .with_remedy("convert it to FLAC or WAV, for example with ffmpeg")
}

/// The same for a codec that an AIFF or MP4 file names by four characters.
pub(crate) fn unsupported_tag(tag: &[u8], container: &str) -> Error {
    let name = match tag {
        b"samr" | b"sawb" | b"sawp" => "AMR".into(),
        b"ac-3" | b"sac3" => "AC-3".into(),
        b"ec-3" => "E-AC-3".into(),
        b"ima4" => "IMA ADPCM".into(),
        b"agsm" | b"GSM " => "GSM".into(),
        b"spex" | b"SPXN" => "Speex".into(),
        b"sqcp" | b"Qclp" => "QCELP".into(),
        b"enca" | b"drms" | b"aavd" => "encrypted audio".into(),
        _ => format!("the codec \"{}\"", tag.escape_ascii()),
    };
    unsupported(format!("{name} in {container}"))
}

/// The error for a file such as a silent video.
pub(crate) fn no_audio_track(container: &str) -> Error {
    Error::unsupported(format!("the {container} file has no audio track")).with_remedy("leave it out")
}

/// The error for bytes that are not what they were when the file was opened.
pub(crate) fn changed() -> Error {
    damaged("the file changed while it was being read")
}
