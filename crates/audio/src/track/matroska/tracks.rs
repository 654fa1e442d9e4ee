//! Chooses among a Matroska file's tracks, and sets up the codec of the one chosen.

use voxmill_base::Result;

use super::ebml::{child, children, float, unsigned};
use crate::info::{no_audio_track, unsupported};
use crate::pcm::{Coding, Kind};
use crate::track::setup::Setup;

const TRACK_ENTRY: u64 = 0xae;
const TRACK_NUMBER: u64 = 0xd7;
const TRACK_TYPE: u64 = 0x83;
const FLAG_DEFAULT: u64 = 0x88;
const CODEC_ID: u64 = 0x86;
const CODEC_PRIVATE: u64 = 0x63a2;
const CODEC_DELAY: u64 = 0x56aa;
const CONTENT_ENCODINGS: u64 = 0x6d80;
const AUDIO: u64 = 0xe1;
const SAMPLING_FREQUENCY: u64 = 0xb5;
const CHANNELS: u64 = 0x9f;
const BIT_DEPTH: u64 = 0x6264;

const AUDIO_TYPE: u64 = 2;

pub(super) struct AudioTrack {
    pub number: u64,
    pub setup: Setup,
    /// The nanoseconds to drop from the start, where the codec does not see to that itself.
    pub delay: Option<u64>,
}

/// As in FFmpeg, the first of the default tracks with the most channels.
pub(super) fn choose(tracks: &[u8]) -> Result<AudioTrack> {
    let audio = |entry| child(entry, AUDIO).unwrap_or_default();
    let channels = |entry| unsigned(audio(entry), CHANNELS).unwrap_or(1);
    let entry = children(tracks, TRACK_ENTRY)
        .filter(|entry| unsigned(entry, TRACK_TYPE) == Some(AUDIO_TYPE))
        .min_by_key(|&entry| (unsigned(entry, FLAG_DEFAULT) == Some(0), std::cmp::Reverse(channels(entry))))
        .ok_or_else(|| no_audio_track("Matroska"))?;
    if child(entry, CONTENT_ENCODINGS).is_some() {
        return Err(unsupported("Matroska with encrypted or compressed packets"));
    }
    let sample_rate = float(audio(entry), SAMPLING_FREQUENCY).unwrap_or(8000.0).round() as u64;
    let pcm = |kind, big_endian| {
        let width = unsigned(audio(entry), BIT_DEPTH).unwrap_or(0).div_ceil(8);
        let kind = if width == 1 { Kind::Unsigned } else { kind };
        Setup::pcm(Coding::new(kind, width, big_endian)?, sample_rate, channels(entry))
    };
    let config = child(entry, CODEC_PRIVATE).unwrap_or_default();
    let id = String::from_utf8_lossy(child(entry, CODEC_ID).unwrap_or_default());
    let id = id.trim_end_matches('\0');
    let setup = match id {
        "A_OPUS" => Setup::opus(config),
        "A_VORBIS" => Setup::vorbis(config),
        "A_FLAC" => Setup::flac(config.get(4..).unwrap_or_default()),
        "A_ALAC" => Setup::alac(config),
        "A_MPEG/L2" | "A_MPEG/L3" => Setup::mpeg(sample_rate, channels(entry)),
        "A_PCM/INT/LIT" => pcm(Kind::Signed, false),
        "A_PCM/INT/BIG" => pcm(Kind::Signed, true),
        "A_PCM/FLOAT/IEEE" => pcm(Kind::Float, false),
        _ if id.starts_with("A_AAC") && !config.is_empty() => Setup::aac(config),
        "A_AC3" => Err(unsupported("AC-3 in Matroska")),
        "A_EAC3" => Err(unsupported("E-AC-3 in Matroska")),
        _ => Err(unsupported(format!("the codec {id:?} in Matroska"))),
    }?;
    // FFmpeg 5 writes a delay that is too short for Opus made from audio below 48 kHz.
    let delay =
        unsigned(entry, CODEC_DELAY).filter(|&delay| delay > 0 && !matches!(id, "A_OPUS" | "A_VORBIS"));
    Ok(AudioTrack { number: unsigned(entry, TRACK_NUMBER).unwrap_or(0), setup, delay })
}
