//! Changes to waveforms and features that keep their length. The caller draws the parameters.

mod reverb;
mod spec_augment;

pub use reverb::Reverberator;
pub use spec_augment::SpecAugment;

/// Noise below one step of 16-bit audio is a recording of nothing.
pub(crate) const SILENT_RMS: f64 = 1.0 / 32768.0;
/// The peaks of steady noise are within this many times its RMS, and are never held back.
const STEADY_CREST: f32 = 5.0;
/// Only clicks have peaks of this many times their RMS. Speech and music stay well below it.
const CLICK_CREST: f32 = 30.0;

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

pub(crate) fn energy(samples: &[f32]) -> f64 {
    sum_of(samples, |sample| sample * sample)
}

/// The largest magnitude. Magnitudes are ordered as their bits are, and comparing those vectorises.
pub(crate) fn peak(samples: &[f32]) -> f32 {
    f32::from_bits(samples.iter().fold(0, |peak, sample| peak.max(sample.abs().to_bits())))
}

/// Makes `samples` louder by `decibels`. Nothing is clipped.
pub fn apply_gain(samples: &mut [f32], decibels: f64) {
    let factor = 10f64.powf(decibels / 20.0) as f32;
    samples.iter_mut().for_each(|sample| *sample *= factor);
}

/// Gives `samples` zero mean and unit variance, as wav2vec2 expects. Silence stays silent.
pub fn normalize_waveform(samples: &mut [f32]) {
    const VARIANCE_OFFSET: f64 = 1e-7;
    let len = samples.len().max(1) as f64;
    let mean = (sum_of(samples, |sample| sample) / len) as f32;
    let variance = sum_of(samples, |sample| (sample - mean) * (sample - mean)) / len;
    let scale = (variance + VARIANCE_OFFSET).sqrt().recip() as f32;
    samples.iter_mut().for_each(|sample| *sample = (*sample - mean) * scale);
}

/// Adds `noise`, repeated to the length of `samples`, at a signal-to-noise ratio in decibels.
///
/// Noise that is all but silent adds nothing. Noise whose energy lies in a few clicks is added more
/// quietly than asked, where those would go past both full scale and the signal's own peak.
pub fn add_noise(samples: &mut [f32], noise: &[f32], snr_db: f64) {
    let (len, noise) = (samples.len() as f64, &noise[..noise.len().min(samples.len())]);
    let noise_energy: f64 =
        samples.chunks(noise.len().max(1)).map(|part| energy(&noise[..part.len().min(noise.len())])).sum();
    if noise_energy <= len * SILENT_RMS * SILENT_RMS {
        return;
    }
    let factor = (energy(samples) / noise_energy / 10f64.powf(snr_db / 10.0)).sqrt() as f32;
    let (signal_peak, wanted_rms) = (peak(samples), factor * (noise_energy / len).sqrt() as f32);
    let highest = (1.0 - signal_peak).max(signal_peak).max(STEADY_CREST * wanted_rms);
    let noise_peak = peak(noise);
    let is_clicks = factor * noise_peak > CLICK_CREST * wanted_rms;
    let factor = if is_clicks { factor.min(highest / noise_peak) } else { factor };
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
