//! The gain that brings a signal to a peak, or to a loudness as ITU-R BS.1770 defines it.
//!
//! The standard's weighting filter is recursive, so each sample waits for the one before it. It soon
//! forgets, though, so each SIMD lane filters its own tenth of a second after a short run-in.

use std::f64::consts::PI;

use fearless_simd::{Level, dispatch, prelude::*};
use voxmill_base::simd::{self, MAX_LANES, load_columns};
use voxmill_base::{Error, Result, unrolled};

use crate::augment::{SILENT_RMS, peak};
use crate::lanes::span;

/// The shelf must lie well below Nyquist.
const LOWEST_RATE: u32 = 4000;
/// The weighting's two sections, each as a frequency in hertz and a Q.
const SHELF: (f64, f64) = (1_681.974_450_955_533, 0.707_175_236_955_419_6);
const HIGH_PASS: (f64, f64) = (38.135_470_876_024_44, 0.500_327_037_323_877_3);
const SHELF_DB: f64 = 3.999_843_853_973_347;
/// Added to every sample, so that silence does not leave the filter with slow, subnormal numbers.
const BIAS: f32 = 1e-9;

/// Loudness is measured over blocks of [`STEPS_PER_BLOCK`] steps of this length.
const STEP_MS: u32 = 100;
const STEPS_PER_BLOCK: usize = 4;
/// Blocks below this loudness are silence.
const ABSOLUTE_GATE_LUFS: f64 = -70.0;
/// Blocks with less than this share of the mean energy are pauses.
const RELATIVE_GATE: f64 = 0.1;
/// The loudness of a weighted mean square of 1.
const FULL_SCALE_LUFS: f64 = -0.691;

/// The decibels that bring the largest sample to `peak_db`; 0 for silence.
pub fn gain_to_peak(samples: &[f32], peak_db: f64) -> f64 {
    let peak = f64::from(peak(samples));
    if peak > SILENT_RMS { peak_db - 20.0 * peak.log10() } else { 0.0 }
}

/// Measures signals of one rate. Keep one per thread.
pub struct LoudnessMeter {
    level: Level,
    sample_rate: u32,
    /// Samples in a step.
    step: usize,
    shelf: Section,
    high_pass: Section,
    /// For each sample that a lane reads, 1 if it is in the step. Half a step of run-in comes first.
    in_step: Vec<f32>,
    /// The samples of steps that reach past an end.
    edge: Vec<f32>,
    /// The weighted mean square of each step, summed over the channels.
    steps: Vec<f64>,
}

fn energy_of(lufs: f64) -> f64 {
    10f64.powf((lufs - FULL_SCALE_LUFS) / 10.0)
}

/// A second-order filter in state-variable form, which stays accurate in single precision however
/// low its frequency is.
#[derive(Clone, Copy)]
struct Section {
    /// The warped frequency.
    tangent: f32,
    feedback: f32,
    scale: f32,
    /// How much the output has of the high, the band and the low pass.
    mix: [f32; 3],
}

impl Section {
    fn new((hertz, q): (f64, f64), sample_rate: u32, mix: [f64; 3]) -> Self {
        let tangent = (PI * hertz / f64::from(sample_rate)).tan();
        let feedback = tangent + 1.0 / q;
        let scale = 1.0 / (1.0 + tangent * feedback);
        Self {
            tangent: tangent as f32,
            feedback: feedback as f32,
            scale: scale as f32,
            mix: mix.map(|share| share as f32),
        }
    }

    #[inline(always)]
    fn filter<S: Simd>(&self, sample: S::f32s, state: &mut [S::f32s; 2]) -> S::f32s {
        let high = state[0].mul_add(-self.feedback, sample - state[1]) * self.scale;
        let band = high.mul_add(self.tangent, state[0]);
        let low = band.mul_add(self.tangent, state[1]);
        *state = [high.mul_add(2.0 * self.tangent, state[0]), band.mul_add(2.0 * self.tangent, state[1])];
        high.mul_add(self.mix[0], band.mul_add(self.mix[1], low * self.mix[2]))
    }
}

impl LoudnessMeter {
    /// For signals at `sample_rate` hertz.
    pub fn new(sample_rate: u32) -> Result<Self> {
        if sample_rate < LOWEST_RATE {
            return Err(Error::usage(format!(
                "loudness needs a rate of at least {LOWEST_RATE} Hz, not {sample_rate}"
            )));
        }
        let step = ((u64::from(sample_rate) * u64::from(STEP_MS) + 500) / 1000) as usize;
        let mut in_step = vec![0.0; (step + step / 2).next_multiple_of(MAX_LANES)];
        in_step[step / 2..][..step].fill(1.0);
        let treble = 10f64.powf(SHELF_DB / 20.0);
        let middle = treble.powf(0.499_666_774_154_541_6) / SHELF.1;
        let mut high_pass = Section::new(HIGH_PASS, sample_rate, [0.0; 3]);
        // The standard leaves its numerator as 1, -2, 1, which is a gain a little over 1.
        high_pass.mix[0] = high_pass.scale.recip();
        Ok(Self {
            level: simd::level()?,
            sample_rate,
            step,
            shelf: Section::new(SHELF, sample_rate, [treble, middle, 1.0]),
            high_pass,
            in_step,
            edge: Vec::new(),
            steps: Vec::new(),
        })
    }

