//! From a frame in each lane to its mel filter energies.

use fearless_simd::prelude::*;
use voxmill_base::simd::{MAX_LANES, load_columns, transpose};
use voxmill_base::unrolled;
use voxmill_base::{Ragged, Result};

use super::{FeatureOptions, tables};
use crate::fft::{Complex, Fft, Root, root, rotate};

#[derive(Clone, Debug)]
pub struct MelSpectrum {
    frame_len: usize,
    remove_mean: bool,
    preemphasis: f32,
    /// `Some(true)` measures energy before pre-emphasis and the window, `Some(false)` after.
    raw_energy: Option<bool>,
    /// What is added to each power before its root is taken; `None` to filter the powers.
    offset_under_root: Option<f32>,
    /// Includes the sample scale. Zeros pad it to whole vectors.
    window: Vec<f32>,
    /// Ones for the frame's samples, padded likewise.
    in_frame: Vec<f32>,
    /// Where each sample goes among the real and imaginary parts of the FFT's buffer.
    places: Vec<u32>,
    /// The parts that are zero padding.
    padding: Vec<u32>,
    fft: Fft,
    /// An even frame is transformed as half as many complex points; these undo that. Empty for an
    /// odd one.
    mirrors: Vec<Mirror>,
    /// `[filter][tap]`: the bins of a filter that the one before it does not reach.
    taps: Ragged<Tap>,
}

/// Bins `k` and `size - k` of the half-size transform.
#[derive(Clone, Copy, Debug)]
struct Mirror {
    slots: [u32; 2],
    twiddle: Root,
}

#[derive(Clone, Copy, Debug)]
struct Tap {
    slot: u32,
    /// In this filter and in the next.
    weights: [f32; 2],
}

impl MelSpectrum {
    pub fn new(options: &FeatureOptions) -> Result<Self> {
        let (frame_len, size) = (options.frame_len(), options.fft_size());
        let sample_scale = options.sample_scale as f32;
        let halved = size.is_multiple_of(2);
        let fft = Fft::new(if halved { size / 2 } else { size });
        let (inputs, outputs) = (fft.input_slots(), fft.output_slots());

        let parts = inputs.iter().flat_map(|slot| [2 * slot, 2 * slot + 1]);
        let (mut places, padding): (Vec<u32>, Vec<u32>) = if halved {
            (parts.clone().take(frame_len).collect(), parts.skip(frame_len).collect())
        } else {
            let (mut real, mut padding): (Vec<u32>, Vec<u32>) = parts.partition(|part| part % 2 == 0);
            padding.extend(real.drain(frame_len..));
            (real, padding)
        };
        let padded_len = frame_len.next_multiple_of(MAX_LANES);
        places.resize(padded_len, 2 * fft.slots() as u32 - 1);
        let mut window: Vec<f32> =
            tables::window(options, frame_len).iter().map(|w| w * sample_scale).collect();
        window.resize(padded_len, 0.0);

        let mirror = |k: usize| Mirror {
            slots: [outputs[k], outputs[(size / 2 - k) % (size / 2)]],
            twiddle: root(k, size),
        };
        // Unmirroring doubles the spectrum.
        let gain: f32 = if !halved {
            1.0
        } else if options.use_power {
            0.25
        } else {
            0.5
        };
        let filters = tables::mel_filters(options, size)?;
        let weight =
            |filter: usize, bin: usize| filters.get(filter).map_or(0.0, |weights| weights[bin] * gain);
        let taps = (0..filters.len()).map(|filter| {
            let own =
                move |&bin: &usize| weight(filter, bin) > 0.0 && weight(filter.wrapping_sub(1), bin) == 0.0;
            let tap = move |bin| Tap {
                slot: outputs[bin],
                weights: [weight(filter, bin), weight(filter + 1, bin)],
            };
            (0..filters[filter].len()).filter(own).map(tap)
        });
        Ok(Self {
            frame_len,
            remove_mean: options.remove_dc_offset,
            preemphasis: if options.preemphasize_signal {
                0.0
            } else {
                options.preemphasis_coefficient as f32
            },
            raw_energy: options.has_energy().then_some(options.raw_energy),
            offset_under_root: (!options.use_power).then(|| options.power_offset as f32 / (gain * gain)),
            window,
            in_frame: (0..padded_len).map(|i| if i < frame_len { sample_scale } else { 0.0 }).collect(),
            places,
            padding,
            mirrors: if halved { (0..=size / 4).map(mirror).collect() } else { Vec::new() },
            taps: taps.collect(),
            fft,
        })
    }

    /// How many samples [`MelSpectrum::run`] reads for each frame.
    pub fn reach(&self) -> usize {
        self.window.len()
    }

    pub fn buffer<S: Simd>(&self, simd: S) -> Vec<Complex<S>> {
        vec![[S::f32s::splat(simd, 0.0); 2]; self.fft.slots()]
    }

