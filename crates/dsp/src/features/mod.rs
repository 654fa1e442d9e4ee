//! Fbank and MFCC, a frame in each SIMD lane.

mod frames;
mod framing;
mod given;
mod options;
mod presets;
mod spectrum;
mod tables;
#[cfg(test)]
mod tests;

use std::f32::consts::{LN_2, LOG10_E};

use fearless_simd::{Level, dispatch, prelude::*};
use voxmill_base::random::Rng;
use voxmill_base::simd::{self, MAX_LANES, store_columns};
use voxmill_base::unrolled;
use voxmill_base::{Error, Result};

use self::framing::Framing;
pub use self::given::OptionChange;
pub use self::options::{FeatureKind, FeatureOptions, MelScale, PadMode, WindowType};
pub use self::presets::Preset;
use self::spectrum::{FILTERS_AT_ONCE, MelSpectrum};
use crate::Cmvn;
use crate::lanes::{square_starts, transpose_into};

/// Computes features from samples in `[-1, 1]`. Threads can share one.
#[derive(Clone, Debug)]
pub struct Extractor {
    options: FeatureOptions,
    level: Level,
    framing: Framing,
    spectrum: MelSpectrum,
    /// `[cepstrum][filter]`; empty for fbank.
    cepstral: Vec<Vec<f32>>,
}

impl Extractor {
    /// Checks the options and builds their tables.
    pub fn new(options: &FeatureOptions) -> Result<Self> {
        options.validate()?;
        Ok(Self {
            options: options.resolved(),
            level: simd::level()?,
            framing: Framing::new(options),
            spectrum: MelSpectrum::new(options)?,
            cepstral: if options.kind == FeatureKind::Mfcc {
                tables::cepstral_transform(options)
            } else {
                Vec::new()
            },
        })
    }

    /// The options, [resolved](FeatureOptions::resolved).
    pub fn options(&self) -> &FeatureOptions {
        &self.options
    }

    /// Values per frame.
    pub fn dim(&self) -> usize {
        self.unstacked_dim() * self.options.stack_frames
    }

    fn unstacked_dim(&self) -> usize {
        match self.options.kind {
            FeatureKind::Fbank => self.options.bins() + usize::from(self.options.has_energy()),
            FeatureKind::Mfcc => self.options.num_ceps,
        }
    }

    /// The rate of the audio that it takes, in hertz.
    pub fn sample_rate(&self) -> u32 {
        self.options.sample_rate
    }

    /// The hop: samples from one frame to the next.
    pub fn frame_shift(&self) -> usize {
        self.framing.shift * self.options.stack_frames
    }

    /// The frames given for this many samples, with those of the silence up to
    /// [`Extractor::padded_samples`], and a last one that is masked or not full.
    pub fn num_frames(&self, num_samples: usize) -> usize {
        self.framing.frames(num_samples).div_ceil(self.options.stack_frames)
    }

    /// As [`Extractor::num_frames`], without a last one that is masked or not full.
    pub fn num_unmasked_frames(&self, num_samples: usize) -> usize {
        self.framing.unmasked_frames(num_samples) / self.options.stack_frames
    }

    /// As [`Extractor::num_unmasked_frames`], without the silence: a row's length in a batch.
    pub fn num_audio_frames(&self, num_samples: usize) -> usize {
        self.framing.audio_frames(num_samples) / self.options.stack_frames
    }

    /// The fixed length that shorter audio is padded to, if there is one.
    pub fn padded_samples(&self) -> Option<usize> {
        Some(self.framing.padded_len).filter(|&len| len > 0)
    }

    /// What batches of these features are padded with.
    pub fn padding(&self) -> f32 {
        self.options.padding_value as f32
    }

    /// `[frame][value]`. Dither, if any, is the same on every call.
    pub fn extract(&self, samples: &[f32]) -> Result<Vec<f32>> {
        let (len, dim) = (self.num_frames(samples.len()) * self.dim(), self.unstacked_dim());
        // Most of Whisper's 30 s is often silence, which need not be zeroed before it is filled.
        let mut features = Vec::with_capacity(len);
        features.resize(self.computed_frames(samples.len()) * dim, 0.0);
        let (_, silence) = self.extract_until_silence(samples, &mut features, &Rng::new(&[]))?;
        features.resize(self.framing.unmasked_frames(samples.len()) * dim, silence);
        self.normalize(samples.len(), &mut features);
        features.resize(len, self.padding());
        Ok(features)
    }

    /// Fills `features`, which must hold exactly `num_frames * dim` values. `rng` draws the dither.
    pub fn extract_into(&self, samples: &[f32], features: &mut [f32], rng: &Rng) -> Result<()> {
        assert_eq!(features.len(), self.num_frames(samples.len()) * self.dim());
        // Stacked frames lie in memory just as they did before stacking.
        let dim = self.unstacked_dim();
        let (unmasked, masked) = features.split_at_mut(self.framing.unmasked_frames(samples.len()) * dim);
        masked.fill(self.padding());
        let (computed, silence) = self.extract_until_silence(samples, unmasked, rng)?;
        unmasked[computed * dim..].fill(silence);
        self.normalize(samples.len(), unmasked);
        Ok(())
    }

