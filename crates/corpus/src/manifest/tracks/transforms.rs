//! What is done to a track's samples before they are mixed: Lhotse's `Speed`, `Resample` and `Volume`.
//!
//! They run in their order, each with torchaudio's filter as in Lhotse. So a trip down to 8 kHz and
//! back loses the upper band, as it is meant to.

use std::sync::Arc;

use serde::Serialize;
use voxmill_audio::MAX_SAMPLE_RATE;
use voxmill_base::{Error, Result};

use crate::manifest::segments::parse_list;
use crate::{Value, json};

const MAX_TRANSFORMS: usize = 16;
const LOWEST_RATE: u32 = 1000;

/// One step, spelt in a manifest as `{"speed": 0.9}`, `{"sample_rate": 8000}` or `{"volume": 2}`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Transform {
    Speed(f64),
    SampleRate(u32),
    Volume(f64),
}

/// A track's transforms, in order. Tracks with the same ones share them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Transforms(Option<Arc<[Transform]>>);

impl Transforms {
    /// No transform at all.
    pub const NONE: Self = Self(None);

    pub(super) fn parse(list: &Value<'_>) -> Result<Self> {
        let steps = parse_list(list, step)?;
        require_valid(&steps)?;
        Ok(Self((!steps.is_empty()).then(|| steps.into())))
    }

    pub(crate) fn steps(&self) -> &[Transform] {
        self.0.as_deref().unwrap_or_default()
    }

    /// The rate of what they make of a recording at `source` hertz.
    pub fn sample_rate(&self, source: u32) -> u32 {
        let set = |step: &Transform| if let Transform::SampleRate(rate) = step { Some(*rate) } else { None };
        self.steps().iter().rev().find_map(set).unwrap_or(source)
    }

    /// How much faster the recording is played, in all.
    pub fn speed(&self) -> f64 {
        self.steps()
            .iter()
            .map(|step| if let Transform::Speed(factor) = step { *factor } else { 1.0 })
            .product()
    }

    /// What its samples are multiplied by, in all.
    pub fn volume(&self) -> f64 {
        self.steps()
            .iter()
            .map(|step| if let Transform::Volume(factor) = step { *factor } else { 1.0 })
            .product()
    }

    /// Each resampling of a recording at `source` hertz, as the two rates of its ratio.
    pub fn ratios(&self, source: u32) -> impl Iterator<Item = (u32, u32)> {
        let (mut current, last) = (source, self.sample_rate(source));
        let ratio = move |step: &Transform| match *step {
            // Lhotse rounds a speed to whole hertz of the last rate, wherever it is in the list.
            Transform::Speed(factor) => Some(((f64::from(last) * factor).round_ties_even() as u32, last)),
            Transform::SampleRate(rate) => Some((std::mem::replace(&mut current, rate), rate)),
            Transform::Volume(_) => None,
        };
        self.steps().iter().filter_map(ratio).filter(|(from, to)| from != to)
    }
}

/// A table gives each object the keys of all, so nulls do not count.
fn step(mut fields: json::Fields<'_>) -> Result<Transform> {
    fields.retain(|(_, value)| !value.is_null());
    let step = match &fields[..] {
        [(name, value)] => value.as_str().parse::<f64>().ok().and_then(|number| match &**name {
            "speed" => Some(Transform::Speed(number)),
            "sample_rate" if number.fract() == 0.0 => Some(Transform::SampleRate(number as u32)),
            "volume" => Some(Transform::Volume(number)),
            _ => None,
        }),
        _ => None,
    };
    step.ok_or_else(|| {
        Error::malformed("a track has a transform that is not known")
            .with_remedy("give each one number, as speed, sample_rate or volume")
    })
}

/// Fails if the steps would take unbounded time or memory.
pub(crate) fn require_valid(steps: &[Transform]) -> Result<()> {
    if steps.len() > MAX_TRANSFORMS {
        return Err(Error::limit(format!("a track has over {MAX_TRANSFORMS} transforms")));
    }
    let mut speed = 1.0;
    for step in steps {
        let (what, allowed) = match *step {
            Transform::Speed(factor) => {
                speed *= factor;
                if (0.25..=4.0).contains(&speed) {
                    continue;
                }
                (format!("speed is {speed}"), "0.25 to 4".to_owned())
            }
            Transform::SampleRate(rate) if !(LOWEST_RATE..=MAX_SAMPLE_RATE).contains(&rate) => {
                (format!("sample_rate is {rate}"), format!("{LOWEST_RATE} to {MAX_SAMPLE_RATE}"))
            }
            Transform::Volume(factor) if !(-1e10..=1e10).contains(&factor) => {
                (format!("volume is {factor}"), "-1e10 to 1e10".to_owned())
            }
            _ => continue,
        };
        return Err(Error::malformed(format!("a track's {what}"))
            .with_remedy(format!("give a number from {allowed}")));
    }
    Ok(())
}
