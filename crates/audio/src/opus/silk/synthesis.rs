//! SILK's two filters, which turn pulses into speech (RFC 6716, section 4.2.7.9).

use fearless_simd::{i32x16, prelude::*};

use super::fixed::{clamp_to_16_bits, inverse, quotient, round, scale, shift_by};
use super::frame::Frame;
use super::lpc::Filter;
use super::{FRAME_LEN, ORDER, SUBFRAME_LEN};

/// The earlier samples that the pitch filter can reach, through the other filter.
const HISTORY: usize = 320;
/// By how many samples libopus delays SILK at 16 kHz, to line it up with CELT.
const DELAY: usize = 13;
const LANES: usize = 16;
/// The taps of the vocal tract's filter that are applied one sample at a time.
const NEAR_TAPS: usize = 3;

pub(super) struct Synthesis {
    /// 16-bit samples: the history, then the current frame.
    output: [i32; HISTORY + FRAME_LEN],
    /// In Q14 and before the gain: the last samples, then the current subframe's.
    tract: [i32; ORDER + SUBFRAME_LEN],
    /// In Q16.
    gain: i32,
}

impl Synthesis {
    pub fn new() -> Self {
        Self { output: [0; _], tract: [0; _], gain: 1 << 16 }
    }

    /// The first half of the frame has the filter `early`, if there is one, and the rest has `late`.
    #[inline(always)]
    pub fn run<S: Simd>(
        &mut self,
        simd: S,
        frame: &Frame,
        gains: &[i32; 4],
        (early, late): (Option<&Filter>, &Filter),
        out: &mut [f32],
    ) {
        // What the pitch filter has made, in Q15, at the same places as in `output`.
        let mut pitched = [0; HISTORY + FRAME_LEN];
        let mut excitation = excitation(frame, out.len());
        for (number, signal) in excitation[..out.len()].as_chunks_mut().0.iter_mut().enumerate() {
            let (start, gain) = (HISTORY + number * SUBFRAME_LEN, gains[number]);
            let filter = early.filter(|_| number < 2).unwrap_or(late);
            let change = if gain == self.gain { 1 << 16 } else { quotient(self.gain, gain) };
            self.gain = gain;
            self.tract[..ORDER].iter_mut().for_each(|sample| *sample = scale(change, *sample));
            if let Some(pitch) = &frame.pitch {
                let lag = pitch.lags[number];
                let reach = start - (lag + 2).next_multiple_of(LANES)..start;
                if number == 0 || number == 2 && early.is_some() {
                    let loss = inverse(gain, 47);
                    let loss = if number == 0 { scale(loss, pitch.scale) << 2 } else { loss };
                    whiten(simd, &self.output[reach.start - ORDER..], filter, loss, &mut pitched[reach]);
                } else {
                    pitched[reach].iter_mut().for_each(|sample| *sample = scale(change, *sample));
                }
                add_pitch(simd, &mut pitched[start - lag - 2..], lag, pitch.taps[number], signal);
            }
            shape(simd, signal, filter, &mut self.tract);
            for (output, &sample) in self.output[start..].iter_mut().zip(&self.tract[ORDER..]) {
                *output = clamp_to_16_bits(round(scale(sample, gain >> 6), 8));
            }
            self.tract.copy_within(SUBFRAME_LEN.., 0);
        }
        for (out, &sample) in out.iter_mut().zip(&self.output[HISTORY - DELAY..]) {
            *out = sample as f32 / 32768.0;
        }
        self.output.copy_within(out.len()..out.len() + HISTORY, 0);
    }
}

/// The pulses in Q14, each with an offset and a pseudo-random sign.
#[inline(always)]
fn excitation(frame: &Frame, len: usize) -> [i32; FRAME_LEN] {
    let offset = [[100, 240], [32, 100]][frame.kind / 4][frame.kind % 2];
    let (mut signal, mut seed) = ([0; FRAME_LEN], frame.seed);
    for (random, &pulse) in signal.iter_mut().zip(&frame.pulses[..len]) {
        *random = seed.wrapping_mul(196_314_165).wrapping_add(907_633_515);
        seed = random.wrapping_add(pulse.into());
    }
    for (sample, &pulse) in signal.iter_mut().zip(&frame.pulses) {
        let level = ((i32::from(pulse) << 10) - 80 * i32::from(pulse.signum()) + offset) << 4;
        *sample = if *sample < 0 { -level } else { level };
    }
    signal
}

#[inline(always)]
fn load<S: Simd>(simd: S, values: &[i32]) -> i32x16<S> {
    i32x16::from_slice(simd, &values[..LANES])
}

