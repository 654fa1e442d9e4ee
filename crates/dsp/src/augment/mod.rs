//! Changes to waveforms and features that keep their length. The caller draws the parameters.

mod reverb;
mod spec_augment;

pub use reverb::Reverberator;
pub use spec_augment::SpecAugment;

/// The sum of `term` over `values`, in 16 interleaved parts so that it vectorises.
#[inline(always)]
fn sum_of(values: &[f32], term: impl Fn(f32) -> f32) -> f64 {
    let mut total = 0.0;
    // Short runs keep single precision accurate.
    for run in values.chunks(4096) {
        let (chunks, rest) = run.as_chunks::<16>();
        let mut parts = [0.0; 16];
        for chunk in chunks {
            parts.iter_mut().zip(chunk).for_each(|(part, &value)| *part += term(value));
        }
        total += parts.into_iter().chain(rest.iter().map(|&value| term(value))).map(f64::from).sum::<f64>();
    }
    total
}

fn energy(samples: &[f32]) -> f64 {
    sum_of(samples, |sample| sample * sample)
}

/// Makes `samples` louder by `decibels`. Nothing is clipped.
pub fn apply_gain(samples: &mut [f32], decibels: f64) {
    let factor = 10f64.powf(decibels / 20.0) as f32;
    samples.iter_mut().for_each(|sample| *sample *= factor);
}

/// Adds `noise`, repeated to the length of `samples`, at a signal-to-noise ratio in decibels.
/// Silent noise adds nothing.
pub fn add_noise(samples: &mut [f32], noise: &[f32], snr_db: f64) {
    let noise_energy: f64 =
        samples.chunks(noise.len().max(1)).map(|part| energy(&noise[..part.len().min(noise.len())])).sum();
    if noise_energy == 0.0 {
        return;
    }
    let factor = (energy(samples) / noise_energy / 10f64.powf(snr_db / 10.0)).sqrt() as f32;
    for part in samples.chunks_mut(noise.len()) {
        part.iter_mut().zip(noise).for_each(|(sample, noise)| *sample += factor * noise);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::noise;

    #[test]
    fn noise_is_added_at_the_ratio_asked_for() {
        let clean = noise(10_000);
        for noise_len in [777, 10_000, 20_000] {
            let mut noisy = clean.clone();
            add_noise(&mut noisy, &noise(noise_len + 1), 12.0);
            let added: Vec<f32> = noisy.iter().zip(&clean).map(|(noisy, clean)| noisy - clean).collect();
            assert!((10.0 * (energy(&clean) / energy(&added)).log10() - 12.0).abs() < 1e-3);
        }
    }
}
