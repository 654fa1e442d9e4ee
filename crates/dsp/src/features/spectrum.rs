//! From a frame in each lane to its mel filter energies.

use fearless_simd::prelude::*;
use voxmill_base::Result;

use super::frames::FrameLoader;
use super::{FeatureOptions, tables};
use crate::fft::{Buffer, PowerSpectrum};
use crate::lanes::Prefetch;

#[derive(Clone, Debug)]
pub struct MelSpectrum {
    loader: FrameLoader,
    sample_scale: f32,
    /// Whether energy is measured after pre-emphasis and the window.
    windowed_energy: bool,
    /// Its window includes the sample scale.
    power: PowerSpectrum,
    /// What is added to each power before its root is taken; `None` to filter the powers.
    offset_under_root: Option<f32>,
    /// For each filter in turn, the bins that the one before it does not reach; at least one.
    taps: Vec<Tap>,
}

#[derive(Clone, Copy, Debug)]
struct Tap {
    slot: u32,
    /// In this filter and in the next.
    weights: [f32; 2],
    ends_filter: bool,
}

impl MelSpectrum {
    pub fn new(options: &FeatureOptions) -> Result<Self> {
        let (size, sample_scale) = (options.fft_size(), options.sample_scale as f32);
        let window = tables::window(options, options.frame_len());
        let power = PowerSpectrum::new(window.iter().map(|weight| weight * sample_scale).collect(), size);
        let filters = tables::mel_filters(options, size)?;
        let weight = |filter: usize, bin: usize| filters.get(filter).map_or(0.0, |weights| weights[bin]);
        let mut taps = Vec::new();
        for (filter, weights) in filters.iter().enumerate() {
            let is_own = |&bin: &usize| weights[bin] > 0.0 && weight(filter.wrapping_sub(1), bin) == 0.0;
            let own: Vec<usize> = (0..weights.len()).filter(is_own).collect();
            taps.extend(own.iter().map(|bin| Tap {
                slot: power.slot(*bin) as u32,
                weights: [weights[*bin], weight(filter + 1, *bin)],
                ends_filter: own.last() == Some(bin),
            }));
            if own.is_empty() {
                taps.push(Tap { slot: 0, weights: [0.0; 2], ends_filter: true });
            }
        }
        Ok(Self {
            loader: FrameLoader::new(options),
            sample_scale,
            windowed_energy: options.has_energy() && !options.raw_energy,
            power,
            offset_under_root: (!options.use_power).then_some(options.power_offset as f32),
            taps,
        })
    }

    /// How many samples [`MelSpectrum::run`] reads for each frame.
    pub fn reach(&self) -> usize {
        self.loader.reach()
    }

    pub fn buffer<S: Simd>(&self, simd: S) -> Buffer<S> {
        self.power.buffer(simd)
    }

    /// Fills `filters` for the frames that start `stride` apart in `samples`, and returns their
    /// energies if the options ask for those. Meanwhile `needed_next` is fetched into the cache.
    #[inline(always)]
    pub fn run<S: Simd>(
        &self,
        simd: S,
        (samples, stride): (&[f32], usize),
        buffer: &mut Buffer<S>,
        filters: &mut [S::f32s],
        needed_next: [&[f32]; 2],
    ) -> S::f32s {
        let zero = S::f32s::splat(simd, 0.0);
        let measures = self.loader.load(simd, samples, stride, &mut buffer.values);
        let mut energy = measures.raw_energy * self.sample_scale * self.sample_scale;
        if self.windowed_energy {
            energy = zero;
            for (&value, &weight) in buffer.values.iter().zip(self.power.window()) {
                let windowed = (value - measures.offset.unwrap_or(zero)) * weight;
                energy = windowed.mul_add(windowed, energy);
            }
        }
        self.power.run(simd, buffer, measures.offset, Prefetch::new(needed_next, self.power.steps()));
        let powers = self.power.powers(buffer);
        if let Some(offset) = self.offset_under_root {
            for power in powers.iter_mut() {
                *power = (*power + offset).sqrt();
            }
        }
        let (mut sum, mut next, mut filter) = (zero, zero, 0);
        for tap in &self.taps {
            let power = powers[tap.slot as usize];
            (sum, next) = (power.mul_add(tap.weights[0], sum), power.mul_add(tap.weights[1], next));
            if tap.ends_filter {
                (filters[filter], sum, next) = (sum, next, zero);
                filter += 1;
            }
        }
        energy
    }
}