    /// Fills `filters` for the frames that start `stride` apart in `samples`, and returns their
    /// energies if the options ask for those.
    #[inline(always)]
    pub fn run<S: Simd>(
        &self,
        simd: S,
        samples: &[f32],
        stride: usize,
        buffer: &mut [Complex<S>],
        filters: &mut [S::f32s],
    ) -> S::f32s {
        let energy = self.load_frames(simd, samples, stride, buffer.as_flattened_mut());
        self.fft.run(simd, buffer);
        self.square::<S>(buffer);
        let zero = S::f32s::splat(simd, 0.0);
        let mut next = zero;
        for (filter, taps) in filters.iter_mut().zip(self.taps.rows()) {
            let mut sum = std::mem::replace(&mut next, zero);
            for tap in taps {
                let power = buffer[tap.slot as usize][0];
                (sum, next) = (power.mul_add(tap.weights[0], sum), power.mul_add(tap.weights[1], next));
            }
            *filter = sum;
        }
        energy
    }

    #[inline(always)]
    fn means<S: Simd>(&self, simd: S, samples: &[f32], stride: usize) -> S::f32s {
        let lanes = S::f32s::LEN;
        let mut sums = [S::f32s::splat(simd, 0.0); MAX_LANES];
        for (at, in_frame) in (0..).step_by(lanes).zip(self.in_frame.chunks_exact(lanes)) {
            let (in_frame, rows) = (S::f32s::from_slice(simd, in_frame), &samples[at..]);
            unrolled!(lane < S::f32s::LEN => {
                sums[lane] = S::f32s::from_slice(simd, &rows[lane * stride..][..lanes]).mul_add(in_frame, sums[lane])
            });
        }
        transpose(&mut sums);
        unrolled!(i < S::f32s::LEN - 1 => sums[0] += sums[(i + 1) % MAX_LANES]);
        sums[0] / (self.frame_len as f32 * self.in_frame[0])
    }

    #[inline(always)]
    fn load_frames<S: Simd>(
        &self,
        simd: S,
        samples: &[f32],
        stride: usize,
        parts: &mut [S::f32s],
    ) -> S::f32s {
        let (lanes, zero) = (S::f32s::LEN, S::f32s::splat(simd, 0.0));
        let mean = if self.remove_mean { self.means(simd, samples, stride) } else { zero };
        let (mut previous, mut energy) = (zero, zero);
        let tables = self.window.chunks_exact(lanes).zip(self.places.chunks_exact(lanes));
        for (at, (window, places)) in (0..).step_by(lanes).zip(tables) {
            let mut columns = load_columns(simd, &samples[at..], stride);
            unrolled!(i < S::f32s::LEN => columns[i] -= mean);
            if at == 0 {
                previous = columns[0];
            }
            if self.raw_energy == Some(true) {
                let in_frame = &self.in_frame[at..][..lanes];
                unrolled!(i < S::f32s::LEN => energy = (columns[i] * in_frame[i]).mul_add(columns[i] * in_frame[i], energy));
            }
            unrolled!(i < S::f32s::LEN => {
                parts[places[i] as usize] = previous.mul_add(-self.preemphasis, columns[i]) * window[i];
                previous = columns[i];
            });
        }
        for &place in &self.padding {
            parts[place as usize] = zero;
        }
        if self.raw_energy == Some(false) {
            for &place in &self.places[..self.frame_len] {
                energy = parts[place as usize].mul_add(parts[place as usize], energy);
            }
        }
        energy
    }

    /// Leaves the power (or magnitude) of each bin in the real part of its slot.
    #[inline(always)]
    fn square<S: Simd>(&self, buffer: &mut [Complex<S>]) {
        for &Mirror { slots: [low, high], twiddle } in &self.mirrors {
            let (a, b) = (buffer[low as usize], buffer[high as usize]);
            let even = [a[0] + b[0], a[1] - b[1]];
            let odd = rotate::<S>([a[1] + b[1], b[0] - a[0]], twiddle);
            // The low bin is written last: bin 0 shares its slot with Nyquist, which no filter uses.
            buffer[high as usize][0] = norm::<S>([even[0] - odd[0], even[1] - odd[1]]);
            buffer[low as usize][0] = norm::<S>([even[0] + odd[0], even[1] + odd[1]]);
        }
        if self.mirrors.is_empty() {
            for point in buffer.iter_mut() {
                point[0] = norm::<S>(*point);
            }
        }
        if let Some(offset) = self.offset_under_root {
            for point in buffer {
                point[0] = (point[0] + offset).sqrt();
            }
        }
    }
}

#[inline(always)]
fn norm<S: Simd>([re, im]: Complex<S>) -> S::f32s {
    re.mul_add(re, im * im)
}
