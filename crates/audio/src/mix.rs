//! Keeps speech from cancelling when channels are mixed to mono.
//!
//! A miswired lead or a balanced line records one signal with opposite signs on two channels, and
//! their mean is nearly silent. Channels *cancel* when their sum has less than half the power that
//! unrelated channels would give: for two of equal level, a correlation below -0.5. They are then
//! mixed with the inverted ones turned back. Constant offsets count for nothing.

/// Of the channels' total power, the share that their sum must keep.
const MIN_KEPT: f64 = 0.5;

/// The sum of `value` over `samples`, in a form that vectorises.
fn total(samples: &[f32], value: impl Fn(f32) -> f32) -> f64 {
    let block = |block: &[f32]| {
        let (rows, rest) = block.as_chunks::<16>();
        let mut lanes = [0.0; 16];
        for row in rows {
            lanes.iter_mut().zip(row).for_each(|(lane, &sample)| *lane += value(sample));
        }
        f64::from(lanes.into_iter().chain(rest.iter().map(|&sample| value(sample))).sum::<f32>())
    };
    samples.chunks(4096).map(block).sum()
}

/// The sum of squares.
pub fn energy(samples: &[f32]) -> f64 {
    total(samples, |sample| sample * sample)
}

/// Whether `channels` whose [`energy`] adds up to `energy_in` may have cancelled in their `mean`.
/// Channels that differ only in their offsets pass this quick test too.
pub(crate) fn may_have_cancelled(mean: &[f32], energy_in: f64, channels: u16) -> bool {
    let channels = f64::from(channels);
    let offset_energy = total(mean, |sample| sample).powi(2) / mean.len() as f64;
    let sum_energy = channels * channels * (energy(mean) - offset_energy);
    sum_energy < MIN_KEPT * (energy_in - channels * offset_energy)
}

/// The mean of `samples`, `[sample][channel]`, with any inverted channels turned back.
pub fn mix_to_mono(samples: &[f32], channels: usize) -> impl Iterator<Item = f32> {
    let weights =
        weights_if_cancelled(samples, channels).unwrap_or_else(|| vec![1.0 / channels as f32; channels]);
    samples
        .chunks_exact(channels)
        .map(move |row| row.iter().zip(&weights).map(|(sample, weight)| sample * weight).sum())
}

/// If the channels of `samples`, `[sample][channel]`, cancel: the weights of a mix that keeps them.
pub(crate) fn weights_if_cancelled(samples: &[f32], channels: usize) -> Option<Vec<f32>> {
    let rows = || samples.chunks_exact(channels);
    let mean = |value: &dyn Fn(&[f32]) -> f64| rows().map(value).sum::<f64>() / rows().len() as f64;
    let offsets: Vec<f64> = (0..channels).map(|channel| mean(&|row| row[channel].into())).collect();
    let centred = |row: &[f32], channel: usize| f64::from(row[channel]) - offsets[channel];
    let covariance = |a: usize, b: usize| mean(&|row| centred(row, a) * centred(row, b));
    let powers: Vec<f64> = (0..channels).map(|channel| covariance(channel, channel)).collect();
    let total_power: f64 = powers.iter().sum();
    let sum_power = mean(&|row| (0..channels).map(|channel| centred(row, channel)).sum::<f64>().powi(2));
    if sum_power >= MIN_KEPT * total_power {
        return None;
    }
    // The first channel that is not faint keeps its sign, so that all segments of a file agree.
    let reference = powers.iter().position(|power| 16.0 * channels as f64 * power >= total_power)?;
    let weight = |channel| covariance(reference, channel).signum() as f32 / channels as f32;
    Some((0..channels).map(weight).collect())
}
