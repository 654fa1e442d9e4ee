//! The audio of whole rows, or of parts of them, for work outside a loader's streams: noises, and jobs
//! such as `check`, `pack` and `features`. A row may be a file or a mix of tracks.

use std::sync::Arc;

use voxmill_base::{Context, Error, Result, Samples};
use voxmill_corpus::{MAIN_ROLE, Manifest, Tracks};
use voxmill_dsp::{Quality, Resampler};
use voxmill_store::Location;

use crate::StreamChannels;
use crate::buffer::Pages;
use crate::mixer::{Mix, Mixer, Piece, Window};
use crate::timing::converted;
use crate::waveforms::{Clip, ClipDecoder, convert};

/// The rows of a probed manifest, with their tracks.
#[derive(Clone, Debug)]
pub struct RowAudio {
    manifest: Manifest,
    tracks: Arc<Tracks>,
}

/// Some samples of a row, at the row's own rate.
#[derive(Clone, Copy, Debug)]
pub struct Excerpt {
    /// Which row.
    pub row: usize,
    /// The first sample, from the row's start.
    pub start: u64,
    /// How many.
    pub len: u64,
    /// The one channel to hear, if not the one that the row names or the mean of all.
    pub channel: Option<u16>,
}

impl RowAudio {
    /// A row whose tracks have a fault is reported when it is read.
    pub fn new(probed: &Manifest, context: &Context) -> Result<Self> {
        Ok(Self::with_tracks(probed, &Arc::new(probed.tracks(MAIN_ROLE, true, context)?)))
    }

    /// The audio of any role that is on the rows' timeline.
    pub(crate) fn with_tracks(probed: &Manifest, tracks: &Arc<Tracks>) -> Self {
        Self { manifest: probed.clone(), tracks: Arc::clone(tracks) }
    }

    /// The rows.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The tracks of the rows that are mixes.
    pub fn tracks(&self) -> &Tracks {
        &self.tracks
    }

    /// All of a row.
    pub fn whole(&self, row: usize) -> Excerpt {
        Excerpt { row, start: 0, len: self.manifest.num_samples()[row], channel: None }
    }

    /// All of a row, on the channel that a stream of one channel has.
    pub(crate) fn whole_on(&self, row: usize, channels: StreamChannels) -> Excerpt {
        let channel = if let StreamChannels::One(channel) = channels { Some(channel) } else { None };
        Excerpt { channel, ..self.whole(row) }
    }

    /// A random part of a row, as long as `len` samples at `rate` or a little longer; all, if it is
    /// shorter. `draw(n)` is uniform below `n`.
    pub(crate) fn random_part(
        &self,
        row: usize,
        len: usize,
        rate: u32,
        draw: impl FnOnce(u64) -> u64,
    ) -> Excerpt {
        let (whole, own_rate) = (self.whole(row), self.manifest.sample_rates()[row]);
        let len = Resampler::converted_len(len as u64, rate, own_rate);
        match whole.len.checked_sub(len) {
            Some(spare @ 1..) => Excerpt { start: draw(spare + 1), len, ..whole },
            _ => whole,
        }
    }

    /// All of a row, on the channel that it names or else on its first.
    pub(crate) fn one_channel(&self, row: usize) -> Excerpt {
        let named = match self.tracks.of(row).next() {
            None => self.manifest.row(row).channel,
            Some(_) if self.tracks.channel_count(row).is_some() => None,
            Some(first) => self.tracks.recordings().row(first).channel,
        };
        Excerpt { channel: named.or(Some(0)), ..self.whole(row) }
    }

    /// Where a row's file is, or those of its tracks.
    pub fn locations(&self, row: usize) -> impl Iterator<Item = Result<Location>> {
        let own = self.tracks.of(row).is_empty().then(|| self.manifest.location(row));
        own.into_iter().chain(self.tracks.of(row).map(|track| self.tracks.recordings().location(track)))
    }

    /// How many channels a mix has: those that its tracks fill, or those that all their files have, or one.
    pub fn count_channels(&self, row: usize) -> Result<u16> {
        if let Some(count) = self.tracks.channel_count(row) {
            return Ok(count);
        }
        let count = |track| {
            let request = self.tracks.recordings().request(track)?;
            request
                .channel
                .map_or_else(|| voxmill_audio::probe(&request.location).map(|info| info.channels), |_| Ok(1))
        };
        let counts = self.tracks.of(row).map(count).collect::<Result<Vec<u16>>>()?;
        Ok(counts.first().copied().filter(|first| counts.iter().all(|count| count == first)).unwrap_or(1))
    }

