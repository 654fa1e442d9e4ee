//! Concatenation, as a loader sets it up: which utterances may share a row, and how large one may be.

use voxmill_base::random::mix;
use voxmill_base::{Error, Result, option, option_name};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{LoaderOptions, Named};
use crate::Example;
use crate::plan::{Budget, Joining, Size};
use crate::timing::samples;

/// The fields on which the parts of a row agree.
pub struct Joiner {
    shared_fields: Vec<String>,
    pub limits: Joining,
}

impl Joiner {
    /// `None` if the loader does not concatenate. Lengths are in samples at `clock`.
    pub(super) fn new(
        options: &LoaderOptions,
        streams: &[Named],
        (clock, fixed_len): (u32, Option<u64>),
        budget: &Budget,
    ) -> Result<Option<Self>> {
        let Some(seconds) = options.concatenate else { return Ok(None) };
        let refuse = |reason: String, remedy: String| {
            Err(Error::usage(format!("{} {reason}", option("concatenate").set(seconds))).with_remedy(remedy))
        };
        if options.crop.is_some() {
            return refuse(
                format!("makes rows longer, and {} shorter", option_name("crop")),
                "pass only one".into(),
            );
        }
        let mut shared_fields = vec!["language".to_owned()];
        for Named { name, needs, .. } in streams {
            let Some(fields) = &needs.joins_on else {
                return refuse(
                    format!("cannot join the rows of the stream {name:?}"),
                    "leave out one of them".into(),
                );
            };
            shared_fields.extend_from_slice(fields);
        }
        let len = samples(seconds, clock);
        if let Some(fixed) = fixed_len.filter(|&fixed| len > fixed) {
            let most = fixed as f64 / f64::from(clock);
            return refuse(format!("is more than the {most} s that these features take"), "lower it".into());
        }
        let label_limit = streams.iter().filter_map(|named| named.needs.most_tokens).min();
        let tokens = budget.padded_tokens.min(label_limit.map_or(u32::MAX.into(), |limit| limit as u64));
        let limits = Joining {
            most: Size { len: len.try_into().unwrap_or(u32::MAX), tokens: tokens as u32 },
            least_len: fixed_len.unwrap_or(0) as u32,
        };
        if !budget.holds(1, limits.most) {
            let budget = option_name("max_duration");
            return refuse(
                format!("is more than a batch holds under {budget}"),
                format!("lower it, or raise {budget}"),
            );
        }
        Ok(Some(Self { shared_fields, limits }))
    }

    /// Equal for utterances that may be joined. A row has one source and one speed.
    pub fn kind(&self, example: &Example<'_>) -> u64 {
        let of_row = mix((example.source() as u64) << 32 | u64::from(example.speed));
        self.shared_fields.iter().fold(of_row, |kind, name| {
            let value = example.field(name);
            xxh3_64_with_seed(value.as_ref().map_or("", |value| value.as_str()).as_bytes(), kind)
        })
    }
}
