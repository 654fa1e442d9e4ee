//! Keeps the times in a row's fields true when its audio is cut out of a longer recording.
//!
//! A timed item is an object with a number as its start, at any depth in a field, or one of Lhotse's
//! `[symbol, start, duration]` in `alignment`. Lhotse counts those from the recording's start, so
//! they are shifted. Nothing says where another field's times count from: they are kept if they can
//! only be from the utterance's start, and otherwise the user must say.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use voxmill_base::{Error, Result, Samples, option};
use voxmill_corpus::{Row, Value};

const LHOTSE_FIELD: &str = "alignment";
/// voxmill's own, whose times count from the row's start.
const OWN_FIELD: &str = "segments";
const STARTS: [&str; 6] = ["start", "start_time", "begin", "begin_time", "offset", "xmin"];
const ENDS: [&str; 4] = ["end", "end_time", "stop", "xmax"];
/// An item may lie this many seconds outside its utterance, as rounded times do.
const TOLERANCE: f64 = 0.1;

/// Where the times in a field count from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TimeOrigin {
    /// The start of the recording, in seconds. They are shifted.
    Recording,
    /// The start of the utterance. They are kept.
    Utterance,
}

/// Makes the times in the fields of a probed `row` count from its own start.
pub fn rebase(row: &mut Row<'_>, given: &BTreeMap<String, TimeOrigin>) -> Result<()> {
    let (Some(first @ 1..), Some(len), Some(rate)) = (row.start, row.num_samples, row.sample_rate) else {
        return Ok(());
    };
    let [start, seconds] = [first, len].map(|samples| Samples(samples).to_seconds(rate).0);
    for (name, value) in &mut row.custom {
        // A table's cell holds a nested field as text.
        let is_nested = value.as_str().starts_with(['[', '{']);
        let Some(mut json) = is_nested.then(|| serde_json::from_str(value.as_str()).ok()).flatten() else {
            continue;
        };
        let (is_lhotse, mut starts) = (name == LHOTSE_FIELD, Vec::new());
        each_item(&mut json, is_lhotse, &mut |times| starts.extend(times[0].as_f64()));
        let fits =
            |origin: f64| starts.iter().all(|at| (-TOLERANCE..=seconds + TOLERANCE).contains(&(at - origin)));
        let origin = match given.get(&**name) {
            _ if starts.is_empty() => continue,
            Some(origin) => *origin,
            None if is_lhotse && fits(start) => TimeOrigin::Recording,
            None if fits(0.0) && (name == OWN_FIELD || !fits(start)) => TimeOrigin::Utterance,
            None => {
                return Err(Error::unsupported(format!(
                    "the field {name} holds times, and packing cuts off the {start:.2} s before the utterance"
                ))
                .with_remedy(format!(
                    "pass {} to shift seconds that count from the recording's start, \
                     or {} to keep them",
                    option("times").entry(&name, "recording"),
                    option("times").entry(&name, "utterance")
                )));
            }
        };
        if origin == TimeOrigin::Recording {
            each_item(&mut json, is_lhotse, &mut |times| {
                times.into_iter().for_each(|time| shift(time, start))
            });
            let text = json.to_string().into();
            *value = if matches!(value, Value::Json(_)) { Value::Json(text) } else { Value::Text(text) };
        }
    }
    Ok(())
}

/// Rounds to microseconds, which is finer than a sample, and drops the noise of subtracting.
fn shift(time: &mut Json, by: f64) {
    if let Some(seconds) = time.as_f64() {
        // Adding zero turns -0.0 into 0.0.
        *time = (((seconds - by) * 1e6).round() / 1e6 + 0.0).into();
    }
}

/// Calls `visit` with the times of each timed item in `json`, its start first.
fn each_item(json: &mut Json, is_lhotse: bool, visit: &mut impl FnMut(Vec<&mut Json>)) {
    match json {
        Json::Array(items) => match &mut items[..] {
            [Json::String(_), start @ Json::Number(_), Json::Number(_), ..] if is_lhotse => {
                visit(vec![start])
            }
            items => items.iter_mut().for_each(|item| each_item(item, is_lhotse, visit)),
        },
        Json::Object(fields) => {
            let (mut starts, mut ends) = (Vec::new(), Vec::new());
            for (name, value) in fields {
                match value {
                    Json::Number(_) if STARTS.contains(&&**name) => starts.push(value),
                    Json::Number(_) if ENDS.contains(&&**name) => ends.push(value),
                    _ => each_item(value, is_lhotse, visit),
                }
            }
            if !starts.is_empty() {
                starts.append(&mut ends);
                visit(starts);
            }
        }
        _ => {}
    }
}