    /// The decibels that bring `channels`, which are of one length and weigh alike, to `lufs`; 0 for
    /// silence. A signal that is shorter than a block is one block.
    pub fn gain_to<'a>(&mut self, channels: impl Iterator<Item = &'a [f32]>, lufs: f64) -> f64 {
        let mut len = 0;
        self.steps.clear();
        for channel in channels {
            len = channel.len();
            let level = self.level;
            dispatch!(level, simd => self.add_channel(simd, channel));
        }
        let exact_steps = len as f64 / self.step as f64;
        if len < STEPS_PER_BLOCK * self.step {
            let mean = self.steps.iter().sum::<f64>() / exact_steps;
            self.steps.clear();
            self.steps.resize(STEPS_PER_BLOCK, mean);
        } else {
            // The last step counts if it is over half full. Ties fall as pyloudnorm's arithmetic has them.
            let seconds = len as f64 / f64::from(self.sample_rate);
            self.steps.truncate(STEPS_PER_BLOCK + ((seconds - 0.4) / 0.1).round_ties_even() as usize);
        }
        let (target, floor) = (energy_of(lufs), energy_of(ABSOLUTE_GATE_LUFS));
        let Some(energy) = self.gated_energy(floor) else { return 0.0 };
        // The gain moves blocks across the absolute gate, so they are gated again as they will be.
        let energy = self.gated_energy(floor * energy / target).unwrap_or(energy);
        10.0 * (target / energy).log10()
    }

    #[inline(always)]
    fn add_channel<S: Simd>(&mut self, simd: S, channel: &[f32]) {
        let (lanes, zero, step) = (S::f32s::LEN, S::f32s::splat(simd, 0.0), self.step);
        self.steps.resize(channel.len().div_ceil(step), 0.0);
        for (first, sums) in (0..).step_by(lanes).zip(self.steps.chunks_mut(lanes)) {
            let (start, len) =
                ((first * step) as isize - (step / 2) as isize, (lanes - 1) * step + self.in_step.len());
            let samples = span(channel, start, len, &mut self.edge, |_| 0.0);
            let (mut shelf, mut high_pass, mut energy) = ([zero; 2], [zero; 2], zero);
            for (at, in_step) in (0..).step_by(lanes).zip(self.in_step.chunks_exact(lanes)) {
                let columns = load_columns(simd, &samples[at..], step);
                unrolled!(i < S::f32s::LEN => {
                    let brightened = self.shelf.filter::<S>(columns[i] + BIAS, &mut shelf);
                    let weighted = self.high_pass.filter::<S>(brightened, &mut high_pass);
                    energy = (weighted * in_step[i]).mul_add(weighted, energy);
                });
            }
            for (lane, sum) in sums.iter_mut().enumerate() {
                *sum += f64::from(energy[lane]) / step as f64;
            }
        }
    }

    /// The mean energy of the blocks that are above `floor` and are not pauses, if there are any.
    fn gated_energy(&self, floor: f64) -> Option<f64> {
        let mean_above = |floor: f64| {
            let blocks = self
                .steps
                .windows(STEPS_PER_BLOCK)
                .map(|steps| steps.iter().sum::<f64>() / STEPS_PER_BLOCK as f64);
            let (sum, count) = blocks
                .filter(|&block| block > floor)
                .fold((0.0, 0.0), |(sum, count), block| (sum + block, count + 1.0));
            (count > 0.0).then(|| sum / count)
        };
        mean_above(floor.max(RELATIVE_GATE * mean_above(floor)?))
    }
}

#[cfg(test)]
mod tests {
    use ebur128::{EbuR128, Mode};

    use super::*;

    #[test]
    fn matches_ebur128_at_every_level() {
        for (rate, hertz) in [(8_000, 30.0), (22_050, 100.0), (48_000, 3000.0), (192_000, 50.0)] {
            // A swelling tone over an offset and some hiss, for 18 whole steps.
            let (hiss, turn) = (crate::noise(rate as usize * 18 / 10), 2.0 * PI * hertz / f64::from(rate));
            let tone = |at: usize| ((turn * at as f64).sin() * at as f64 / f64::from(rate) / 4.0) as f32;
            let samples: Vec<f32> =
                hiss.iter().enumerate().map(|(at, hiss)| 0.1 + 0.01 * hiss + tone(at)).collect();
            let mut theirs = EbuR128::new(1, rate, Mode::I).unwrap();
            theirs.add_frames_f32(&samples).unwrap();
            for (name, level) in simd::available() {
                let mut ours = LoudnessMeter { level, ..LoudnessMeter::new(rate).unwrap() };
                let lufs = -23.0 - ours.gain_to([&samples[..]].into_iter(), -23.0);
                assert!(
                    (lufs - theirs.loudness_global().unwrap()).abs() < 0.005,
                    "{rate} Hz, {name}: {lufs}"
                );
            }
        }
    }
}
