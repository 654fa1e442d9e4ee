use std::f64::consts::TAU;

use super::*;
use crate::noise;

/// Kaldi's fbank of one snipped frame, by the book and in double precision.
fn slow_fbank(options: &FeatureOptions, frame: &[f32]) -> Vec<f64> {
    let size = options.fft_size();
    let mean = frame.iter().map(|&x| f64::from(x)).sum::<f64>() / frame.len() as f64;
    let centred = |i: usize| (f64::from(frame[i]) - mean) * 32768.0;
    let window = tables::window(options, frame.len());
    let shaped = |i: usize| (centred(i) - 0.97 * centred(i.saturating_sub(1))) * f64::from(window[i]);
    let power = |bin: usize| {
        let part = |wave: fn(f64) -> f64| -> f64 {
            (0..frame.len()).map(|i| shaped(i) * wave(TAU * (i * bin) as f64 / size as f64)).sum()
        };
        part(f64::cos).powi(2) + part(f64::sin).powi(2)
    };
    let powers: Vec<f64> = (0..size / 2).map(power).collect();
    let filter =
        |weights: &Vec<f32>| weights.iter().zip(&powers).map(|(&w, p)| f64::from(w) * p).sum::<f64>();
    let filters = tables::mel_filters(options, size).unwrap();
    filters.iter().map(|weights| filter(weights).max(f32::EPSILON.into()).ln()).collect()
}

fn at_every_level(options: &FeatureOptions) -> Vec<Extractor> {
    let extractor = Extractor::new(options).unwrap();
    simd::available().into_iter().map(|(_, level)| Extractor { level, ..extractor.clone() }).collect()
}

#[test]
fn fbank_matches_the_definition() {
    for (sample_rate, bins, n_fft) in [(16_000, 80, 512), (8_000, 3, 200), (22_050, 41, 551), (8_000, 9, 315)]
    {
        let options = FeatureOptions {
            sample_rate,
            num_mel_bins: Some(bins),
            n_fft: Some(n_fft),
            window_type: WindowType::Hamming,
            ..Default::default()
        };
        let Framing { len, shift, .. } = Framing::new(&options);
        let samples = noise(len + 18 * shift);
        let want: Vec<f64> =
            samples.windows(len).step_by(shift).flat_map(|f| slow_fbank(&options, f)).collect();
        for extractor in at_every_level(&options) {
            let got = extractor.extract(&samples).unwrap();
            assert_eq!(got.len(), want.len());
            assert!(got.iter().zip(&want).all(|(&got, want)| (f64::from(got) - want).abs() < 5e-4));
        }
    }
}

#[test]
fn energy_matches_the_definition_beside_a_large_mean() {
    // Hops that share transposes and one that cannot, a short last vector, and rows with gaps.
    for (len, hop, raw_energy) in [(400, 160, true), (401, 16, true), (90, 77, true), (1000, 256, false)] {
        let sizes = FeatureOptions { win_length: Some(len), hop_length: Some(hop), ..Default::default() };
        let options = FeatureOptions { use_energy: Some(true), raw_energy, ..sizes };
        let samples: Vec<f32> = noise(len + 20 * hop).iter().map(|x| 0.5 + x / 100.0).collect();
        let window = tables::window(&options, len);
        let energy = |frame: &[f32]| {
            let mean = frame.iter().map(|&x| f64::from(x)).sum::<f64>() / len as f64;
            let centred = |i: usize| (f64::from(frame[i]) - mean) * 32768.0;
            let shaped = |i: usize| (centred(i) - 0.97 * centred(i.saturating_sub(1))) * f64::from(window[i]);
            (0..len).map(|i| if raw_energy { centred(i) } else { shaped(i) }.powi(2)).sum::<f64>().ln()
        };
        for extractor in at_every_level(&options) {
            let got = extractor.extract(&samples).unwrap();
            for (values, frame) in got.chunks(81).zip(samples.windows(len).step_by(hop)) {
                let error = (f64::from(values[0]) - energy(frame)).abs();
                assert!(error < 5e-4, "{len} samples every {hop}: off by {error}");
            }
        }
    }
}

#[test]
fn a_frame_does_not_depend_on_how_many_follow() {
    let samples = noise(6000);
    for extractor in at_every_level(&FeatureOptions { dither: 1.0, ..Default::default() }) {
        let all = extractor.extract(&samples).unwrap();
        for len in (0..6000usize).filter(|len| matches!(len % 160, 79..=81)) {
            let frames = if len < 400 { 0 } else { (len - 240) / 160 };
            assert_eq!(extractor.extract(&samples[..len]).unwrap(), all[..frames * 80], "{len} samples");
        }
    }
}

#[test]
fn audio_shorter_than_a_window_is_reflected() {
    for preset in [Preset::Lhotse, Preset::Whisper] {
        let extractor = Extractor::new(&preset.options()).unwrap();
        for len in [0, 1, 79, 80, 81, 399] {
            let features = extractor.extract(&noise(len)).unwrap();
            let frames = if preset == Preset::Whisper { 3000 } else { (len + 80) / 160 };
            assert!(features.len() == frames * 80 && features.iter().all(|value| value.is_finite()));
        }
    }
}

#[test]
fn a_name_stands_for_a_kind_or_a_preset() {
    assert_eq!(FeatureOptions::named("fbank"), Some(FeatureOptions::default()));
    assert_eq!(FeatureOptions::named("mfcc").unwrap().kind, FeatureKind::Mfcc);
    assert_eq!(FeatureOptions::named("whisper"), Some(Preset::Whisper.options()));
    assert_eq!(FeatureOptions::named("waveform"), None);
}

#[test]
fn samples_that_are_not_finite_are_refused() {
    for (bad, extractor) in
        [f32::NAN, f32::INFINITY, 1e30].into_iter().zip(at_every_level(&Default::default()))
    {
        let mut samples = noise(4000);
        samples[2345] = bad;
        assert!(extractor.extract(&samples).is_err());
    }
}

#[test]
fn dither_has_the_deviation_asked_for() {
    let mut frame = vec![0.0; 100_000];
    framing::dither(&mut frame, 2.0, Rng::new(&[1]));
    let variance = frame.iter().map(|&x| f64::from(x * x)).sum::<f64>() / 1e5;
    assert!((variance - 4.0).abs() < 0.1, "{variance}");
}
