//! Sums the tracks of a row. The loader, its noises and every job that reads a row's audio use this.
//!
//! A track is cut into a [`Piece`], which says what to decode for the part of the row that is heard. The
//! [`Mixer`] takes the pieces of one row in order: it applies each one's transforms, sets its level, and
//! adds it to every [`Mix`] that is made of the row. A mono track at the mix's rate is read once, from the
//! decoder's own memory.

mod piece;

use voxmill_audio::mix_to_mono;
use voxmill_base::{Error, Result};
use voxmill_corpus::TrackLevel;
use voxmill_dsp::{Quality, Resampler};

use self::piece::Layer;
pub use self::piece::{Piece, Window};
use crate::StreamChannels;
use crate::buffer::Pages;
use crate::timing::FULL_SPEED;

/// A count of samples that is whole but for rounding must not gain one.
pub fn samples_covering(seconds: f64, rate: f64) -> u64 {
    (seconds * rate - 1e-6).ceil().max(0.0) as u64
}

/// The sum of a row's tracks, in one form.
pub struct Mix {
    pub sample_rate: u32,
    pub channels: StreamChannels,
    pub channel_count: usize,
    pub quality: Quality,
    /// `[channel][sample]`.
    pub samples: Vec<f32>,
}

impl Mix {
    /// Makes it `len` samples of silence. So a recording that ends a few samples early still lines up
    /// with the others.
    pub fn begin(&mut self, len: u64) -> Result<()> {
        let len = (len as usize).saturating_mul(self.channel_count);
        self.samples.clear();
        let no_memory = |cause| Error::limit(format!("no memory for {len} samples: {cause}"));
        self.samples.try_reserve(len).map_err(no_memory)?;
        self.samples.resize(len, 0.0);
        Ok(())
    }

    /// Adds one channel of a track, at its own rate, to the channels `planes`.
    fn add(
        &mut self,
        own: &[f32],
        layer: &Layer,
        planes: std::ops::Range<usize>,
        room: &mut Room,
    ) -> Result<()> {
        let len = self.samples.len() / self.channel_count;
        let per_second = f64::from(layer.rate) * f64::from(layer.speed) / f64::from(FULL_SPEED);
        let unheard = ((-layer.at * per_second).round().max(0.0) as usize).min(own.len());
        let at = (crate::timing::samples(layer.at.max(0.0), self.sample_rate) as usize).min(len);
        let own = &own[unheard..];
        let own = &own[..own.len().min(samples_covering(layer.seconds, per_second) as usize)];
        let ratios = [(layer.rate, self.sample_rate), (layer.speed, FULL_SPEED)];
        let played = room.resample(own, ratios.into_iter(), self.quality)?;
        for plane in planes {
            let sums = self.samples[plane * len..][at..len].iter_mut();
            sums.zip(played).for_each(|(sum, sample)| *sum += layer.gain * sample);
        }
        Ok(())
    }

    /// Adds a track that was decoded as one channel.
    fn add_mono(&mut self, own: &[f32], layer: &Layer, room: &mut Room) -> Result<()> {
        let count = layer.row_channels.map_or(1, usize::from);
        let (to, mut layer) = (layer.to_channel.map(usize::from), *layer);
        let planes = match self.channels {
            StreamChannels::All if count != self.channel_count => return Err(other_layout(count, self)),
            StreamChannels::All => to.map_or(0..count, |to| to..to + 1),
            StreamChannels::One(wanted) if layer.row_channels.is_some_and(|count| wanted >= count) => {
                return Err(no_channel(count, wanted.into()));
            }
            StreamChannels::One(wanted) if to.is_some_and(|to| to != usize::from(wanted)) => return Ok(()),
            StreamChannels::One(_) => 0..1,
            StreamChannels::Mean => {
                layer.gain /= to.map_or(1.0, |_| count as f32);
                0..1
            }
        };
        self.add(own, &layer, planes, room)
    }
}

fn other_layout(channels: usize, mix: &Mix) -> Error {
    Error::malformed(format!("has {channels} channels, but the first recording has {}", mix.channel_count))
        .with_remedy("load recordings of one layout, or choose a channel")
}

fn no_channel(channels: usize, wanted: usize) -> Error {
    Error::malformed(format!("has {channels} channels, so no channel {wanted}"))
        .with_remedy("count channels from 0")
}

/// Room for the input and the output of a resampler, which swap at each step.
#[derive(Default)]
struct Room([Pages; 2]);

