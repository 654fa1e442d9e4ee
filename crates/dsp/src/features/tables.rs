//! Windows, mel filters and the cosine transform, as plain tables.

use std::f64::consts::{PI, TAU};

use voxmill_base::{Error, Result};

use super::{FeatureOptions, MelScale, WindowType};

pub fn window(options: &FeatureOptions, len: usize) -> Vec<f32> {
    let period = if options.periodic_window { len } else { len - 1 };
    let weight = |i: usize| {
        let angle = TAU * i as f64 / period as f64;
        match options.window_type {
            WindowType::Povey => (0.5 - 0.5 * angle.cos()).powf(0.85),
            WindowType::Hanning => 0.5 - 0.5 * angle.cos(),
            WindowType::Hamming => 0.54 - 0.46 * angle.cos(),
            WindowType::Sine => (0.5 * angle).sin(),
            WindowType::Blackman => {
                options.blackman_coeff - 0.5 * angle.cos()
                    + (0.5 - options.blackman_coeff) * (2.0 * angle).cos()
            }
            WindowType::Rectangular => 1.0,
        }
    };
    (0..len).map(|i| weight(i) as f32).collect()
}

/// `[filter][FFT bin]`, for the bins below Nyquist. A bin is in at most two filters, which are
/// neighbours.
pub fn mel_filters(options: &FeatureOptions, fft_size: usize) -> Result<Vec<Vec<f32>>> {
    let nyquist = options.sample_rate as f32 / 2.0;
    let (low, high) = (options.low_freq as f32, options.high_freq as f32);
    let high = if high > 0.0 { high } else { nyquist + high };
    if !(0.0 <= low && low < high && high <= nyquist) {
        return Err(Error::usage(format!("the mel filters cannot span {low} to {high} Hz"))
            .with_remedy(format!("keep low_freq below high_freq, and both between 0 and {nyquist}")));
    }
    match options.mel_scale {
        MelScale::Kaldi => kaldi_filters(options, fft_size, low, high),
        MelScale::Slaney => Ok(slaney_filters(options, fft_size, low.into(), high.into())),
    }
}

/// In single precision, like Kaldi: exact weights would differ from its by more than rounding.
fn kaldi_filters(options: &FeatureOptions, fft_size: usize, low: f32, high: f32) -> Result<Vec<Vec<f32>>> {
    let mel = |hertz: f32| 1127.0 * (1.0 + hertz / 700.0).ln();
    let step = (mel(high) - mel(low)) / (options.bins() + 1) as f32;
    let mut edges: Vec<f32> = (0..options.bins() + 2).map(|i| mel(low) + i as f32 * step).collect();
    if options.vtln_warp != 1.0 {
        let warp = vtln_warp(options, low, high, options.sample_rate as f32 / 2.0)?;
        edges.iter_mut().for_each(|edge| *edge = mel(warp(700.0 * ((*edge / 1127.0).exp() - 1.0))));
    }
    let bin_width = options.sample_rate as f32 / fft_size as f32;
    let mels: Vec<f32> = (0..fft_size / 2).map(|bin| mel(bin_width * bin as f32)).collect();
    let triangle = |edges: &[f32], at: f32| {
        ((at - edges[0]) / (edges[1] - edges[0])).min((edges[2] - at) / (edges[2] - edges[1])).max(0.0)
    };
    Ok(edges.windows(3).map(|edges| mels.iter().map(|&at| triangle(edges, at)).collect()).collect())
}

/// Divides frequencies by the factor between two knees, and joins the knees to the fixed ends.
fn vtln_warp(options: &FeatureOptions, low: f32, high: f32, nyquist: f32) -> Result<impl Fn(f32) -> f32> {
    let factor = options.vtln_warp as f32;
    let upper = options.vtln_high as f32 + if options.vtln_high < 0.0 { nyquist } else { 0.0 };
    let (lower, upper) = (options.vtln_low as f32 * factor.max(1.0), upper * factor.min(1.0));
    if !(factor > 0.0 && low < options.vtln_low as f32 && lower < upper && upper.max(upper / factor) < high) {
        return Err(options
            .breaks("vtln_warp must be positive, with vtln_low and vtln_high inside the filters' span"));
    }
    Ok(move |hertz: f32| {
        if hertz < lower {
            low + (lower / factor - low) / (lower - low) * (hertz - low)
        } else if hertz < upper {
            hertz / factor
        } else {
            high + (high - upper / factor) / (high - upper) * (hertz - high)
        }
    })
}

/// Triangles of equal area in hertz, on a scale that is linear below 1 kHz and logarithmic above.
fn slaney_filters(options: &FeatureOptions, fft_size: usize, low: f64, high: f64) -> Vec<Vec<f32>> {
    let (rate, log_step) = (f64::from(options.sample_rate), 6.4f64.ln() / 27.0);
    let mel = |hertz: f64| {
        if hertz < 1000.0 { hertz * 3.0 / 200.0 } else { 15.0 + (hertz / 1000.0).ln() / log_step }
    };
    let (bottom, span) = (mel(low), mel(high) - mel(low));
    let hertz =
        |mel: f64| if mel < 15.0 { mel * 200.0 / 3.0 } else { 1000.0 * ((mel - 15.0) * log_step).exp() };
    let edges: Vec<f64> = (0..options.bins() + 2)
        .map(|i| hertz(bottom + span * i as f64 / (options.bins() + 1) as f64))
        .collect();
    let weight = |edges: &[f64], at: f64| {
        let height = ((at - edges[0]) / (edges[1] - edges[0])).min((edges[2] - at) / (edges[2] - edges[1]));
        (height.max(0.0) * 2.0 / (edges[2] - edges[0])) as f32
    };
    let filter = |edges| {
        (0..fft_size.div_ceil(2)).map(|bin| weight(edges, rate * bin as f64 / fft_size as f64)).collect()
    };
    edges.windows(3).map(filter).collect()
}

/// `[cepstrum][filter]`: the orthonormal DCT-II, with the lifter folded in.
pub fn cepstral_transform(options: &FeatureOptions) -> Vec<Vec<f32>> {
    let (bins, lifter) = (options.bins() as f64, options.cepstral_lifter);
    let row = |cepstrum: usize| {
        let k = cepstrum as f64;
        let lift = if lifter == 0.0 { 1.0 } else { 1.0 + 0.5 * lifter * (PI * k / lifter).sin() };
        // HTK leaves C0 unnormalised.
        let norm = if cepstrum == 0 && !options.htk_compat { 1.0 / bins } else { 2.0 / bins };
        (0..options.bins())
            .map(|n| (lift * norm.sqrt() * (PI / bins * (n as f64 + 0.5) * k).cos()) as f32)
            .collect()
    };
    (0..options.num_ceps).map(row).collect()
}
