//! Fetches and decodes what a batch's streams need, each recording once.
//!
//! Streams that want the same recording in the same form share a *feed*. All of a batch's clips go
//! to the decoder together, so that FLAC frames fill its lanes. The usual row, one clip for one feed,
//! reaches its streams in the decoder's own memory, while that is still in cache.

use voxmill_base::Result;
use voxmill_corpus::{MAIN_ROLE, Tracks};
use voxmill_store::{Fetcher, Location};

use crate::Example;
use crate::buffer::Pages;
use crate::mixer::{Mix, Mixer, Piece, Window, samples_covering};
use crate::run::{Stages, timed};
use crate::source::{Role, Source};
use crate::streams::{AudioNeed, StreamChannels};
use crate::timing::{FULL_SPEED, converted};
use crate::waveforms::{Clip, ClipAudio, ClipDecoder, convert};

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
struct Place<'a> {
    example: usize,
    recording: usize,
    piece: Piece<'a>,
}

/// One thread's scratch space.
pub struct Scratch {
    decoder: ClipDecoder,
    mixer: Mixer,
    /// Each feed of the current example.
    mixes: Vec<Mix>,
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
        let mix = |&AudioNeed { sample_rate, channels, channel_count, quality, .. }: &AudioNeed| Mix {
            sample_rate,
            channels,
            channel_count,
            quality,
            samples: Vec::new(),
        };
        Ok(Scratch {
            decoder: ClipDecoder::new()?,
            mixer: Mixer::default(),
            mixes: self.feeds.iter().map(mix).collect(),
            resampled: Pages::default(),
            respeeded: Pages::default(),
        })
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

    /// The stretch of a recording's timeline that is heard.
    fn window(&self, example: &Example<'_>, recording: usize) -> Window {
        let (role, tracks) = &example.source.tracks[recording];
        let (start, seconds) = match (role.aligned, role.field == MAIN_ROLE) {
            (true, _) => (example.span().start_seconds(), example.span().seconds()),
            (false, true) => (0.0, example.whole().seconds()),
            (false, false) => (0.0, tracks.end(example.row())),
        };
        Window { start, seconds }
    }

    /// The only feed, if it has one channel. A row's own clip then needs no mixer.
    fn sole_feed(&self) -> Option<&AudioNeed> {
        self.feeds.first().filter(|feed| self.feeds.len() == 1 && feed.channels != StreamChannels::All)
    }

    fn add_clips<'a>(
        &self,
        index: usize,
        example: &Example<'a>,
        all: &mut (Vec<Clip>, Vec<Place<'a>>),
    ) -> Result<()> {
        let row = example.row();
        for (number, (recording, (role, tracks))) in
            self.recordings.iter().zip(&example.source.tracks).enumerate()
        {
            let mut add = |(clip, piece)| {
                all.0.push(clip);
                all.1.push(Place { example: index, recording: number, piece });
            };
            if is_plain(role, tracks, row) {
                let span = if role.aligned { example.span() } else { example.whole() };
                let clip = Clip::of_row(example.manifest(), row)?.range(span.start, span.len);
                add(Piece::of_row(
                    clip.for_rate(self.sole_feed().map(|feed| feed.sample_rate)),
                    recording.channels,
                ));
                continue;
            }
            Piece::of_tracks(tracks, row, self.window(example, number), recording.channels)
                .try_for_each(|piece| piece.map(&mut add))?;
        }
        Ok(())
    }

    /// Calls `each` with every example's index, and its feeds or its fault, in order, until it fails.
    /// `fetcher` is empty, or has been begun for the examples' [locations](Reads::locations).
    pub fn for_each(
        &self,
        Scratch { decoder, mixer, mixes, resampled, respeeded }: &mut Scratch,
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
        let ((clips, places), mut outcome) = (all, Ok(()));
        decoder.for_each(&clips, fetcher, |at, decoded| {
            let (place, clip) = (&places[at], &clips[at]);
            let is_edge =
                |other: Option<&Place<'_>>| other.is_none_or(|other| other.example != place.example);
            let (is_first, is_last) = (is_edge(places[..at].last()), is_edge(places.get(at + 1)));
            let example = &examples[place.example];
            if let Some(feed) = self.sole_feed().filter(|_| place.piece.is_own()) {
                let heard = timed(&mut seconds.resample, || {
                    let ClipAudio { samples, rate, .. } = decoded?;
                    let at_rate = convert(samples, (rate, feed.sample_rate), feed.quality, resampled)?;
                    follow_example(at_rate, feed, example, respeeded)
                });
                return match heard {
                    Ok(heard) => each(place.example, Ok(&mut [heard])),
                    Err(error) => each(place.example, Err(error)),
                };
            }
            if is_first {
                mixer.begin_row();
                outcome = self.begin_mixes(mixes, example);
            }
            if outcome.is_ok() {
                outcome = timed(&mut seconds.resample, || {
                    let ClipAudio { samples, channels, .. } = decoded?;
                    let feeds = &self.recordings[place.recording].feeds;
                    mixer
                        .add(&place.piece, (samples, channels), mixes, feeds)
                        .map_err(|error| error.in_file(clip.name()))?;
                    if is_last { self.end_mixes(mixes, example, respeeded) } else { Ok(()) }
                });
            }
            if !is_last {
                return Ok(());
            }
            let mut feeds: Vec<&mut [f32]> = mixes.iter_mut().map(|mix| &mut mix.samples[..]).collect();
            each(place.example, outcome.clone().map(|()| &mut feeds[..]))
        })?;
        decoder.report(seconds);
        Ok(())
    }

    /// Makes each feed silence of the length that the manifest promises.
    fn begin_mixes(&self, mixes: &mut [Mix], example: &Example<'_>) -> Result<()> {
        for (number, recording) in self.recordings.iter().enumerate() {
            for &feed in &recording.feeds {
                let need = &self.feeds[feed];
                mixes[feed].begin(match need.aligned {
                    true => converted(example.span().len, example.span().rate, need.sample_rate),
                    false => samples_covering(self.window(example, number).seconds, need.sample_rate.into()),
                })?;
            }
        }
        Ok(())
    }

    /// Has each feed [follow the example](follow_example).
    fn end_mixes(&self, mixes: &mut [Mix], example: &Example<'_>, scratch: &mut Pages) -> Result<()> {
        for (need, Mix { samples, .. }) in self.feeds.iter().zip(mixes).filter(|(need, _)| need.aligned) {
            let len = samples.len() / need.channel_count;
            if example.speed == FULL_SPEED && need.channel_count == 1 {
                samples.truncate(example.own_samples(need.sample_rate) as usize);
                continue;
            }
            // What is heard goes after the mix, and then takes its place.
            for channel in 0..need.channel_count {
                let heard =
                    follow_example(&mut samples[channel * len..][..len], need, example, scratch)?.len();
                match example.speed {
                    FULL_SPEED => samples.extend_from_within(channel * len..channel * len + heard),
                    _ => samples.extend_from_slice(scratch.at_least(heard)?),
                }
            }
            samples.drain(..len * need.channel_count);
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
