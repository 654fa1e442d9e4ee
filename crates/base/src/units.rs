//! Time is counted in whole samples; seconds are for input and display.

/// Samples per channel, at the recording's own rate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Samples(pub u64);

/// A length of time. Sum [`Samples`] instead where the rate is one.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Seconds(pub f64);

impl Samples {
    /// How long these samples last at `sample_rate` hertz.
    pub fn to_seconds(self, sample_rate: u32) -> Seconds {
        Seconds(self.0 as f64 / f64::from(sample_rate))
    }
}

impl Seconds {
    /// The nearest whole sample, halves rounding up. `None` if negative or not finite.
    pub fn to_samples(self, sample_rate: u32) -> Option<Samples> {
        let samples = (self.0 * f64::from(sample_rate)).round();
        (0.0..i64::MAX as f64).contains(&samples).then_some(Samples(samples as u64))
    }
}
