//! A manifest whose rows are parts of what they were.

use std::ops::Range;

use serde_json::json;
use voxmill_base::{Context, Result};

use crate::manifest::segments::list_in;
use crate::{Cell, Manifest, Record, SEGMENTS, Value};

impl Manifest {
    /// The same probed rows, each cut down to its entry of `parts`, in samples from its own start.
    /// Transcripts stay, so only silence should be cut. Segments are moved and clipped to match.
    pub fn narrowed(&self, parts: &[Range<u64>], context: &Context) -> Result<Self> {
        let changes = |row: usize| {
            let Range { start, end } = parts[row];
            if (start, end) == (0, self.num_samples()[row]) {
                return Ok(Record::new());
            }
            let earlier_start = self.table.start.at(self.at(row)).unwrap_or(0);
            let seconds = [start, end].map(|at| at as f64 / f64::from(self.sample_rates()[row]));
            let segments =
                list_in(self, row, SEGMENTS).and_then(|list| segments_within(list.as_str(), seconds));
            let times = [
                ("start", Value::number(earlier_start + start)),
                ("num_samples", Value::number(end - start)),
            ];
            let all = times.into_iter().chain(segments.map(|list| (SEGMENTS, Value::Json(list.into()))));
            Ok(all.map(|(name, value)| (name.into(), Cell::Value(value))).collect())
        };
        self.map(changes, context)
    }
}

/// What `list` has between two times, counted from the first; `None` if it is not a list of segments.
fn segments_within(list: &str, [start, end]: [f64; 2]) -> Option<String> {
    let mut kept = Vec::new();
    for mut segment in serde_json::from_str::<Vec<serde_json::Value>>(list).ok()? {
        let seconds = |name| segment[name].as_f64().or_else(|| segment[name].as_str()?.parse().ok());
        let (offset, duration) = (seconds("offset")?, seconds("duration")?);
        let (from, to) = (offset.max(start), (offset + duration).min(end));
        if from < to || (from == to && duration == 0.0) {
            (segment["offset"], segment["duration"]) = (json!(from - start), json!(to - from));
            kept.push(segment);
        }
    }
    Some(json!(kept).to_string())
}