    fn pieces(&self, Excerpt { row, start, len, channel }: Excerpt) -> Result<Vec<(Clip, Piece<'_>)>> {
        let channels = channel.map_or(StreamChannels::Mean, StreamChannels::One);
        if let Some(fault) = self.tracks.fault(row) {
            return Err(fault.error.clone());
        }
        if self.tracks.of(row).is_empty() {
            return Ok(vec![Piece::of_row(Clip::of_row(&self.manifest, row)?.range(start, len), channels)]);
        }
        let [start, seconds] =
            [start, len].map(|count| Samples(count).to_seconds(self.manifest.sample_rates()[row]).0);
        Piece::of_tracks(&self.tracks, row, Window { start, seconds }, channels).collect()
    }
}

/// Decodes rows as one channel at one rate. Keep one per thread.
pub struct Waveforms {
    decoder: ClipDecoder,
    resampled: Pages,
    mixer: Mixer,
    mix: [Mix; 1],
}

impl Waveforms {
    /// Delivers audio at `sample_rate`.
    pub fn new(sample_rate: u32, quality: Quality) -> Result<Self> {
        let mix = Mix {
            sample_rate,
            channels: StreamChannels::Mean,
            channel_count: 1,
            quality,
            samples: Vec::new(),
        };
        Ok(Self {
            decoder: ClipDecoder::new()?,
            resampled: Pages::default(),
            mixer: Mixer::default(),
            mix: [mix],
        })
    }

    /// Calls `each` with every excerpt's index and its samples or its fault, in order, until it fails.
    ///
    /// A file whose stated length overruns it within the tolerance comes that much shorter.
    pub fn for_each(
        &mut self,
        audio: &RowAudio,
        excerpts: &[Excerpt],
        mut each: impl FnMut(usize, Result<&mut [f32]>) -> Result<()>,
    ) -> Result<()> {
        let Self { decoder, resampled, mixer, mix } = self;
        let (mut clips, mut pieces, mut faults) = (Vec::new(), Vec::new(), Vec::<(usize, Error)>::new());
        for (index, excerpt) in excerpts.iter().enumerate() {
            for (clip, piece) in
                audio.pieces(*excerpt).map_err(|error| faults.push((index, error))).into_iter().flatten()
            {
                clips.push(clip.for_rate(piece.is_own().then_some(mix[0].sample_rate)));
                pieces.push((index, piece));
            }
        }
        let (mut faults, mut outcome) = (faults.into_iter().peekable(), Ok(()));
        decoder.for_each(&clips, None, |at, decoded| {
            let (index, piece) = (pieces[at].0, &pieces[at].1);
            while let Some((earlier, error)) = faults.next_if(|(faulty, _)| *faulty < index) {
                each(earlier, Err(error))?;
            }
            let (rate, quality, excerpt) = (mix[0].sample_rate, mix[0].quality, excerpts[index]);
            if piece.is_own() {
                return each(
                    index,
                    decoded.and_then(|own| convert(own.samples, (own.rate, rate), quality, resampled)),
                );
            }
            if pieces[..at].last().is_none_or(|(before, _)| *before != index) {
                mixer.begin_row();
                mix[0].channels = excerpt.channel.map_or(StreamChannels::Mean, StreamChannels::One);
                outcome =
                    mix[0].begin(converted(excerpt.len, audio.manifest.sample_rates()[excerpt.row], rate));
            }
            if outcome.is_ok() {
                outcome = decoded.and_then(|own| mixer.add(piece, (own.samples, own.channels), mix, &[0]));
            }
            if pieces.get(at + 1).is_some_and(|(next, _)| *next == index) {
                return Ok(());
            }
            each(index, outcome.clone().map(|()| &mut mix[0].samples[..]))
        })?;
        faults.try_for_each(|(index, error)| each(index, Err(error)))
    }

    /// The samples of one excerpt.
    pub fn read(&mut self, audio: &RowAudio, excerpt: Excerpt) -> Result<Vec<f32>> {
        let mut all = Vec::new();
        self.for_each(audio, &[excerpt], |_, samples| samples.map(|samples| all.extend_from_slice(samples)))?;
        Ok(all)
    }
}
