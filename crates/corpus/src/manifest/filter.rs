//! Keeps the rows that meet conditions.

mod condition;

use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashSet;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_base::random::Rng;
use voxmill_base::{Context, Error, Result, text_file};
use xxhash_rust::xxh3::xxh3_64;

use self::condition::Condition;
pub use self::condition::Conditions;
use crate::Manifest;
use crate::tally::Tally;

/// Rows are judged this many at a time.
const WINDOW: usize = 1 << 16;

/// Which rows to keep: those that meet every condition given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FilterOptions {
    /// Keep utterances of at least this many seconds
    pub min_duration: Option<f64>,
    /// Keep utterances of at most this many seconds
    pub max_duration: Option<f64>,
    /// Keep the splits that fit this pattern, with * and ? as wildcards
    pub split: Option<String>,
    /// Keep rows where FIELD=PATTERN or FIELD!=PATTERN, with * and ? as wildcards, or where a number
    /// compares, as in `cer<0.2`. Several = on one field are alternatives
    #[serde(rename = "where")]
    pub fields: Conditions,
    /// Keep rows whose field has a match for a regular expression: FIELD=REGEX
    pub matches: Conditions,
    /// Keep the ids that start the lines of this file
    pub ids: Option<PathBuf>,
    /// Keep the other rows instead
    pub invert: bool,
    /// Then keep a random subset of this many hours
    pub hours: Option<f64>,
    /// Seeds the choice of that subset
    pub seed: u64,
    /// Then keep only the first so many
    pub limit: Option<usize>,
}

/// What the conditions make of a row.
enum Verdict<'a> {
    Met,
    Unmet,
    /// It has no value in this field.
    Lacks(&'a str),
}

impl Manifest {
    /// The rows that meet the conditions. Headers are read only if lengths are needed and absent.
    pub fn filter(&self, options: &FilterOptions, context: &Context) -> Result<Self> {
        let conditions = condition::parse(&options.fields, &options.matches)?;
        if let Some(hours) = options.hours.filter(|hours| hours.is_nan() || *hours <= 0.0) {
            return Err(Error::usage(format!("hours is {hours}, and must be more than 0")));
        }
        let asks_for = |name: &str| conditions.iter().any(|condition| condition.field == name);
        let bounded = options.min_duration.or(options.max_duration).is_some();
        let timed = bounded || options.hours.is_some() || asks_for("duration");
        let counted = asks_for("sample_rate") || asks_for("num_samples");
        let unmeasured = |row: &u32| counted || timed && self.seconds(*row as usize).is_none();
        let probed = self.select((0..self.len() as u32).filter(unmeasured).collect()).probe(context)?;
        if let Some(row) = (0..probed.len()).find(|row| timed && probed.seconds(*row).is_none()) {
            let error = Error::lookup("has no audio, and no duration to filter by");
            return Err(probed.locate(row, error.with_remedy("give it one, as in utt2dur")));
        }
        let mut all = Self { rows: self.rows.clone(), derived: Arc::default(), ..probed };
        if let Some(path) = &options.ids {
            Arc::make_mut(&mut all.origin).inputs.push(path.clone());
        }
        if let Some(condition) = conditions.iter().find(|condition| !all.has_field(&condition.field)) {
            let known = all.field_names().collect::<Vec<_>>().join(", ");
            return Err(Error::lookup(format!("no row has the field {:?}", condition.field))
                .with_remedy(format!("choose from {known}")));
        }
        let in_split = options.split.as_ref().map(|pattern| all.rows_in_splits(&[pattern])).transpose()?;
        let listed = options.ids.as_ref().map(|path| text_file::read(path, None)).transpose()?;
        let ids = listed.as_deref().map(|text| all.listed_ids(text, context));
        let lengths = options.min_duration.unwrap_or(0.0)..=options.max_duration.unwrap_or(f64::INFINITY);
        let judge = |row: usize| {
            let is_candidate = (!bounded
                || all.seconds(row).is_some_and(|seconds| lengths.contains(&seconds)))
                && in_split.as_ref().is_none_or(|rows| rows.binary_search(&(row as u32)).is_ok())
                && ids.as_ref().is_none_or(|ids| ids.contains(all.id(row)));
            if is_candidate { all.judge(row, &conditions) } else { Ok(Verdict::Unmet) }
        };
        let (mut kept, mut tally) = (Vec::new(), Tally::default());
        for first in (0..all.len()).step_by(WINDOW) {
            context.check()?;
            let rows = first..all.len().min(first + WINDOW);
            let verdicts: Vec<_> = context.install(|| rows.clone().into_par_iter().map(judge).collect());
            for (row, verdict) in rows.zip(verdicts) {
                let verdict = verdict.map_err(|error| all.locate(row, error))?;
                if let Verdict::Lacks(field) = verdict {
                    tally
                        .count(format!("rows with no {field:?}, which meet no condition on it"), all.id(row));
                }
                if matches!(verdict, Verdict::Met) != options.invert {
                    kept.push(row as u32);
                }
            }
        }
        tally.report(context);
        if let Some(hours) = options.hours {
            kept = all.draw_hours(kept, hours, options.seed, context);
        }
        kept.truncate(options.limit.unwrap_or(usize::MAX));
        Ok(all.select(kept))
    }

    fn judge<'a>(&self, row: usize, conditions: &'a [Condition]) -> Result<Verdict<'a>> {
        for condition in conditions {
            match condition.is_met_by(self.field(row, &condition.field))? {
                Some(true) => {}
                Some(false) => return Ok(Verdict::Unmet),
                None => return Ok(Verdict::Lacks(&condition.field)),
            }
        }
        Ok(Verdict::Met)
    }

    /// Goes through `rows` in an order that depends on the seed and the ids, and takes each that still
    /// fits into `hours`. The result is in the manifest's order.
    fn draw_hours(&self, mut rows: Vec<u32>, hours: f64, seed: u64, context: &Context) -> Vec<u32> {
        // Not the draw that `split` makes with the same seed, or the subset would all fall in one split.
        let rng = Rng::new(&[seed]);
        let place = |row: &u32| rng.fork(xxh3_64(self.id(*row as usize).as_bytes())).bits();
        context.install(|| rows.par_sort_by_cached_key(place));
        let micros = |seconds: f64| (seconds * 1e6).round() as u64;
        let (candidates, mut left) = (rows.len(), micros(hours * 3600.0));
        rows.retain(|row| {
            let len = micros(self.seconds(*row as usize).unwrap_or_default());
            left.checked_sub(len).map(|rest| left = rest).is_some()
        });
        if rows.len() == candidates && left > 0 {
            let found = hours - left as f64 / 3.6e9;
            context
                .note(format!("{hours} hours were asked for, but there are only {found:.3}: all are kept"));
        }
        rows.sort_unstable();
        rows
    }

    /// A line is an id or, failing that, starts with one.
    fn listed_ids<'a>(&self, text: &'a str, context: &Context) -> HashSet<&'a str> {
        let known: HashSet<&str> = (0..self.len()).map(|row| self.id(row)).collect();
        let mut tally = Tally::default();
        let ids = text_file::lines(text).map(text_file::trim).filter_map(|line| {
            let id = if known.contains(line) { line } else { text_file::words(line).next()? };
            if !known.contains(id) {
                tally.count("listed ids that the source lacks", id);
            }
            Some(id)
        });
        let ids = ids.collect();
        tally.report(context);
        ids
    }
}
