//! Praat's TextGrid. The long form is the short one with a label before each value, so both are read
//! as one sequence of numbers and strings.

use voxmill_base::text_file::{count_line_ends, is_whitespace};
use voxmill_base::{Error, Result, join_transcripts, option};

use super::{Cue, Cues};
use crate::builder::Builder;

/// What aligners call their tiers, coarsest first. They all describe the same speech.
const LEVELS: [&str; 6] = ["utterance", "sentence", "word", "syllable", "phone", "phoneme"];
/// What aligners put in such tiers for a pause, and for speech that they have no word for.
const PAUSES: [&str; 4] = ["sil", "sp", "<sil>", "<eps>"];
const UNKNOWN_WORDS: [&str; 2] = ["<unk>", "spn"];

struct Tier {
    name: String,
    intervals: Vec<Cue>,
}

impl Tier {
    /// The speaker, and the place in [`LEVELS`] of an aligner's tier such as `words` or `ann - words`.
    fn role(&self) -> (Option<&str>, Option<usize>) {
        let (speaker, last) = self.name.rsplit_once(" - ").unwrap_or(("", &self.name));
        let last = last.strip_suffix(['s', 'S']).unwrap_or(last);
        let level = LEVELS.iter().position(|level| level.eq_ignore_ascii_case(last));
        let speaker = if level.is_some() { speaker } else { &self.name };
        (Some(speaker).filter(|speaker| !speaker.is_empty()), level)
    }

    /// Whether `--column text=NAME` means this tier.
    fn is_called(&self, name: &str) -> bool {
        self.name == name || self.name.rsplit_once(" - ").is_some_and(|(_, last)| last == name)
    }
}

/// The labelled intervals of each speaker's coarsest tier, or of the tiers that the options name.
pub fn parse(text: &str, builder: &mut Builder<'_>) -> Result<Cues> {
    let tiers = tiers(text)?;
    let wanted = builder.options.columns.get("text");
    if let Some(name) = wanted.filter(|name| !tiers.iter().any(|tier| tier.is_called(name))) {
        let names: Vec<&str> = tiers.iter().map(|tier| &*tier.name).collect();
        let error = Error::lookup(format!("no tier of intervals is called {name:?}"));
        return Err(error.with_remedy(format!("choose from {}", names.join(", "))));
    }
    let mut coarsest = foldhash::HashMap::default();
    for (speaker, level) in tiers.iter().filter(|tier| !tier.intervals.is_empty()).map(Tier::role) {
        coarsest
            .entry(speaker)
            .and_modify(|best: &mut Option<usize>| *best = level.min(*best))
            .or_insert(level);
    }
    let mut cues = Vec::new();
    for tier in tiers.iter().filter(|tier| !tier.intervals.is_empty()) {
        let (speaker, level) = tier.role();
        if !wanted.map_or(coarsest[&speaker] == level, |name| tier.is_called(name)) {
            let choice = option("columns").entry("text", "TIER");
            builder.tally.count(format!("tiers left out ({choice} reads another)"), &tier.name);
            continue;
        }
        if wanted.is_none() && level.is_none() && coarsest.len() > 1 {
            let choice = option("columns").entry("text", "TIER");
            builder
                .tally
                .count(format!("tiers read as different speakers ({choice} reads only one)"), &tier.name);
        }
        let is_among = |cue: &Cue, labels: &[&str]| {
            level.is_some() && cue.text.as_deref().is_some_and(|text| labels.contains(&text))
        };
        cues.extend(tier.intervals.iter().filter(|cue| !is_among(cue, &PAUSES)).map(|cue| Cue {
            speaker: speaker.map(Into::into),
            is_ignored: is_among(cue, &UNKNOWN_WORDS),
            ..cue.clone()
        }));
    }
    Ok(Cues { cues, language: None })
}

/// The tiers of intervals, without the blank intervals. Tiers of points are passed over.
fn tiers(text: &str) -> Result<Vec<Tier>> {
    let mut values = Values { rest: text, line: 1 };
    let header = values.string().and_then(|file| Ok((file, values.string()?)));
    if !header.is_ok_and(|(file, class)| file.starts_with("ooTextFile") && class == "TextGrid") {
        let error = Error::unsupported("this is not a TextGrid in the long or the short text form");
        return Err(error.with_remedy("in Praat, choose Save as text file"));
    }
    values.times()?;
    let count = if values.rest.trim_end().ends_with("<absent>") { 0 } else { values.count()? };
    let mut tiers = Vec::new();
    for _ in 0..count {
        let (class, name) = (values.string()?, values.string()?);
        values.times()?;
        let mut intervals = Vec::new();
        for _ in 0..values.count()? {
            let (start, line) = (values.number()?, values.line);
            let end = if class == "IntervalTier" { values.number()? } else { start };
            let text = join_transcripts(voxmill_base::text_file::lines(&values.string()?));
            if !text.is_empty() {
                intervals.push(Cue { line, start, end, text: Some(text), ..Cue::default() });
            }
        }
        tiers.extend((class == "IntervalTier").then_some(Tier { name, intervals }));
    }
    match values.next() {
        Some(_) => Err(values.wrong("the end of the file")),
        None => Ok(tiers),
    }
}

enum Token {
    Number(f64),
    String(String),
}

/// The values that remain in a file.
struct Values<'a> {
    rest: &'a str,
    line: u64,
}

impl<'a> Values<'a> {
    fn take(&mut self, len: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(len);
        (self.rest, self.line) = (rest, self.line + count_line_ends(taken));
        taken
    }

    /// Passes over labels such as `xmin =` and `item [1]:`, and over comments, which start with `!`.
    fn next(&mut self) -> Option<Token> {
        let is_gap = |c: char| is_whitespace(c) || c == '=';
        loop {
            self.take(self.rest.find(|c| !is_gap(c))?);
            if self.rest.starts_with('"') {
                // A quotation mark in a string is written twice.
                let mut parts = Vec::new();
                while self.rest.starts_with('"') {
                    let quoted = self.take(self.rest[1..].find('"')? + 2);
                    parts.push(&quoted[1..quoted.len() - 1]);
                }
                return Some(Token::String(parts.join("\"")));
            }
            let end = if self.rest.starts_with('!') {
                self.rest.find(['\n', '\r'])
            } else {
                self.rest.find(is_gap)
            };
            let word = self.take(end.unwrap_or(self.rest.len()));
            if let Some(number) = word.parse().ok().filter(|number: &f64| number.abs() < 1e12) {
                return Some(Token::Number(number));
            }
        }
    }

    fn wrong(&self, expected: &str) -> Error {
        Error::malformed(format!("expected {expected}: the TextGrid is cut off, or its sizes are wrong"))
            .with_remedy("save it again")
            .at_line(self.line)
    }

    fn string(&mut self) -> Result<String> {
        if let Some(Token::String(text)) = self.next() { Ok(text) } else { Err(self.wrong("a string")) }
    }

    fn number(&mut self) -> Result<f64> {
        if let Some(Token::Number(number)) = self.next() { Ok(number) } else { Err(self.wrong("a number")) }
    }

    fn count(&mut self) -> Result<u64> {
        self.number().map(|count| count as u64)
    }

    /// Passes over the start and end of the grid, or of a tier.
    fn times(&mut self) -> Result<()> {
        self.number().and_then(|_| self.number()).map(drop)
    }
}
