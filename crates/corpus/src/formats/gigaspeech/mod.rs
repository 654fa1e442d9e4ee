//! The one JSON file of GigaSpeech or WenetSpeech: `audios`, each with its `segments`. It runs to many
//! gigabytes, so it is read a recording at a time.
//!
//! Their training subsets lie inside one another. All of them are the split `train`, and one alone is
//! read by asking for a split such as `train-m`.

mod elements;

use std::borrow::Cow;
use std::path::Path;

use serde::Deserialize;
use serde_json::value::RawValue;
use voxmill_base::text_file::{count_line_ends, trim, words};
use voxmill_base::{Result, ResultExt, option};

use self::elements::Elements;
use super::cues;
use crate::builder::Builder;
use crate::json::{self, Text};
use crate::manifest::segments::CUE;
use crate::paths::matches_pattern;
use crate::{Row, SourceKind, Value};

const PUNCTUATION: [(&str, char); 4] =
    [("<COMMA>", ','), ("<PERIOD>", '.'), ("<QUESTIONMARK>", '?'), ("<EXCLAMATIONPOINT>", '!')];
const GARBAGE: [&str; 4] = ["<SIL>", "<MUSIC>", "<NOISE>", "<OTHER>"];
/// WenetSpeech's subset of transcripts that its makers do not trust.
const WEAK: &str = "w";

#[derive(Deserialize)]
struct Header {
    language: Option<String>,
}

#[derive(Deserialize)]
struct Audio<'a> {
    #[serde(borrow)]
    path: Cow<'a, str>,
    #[serde(borrow, default)]
    segments: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
struct Segment<'a> {
    #[serde(borrow)]
    sid: Cow<'a, str>,
    begin_time: f64,
    end_time: f64,
    #[serde(borrow)]
    text_tn: Option<Text<'a>>,
    #[serde(borrow)]
    text: Option<Text<'a>>,
    #[serde(borrow)]
    speaker: Option<Text<'a>>,
    #[serde(borrow, default)]
    subsets: Vec<Text<'a>>,
    confidence: Option<f64>,
}

/// The kind of a file that starts with `head`, if it is one of these.
pub fn recognise(head: &str) -> Option<SourceKind> {
    let (before, after) = head.split_once("\"audios\"")?;
    let opens_list = trim(after).strip_prefix(':').is_some_and(|rest| trim(rest).starts_with('['));
    let is_one = trim(before).starts_with('{') && opens_list && after.contains("\"aid\"");
    let is_english = after.contains("\"text_tn\"") || before.contains("GigaSpeech");
    is_one.then_some(if is_english { SourceKind::Gigaspeech } else { SourceKind::Wenetspeech })
}

pub fn read(path: &Path, kind: SourceKind, builder: &mut Builder<'_>) -> Result<()> {
    let (header, audios) = Elements::open(path, "audios").in_file(path)?;
    let stated = serde_json::from_str::<Header>(&header).map_err(json::error).in_file(path)?.language;
    let usual = if kind == SourceKind::Gigaspeech { "en" } else { "zh" };
    let language = stated.map_or(usual.to_owned(), |code| code.to_lowercase());
    builder.extend(audios.map(|audio| audio.in_file(path)), |(mut line, text), builder| {
        let audio = match serde_json::from_str::<Audio<'_>>(&text) {
            Ok(audio) => audio,
            Err(error) => return builder.push(path, line + error.line() as u64 - 1, Err(json::error(error))),
        };
        let (mut splits, mut counted_to) = (Splits::default(), 0);
        for json in audio.segments.iter().map(|segment| segment.get()) {
            let at = json.as_ptr().addr() - text.as_ptr().addr();
            line += count_line_ends(&text[std::mem::replace(&mut counted_to, at)..at]);
            let segment = serde_json::from_str::<Segment<'_>>(json).map_err(json::error);
            let row = match segment {
                Ok(segment) => splits.of(&segment, builder)?.and_then(|split| row(segment, split, builder)),
                Err(error) => Some(Err(error)),
            };
            let place =
                |row| Row { audio: Some((*audio.path).into()), language: Some((*language).into()), ..row };
            row.map_or(Ok(()), |row| builder.push(path, line, row.map(place)))?;
        }
        Ok(())
    })
}

