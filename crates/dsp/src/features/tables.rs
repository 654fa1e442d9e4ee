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
        MelScale::Slaney => Ok(filters_in_hertz(options, fft_size, [low, high], SLANEY_SCALE)),
        MelScale::Htk => Ok(filters_in_hertz(options, fft_size, [low, high], HTK_SCALE)),
    }
}

/// From hertz to mels and back: linear below 1 kHz, and then 27 mels for each factor of 6.4.
const SLANEY_SCALE: [fn(f64) -> f64; 2] = [
    |hertz| {
        if hertz < 1000.0 { hertz * 3.0 / 200.0 } else { 15.0 + (hertz / 1000.0).ln() / (6.4f64.ln() / 27.0) }
    },
    |mel| if mel < 15.0 { mel * 200.0 / 3.0 } else { 1000.0 * ((mel - 15.0) * (6.4f64.ln() / 27.0)).exp() },
];

/// Likewise, up to a factor that even spacing does not depend on.
const HTK_SCALE: [fn(f64) -> f64; 2] = [|hertz| (hertz / 700.0).ln_1p(), |mel| 700.0 * mel.exp_m1()];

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

/// Triangles in hertz, whose corners are evenly spaced on the scale that `mel` and `hertz` convert.
fn filters_in_hertz(
    options: &FeatureOptions,
    fft_size: usize,
    [low, high]: [f32; 2],
    [mel, hertz]: [fn(f64) -> f64; 2],
) -> Vec<Vec<f32>> {
    let rate = f64::from(options.sample_rate);
    let (bottom, span) = (mel(low.into()), mel(high.into()) - mel(low.into()));
    let edges: Vec<f64> = (0..options.bins() + 2)
        .map(|i| hertz(bottom + span * i as f64 / (options.bins() + 1) as f64))
        .collect();
    let weight = |edges: &[f64], at: f64| {
        let (start, top) = (edges[0], edges[1]);
        let end = if options.symmetric_filters { 2.0 * top - start } else { edges[2] };
        let height = ((at - start) / (top - start)).min((end - at) / (end - top)).max(0.0);
        (if options.has_mel_norm() { height * 2.0 / (end - start) } else { height }) as f32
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