    /// Normalises the bins of the unmasked frames, if the options ask for that.
    fn normalize(&self, num_samples: usize, unmasked: &mut [f32]) {
        if self.options.normalize_bins {
            let dim = self.unstacked_dim();
            let audible = self.framing.audio_frames(num_samples) * dim;
            let offsets = [self.options.variance_offset, self.options.deviation_offset];
            dispatch!(self.level, _ => Cmvn::of_sample(&unmasked[..audible], dim, offsets).apply(unmasked));
        }
    }

    /// The frames to compute. Silence has one known value, unless the options add to it.
    fn computed_frames(&self, num_samples: usize) -> usize {
        let options = &self.options;
        match options.gives_only_logs() && options.dither == 0.0 && options.power_offset == 0.0 {
            true => self.framing.frames_before_silence(num_samples),
            false => self.framing.unmasked_frames(num_samples),
        }
    }

    /// Computes the frames before the silence that pads the audio, at the start of `features`, and
    /// leaves the rest as it is. Returns how many they are, and the one value that later frames hold.
    ///
    /// Options that mask, stack or normalise frames are [`Extractor::extract_into`]'s to apply.
    pub fn extract_until_silence(
        &self,
        samples: &[f32],
        features: &mut [f32],
        rng: &Rng,
    ) -> Result<(usize, f32)> {
        let options = &self.options;
        let frames = self.computed_frames(samples.len());
        let features = &mut features[..frames * self.unstacked_dim()];
        if !dispatch!(self.level, simd => self.run(simd, samples, features, rng)) {
            return Err(Error::malformed("the samples hold NaN, infinity or values far outside [-1, 1]")
                .with_remedy("fix or remove the recording"));
        }
        let quietest = (options.log_floor as f32).ln();
        let silence = if options.rescales() {
            dispatch!(self.level, simd => rescale(simd, options, features, quietest))
        } else {
            quietest
        };
        Ok((frames, silence))
    }

    /// Copies `[frame][value]` to the start of each row of `[value][frame]`, and fills the rows up with `rest`.
    pub fn transpose(&self, frames: &[f32], rest: f32, rows: &mut [f32]) {
        dispatch!(self.level, simd => transpose_into(simd, frames, self.dim(), rest, rows));
    }

    /// Returns whether all energies were finite.
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, audio: &[f32], features: &mut [f32], rng: &Rng) -> bool {
        let (lanes, zero, dim) = (S::f32s::LEN, S::f32s::splat(simd, 0.0), self.unstacked_dim());
        let (reach, shift) = (self.spectrum.reach(), self.framing.shift);
        let mut buffer = self.spectrum.buffer(simd);
        // The filters follow a place for the energy; fbank's values are a slice of these.
        let bins = self.options.bins();
        let mut filters = vec![zero; 1 + bins.next_multiple_of(FILTERS_AT_ONCE).max(lanes)];
        let mut cepstra = vec![zero; self.cepstral.len().max(lanes)];
        let (mut edge, mut dithered, mut spill) = (Vec::new(), Vec::new(), Vec::new());
        let mut last;
        let mut nan_if_not_finite = zero;
        for (first, rows) in (0..).step_by(lanes).zip(features.chunks_mut(lanes * dim)) {
            let needed = (rows.len() / dim - 1) * shift + reach;
            let mut frames = (self.framing.samples(audio, first, needed, &mut edge), shift);
            if rows.len() < lanes * dim {
                // Lanes past the last frame hear silence.
                last = vec![0.0; (lanes - 1) * shift + reach];
                last[..needed].copy_from_slice(frames.0);
                frames.0 = &last;
            }
            if self.options.dither > 0.0 {
                dithered.clear();
                for lane in 0..lanes {
                    dithered.extend_from_slice(&frames.0[lane * shift..][..reach]);
                    let deviation = self.options.dither as f32 / self.options.sample_scale as f32;
                    framing::dither(
                        &mut dithered[lane * reach..],
                        deviation,
                        rng.fork((first + lane) as u64),
                    );
                }
                frames = (&dithered, reach);
            }
            // Fetching one frame further covers the cache line that the next frames end in.
            let needed_next = [self.framing.samples_after(audio, first + lanes, lanes), &*rows];
            let energy = self.spectrum.run(simd, frames, &mut buffer, &mut filters[1..], needed_next);
            // One bad sample spoils every bin of its frame, so a few filters speak for all.
            for &filter in filters[1..=bins].iter().rev().step_by(8) {
                nan_if_not_finite += filter * 0.0;
            }
            let values = &self.finish(simd, &mut filters, energy, &mut cepstra)[..dim.max(lanes)];

            if rows.len() == lanes * values.len() {
                store_rows::<S>(simd, values, rows);
            } else {
                spill.resize(lanes * values.len(), 0.0);
                store_rows::<S>(simd, values, &mut spill);
                for (row, spilt) in rows.chunks_exact_mut(dim).zip(spill.chunks_exact(values.len())) {
                    row.copy_from_slice(&spilt[..dim]);
                }
            }
        }
        nan_if_not_finite.reduce_sum() == 0.0
    }

    /// Turns filter energies, which start at `filters[1]`, into a frame's values.
    #[inline(always)]
    fn finish<'a, S: Simd>(
        &self,
        simd: S,
        filters: &'a mut [S::f32s],
        energy: S::f32s,
        cepstra: &'a mut [S::f32s],
    ) -> &'a [S::f32s] {
        let options = &self.options;
        let floor = options.log_floor as f32;
        if options.use_log_fbank {
            let added = if options.add_log_floor { floor } else { 0.0 };
            for filter in &mut filters[1..=options.bins()] {
                *filter = ln(simd, (*filter + added).max(floor));
            }
        }
        for (cepstrum, weights) in cepstra.iter_mut().zip(&self.cepstral) {
            *cepstrum = S::f32s::splat(simd, 0.0);
            for (filter, &weight) in filters[1..].iter().zip(weights) {
                *cepstrum = filter.mul_add(weight, *cepstrum);
            }
        }
        let values = if self.cepstral.is_empty() {
            &mut filters[usize::from(!options.has_energy())..]
        } else {
            cepstra
        };
        if options.has_energy() {
            values[0] = ln(simd, energy.max(f32::EPSILON.max(options.energy_floor as f32)));
        }
        if options.htk_compat && (options.has_energy() || !self.cepstral.is_empty()) {
            values[..self.unstacked_dim()].rotate_left(1);
        }
        values
    }
}