impl Room {
    /// `samples` after each of `ratios`; themselves if none changes anything.
    fn resample<'a>(
        &'a mut self,
        samples: &'a [f32],
        ratios: impl Iterator<Item = (u32, u32)>,
        quality: Quality,
    ) -> Result<&'a [f32]> {
        let (Self([done, next]), mut len) = (self, None);
        for (from, to) in ratios.filter(|(from, to)| from != to) {
            let input = match len {
                None => samples,
                Some(len) => done.at_least(len)?,
            };
            let resampler = Resampler::new(from, to, quality)?;
            let output = next.at_least(resampler.output_len(input.len()))?;
            resampler.resample_into(input, output);
            len = Some(output.len());
            std::mem::swap(done, next);
        }
        len.map_or(Ok(samples), |len| done.at_least(len).map(|done| &*done))
    }

    /// One channel of a piece after its transforms, whose filter is the one that Lhotse has.
    fn transform<'a>(&'a mut self, samples: &'a [f32], piece: &Piece<'_>) -> Result<&'a [f32]> {
        self.resample(samples, piece.placement.transforms.ratios(piece.source_rate), Quality::Fast)
    }
}

/// The mean square of a sound's samples so far, and the power that ratios count from.
#[derive(Default)]
struct Meter {
    energy: f64,
    len: usize,
    reference: f64,
}

impl Meter {
    fn add(&mut self, samples: &[f32], piece: &Piece<'_>) {
        if piece.placement.level != TrackLevel::Own {
            self.energy += voxmill_audio::energy(samples) * f64::from(piece.layer.gain).powi(2);
            self.len += samples.len();
        }
    }

    /// Ends a sound, and returns what it is to be multiplied by. Silence on either side changes nothing.
    fn finish(&mut self, level: TrackLevel) -> f32 {
        let power = std::mem::take(&mut self.energy) / std::mem::take(&mut self.len).max(1) as f64;
        match level {
            TrackLevel::Below(decibels) if power > 0.0 && self.reference > 0.0 => {
                return (self.reference * 10f64.powf(-decibels / 10.0) / power).sqrt() as f32;
            }
            TrackLevel::Reference => self.reference = power,
            _ => {}
        }
        1.0
    }
}

/// One thread's scratch space.
#[derive(Default)]
pub struct Mixer {
    transformed: Room,
    converted: Room,
    /// One channel of a track that has several.
    plane: Vec<f32>,
    meter: Meter,
    /// The first channels of a sound whose level is not known until its last has been measured.
    waiting: Vec<(Vec<f32>, Layer)>,
}

impl Mixer {
    /// Forgets what a row that failed may have left.
    pub fn begin_row(&mut self) {
        self.meter = Meter::default();
        self.waiting.clear();
    }

    /// Adds a piece, decoded as `[sample][channel]`, to the `mixes` that are `wanted`.
    pub fn add(
        &mut self,
        piece: &Piece<'_>,
        (decoded, channels): (&[f32], usize),
        mixes: &mut [Mix],
        wanted: &[usize],
    ) -> Result<()> {
        let Self { transformed, converted, plane, meter, waiting } = self;
        let (level, wanted) = (piece.placement.level, if piece.placement.is_muted { &[] } else { wanted });
        if piece.decoded == StreamChannels::All {
            for &mix in wanted {
                match mixes[mix].channels {
                    StreamChannels::All if channels != mixes[mix].channel_count => {
                        return Err(other_layout(channels, &mixes[mix]));
                    }
                    StreamChannels::One(one) if usize::from(one) >= channels => {
                        return Err(no_channel(channels, one.into()));
                    }
                    _ => {}
                }
            }
        }
        let named = piece.named_channel.filter(|_| piece.decoded == StreamChannels::All).map(usize::from);
        if let Some(named) = named.filter(|named| *named >= channels) {
            return Err(no_channel(channels, named));
        }
        if channels == 1 {
            let own = transformed.transform(decoded, piece)?;
            meter.add(own, piece);
            if level != TrackLevel::Own && piece.placement.continues {
                waiting.push((own.to_vec(), piece.layer));
                return Ok(());
            }
            let gain = meter.finish(level);
            for (own, layer) in
                waiting.iter().map(|(own, layer)| (&own[..], layer)).chain([(own, &piece.layer)])
            {
                let layer = Layer { gain: layer.gain * gain, ..*layer };
                wanted.iter().try_for_each(|&mix| mixes[mix].add_mono(own, &layer, converted))?;
            }
            waiting.clear();
            return Ok(());
        }
        let pick = |plane: &mut Vec<f32>, channel: Option<usize>| {
            plane.clear();
            match channel {
                Some(channel) => plane.extend(decoded.chunks_exact(channels).map(|all| all[channel])),
                None => plane.extend(mix_to_mono(decoded, channels)),
            }
        };
        if level != TrackLevel::Own {
            pick(plane, named);
            meter.add(transformed.transform(plane, piece)?, piece);
        }
        let layer = Layer { gain: piece.layer.gain * meter.finish(level), ..piece.layer };
        for &mix in wanted {
            let mix = &mut mixes[mix];
            for number in 0..mix.channel_count {
                let channel = match mix.channels {
                    StreamChannels::All => Some(number),
                    StreamChannels::One(channel) => Some(channel.into()),
                    StreamChannels::Mean => named,
                };
                pick(plane, channel);
                mix.add(transformed.transform(plane, piece)?, &layer, number..number + 1, converted)?;
            }
        }
        Ok(())
    }
}
