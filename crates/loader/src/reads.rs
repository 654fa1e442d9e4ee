//! Fetches and decodes what a batch's streams need, each recording once.
//!
//! Streams that want the same recording in the same form share a *feed*. All of a batch's clips go
//! to the decoder together, so that FLAC frames fill its lanes. The usual row, one clip for one feed,
//! reaches its streams in the decoder's own memory, while that is still in cache.

use voxmill_audio::mix_to_mono;
use voxmill_base::{Error, Result};
use voxmill_corpus::{MAIN_ROLE, TrackPlacement, Tracks};
use voxmill_store::{Fetcher, Location};

use crate::Example;
use crate::buffer::Pages;
use crate::run::{Stages, timed};
use crate::source::{Role, Source};
use crate::streams::{AudioNeed, StreamChannels};
use crate::timing::{FULL_SPEED, converted, samples};
use crate::waveforms::{Clip, ClipDecoder, convert};

/// One of a row's recordings, and the feeds that are made from it.
struct Recording {
    role: Role,
    /// What is decoded: all channels, unless every feed wants the same one or their mean.
    channels: StreamChannels,
    feeds: Vec<usize>,
}

/// What a loader's streams need of every row.
#[derive(Default)]
pub struct Reads {
    /// In the order of each source's tracks.
    recordings: Vec<Recording>,
    feeds: Vec<AudioNeed>,
}

/// One clip's place in a batch.
struct Piece {
    example: usize,
    recording: usize,
    /// On the timeline of what is heard; `None` if it is the row's own audio, and so all of that.
    placement: Option<TrackPlacement>,
    /// The channel that the row or the track names.
    named_channel: Option<u16>,
}

/// One thread's scratch space.
pub struct Scratch {
    decoder: ClipDecoder,
    mixer: Mixer,
}

/// Each feed of the current example, as `[channel][sample]`.
#[derive(Default)]
struct Mixer {
    feeds: Vec<Vec<f32>>,
    plane: Vec<f32>,
    resampled: Pages,
    respeeded: Pages,
}

/// The roles that `needs` name, each once.
pub fn roles<'a>(needs: impl IntoIterator<Item = (&'a str, bool)>) -> Vec<Role> {
    let mut roles = Vec::new();
    for (field, aligned) in needs {
        let role = Role { field: field.to_owned(), aligned };
        if !roles.contains(&role) {
            roles.push(role);
        }
    }
    roles
}

/// A count of samples that is whole but for rounding must not gain one.
fn samples_covering(seconds: f64, rate: f64) -> u64 {
    (seconds * rate - 1e-6).ceil().max(0.0) as u64
}

/// Whether the row's own `audio` is its one track in this role.
fn is_plain(role: &Role, tracks: &Tracks, row: usize) -> bool {
    role.field == MAIN_ROLE && tracks.of(row).is_empty()
}

impl Reads {
    /// `roles` are those that the sources were opened with.
    pub fn new(roles: &[Role]) -> Self {
        let recording =
            |role: &Role| Recording { role: role.clone(), channels: StreamChannels::Mean, feeds: Vec::new() };
        Self { recordings: roles.iter().map(recording).collect(), feeds: Vec::new() }
    }

    /// The index of the feed that serves `need`.
    pub fn add(&mut self, need: &AudioNeed) -> usize {
        let feed = AudioNeed { fixed_samples: None, fewest_samples: 0, ..need.clone() };
        if let Some(known) = self.feeds.iter().position(|known| *known == feed) {
            return known;
        }
        let is_its = |recording: &&mut Recording| {
            recording.role.field == need.field && recording.role.aligned == need.aligned
        };
        let recording = self.recordings.iter_mut().find(is_its).expect("the roles are those of the needs");
        let is_shared = recording.feeds.is_empty() || recording.channels == need.channels;
        recording.channels = if is_shared { need.channels } else { StreamChannels::All };
        recording.feeds.push(self.feeds.len());
        self.feeds.push(feed);
        self.feeds.len() - 1
    }

    pub fn scratch(&self) -> Result<Scratch> {
        let mixer = Mixer { feeds: vec![Vec::new(); self.feeds.len()], ..Mixer::default() };
        Ok(Scratch { decoder: ClipDecoder::new()?, mixer })
    }

