//! Fields that look like the start or end of a segment, and were not read as one.

use foldhash::HashMap;
use voxmill_base::{Context, Error, Result, option};

use super::Role;
use super::dialect::words;
use crate::table::Table;
use crate::{Extent, ReadOptions};

const STARTS: &[&str] = &["start", "begin", "onset"];
const ENDS: &[&str] = &["end", "stop"];
/// Names that are bounds only as a pair. Sound event lists say `offset` for the end.
const PAIRS: [(&str, &str); 4] = [("onset", "offset"), ("from", "to"), ("tmin", "tmax"), ("xmin", "xmax")];

/// The first of `names` like `start_ms`, `EndTime` or `segment_end`.
fn find<'a>(mut names: impl Iterator<Item = &'a str>, bounds: &[&str]) -> Option<&'a str> {
    names.find(|name| words(name).split('_').any(|word| bounds.contains(&word.trim_end_matches("time"))))
}

/// The first two of `names` that differ only as one of [`PAIRS`] does, like `onset_ms` and `offset_ms`.
fn find_pair<'a>(names: impl Iterator<Item = &'a str> + Clone) -> Option<(&'a str, &'a str)> {
    names.clone().find_map(|start| {
        let key = words(start);
        let (first, unit) = key.split_at(key.find('_').unwrap_or(key.len()));
        let wanted = [PAIRS.iter().find(|pair| pair.0 == first)?.1, unit].concat();
        Some((start, names.clone().find(|end| words(end) == wanted)?))
    })
}

fn remedy(start: &str, end: &str) -> String {
    let seconds = option("columns").entry("offset", start).entry("end", end);
    let samples = option("columns").entry("start", start).entry("stop", end);
    format!("for seconds pass {seconds}; for samples, {samples}")
}

/// Whether the options say that no column is a start, or that none is an end.
pub fn is_turned_off(options: &ReadOptions) -> bool {
    ["offset", "start", "end", "stop"].iter().any(|field| options.turns_off(field))
}

/// Once the start is turned off, an end that the options do not name is no end either.
pub fn turn_off(roles: &mut [Option<Role>], options: &ReadOptions) {
    if !options.turns_off("offset") && !options.turns_off("start") {
        return;
    }
    let remove = |roles: &mut [Option<Role>], unwanted| {
        roles.iter_mut().filter(|role| **role == Some(unwanted)).for_each(|role| *role = None);
    };
    // A column called `start` becomes the offset where it stands beside `end`.
    if options.turns_off("offset") {
        remove(roles, Role::Offset);
    }
    let has_start = roles.contains(&Some(Role::Start)) || roles.contains(&Some(Role::Offset));
    for (field, end) in [("end", Role::End), ("stop", Role::Stop)] {
        if !has_start && !options.columns.contains_key(field) {
            remove(roles, end);
        }
    }
}

/// Fails if one bound has a role and the other does not, so that other audio would be read.
pub fn require_both(names: &[impl AsRef<str>], roles: &[Option<Role>]) -> Result<()> {
    let named = |wanted: &[Role]| {
        roles
            .iter()
            .position(|role| role.is_some_and(|role| wanted.contains(&role)))
            .map(|at| names[at].as_ref())
    };
    let spare = || names.iter().zip(roles).filter(|(_, role)| role.is_none()).map(|(name, _)| name.as_ref());
    let has_length = named(&[Role::Stop, Role::End, Role::Duration, Role::NumSamples]).is_some();
    if let Some(offset) = named(&[Role::Offset]) {
        let spare_end = spare().find(|name| words(name) == "offset").filter(|_| !has_length);
        let spare_start = find(spare(), if has_length { &["onset"] } else { STARTS })
            .filter(|_| words(offset) == "offset" && named(&[Role::Stop, Role::End]).is_none());
        if let Some((start, end)) = spare_start.zip(Some(offset)).or(Some(offset).zip(spare_end)) {
            let keep = option("columns").entry("end", ());
            return Err(Error::malformed(format!("beside {start:?}, {end:?} could be where a segment ends"))
                .with_remedy(format!("{}; if it is not, {keep}", remedy(start, end))));
        }
    }
    let pair = match (named(&[Role::Start, Role::Offset]), named(&[Role::Stop, Role::End])) {
        (None, Some(end)) => find(spare(), STARTS).map(|start| (start, end)),
        (Some(start), None) if named(&[Role::Duration, Role::NumSamples]).is_none() => {
            find(spare(), ENDS).map(|end| (start, end))
        }
        _ => None,
    };
    pair.map_or(Ok(()), |(start, end)| {
        let error = Error::malformed(format!("{start:?} and {end:?} could be in samples or in seconds"));
        Err(error.with_remedy(remedy(start, end)))
    })
}

/// Where neither bound has a role, they may only say where a clip was cut from. If two rows
/// differ in them and are all of the same file, they do not.
pub fn require_read(table: &Table, options: &ReadOptions, context: &Context) -> Result<()> {
    if is_turned_off(options) {
        return Ok(());
    }
    let custom = || table.custom.keys().map(String::as_str);
    let bounds = find(custom(), STARTS).zip(find(custom(), ENDS)).or_else(|| find_pair(custom()));
    let Some((start, end)) = bounds else { return Ok(()) };
    let mut seen = HashMap::default();
    for at in (0..table.len).filter(|&at| table.extent(at) != Extent::Segment) {
        let begins = table.custom[start].raw(at);
        let clip = (table.audio.text(at), table.byte_offset.at(at), table.channel.at(at));
        if clip.0.is_some() && table.embedded(at).is_none() && *seen.entry(clip).or_insert(begins) != begins {
            let message = format!("rows share a file, but {start:?} and {end:?} are not read as their times");
            return Err(table.locate(at, Error::malformed(message).with_remedy(remedy(start, end))));
        }
    }
    if !seen.is_empty() {
        context.note(format!(
            "{start:?} and {end:?} are only kept as fields; to cut by them, {}",
            remedy(start, end)
        ));
    }
    Ok(())
}