/// Writes lane `l` of `values` to row `l`. There must be at least as many values as lanes.
#[inline(always)]
fn store_rows<S: Simd>(simd: S, values: &[S::f32s], rows: &mut [f32]) {
    let mut square = [S::f32s::splat(simd, 0.0); MAX_LANES];
    for at in square_starts(values.len(), S::f32s::LEN) {
        let columns = &values[at..][..S::f32s::LEN];
        unrolled!(i < S::f32s::LEN => square[i] = columns[i]);
        store_columns::<S>(square, &mut rows[at..], values.len());
    }
}

/// The natural logarithm of positive, normal numbers, to within rounding.
#[inline(always)]
fn ln<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    const ROOT_HALF: u32 = std::f32::consts::FRAC_1_SQRT_2.to_bits();
    // x = 2^exponent * m with m near 1, and ln m = 2 atanh((m - 1) / (m + 1)).
    let bits = x.to_bits() - ROOT_HALF;
    let exponent: S::f32s = (bits.cast_signed() >> 23).to_float();
    let m = S::f32s::from_bits((bits & 0x7f_ffff) + ROOT_HALF);
    let s = (m - 1.0) / (m + 1.0);
    let squared = s * s;
    let series = S::f32s::splat(simd, 2.0 / 7.0).mul_add(squared, 2.0 / 5.0).mul_add(squared, 2.0 / 3.0);
    exponent.mul_add(LN_2, series.mul_add(squared, 2.0) * s)
}

/// Takes natural logs to the options' base, range and scale. Returns what the log of silence,
/// `quietest`, becomes.
#[inline(always)]
fn rescale<S: Simd>(simd: S, options: &FeatureOptions, features: &mut [f32], quietest: f32) -> f32 {
    let mut loudest = [S::f32s::splat(simd, quietest); 4];
    let chunks = features.chunks_exact(4 * S::f32s::LEN);
    let loudest_of_rest = chunks.remainder().iter().copied().fold(quietest, f32::max);
    for chunk in chunks {
        for (loudest, values) in loudest.iter_mut().zip(chunk.chunks_exact(S::f32s::LEN)) {
            *loudest = loudest.max(S::f32s::from_slice(simd, values));
        }
    }
    let loudest =
        loudest[0].max(loudest[1]).max(loudest[2].max(loudest[3])).reduce_max().max(loudest_of_rest);
    let to_base = if options.log10 { LOG10_E } else { 1.0 };
    let range = if options.dynamic_range > 0.0 { options.dynamic_range as f32 } else { f32::INFINITY };
    let floor = loudest * to_base - range;
    let (offset, factor) = (options.log_offset as f32, options.log_scale as f32);
    let scale =
        |value: f32| (if value * to_base > floor { value * to_base } else { floor } + offset) * factor;
    for value in features {
        *value = scale(*value);
    }
    scale(quietest)
}
