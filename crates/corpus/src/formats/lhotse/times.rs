//! Lhotse's rules for rounding times, on which the first sample of a transformed cut depends.

use serde_json::Value as Json;

use crate::Value;

/// Lhotse drops the noise of floating point before it rounds.
fn without_noise(samples: f64) -> f64 {
    (samples * 1e8).round() / 1e8
}

/// The samples in `seconds`, with a half rounded up.
pub fn count(seconds: f64, rate: u32) -> u64 {
    without_noise(seconds * f64::from(rate)).round() as u64
}

pub fn seconds(samples: u64, rate: u32) -> f64 {
    samples as f64 / f64::from(rate)
}

/// How many samples remain of `samples` when they are played `factor` times as fast.
pub fn at_speed(samples: u64, factor: f64) -> u64 {
    let exact = without_noise(samples as f64 / factor);
    (if factor >= 1.0 { exact.round() } else { (exact - 0.5).ceil() }) as u64
}

/// An alignment, `{kind: [[symbol, start, duration], ...]}`, with its items `by` seconds later.
pub fn shifted(alignment: Value<'_>, by: f64) -> Value<'_> {
    let parsed = (by != 0.0).then(|| serde_json::from_str(alignment.as_str()).ok()).flatten();
    let Some(Json::Object(mut kinds)) = parsed else { return alignment };
    for item in kinds.values_mut().filter_map(Json::as_array_mut).flatten() {
        let start = if item.is_array() { item.get_mut(1) } else { item.get_mut("start") };
        if let Some((Some(seconds), start)) = start.map(|start| (start.as_f64(), start)) {
            *start = (without_noise(seconds + by) + 0.0).into();
        }
    }
    Value::Json(Json::Object(kinds).to_string().into())
}
