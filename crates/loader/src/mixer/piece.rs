//! What to decode of a track, for the part of its row that is heard.

use voxmill_base::Result;
use voxmill_corpus::{TrackLevel, TrackPlacement, Tracks};

use super::samples_covering;
use crate::StreamChannels;
use crate::timing::{FULL_SPEED, gcd};
use crate::waveforms::Clip;

/// This much more of a track with transforms is decoded on each side, which is more than their filters reach.
const MARGIN_SECONDS: f64 = 0.05;

static PLAIN: TrackPlacement = TrackPlacement::PLAIN;

/// The part of a row's timeline that is heard.
#[derive(Clone, Copy)]
pub struct Window {
    pub start: f64,
    pub seconds: f64,
}

/// Where a track's samples go in a mix, once they have been transformed.
#[derive(Clone, Copy)]
pub(super) struct Layer {
    /// The second of the window at which they start. If it is negative, the first are not heard.
    pub at: f64,
    /// How much of the window is left from there.
    pub seconds: f64,
    pub rate: u32,
    /// In parts of [`FULL_SPEED`].
    pub speed: u32,
    pub gain: f32,
    pub to_channel: Option<u16>,
    /// How many channels the row has, if its tracks say which ones they fill.
    pub row_channels: Option<u16>,
}

/// What the mixer must know of one clip.
pub struct Piece<'a> {
    pub(super) placement: &'a TrackPlacement,
    pub(super) layer: Layer,
    pub(super) source_rate: u32,
    /// The channel that the row or the track names.
    pub(super) named_channel: Option<u16>,
    pub(super) decoded: StreamChannels,
}

impl<'a> Piece<'a> {
    /// A row's own audio, all of which is heard. `channels` are those to decode.
    pub fn of_row(clip: Clip, channels: StreamChannels) -> (Clip, Self) {
        let (rate, named_channel) = (clip.rate(), clip.channel());
        let layer = Layer {
            at: 0.0,
            seconds: f64::INFINITY,
            rate,
            speed: FULL_SPEED,
            gain: 1.0,
            to_channel: None,
            row_channels: None,
        };
        let piece = Self { placement: &PLAIN, layer, source_rate: rate, named_channel, decoded: channels };
        (clip.of_channels(channels), piece)
    }

    /// Whether it is a row's own audio, and not a track.
    pub fn is_own(&self) -> bool {
        std::ptr::eq(self.placement, &PLAIN)
    }

    /// Each track of a row, whose mixes need `channels`.
    pub fn of_tracks(
        tracks: &'a Tracks,
        row: usize,
        window: Window,
        channels: StreamChannels,
    ) -> impl Iterator<Item = Result<(Clip, Self)>> {
        let row_channels = tracks.channel_count(row);
        tracks.of(row).map(move |track| {
            let (clip, placement) = (Clip::of_row(tracks.recordings(), track)?, tracks.placement(track));
            let (source_rate, named_channel) = (clip.rate(), clip.channel());
            let decoded = match channels {
                // Each track is then one channel, or is heard on all.
                _ if row_channels.is_some() => StreamChannels::Mean,
                // A track's power does not depend on the channel that is listened to.
                StreamChannels::One(_) if placement.level != TrackLevel::Own => StreamChannels::All,
                channels => channels,
            };
            let lead = placement.at - window.start;
            let (clip, at) = heard_part(clip, placement, lead, window.seconds);
            let layer = Layer {
                at,
                seconds: window.seconds - lead.max(0.0),
                rate: placement.transforms.sample_rate(source_rate),
                speed: (placement.speed * f64::from(FULL_SPEED)).round() as u32,
                gain: placement.gain * placement.transforms.volume() as f32,
                to_channel: placement.to_channel,
                row_channels,
            };
            Ok((clip.of_channels(decoded), Self { placement, layer, source_rate, named_channel, decoded }))
        })
    }
}

/// What is needed of a track that starts `lead` seconds into a window of `seconds`, and the second of the
/// window at which that starts.
fn heard_part(clip: Clip, placement: &TrackPlacement, lead: f64, seconds: f64) -> (Clip, f64) {
    let (rate, transforms) = (clip.rate(), &placement.transforms);
    let period = period(transforms.ratios(rate));
    let played = f64::from(transforms.sample_rate(rate)) * placement.speed;
    let per_second =
        transforms.ratios(rate).fold(played, |rate, (from, to)| rate * f64::from(from) / f64::from(to));
    let is_heard = lead < seconds && lead + clip.len() as f64 / per_second + MARGIN_SECONDS > 0.0;
    match (placement.level, period) {
        (TrackLevel::Own | TrackLevel::Below(_), _) if !is_heard => (clip.range(0, 0), 0.0),
        (TrackLevel::Own, Some((1, 1))) if transforms.ratios(rate).next().is_none() => {
            let first = (-lead * per_second).round().max(0.0) as u64;
            (clip.range(first, samples_covering(seconds - lead.max(0.0), per_second)), lead.max(0.0))
        }
        // Starting on a whole period gives the very samples that the whole track would.
        (TrackLevel::Own, Some((read, made))) => {
            let periods = ((-lead - MARGIN_SECONDS) * per_second).max(0.0) as u64 / read;
            let end = samples_covering(seconds - lead + MARGIN_SECONDS, per_second);
            (clip.range(periods * read, end - periods * read), lead + (periods * made) as f64 / played)
        }
        // Power is measured over all of a track, whatever part of it is heard.
        _ => (clip, lead),
    }
}

/// The fewest samples that give a whole number at each of `ratios`, and how many they give at the last.
fn period(mut ratios: impl Iterator<Item = (u32, u32)>) -> Option<(u64, u64)> {
    ratios.try_fold((1u64, 1u64), |(read, made), (from, to)| {
        let product = made.checked_mul(to.into())?;
        let times = u64::from(from) / gcd(product.into(), from.into()) as u64;
        Some((read.checked_mul(times)?, product.checked_mul(times)? / u64::from(from)))
    })
}
