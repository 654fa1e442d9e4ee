//! Mean and variance normalisation of features.

/// A constant bin is left at zero, not blown up.
const VARIANCE_FLOOR: f64 = 1e-10;

/// Subtracts a mean from each bin and multiplies by an inverse standard deviation.
#[derive(Clone, Debug, PartialEq)]
pub struct Cmvn {
    means: Vec<f32>,
    scales: Vec<f32>,
}

impl Cmvn {
    /// From each bin's sum and sum of squares over `frames` frames.
    pub fn from_sums(sums: &[f64], squares: &[f64], frames: f64) -> Self {
        let bin = |(sum, square): (&f64, &f64)| {
            let mean = sum / frames;
            (mean as f32, (square / frames - mean * mean).max(VARIANCE_FLOOR).sqrt().recip() as f32)
        };
        let (means, scales) = sums.iter().zip(squares).map(bin).unzip();
        Self { means, scales }
    }

    /// The statistics of one utterance's `[frame][bin]`.
    pub fn of(features: &[f32], dim: usize) -> Self {
        let (sums, squares) = sums_and_squares(features, dim);
        Self::from_sums(&sums, &squares, (features.len() / dim).max(1) as f64)
    }

    /// As [`Cmvn::of`], by the sample variance, with one offset under its root and one outside.
    #[inline(always)]
    pub(crate) fn of_sample(features: &[f32], dim: usize, [under_root, outside]: [f64; 2]) -> Self {
        let (sums, squares) = sums_and_squares(features, dim);
        let frames = (features.len() / dim).max(1) as f64;
        let bin = |(sum, square): (&f64, &f64)| {
            let mean = sum / frames;
            let variance = (square - sum * mean).max(0.0) / (frames - 1.0).max(1.0);
            let deviation = (variance + under_root).sqrt() + outside;
            (mean as f32, deviation.max(VARIANCE_FLOOR.sqrt()).recip() as f32)
        };
        let (means, scales) = sums.iter().zip(&squares).map(bin).unzip();
        Self { means, scales }
    }

    /// The same means, leaving the variances as they are.
    #[must_use]
    pub fn means_only(mut self) -> Self {
        self.scales.fill(1.0);
        self
    }

    /// Bins per frame.
    pub fn dim(&self) -> usize {
        self.means.len()
    }

    /// Normalises `[frame][bin]`.
    #[inline(always)]
    pub fn apply(&self, features: &mut [f32]) {
        for frame in features.chunks_exact_mut(self.dim()) {
            for ((value, mean), scale) in frame.iter_mut().zip(&self.means).zip(&self.scales) {
                *value = (*value - mean) * scale;
            }
        }
    }
}

#[inline(always)]
fn sums_and_squares(features: &[f32], dim: usize) -> (Vec<f64>, Vec<f64>) {
    let (mut sums, mut squares) = (vec![0.0; dim], vec![0.0; dim]);
    for frame in features.chunks_exact(dim) {
        for ((sum, square), &value) in sums.iter_mut().zip(&mut squares).zip(frame) {
            *sum += f64::from(value);
            *square += f64::from(value) * f64::from(value);
        }
    }
    (sums, squares)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bins_end_with_zero_mean_and_unit_variance() {
        let mut features = [1.0, 5.0, 5.0, 5.0];
        Cmvn::of(&features, 2).apply(&mut features);
        assert_eq!(features, [-1.0, 0.0, 1.0, 0.0]);
    }
}
