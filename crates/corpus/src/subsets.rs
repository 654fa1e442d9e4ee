//! Filtering, splitting and merging.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_base::{Context, Error, Result, text_file};
use wildmatch::WildMatch;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::builder::Builder;
use crate::manifest::Origin;
use crate::paths::Roots;
use crate::table::Table;
use crate::{Manifest, ReadOptions, SourceKind};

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

/// How to deal rows into splits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SplitOptions {
    /// A split and its share of the utterances [default: train=0.8, dev=0.1, test=0.1]
    #[schemars(extend("x-flag" = "share"))]
    pub shares: BTreeMap<String, f64>,
    /// Put all of a speaker's utterances in one split
    pub speaker_disjoint: bool,
    /// Another seed gives other splits
    pub seed: u64,
}

impl Manifest {
    /// The rows that meet the conditions. Headers are read only if durations are needed and absent.
    pub fn filter(&self, options: &FilterOptions, context: &Context) -> Result<Self> {
        let timed = options.min_duration.or(options.max_duration).is_some();
        let untimed: Vec<u32> =
            (0..self.len() as u32).filter(|row| timed && self.seconds(*row as usize).is_none()).collect();
        let probed = self.select(untimed).probe(context)?;
        let all = Self { rows: self.rows.clone(), derived: Arc::default(), ..probed };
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

    /// The same rows with new values of `split`. The result does not depend on the rows' order.
    pub fn assign_splits(&self, options: &SplitOptions, context: &Context) -> Result<Self> {
        let default = [("train", 0.8), ("dev", 0.1), ("test", 0.1)];
        let given = options.shares.iter().map(|(name, share)| (name.as_str(), *share));
        let shares: Vec<(&str, f64)> =
            if options.shares.is_empty() { default.into() } else { given.collect() };
        let total: f64 = shares.iter().map(|(_, share)| share).sum();
        if shares.iter().any(|(name, share)| *share <= 0.0 || name.is_empty()) || (total - 1.0).abs() > 1e-3 {
            return Err(Error::usage(format!("shares must be named, above 0, and add up to 1, not {total}")));
        }
        let unknown = || {
            Error::lookup("has no speaker")
                .with_remedy("name the speakers' column with --column speaker=NAME")
        };
        let key = |row| match options.speaker_disjoint {
            true => self.speaker(row).ok_or_else(|| self.locate(row, unknown())),
            false => Ok(self.id(row)),
        };
        let hashes = (0..self.len()).map(|row| Ok(xxh3_64_with_seed(key(row)?.as_bytes(), options.seed)));
        let hashes = hashes.collect::<Result<Vec<u64>>>()?;
        let mut sorted = hashes.clone();
        sorted.sort_unstable();
        let groups: Vec<&[u64]> = sorted.chunk_by(|a, b| a == b).collect();
        if groups.len() < shares.len() {
            let what = if options.speaker_disjoint { "speakers" } else { "utterances" };
            let error = Error::limit(format!("{} {what} cannot fill {} splits", groups.len(), shares.len()));
            return Err(error.with_remedy("ask for fewer with --share"));
        }
        let dealt = deal(&groups.iter().map(|group| group.len()).collect::<Vec<_>>(), &shares);
        let part_of: HashMap<u64, usize> = groups.iter().map(|group| group[0]).zip(dealt).collect();
        if !self.table.split_names.is_empty() {
            context.note(format!("the splits {} are replaced", self.split_names().join(", ")));
        }
        let mut table =
            Table { split: Default::default(), split_names: Default::default(), ..Table::clone(&self.table) };
        let codes = shares.iter().map(|(name, _)| table.split_code(name)).collect::<Result<Vec<_>>>()?;
        for (row, hash) in hashes.iter().enumerate() {
            table.split.set(self.at(row), Some(codes[part_of[hash]]));
        }
        Ok(Self { rows: self.rows.clone(), ..Self::new(table, None, Arc::clone(&self.origin)) })
    }

    /// The rows of all `parts`, in order. An id in two of them is an error, unless `prefix_ids`
    /// puts each part's number, from 1, before its ids.
    pub fn merge(parts: &[Self], prefix_ids: bool, context: &Context) -> Result<Self> {
        let first = parts.first().ok_or_else(|| Error::usage("there is nothing to merge"))?;
        let (options, roots) = (ReadOptions::default(), Roots::only(&first.origin.roots.folder)?);
        let mut builder = Builder::new(&options, context, false);
        for (number, part) in (1..).zip(parts) {
            let part =
                &if crate::layouts::is_corpus(part.kind()) { part.probe(context)? } else { part.clone() };
            builder.extend((0..part.len()).step_by(4096).map(Ok), |first, builder| {
                for row in first..part.len().min(first + 4096) {
                    let mut fields = part
                        .rebased_row(row, Some(&roots.folder))
                        .map_err(|error| part.locate(row, error))?;
                    if prefix_ids {
                        fields.id = Some(format!("{number}-{}", part.id(row)).into());
                    }
                    let (file, line) = part.table.place(part.at(row));
                    builder.push(file, line.unwrap_or(0), Ok(fields))?;
                }
                Ok(())
            })?;
        }
        let inputs = parts.iter().flat_map(|part| part.origin.inputs.clone()).collect();
        let allow_commands = parts.iter().all(|part| part.origin.allow_commands);
        let origin = Origin { kind: SourceKind::Jsonl, inputs, roots, allow_commands, dataset: None };
        Ok(Self::new(builder.finish()?.0, None, Arc::new(origin)))
    }
}

/// The part of each group: in turn, the one furthest below its share. None is left empty.
fn deal(sizes: &[usize], shares: &[(&str, f64)]) -> Vec<usize> {
    let total = sizes.iter().sum::<usize>() as f64;
    let mut room: Vec<f64> = shares.iter().map(|(_, share)| share * total).collect();
    let mut counts = vec![0; shares.len()];
    let mut parts = Vec::with_capacity(sizes.len());
    for size in sizes {
        let part = (0..room.len()).max_by(|a, b| room[*a].total_cmp(&room[*b])).unwrap_or(0);
        room[part] -= *size as f64;
        counts[part] += 1;
        parts.push(part);
    }
    while let Some(empty) = counts.iter().position(|count| *count == 0) {
        let spare =
            (0..sizes.len()).filter(|group| counts[parts[*group]] > 1).min_by_key(|group| sizes[*group]);
        let spare = spare.expect("there are as many groups as parts");
        counts[std::mem::replace(&mut parts[spare], empty)] -= 1;
        counts[empty] += 1;
    }
    parts
}
