//! Convolution with a room's impulse response.

use realfft::RealFftPlanner;

use super::{apply_gain, energy};

/// Holds FFT plans; keep one per thread.
#[derive(Default)]
pub struct Reverberator {
    planner: RealFftPlanner<f32>,
}

impl Reverberator {
    /// Convolves in place. The response's strongest tap counts as no delay, so labels stay aligned,
    /// and the result has the energy of the input.
    pub fn apply(&mut self, samples: &mut [f32], response: &[f32]) {
        let Some(peak) =
            (0..response.len()).rev().max_by(|&a, &b| response[a].abs().total_cmp(&response[b].abs()))
        else {
            return;
        };
        let size = (3 * response.len()).max(1024).min(samples.len() + response.len()).next_power_of_two();
        let (forward, inverse) = (self.planner.plan_fft_forward(size), self.planner.plan_fft_inverse(size));
        let (mut block, mut spectrum) = (forward.make_input_vec(), forward.make_output_vec());
        let mut filter = spectrum.clone();
        block[..response.len()].copy_from_slice(response);
        forward.process(&mut block, &mut filter).expect("the plan made the buffers");

        let hop = size - response.len() + 1;
        let mut wet = vec![0.0; samples.len() + size];
        for (start, dry) in (0..).step_by(hop).zip(samples.chunks(hop)) {
            block[..dry.len()].copy_from_slice(dry);
            block[dry.len()..].fill(0.0);
            forward.process(&mut block, &mut spectrum).expect("the plan made the buffers");
            spectrum.iter_mut().zip(&filter).for_each(|(bin, gain)| *bin *= gain);
            // It objects only to imaginary parts at the ends, and gives its result all the same.
            let _ = inverse.process(&mut spectrum, &mut block);
            wet[start..].iter_mut().zip(&block).for_each(|(sum, part)| *sum += part / size as f32);
        }
        let wet = &wet[peak..][..samples.len()];
        let (before, after) = (energy(samples), energy(wet));
        if after > 0.0 {
            samples.copy_from_slice(wet);
            apply_gain(samples, 10.0 * (before / after).log10());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_direct_convolution_about_the_peak() {
        let dry = crate::noise(5000);
        let mut response = vec![0.0; 300];
        (response[2], response[40], response[299]) = (0.1, -1.0, 0.5);
        let at = |i: isize| dry.get(i as usize).copied().unwrap_or(0.0);
        let want: Vec<f32> = (0..5000).map(|i| 0.1 * at(i + 38) - at(i) + 0.5 * at(i - 259)).collect();
        let scale = (energy(&dry) / energy(&want)).sqrt() as f32;
        let mut wet = dry.clone();
        Reverberator::default().apply(&mut wet, &response);
        assert!(wet.iter().zip(&want).all(|(got, want)| (got - want * scale).abs() < 1e-5));
    }
}