/// `None` for a segment that is left out.
fn row<'a>(segment: Segment<'a>, split: Split, builder: &mut Builder<'_>) -> Option<Result<Row<'a>>> {
    let text = segment.text_tn.or(segment.text).map(|text| without_tags(text.0));
    if text.as_deref() == Some("") {
        builder.tally.count("segments left out for having no words", &segment.sid);
        return None;
    }
    let duration = match cues::duration(segment.begin_time, segment.end_time) {
        Ok(duration) => Some(duration),
        Err(error) => return Some(Err(error.for_utterance(&segment.sid))),
    };
    let speaker =
        segment.speaker.map(|speaker| speaker.0).filter(|speaker| !["", "N/A"].contains(&&**speaker));
    let mut row = Row { offset: Some(segment.begin_time), duration, text, speaker, ..Row::default() };
    row.split = Some(split.name.into());
    // Ids count a recording's segments from 0, with those that its makers dropped.
    let number = segment.sid.rsplit_once("_S").and_then(|(_, number)| number.parse::<u32>().ok());
    row.custom.extend(number.map(|number| (CUE.into(), Value::number(u64::from(number) + 1))));
    row.keep("subsets", Value::Text(split.subsets.into()));
    row.custom.extend(segment.confidence.map(|confidence| ("confidence".into(), Value::seconds(confidence))));
    Some(Ok(Row { id: Some(segment.sid), ..row }))
}

/// `text` with marks for its punctuation tags, and without its garbage tags.
fn without_tags(text: Cow<'_, str>) -> Cow<'_, str> {
    if !text.contains('<') && trim(&text).len() == text.len() {
        return text;
    }
    let mut plain = String::with_capacity(text.len());
    for word in words(&text).filter(|word| !GARBAGE.contains(word)) {
        match PUNCTUATION.iter().find(|(tag, _)| *tag == word) {
            Some(_) if plain.is_empty() => {}
            Some((_, mark)) => plain.push(*mark),
            None => plain.extend([if plain.is_empty() { "" } else { " " }, word]),
        }
    }
    plain.into()
}

#[derive(Clone, Default)]
struct Split {
    name: String,
    /// Without braces, and with commas between them.
    subsets: String,
}

/// Remembers the split of the last segment, which the next one usually shares.
#[derive(Default)]
struct Splits {
    last: Option<(String, Option<Split>)>,
}

impl Splits {
    /// `None` for a segment that the options do not ask for.
    fn of(&mut self, segment: &Segment<'_>, builder: &mut Builder<'_>) -> Result<Option<Split>> {
        let names: Vec<&str> = segment.subsets.iter().map(|name| name.0.trim_matches(['{', '}'])).collect();
        let (subsets, patterns) = (names.join(","), &builder.options.splits);
        if self.last.as_ref().is_none_or(|(last, _)| *last != subsets) {
            let names = split_names(&names);
            let is_wanted = |name: &&String| match patterns.is_empty() {
                true => *name != "weak",
                false => patterns.iter().any(|pattern| matches_pattern(pattern, name)),
            };
            let name = names.iter().find(is_wanted).cloned();
            // So that a pattern which fits nothing is answered with the names that there are.
            for name in names.iter().filter(|_| !patterns.is_empty()) {
                builder.table.split_code(name)?;
            }
            let split = name.map(|name| Split { name, subsets: subsets.clone() });
            self.last = Some((subsets, split));
        }
        let split = self.last.as_ref().and_then(|(_, split)| split.clone());
        if split.is_none() && patterns.is_empty() {
            let reason =
                format!("segments left out for being in no subset, or weak (see {})", option("splits"));
            builder.tally.count(reason, &segment.sid);
        }
        Ok(split)
    }
}

/// The splits that a segment of these subsets can be read as, the default first.
fn split_names(subsets: &[&str]) -> Vec<String> {
    let names = subsets.iter().map(|name| name.to_lowercase());
    let (held_out, others): (Vec<_>, Vec<_>) =
        names.partition(|name| name.starts_with("dev") || name.starts_with("test"));
    if !held_out.is_empty() {
        return held_out;
    }
    let sizes: Vec<String> =
        others.iter().filter(|name| *name != WEAK).map(|name| format!("train-{name}")).collect();
    match sizes.is_empty() {
        true => others.first().map(|_| "weak".to_owned()).into_iter().collect(),
        false => ["train".to_owned()].into_iter().chain(sizes).collect(),
    }
}
