//! Where decoded samples go: trims them to the segment, and picks or mixes channels.

use voxmill_base::{Error, Result};

use crate::mix::energy;

/// Which channels to deliver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channels {
    /// All of them, interleaved.
    All,
    /// Their mean. Channels that would cancel in it, being inverted, are first turned back.
    Mean,
    /// One of them, counted from 0.
    One(u16),
}

impl Channels {
    pub(crate) fn check(self, available: u16) -> Result<()> {
        match self {
            Self::One(channel) if channel >= available => {
                Err(Error::malformed(format!("there is no channel {channel}: the audio has {available}"))
                    .with_remedy("count channels from 0"))
            }
            _ => Ok(()),
        }
    }

    /// How many channels come out of a recording that has `available`.
    pub fn count(self, available: u16) -> usize {
        if self == Self::All { available.into() } else { 1 }
    }
}

/// The unwritten part of an output, and the position in the recording where it starts.
pub(crate) struct Sink<'a> {
    out: &'a mut [f32],
    position: u64,
    channels: u16,
    wanted: Channels,
    /// The energy of all that went into a mean.
    mixed_energy: f64,
}

impl<'a> Sink<'a> {
    pub fn new(out: &'a mut [f32], position: u64, channels: u16, wanted: Channels) -> Self {
        let wanted = if channels == 1 { Channels::One(0) } else { wanted };
        Self { out, position, channels, wanted, mixed_energy: 0.0 }
    }

    /// The energy of all that went into the mean, if channels were mixed.
    pub fn mixed_energy(&self) -> Option<f64> {
        (self.wanted == Channels::Mean).then_some(self.mixed_energy)
    }

    /// The next sample that is needed.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// How many samples per channel are still needed.
    pub fn remaining(&self) -> usize {
        self.out.len() / self.wanted.count(self.channels)
    }

    /// Whether interleaved samples need no picking or mixing.
    pub fn takes_all(&self) -> bool {
        self.channels == 1 || self.wanted == Channels::All
    }

    /// For the block of `len` samples at `first`: how many to skip, and the output for the rest.
    /// A block that starts after a gap gets none, so the sink is never filled.
    pub fn claim(&mut self, first: i64, len: usize) -> (usize, &'a mut [f32]) {
        let skip = usize::try_from((self.position as i64).saturating_sub(first)).map_or(len, |n| n.min(len));
        let count = (len - skip).min(self.remaining());
        self.position += count as u64;
        let width = self.wanted.count(self.channels);
        (skip, self.out.split_off_mut(..count * width).expect("no more than remains"))
    }

    /// Takes a block that starts at sample `first`, as `[sample][channel]`.
    pub fn push_interleaved(&mut self, first: i64, samples: &[f32]) {
        let channels = usize::from(self.channels);
        let (skip, out) = self.claim(first, samples.len() / channels);
        let samples = &samples[skip * channels..];
        let rows = samples.chunks_exact(channels);
        if self.wanted == Channels::Mean {
            self.mixed_energy += energy(&samples[..out.len() * channels]);
        }
        match self.wanted {
            Channels::Mean if channels == 2 => {
                out.iter_mut().zip(samples.as_chunks().0).for_each(|(out, [a, b])| *out = (a + b) / 2.0);
            }
            Channels::Mean => {
                out.iter_mut()
                    .zip(rows)
                    .for_each(|(out, row)| *out = row.iter().sum::<f32>() / channels as f32);
            }
            Channels::One(channel) if channels > 1 => {
                out.iter_mut().zip(rows).for_each(|(out, row)| *out = row[usize::from(channel)]);
            }
            _ => out.copy_from_slice(&samples[..out.len()]),
        }
    }

    /// Takes a block that starts at sample `first`, as `[channel][sample]`.
    pub fn push_planar(&mut self, first: i64, planes: &[impl AsRef<[f32]>]) {
        let (skip, out) = self.claim(first, planes[0].as_ref().len());
        let plane = |channel: usize| &planes[channel].as_ref()[skip..];
        match self.wanted {
            Channels::One(channel) => out.copy_from_slice(&plane(channel.into())[..out.len()]),
            Channels::Mean => {
                let energies = (0..planes.len()).map(|channel| energy(&plane(channel)[..out.len()]));
                self.mixed_energy += energies.sum::<f64>();
                out.copy_from_slice(&plane(0)[..out.len()]);
                for channel in 1..planes.len() {
                    out.iter_mut().zip(plane(channel)).for_each(|(sum, sample)| *sum += sample);
                }
                out.iter_mut().for_each(|sum| *sum /= planes.len() as f32);
            }
            Channels::All if planes.len() == 2 => {
                let pairs = plane(0).iter().zip(plane(1));
                out.as_chunks_mut().0.iter_mut().zip(pairs).for_each(|(out, (&a, &b))| *out = [a, b]);
            }
            Channels::All => {
                for channel in 0..planes.len() {
                    let rows = out.chunks_exact_mut(planes.len());
                    rows.zip(plane(channel)).for_each(|(row, &sample)| row[channel] = sample);
                }
            }
        }
    }
}
