//! Brace patterns, as NeMo and WebDataset name their shards: `audio_{0..511}.tar`, `{train,dev}/`.
//!
//! A shell would expand braces, so NeMo also writes them as `_OP_` and `_CL_`, or as other brackets.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use indexmap::IndexSet;
use regex::{Captures, Regex};
use voxmill_base::{Error, Result};

const MAX_NAMES: usize = 1_000_000;
const MAX_GROUPS: usize = 16;

/// Other brackets are common in names, so they count only around a range.
static BRACKETED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[(\[<]([0-9]+\.\.[0-9]+(?:\.\.[0-9]+)?)[)\]>]").expect("it is valid"));
/// A range with an optional step, or else choices with no braces among them.
static GROUP: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\{(?:([0-9]{1,18})\.\.([0-9]{1,18})(?:\.\.([0-9]{1,18}))?|([^{}]*,[^{}]*))\}")
        .expect("it is valid")
});

/// The paths that `source` stands for, in order; `None` if it is no pattern.
pub fn expand(source: &Path) -> Result<Option<Vec<PathBuf>>> {
    let may_be_one = |text: &&str| (text.contains("..") || text.contains(',')) && !source.exists();
    let Some(text) = source.to_str().filter(may_be_one) else { return Ok(None) };
    let text = BRACKETED.replace_all(text, "{$1}").replace("_OP_", "{").replace("_CL_", "}");
    if !GROUP.is_match(&text) {
        return Ok(None);
    }
    let too_many = || {
        Error::limit(format!(
            "expanding the pattern makes over {MAX_NAMES} names, or it has over {MAX_GROUPS} braces"
        ))
    };
    if text.matches('{').count() > MAX_GROUPS {
        return Err(too_many().in_file(source));
    }
    let mut names = IndexSet::from([text]);
    // Repeated and half-expanded names count too, since they cost as much to make.
    let mut made = 0;
    while names.iter().any(|name| GROUP.is_match(name)) {
        let mut expanded = IndexSet::new();
        for name in names {
            let Some(group) = GROUP.captures(&name) else {
                expanded.insert(name);
                continue;
            };
            let braces = group.get(0).expect("a match has a whole").range();
            for choice in choices(&group) {
                expanded.insert([&name[..braces.start], &choice, &name[braces.end..]].concat());
                made += 1;
                if made > MAX_NAMES {
                    return Err(too_many().in_file(source));
                }
            }
        }
        names = expanded;
    }
    Ok(Some(names.into_iter().map(PathBuf::from).collect()))
}

fn choices<'a>(group: &Captures<'a>) -> Box<dyn Iterator<Item = String> + 'a> {
    if let Some(listed) = group.get(4) {
        return Box::new(listed.as_str().split(',').map(str::to_owned));
    }
    let number = |at| group.get(at).and_then(|digits| digits.as_str().parse::<u64>().ok());
    let (first, last, step) = (number(1).unwrap_or(0), number(2).unwrap_or(0), number(3).unwrap_or(1).max(1));
    // A leading zero at either end pads all numbers to the longer end.
    let is_padded = [1, 2].iter().any(|&at| group[at].len() > 1 && group[at].starts_with('0'));
    let width = if is_padded { group[1].len().max(group[2].len()) } else { 0 };
    let numbers = (0..=first.abs_diff(last) / step)
        .map(move |n| if first <= last { first + n * step } else { first - n * step });
    Box::new(numbers.map(move |number| format!("{number:0width$}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(pattern: &str) -> Option<String> {
        let paths = expand(pattern.as_ref()).unwrap()?;
        Some(paths.iter().map(|path| path.to_str().unwrap()).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn patterns_expand_as_in_a_shell() {
        for (pattern, expected) in [
            ("a_{9..11}", "a_9 a_10 a_11"),
            ("a__OP_0..1_CL_", "a_0 a_1"),
            ("a(0..1)[2..3]<4..4>", "a024 a034 a124 a134"),
            ("{008..10}", "008 009 010"),
            ("{6..1..2}", "6 4 2"),
            ("{a,b{1..2},}x", "ax b1x x b2x"),
        ] {
            assert_eq!(names(pattern).unwrap(), expected);
        }
        for plain in ["../a (1).tar", "{name}/a,b.tar", "a[1,2].tar"] {
            assert_eq!(names(plain), None);
        }
        assert!(expand("{0..999999999999}".as_ref()).is_err());
        let few_names_made_many_times = format!("{{0..999}}{{{}}}", ["a"; 1001].join(","));
        assert!(expand(few_names_made_many_times.as_ref()).is_err());
    }
}
