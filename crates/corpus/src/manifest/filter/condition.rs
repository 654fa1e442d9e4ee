//! Conditions on a field, as `--where` and `--matches` spell them.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::BTreeMap;

use regex::Regex;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use voxmill_base::{Error, Result, option};
use wildmatch::WildMatch;

use crate::Value;

/// Conditions on fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    untagged,
    expecting = "expected a list of conditions such as \"cer<0.2\", or a dict of text patterns"
)]
pub enum Conditions {
    /// Each written out, such as `cer<0.2` or `speaker=1*`.
    List(Vec<String>),
    /// One, written out.
    One(String),
    /// A pattern for each field.
    Patterns(BTreeMap<String, String>),
}

impl Default for Conditions {
    fn default() -> Self {
        Self::List(Vec::new())
    }
}

impl JsonSchema for Conditions {
    fn schema_name() -> Cow<'static, str> {
        "Conditions".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "array", "items": { "type": "string" }, "x-list": "repeated" })
    }
}

/// One condition. A row that lacks the field does not meet it.
pub struct Condition {
    pub field: String,
    test: Test,
}

enum Test {
    AnyOf(Vec<Pattern>),
    Not(Pattern),
    Matches(Regex),
    /// Whether the value's order against this number will do.
    Compare(fn(Ordering) -> bool, f64),
}

/// Text with wildcards. If it is a number, so is any spelling of that in a numeric field. If it is
/// `true` or `false`, case does not matter, since JSON, Python and spreadsheets each have their own.
struct Pattern(WildMatch, Option<f64>, Option<bool>);

impl Pattern {
    fn new(text: &str) -> Self {
        Self(WildMatch::new(text), number(text), boolean(text))
    }

    fn fits(&self, value: &Value<'_>) -> bool {
        // Long integers, such as ids, can differ and still be the same float.
        let exact = self.1.filter(|number| number.abs() < 1e15 && matches!(value, Value::Json(_)));
        self.0.matches(value.as_str())
            || self.2.is_some() && self.2 == boolean(value.as_str())
            || exact.is_some() && exact == number(value.as_str())
    }
}

fn boolean(text: &str) -> Option<bool> {
    [("true", true), ("false", false)].iter().find(|(name, _)| text.eq_ignore_ascii_case(name)).map(|it| it.1)
}

fn number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| !number.is_nan())
}

/// A field, an operator and a value.
type Parts<'a> = (&'a str, &'a str, &'a str);

impl Conditions {
    /// Splits each at the first of `operators` in it.
    fn parts<'a>(&'a self, operators: &[&'a str], example: &str) -> Result<Vec<Parts<'a>>> {
        let split = |text: &'a String| {
            let found = operators.iter().filter_map(|operator| Some((text.find(operator)?, *operator)));
            let (at, operator) =
                found.min_by_key(|(at, _)| *at).filter(|(at, _)| *at > 0).ok_or_else(|| {
                    Error::usage(format!("{text:?} is not a condition"))
                        .with_remedy(format!("write it as {example}"))
                })?;
            let (field, value) = (&text[..at], &text[at + operator.len()..]);
            // In `lang = en` the spaces belong to neither side.
            Ok((field.trim(), operator, if field.ends_with(' ') { value.trim_start() } else { value }))
        };
        match self {
            Self::List(texts) => texts.iter().map(split).collect(),
            Self::One(text) => Ok(vec![split(text)?]),
            Self::Patterns(patterns) => {
                Ok(patterns.iter().map(|(field, value)| (&**field, "=", &**value)).collect())
            }
        }
    }
}

/// The conditions of `--where` and `--matches`. Comparisons come last, so that the others can leave
/// out the rows whose value is not a number.
pub fn parse(comparisons: &Conditions, matches: &Conditions) -> Result<Vec<Condition>> {
    let mut all: Vec<Condition> = Vec::new();
    let operators = ["<=", ">=", "!=", "<", ">", "="];
    for (field, operator, value) in comparisons.parts(&operators, "FIELD=PATTERN or FIELD<NUMBER")? {
        let compare = |accepts| match number(value) {
            Some(bound) => Ok(Test::Compare(accepts, bound)),
            None => Err(Error::usage(format!("{field}{operator}{value}: {value:?} is not a number"))
                .with_remedy("compare text with = or !=")),
        };
        let test = match operator {
            "<" => compare(Ordering::is_lt)?,
            "<=" => compare(Ordering::is_le)?,
            ">" => compare(Ordering::is_gt)?,
            ">=" => compare(Ordering::is_ge)?,
            _ if is_misspelt_operator(value) => {
                return Err(Error::usage(format!("{field}{operator}{value} has no valid operator"))
                    .with_remedy(format!(
                        "use one of = != < <= > >=, as in cer>=0.5; to find such text, use {}",
                        option("matches")
                    )));
            }
            "!=" => Test::Not(Pattern::new(value)),
            _ => {
                let earlier =
                    all.iter_mut().find(|it| it.field == field && matches!(it.test, Test::AnyOf(_)));
                if let Some(Condition { test: Test::AnyOf(patterns), .. }) = earlier {
                    patterns.push(Pattern::new(value));
                    continue;
                }
                Test::AnyOf(vec![Pattern::new(value)])
            }
        };
        all.push(Condition { field: field.to_owned(), test });
    }
    for (field, _, expression) in matches.parts(&["="], "FIELD=REGEX")? {
        let test = Test::Matches(Regex::new(expression).map_err(Error::usage)?);
        all.push(Condition { field: field.to_owned(), test });
    }
    all.sort_by_key(|condition| matches!(condition.test, Test::Compare(..)));
    Ok(all)
}

/// What follows the `=` of `cer=>0.5` or `lang==en`, but not of `text=<unk>*`.
fn is_misspelt_operator(value: &str) -> bool {
    let rest = value.trim_start_matches(['<', '>', '!', '=']);
    value.starts_with('=') || rest.len() < value.len() && number(rest).is_some()
}

impl Condition {
    /// `None` if there is no value to judge: none at all or, for a comparison, a blank or NaN.
    pub fn is_met_by(&self, value: Option<Value<'_>>) -> Result<Option<bool>> {
        let Some(value) = value else { return Ok(None) };
        let text = value.as_str();
        Ok(match &self.test {
            Test::AnyOf(patterns) => Some(patterns.iter().any(|pattern| pattern.fits(&value))),
            Test::Matches(expression) => Some(expression.is_match(text)),
            _ if value.is_null() => None,
            Test::Not(pattern) => Some(!pattern.fits(&value)),
            Test::Compare(..) if text.trim().is_empty() => None,
            Test::Compare(accepts, bound) => {
                let number: f64 = text.trim().parse().map_err(|_| {
                    let shown: String = text.chars().take(40).collect();
                    Error::malformed(format!("{} is {shown:?}, which is not a number", self.field))
                        .with_remedy("correct it, or leave such rows out with another condition, using !=")
                })?;
                number.partial_cmp(bound).map(accepts)
            }
        })
    }
}
