//! Resampling, speech features and augmentation: slices in, slices out.
//!
//! [`Extractor`] and [`Resampler`] put one frame or block in each SIMD lane, which turns the serial
//! steps of an FFT into plain vector code.
//!
//! ```
//! use voxmill_dsp::{Extractor, FeatureOptions, Quality, Resampler};
//!
//! let second_at_48k = vec![0.0; 48_000];
//! let samples = Resampler::new(48_000, 16_000, Quality::High)?.resample(&second_at_48k);
//! let fbank = Extractor::new(&FeatureOptions::default())?;
//! assert_eq!(fbank.extract(&samples)?.len(), 98 * 80);
//! # Ok::<(), voxmill_base::Error>(())
//! ```

pub mod augment;
mod cmvn;
mod features;
mod fft;
mod lanes;
mod levels;
mod loudness;
mod resample;
mod silence;

pub use cmvn::Cmvn;
pub use features::{
    Extractor, FeatureKind, FeatureOptions, MelScale, OptionChange, PadMode, Preset, WindowType,
};
pub use levels::Levels;
pub use loudness::{LoudnessMeter, gain_to_peak};
pub use resample::{Quality, Resampler};
pub use silence::without_silence;

/// Seeded white noise in `[-0.5, 0.5)`.
#[cfg(test)]
fn noise(len: usize) -> Vec<f32> {
    let mut rng = voxmill_base::random::Rng::new(&[len as u64]);
    (0..len).map(|_| rng.unit() as f32 - 0.5).collect()
}
