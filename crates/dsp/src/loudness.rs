//! The gain that brings a signal to a peak, or to a loudness as ITU-R BS.1770 defines it.

use ebur128::{EbuR128, Mode};
use voxmill_base::{Error, Result};

use crate::augment::{SILENT_RMS, peak};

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
    /// The weighting filter. Blocks are gated here instead, so that short signals have one too.
    filter: EbuR128,
    /// One step of silence.
    silence: Vec<f32>,
    /// The weighted mean square of each step, summed over the channels.
    steps: Vec<f64>,
}

fn energy_of(lufs: f64) -> f64 {
    10f64.powf((lufs - FULL_SCALE_LUFS) / 10.0)
}

fn unmeasurable(cause: ebur128::Error) -> Error {
    Error::unsupported(format!("loudness cannot be measured: {cause}"))
}

impl LoudnessMeter {
    /// For signals at `sample_rate` hertz.
    pub fn new(sample_rate: u32) -> Result<Self> {
        let filter = EbuR128::new(1, sample_rate, Mode::M).map_err(unmeasurable)?;
        let step = (u64::from(sample_rate) * u64::from(STEP_MS) + 500) / 1000;
        Ok(Self { filter, silence: vec![0.0; step as usize], steps: Vec::new() })
    }

    /// The decibels that bring `channels`, which are of one length and weigh alike, to `lufs`; 0 for
    /// silence. A signal that is shorter than a block is one block.
    pub fn gain_to<'a>(&mut self, channels: impl Iterator<Item = &'a [f32]>, lufs: f64) -> Result<f64> {
        let mut len = 0;
        self.steps.clear();
        for channel in channels {
            len = channel.len();
            self.add_channel(channel).map_err(unmeasurable)?;
        }
        let exact_steps = len as f64 / self.silence.len() as f64;
        if len < STEPS_PER_BLOCK * self.silence.len() {
            let mean = self.steps.iter().sum::<f64>() / exact_steps;
            self.steps.clear();
            self.steps.resize(STEPS_PER_BLOCK, mean);
        } else {
            // The last step counts if it is over half full. Ties fall as pyloudnorm's arithmetic has them.
            let seconds = len as f64 / f64::from(self.filter.rate());
            self.steps.truncate(STEPS_PER_BLOCK + ((seconds - 0.4) / 0.1).round_ties_even() as usize);
        }
        let (target, floor) = (energy_of(lufs), energy_of(ABSOLUTE_GATE_LUFS));
        let Some(energy) = self.gated_energy(floor) else { return Ok(0.0) };
        // The gain moves blocks across the absolute gate, so they are gated again as they will be.
        let energy = self.gated_energy(floor * energy / target).unwrap_or(energy);
        Ok(10.0 * (target / energy).log10())
    }

    fn add_channel(&mut self, channel: &[f32]) -> Result<(), ebur128::Error> {
        self.filter.reset();
        self.steps.resize(channel.len().div_ceil(self.silence.len()), 0.0);
        for (sum, step) in self.steps.iter_mut().zip(channel.chunks(self.silence.len())) {
            self.filter.add_frames_f32(step)?;
            self.filter.add_frames_f32(&self.silence[step.len()..])?;
            *sum += energy_of(self.filter.loudness_window(STEP_MS)?);
        }
        Ok(())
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
