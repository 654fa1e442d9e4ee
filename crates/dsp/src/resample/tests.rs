use std::f64::consts::TAU;

use super::*;

const RATES: [(u32, u32); 9] = [
    (48_000, 16_000),
    (44_100, 16_000),
    (22_050, 16_000),
    (11_025, 16_000),
    (8_000, 16_000),
    (16_000, 44_100),
    (14_400, 16_000),
    (17_600, 16_000),
    (15_520, 16_000),
];

/// The largest difference, away from the ends, between a resampled tone and `gain` times that tone.
fn tone_error(from: u32, to: u32, hertz: f64, gain: f64) -> f64 {
    let tone = |rate: u32, i: usize| (TAU * hertz * i as f64 / f64::from(rate) + 1.0).sin();
    let input: Vec<f32> = (0..from as usize).map(|i| tone(from, i) as f32).collect();
    let output = Resampler::new(from, to, Quality::High).unwrap().resample(&input);
    (1000..output.len() - 1000).map(|i| (f64::from(output[i]) - gain * tone(to, i)).abs()).fold(0.0, f64::max)
}

#[test]
fn high_quality_is_flat_undelayed_and_free_of_aliases() {
    for (from, to) in RATES {
        let nyquist = f64::from(from.min(to)) / 2.0;
        for (share, bound) in [(0.01, 2e-6), (0.5, 2e-6), (0.88, 2e-6), (0.9, 1e-3)] {
            let error = tone_error(from, to, share * nyquist, 1.0);
            assert!(error < bound, "{from} to {to} at {share}: {error}");
        }
        for share in
            [1.0, 1.003, 1.0625, 1.3].into_iter().filter(|share| share * nyquist < f64::from(from) / 2.0)
        {
            let alias = tone_error(from, to, share * nyquist, 0.0);
            assert!(alias < 1e-6, "{from} to {to} at {share}: {alias}");
        }
    }
}

#[test]
fn every_method_and_level_matches_plain_convolution() {
    for ((from, to), quality) in RATES.into_iter().flat_map(|r| [(r, Quality::High), (r, Quality::Fast)]) {
        let resampler = Resampler::new(from, to, quality).unwrap();
        let step = f64::from(from.min(to)) / f64::from(from);
        for len in [0, 1, 17, 40_003] {
            let input = crate::noise(len);
            let want = |i: usize| -> f64 {
                let time = i as f64 * f64::from(from) / f64::from(to);
                let near = input.iter().enumerate().skip((time as usize).saturating_sub(300)).take(600);
                near.map(|(j, &x)| f64::from(x) * step * kernel::impulse(quality, (j as f64 - time) * step))
                    .sum()
            };
            let output_len = (len * to as usize).div_ceil(from as usize);
            let ends = (0..output_len.min(20)).flat_map(|i| [i, output_len - 1 - i]);
            let wanted: Vec<_> = ends.chain((0..output_len).step_by(997)).map(|i| (i, want(i))).collect();
            for (name, level) in simd::available() {
                let output = Resampler { level, ..resampler.clone() }.resample(&input);
                assert_eq!(output.len(), output_len);
                for &(i, want) in &wanted {
                    assert!(
                        (f64::from(output[i]) - want).abs() < 2e-6,
                        "{from} to {to}, {quality:?}, {name}, at {i}"
                    );
                }
            }
        }
    }
}

#[test]
fn impossible_rates_are_refused() {
    for (from, to) in [(0, 16_000), (16_000, 1), (767_999, 16_000)] {
        assert!(Resampler::new(from, to, Quality::High).is_err());
    }
}
