//! The spread of one quantity.

use schemars::JsonSchema;
use serde::Serialize;

/// About how many bins a histogram has.
const BINS: f64 = 40.0;

/// Summary figures and a histogram.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Distribution {
    /// The least.
    pub min: f64,
    /// The 5th percentile, by nearest rank.
    pub p5: f64,
    /// The 50th.
    pub median: f64,
    /// The 95th.
    pub p95: f64,
    /// The 99th.
    pub p99: f64,
    /// The greatest.
    pub max: f64,
    /// The mean.
    pub mean: f64,
    /// Bin `i` starts at `i * bin_width`.
    pub bin_width: f64,
    /// The count in each bin. The last also takes outliers beyond it.
    pub bins: Vec<usize>,
}

impl Distribution {
    /// `None` without values. Bins are at least `resolution` wide.
    pub(super) fn of(mut values: Vec<f32>, resolution: f64) -> Option<Self> {
        let last = values.len().checked_sub(1)?;
        let mean = values.iter().map(|value| f64::from(*value)).sum::<f64>() / values.len() as f64;
        // Each selection leaves the smaller values in front, where the next one looks.
        let mut end = values.len();
        let [max, p99, p95, median, p5, min] = [1.0, 0.99, 0.95, 0.5, 0.05, 0.0].map(|share: f64| {
            let rank = (share * last as f64).round() as usize;
            let value = *values[..end].select_nth_unstable_by(rank, f32::total_cmp).1;
            end = rank + 1;
            (f64::from(value) * 1e4).round() / 1e4
        });
        let top = max.min(2.0 * p99);
        let bin_width = round_up((top / BINS).max(resolution));
        let mut bins = vec![0; (top / bin_width) as usize + 1];
        let last_bin = bins.len() - 1;
        values.iter().for_each(|value| bins[((f64::from(*value) / bin_width) as usize).min(last_bin)] += 1);
        Some(Self { min, p5, median, p95, p99, max, mean, bin_width, bins })
    }
}

/// The next of 1, 2, 5, 10, 20 and so on.
fn round_up(value: f64) -> f64 {
    let power = 10f64.powf(value.log10().floor());
    [1.0, 2.0, 5.0].into_iter().map(|step| step * power).find(|step| *step >= value).unwrap_or(10.0 * power)
}
