//! From a frame in each lane to its mel filter energies.

use fearless_simd::prelude::*;
use voxmill_base::{Ragged, Result};

use super::frames::FrameLoader;
use super::{FeatureOptions, tables};
use crate::fft::{Buffer, PowerSpectrum};
use crate::lanes::Prefetch;

/// Filters are summed this many at a time: a loop for each spends longer on branches than on sums.
pub const FILTERS_AT_ONCE: usize = 4;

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
    /// `[group][tap][filter]`: the bins of a filter that the one before it does not reach. Taps of no
    /// weight make the filters of a group equally long.
    taps: Ragged<[Tap; FILTERS_AT_ONCE]>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Tap {
    slot: u32,
    /// In this filter and in the next.
    weights: [f32; 2],
}

impl MelSpectrum {
    pub fn new(options: &FeatureOptions) -> Result<Self> {
        let (size, sample_scale) = (options.fft_size(), options.sample_scale as f32);
        let mut window = tables::window(options, options.frame_len());
        window.iter_mut().for_each(|weight| *weight *= sample_scale);
        let power = PowerSpectrum::new(&window, size);
        let filters = tables::mel_filters(options, size)?;
        let weight = |filter: usize, bin: usize| filters.get(filter).map_or(0.0, |weights| weights[bin]);
        let taps_of = |filter: usize| -> Vec<Tap> {
            let is_own =
                |&bin: &usize| weight(filter, bin) > 0.0 && weight(filter.wrapping_sub(1), bin) == 0.0;
            let tap = |bin| Tap {
                slot: power.slot(bin) as u32,
                weights: [weight(filter, bin), weight(filter + 1, bin)],
            };
            (0..filters[0].len()).filter(is_own).map(tap).collect()
        };
        let groups = (0..filters.len()).step_by(FILTERS_AT_ONCE).map(|first| {
            let group: [Vec<Tap>; FILTERS_AT_ONCE] = std::array::from_fn(|i| taps_of(first + i));
            let longest = group.iter().map(Vec::len).fold(1, usize::max);
            (0..longest)
                .map(move |tap| group.each_ref().map(|taps| taps.get(tap).copied().unwrap_or_default()))
        });
        let taps = groups.collect();
        Ok(Self {
            loader: FrameLoader::new(options, power.layout()),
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
    ///
    /// `filters` must have room for whole groups of [`FILTERS_AT_ONCE`].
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
        let mut carried = zero;
        for (filters, taps) in filters.as_chunks_mut::<FILTERS_AT_ONCE>().0.iter_mut().zip(self.taps.rows()) {
            let (mut sums, mut nexts) = ([zero; FILTERS_AT_ONCE], [zero; FILTERS_AT_ONCE]);
            for taps in taps {
                for (i, tap) in taps.iter().enumerate() {
                    let power = powers[tap.slot as usize];
                    sums[i] = power.mul_add(tap.weights[0], sums[i]);
                    nexts[i] = power.mul_add(tap.weights[1], nexts[i]);
                }
            }
            for i in 0..FILTERS_AT_ONCE {
                filters[i] = sums[i] + std::mem::replace(&mut carried, nexts[i]);
            }
        }
        energy
    }
}
