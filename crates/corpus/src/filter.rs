//! Keeps the rows that meet conditions.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashSet;
use rayon::prelude::*;
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_base::{Context, Error, Result, text_file};
use wildmatch::WildMatch;

use crate::Manifest;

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
    /// Keep rows whose field fits a pattern, with * and ? as wildcards
    #[serde(rename = "where")]
    pub fields: BTreeMap<String, String>,
    /// Keep rows whose field has a match for a regular expression
    pub matches: BTreeMap<String, String>,
    /// Keep the ids that start the lines of this file
    pub ids: Option<PathBuf>,
    /// Keep the other rows instead
    pub invert: bool,
    /// Then keep only the first so many
    pub limit: Option<usize>,
}

impl Manifest {
    /// The rows that meet the conditions. Headers are read only if durations are needed and absent.
    pub fn filter(&self, options: &FilterOptions, context: &Context) -> Result<Self> {
        let timed = options.min_duration.or(options.max_duration).is_some();
        let untimed: Vec<u32> =
            (0..self.len() as u32).filter(|row| timed && self.seconds(*row as usize).is_none()).collect();
        let probed = self.select(untimed).probe(context)?;
        if let Some(row) = (0..probed.len()).find(|row| probed.seconds(*row).is_none()) {
            let error = Error::lookup("has no audio, and no duration to filter by");
            return Err(probed.locate(row, error.with_remedy("give it one, as in utt2dur")));
        }
        let mut all = Self { rows: self.rows.clone(), derived: Arc::default(), ..probed };
        if let Some(path) = &options.ids {
            Arc::make_mut(&mut all.origin).inputs.push(path.clone());
        }
        if let Some(name) =
            options.fields.keys().chain(options.matches.keys()).find(|name| !all.has_field(name))
        {
            let known = all.field_names().collect::<Vec<_>>().join(", ");
            return Err(Error::lookup(format!("no row has the field {name:?}"))
                .with_remedy(format!("choose from {known}")));
        }
        let in_split = options.split.as_ref().map(|pattern| all.rows_in_splits(&[pattern])).transpose()?;
        let patterns: Vec<_> =
            options.fields.iter().map(|(name, pattern)| (name, WildMatch::new(pattern))).collect();
        let expressions =
            options.matches.iter().map(|(name, text)| Ok((name, Regex::new(text).map_err(Error::usage)?)));
        let expressions = expressions.collect::<Result<Vec<_>>>()?;
        let listed = options.ids.as_ref().map(|path| text_file::read(path, None)).transpose()?;
        let ids = listed.as_deref().map(|text| all.listed_ids(text, context));
        let (shortest, longest) =
            (options.min_duration.unwrap_or(0.0), options.max_duration.unwrap_or(f64::INFINITY));
        let meets = |row: usize| {
            let fits = |name, test: &dyn Fn(&str) -> bool| {
                all.field(row, name).is_some_and(|value| test(value.as_str()))
            };
            (!timed || all.seconds(row).is_some_and(|seconds| (shortest..=longest).contains(&seconds)))
                && in_split.as_ref().is_none_or(|rows| rows.binary_search(&(row as u32)).is_ok())
                && ids.as_ref().is_none_or(|ids| ids.contains(all.id(row)))
                && patterns.iter().all(|(name, pattern)| fits(name, &|text| pattern.matches(text)))
                && expressions.iter().all(|(name, expression)| fits(name, &|text| expression.is_match(text)))
        };
        let kept = (0..all.len() as u32).into_par_iter().filter(|row| meets(*row as usize) != options.invert);
        let mut kept: Vec<u32> = context.install(|| kept.collect());
        kept.truncate(options.limit.unwrap_or(usize::MAX));
        Ok(all.select(kept))
    }

    /// A line is an id or, failing that, starts with one.
    fn listed_ids<'a>(&self, text: &'a str, context: &Context) -> HashSet<&'a str> {
        let known: HashSet<&str> = (0..self.len()).map(|row| self.id(row)).collect();
        let mut tally = crate::tally::Tally::default();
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