    /// Where a row's clips are, in the order in which they are decoded. No crop changes this.
    pub fn locations<'a>(
        &'a self,
        source: &'a Source,
        row: usize,
    ) -> impl Iterator<Item = Result<Location>> + 'a {
        source.tracks.iter().flat_map(move |(role, tracks)| {
            let own = is_plain(role, tracks, row).then(|| source.manifest.location(row));
            own.into_iter().chain(tracks.of(row).map(|track| tracks.recordings().location(track)))
        })
    }

    /// The stretch of a recording's timeline that is heard, as its start and its length in seconds.
    fn window(&self, example: &Example<'_>, recording: usize) -> (f64, f64) {
        let (role, tracks) = &example.source.tracks[recording];
        match (role.aligned, role.field == MAIN_ROLE) {
            (true, _) => (example.span().start_seconds(), example.span().seconds()),
            (false, true) => (0.0, example.whole().seconds()),
            (false, false) => (0.0, tracks.end(example.row())),
        }
    }

    fn add_clips(
        &self,
        index: usize,
        example: &Example<'_>,
        all: &mut (Vec<Clip>, Vec<Piece>),
    ) -> Result<()> {
        let row = example.row();
        for (number, (recording, (role, tracks))) in
            self.recordings.iter().zip(&example.source.tracks).enumerate()
        {
            let mut add = |clip: Clip, placement| {
                all.1.push(Piece {
                    example: index,
                    recording: number,
                    placement,
                    named_channel: clip.channel(),
                });
                all.0.push(clip.of_channels(recording.channels));
            };
            if is_plain(role, tracks, row) {
                let span = if role.aligned { example.span() } else { example.whole() };
                add(Clip::of_row(example.manifest(), row)?.range(span.start, span.len), None);
                continue;
            }
            let (start, seconds) = self.window(example, number);
            for track in tracks.of(row) {
                let (clip, placement) = (Clip::of_row(tracks.recordings(), track)?, tracks.placement(track));
                let (lead, per_second) = (placement.at - start, f64::from(clip.rate()) * placement.speed);
                let first = (-lead * per_second).round().max(0.0) as u64;
                let len = samples_covering(seconds - lead.max(0.0), per_second);
                add(clip.range(first, len), Some(TrackPlacement { at: lead.max(0.0), ..placement }));
            }
        }
        Ok(())
    }

    /// Calls `each` with every example's index, and its feeds or its fault, in order, until it fails.
    /// `fetcher` is of the examples' [locations](Reads::locations), if one has been begun.
    pub fn for_each(
        &self,
        Scratch { decoder, mixer }: &mut Scratch,
        examples: &[Example<'_>],
        fetcher: Option<Fetcher>,
        seconds: &mut Stages,
        mut each: impl FnMut(usize, Result<&mut [&mut [f32]]>) -> Result<()>,
    ) -> Result<()> {
        if self.feeds.is_empty() {
            return (0..examples.len()).try_for_each(|index| each(index, Ok(&mut [])));
        }
        let mut all = Default::default();
        for (index, example) in examples.iter().enumerate() {
            self.add_clips(index, example, &mut all)
                .map_err(|error| example.manifest().locate(example.row(), error))?;
        }
        let ((clips, pieces), mut outcome) = (all, Ok(()));
        decoder.for_each(&clips, fetcher, |at, decoded| {
            let (piece, clip) = (&pieces[at], &clips[at]);
            let is_edge = |other: Option<&Piece>| other.is_none_or(|other| other.example != piece.example);
            let (is_first, is_last) = (is_edge(pieces[..at].last()), is_edge(pieces.get(at + 1)));
            let example = &examples[piece.example];
            if let ([feed], None) = (&self.feeds[..], piece.placement)
                && feed.channels != StreamChannels::All
            {
                let Mixer { resampled, respeeded, .. } = &mut *mixer;
                let heard = timed(&mut seconds.resample, || {
                    let at_rate =
                        convert(decoded?.0, (clip.rate(), feed.sample_rate), feed.quality, resampled)?;
                    follow_example(at_rate, feed, example, respeeded)
                });
                return match heard {
                    Ok(heard) => each(piece.example, Ok(&mut [heard])),
                    Err(error) => each(piece.example, Err(error)),
                };
            }
            if is_first {
                outcome = self.begin_mix(mixer, example);
            }
            if outcome.is_ok() {
                outcome = timed(&mut seconds.resample, || {
                    self.mix_in(mixer, piece, clip, decoded?)?;
                    if is_last { self.end_mix(mixer, example) } else { Ok(()) }
                });
            }
            if !is_last {
                return Ok(());
            }
            let mut feeds: Vec<&mut [f32]> = mixer.feeds.iter_mut().map(Vec::as_mut_slice).collect();
            each(piece.example, outcome.clone().map(|()| &mut feeds[..]))
        })?;
        decoder.report(seconds);
        Ok(())
    }

    /// Makes each feed silence of the length that the manifest promises. So a recording that ends a
    /// few samples early still lines up with the others.
    fn begin_mix(&self, mixer: &mut Mixer, example: &Example<'_>) -> Result<()> {
        for (number, recording) in self.recordings.iter().enumerate() {
            for &feed in &recording.feeds {
                let (need, mix) = (&self.feeds[feed], &mut mixer.feeds[feed]);
                let len = match need.aligned {
                    true => converted(example.span().len, example.span().rate, need.sample_rate),
                    false => samples_covering(self.window(example, number).1, need.sample_rate.into()),
                } as usize
                    * need.channel_count;
                mix.clear();
                mix.try_reserve(len)
                    .map_err(|cause| Error::limit(format!("no memory for {len} samples: {cause}")))?;
                mix.resize(len, 0.0);
            }
        }
        Ok(())
    }

    /// Adds a clip, `[sample][channel]`, to each feed of its recording.
    fn mix_in(
        &self,
        mixer: &mut Mixer,
        piece: &Piece,
        clip: &Clip,
        (decoded, channels): (&mut [f32], usize),
    ) -> Result<()> {
        let (recording, placement) = (&self.recordings[piece.recording], piece.placement.unwrap_or_default());
        let speed = (placement.speed * f64::from(FULL_SPEED)).round() as u32;
        let mismatch = |wanted: String, remedy: &str| {
            Error::malformed(format!("has {channels} channels, {wanted}"))
                .with_remedy(remedy)
                .in_file(clip.name())
        };
        for &feed in &recording.feeds {
            let (need, mix) = (&self.feeds[feed], &mut mixer.feeds[feed]);
            if need.channels == StreamChannels::All && channels != need.channel_count {
                let wanted = format!("but the first recording has {}", need.channel_count);
                return Err(mismatch(wanted, "load recordings of one layout, or choose a channel"));
            }
            let (len, at) =
                (mix.len() / need.channel_count, samples(placement.at, need.sample_rate) as usize);
            for (plane, mix) in mix.chunks_exact_mut(len.max(1)).enumerate() {
                let channel = match need.channels {
                    _ if recording.channels != StreamChannels::All => Some(0),
                    StreamChannels::All => Some(plane),
                    StreamChannels::One(channel) => Some(channel.into()),
                    StreamChannels::Mean => piece.named_channel.map(usize::from),
                };
                mixer.plane.clear();
                match channel {
                    Some(channel) if channel >= channels => {
                        return Err(mismatch(format!("so no channel {channel}"), "count channels from 0"));
                    }
                    Some(channel) => {
                        mixer.plane.extend(decoded.chunks_exact(channels).map(|row| row[channel]))
                    }
                    None => mixer.plane.extend(mix_to_mono(decoded, channels)),
                }
                let at_rate = convert(
                    &mut mixer.plane,
                    (clip.rate(), need.sample_rate),
                    need.quality,
                    &mut mixer.resampled,
                )?;
                let played = convert(at_rate, (speed, FULL_SPEED), need.quality, &mut mixer.respeeded)?;
                mix[at.min(len)..]
                    .iter_mut()
                    .zip(&*played)
                    .for_each(|(sum, sample)| *sum += placement.gain * sample);
            }
        }
        Ok(())
    }

    fn end_mix(&self, mixer: &mut Mixer, example: &Example<'_>) -> Result<()> {
        for (need, mix) in self.feeds.iter().zip(&mut mixer.feeds) {
            let len = mix.len() / need.channel_count;
            mixer.plane.clear();
            for plane in mix.chunks_exact_mut(len.max(1)) {
                mixer.plane.extend_from_slice(follow_example(plane, need, example, &mut mixer.respeeded)?);
            }
            std::mem::swap(mix, &mut mixer.plane);
        }
        Ok(())
    }
}

/// One channel at the example's speed, less what runs past its crop.
fn follow_example<'a>(
    channel: &'a mut [f32],
    need: &AudioNeed,
    example: &Example<'_>,
    scratch: &'a mut Pages,
) -> Result<&'a mut [f32]> {
    if !need.aligned {
        return Ok(channel);
    }
    let played = convert(channel, (example.speed, FULL_SPEED), need.quality, scratch)?;
    let len = played.len().min(example.own_samples(need.sample_rate) as usize);
    Ok(&mut played[..len])
}