/// [`scale`] in each lane, where `small` fits 16 bits.
#[inline(always)]
fn scale_lanes<S: Simd>(large: i32x16<S>, small: i32x16<S>) -> i32x16<S> {
    (large >> 16) * small + (((large & 0xffff) * small) >> 16)
}

/// Undoes `filter` on `samples`, after their first [`ORDER`], and scales the result by `loss`.
#[inline(always)]
fn whiten<S: Simd>(simd: S, samples: &[i32], filter: &Filter, loss: i32, out: &mut [i32]) {
    for (vector, out) in out.chunks_exact_mut(LANES).enumerate() {
        let samples = &samples[vector * LANES..][..ORDER + LANES];
        let mut error = load(simd, &samples[ORDER..]) << 12;
        for (age, &tap) in filter.iter().enumerate() {
            error -= load(simd, &samples[ORDER - 1 - age..]) * tap;
        }
        let error = (((error >> 11) + 1) >> 1).max(i32::from(i16::MIN)).min(i32::from(i16::MAX));
        scale_lanes(i32x16::splat(simd, loss), error).store_slice(out);
    }
}

/// Adds to `signal` what came a pitch period before it. `pitched` starts `lag + 2` samples before it, and
/// receives it too. A lag is longer than a vector.
#[inline(always)]
fn add_pitch<S: Simd>(
    simd: S,
    pitched: &mut [i32],
    lag: usize,
    taps: [i8; 5],
    signal: &mut [i32; SUBFRAME_LEN],
) {
    for (vector, signal) in signal.chunks_exact_mut(LANES).enumerate() {
        let (pitched, mut echo) = (&mut pitched[vector * LANES..], i32x16::splat(simd, 2));
        for (age, tap) in taps.into_iter().enumerate() {
            echo += scale_lanes(load(simd, &pitched[4 - age..]), i32x16::splat(simd, i32::from(tap) << 7));
        }
        let sum = load(simd, signal) + (echo << 1);
        sum.store_slice(signal);
        (sum << 1).store_slice(&mut pitched[lag + 2..][..LANES]);
    }
}

/// Runs `signal` through the vocal tract's filter, into `tract` after its first [`ORDER`] samples.
///
/// Each sample waits for the one before it, so the nearest taps are scalar. For the rest, an older sample
/// adds its share to all the coming predictions at once, which are the lanes of one vector.
#[inline(always)]
fn shape<S: Simd>(
    simd: S,
    signal: &[i32; SUBFRAME_LEN],
    filter: &Filter,
    tract: &mut [i32; ORDER + SUBFRAME_LEN],
) {
    let mut far_taps = [0; LANES];
    far_taps[..ORDER - NEAR_TAPS].copy_from_slice(&filter[NEAR_TAPS..]);
    let (far_taps, zero) = (load(simd, &far_taps), i32x16::splat(simd, 0));
    let mut coming = zero;
    for &old in &tract[..ORDER - NEAR_TAPS - 1] {
        coming = (coming + scale_lanes(i32x16::splat(simd, old), far_taps)).slide::<1>(zero);
    }
    let mut near = [0; NEAR_TAPS];
    tract[ORDER - NEAR_TAPS..ORDER].iter().for_each(|&old| near = add_near(near, old, filter));
    for (number, &input) in signal.iter().enumerate() {
        coming += scale_lanes(i32x16::splat(simd, tract[number + ORDER - NEAR_TAPS - 1]), far_taps);
        let prediction = (coming + ORDER as i32 / 2)[0].wrapping_add(near[0]);
        coming = coming.slide::<1>(zero);
        let sample = match (prediction << 4).checked_add(input) {
            Some(sample) if prediction << 4 >> 4 == prediction => sample,
            _ => saturated(prediction, input),
        };
        (tract[ORDER + number], near) = (sample, add_near(near, sample, filter));
    }
}

/// Moves on by one `sample` what the nearest taps add to the coming predictions. As one sum for each
/// prediction, LLVM puts them in a vector, which makes the filter three times slower.
#[inline(always)]
fn add_near([_, next, last]: [i32; NEAR_TAPS], sample: i32, filter: &Filter) -> [i32; NEAR_TAPS] {
    let share = |age: usize| scale(sample, filter[age]);
    [next.wrapping_add(share(0)), last.wrapping_add(share(1)), share(2)]
}

#[cold]
#[inline(never)]
fn saturated(prediction: i32, input: i32) -> i32 {
    shift_by(prediction, 4).saturating_add(input)
}
