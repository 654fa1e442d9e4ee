//! NIST's formats, which have a cue on each line and name its recording and channel.
//!
//! ```text
//! STM   RECORDING CHANNEL SPEAKER START END [<LABEL>] WORDS
//! RTTM  SPEAKER RECORDING CHANNEL START DURATION <NA> <NA> SPEAKER <NA> <NA>
//! CTM   RECORDING CHANNEL START DURATION WORD [SCORE]
//! ```

use foldhash::HashSet;
use indexmap::IndexMap;
use voxmill_base::text_file::{is_whitespace, lines, trim, words};
use voxmill_base::{Error, Result};

use super::{Cue, Cues};
use crate::fields::{seconds, shorten};
use crate::{SourceKind, Value};

const ABSENT: &str = "<NA>";
/// The types of RTTM's other lines, which are not turns.
#[rustfmt::skip]
const OTHER_TYPES: [&str; 13] = [
    "SPKR-INFO", "SEGMENT", "NOSCORE", "NO_RT_METADATA", "LEXEME", "NON-LEX", "NON-SPEECH", "FILLER", "EDIT",
    "IP", "SU", "CB", "A/P",
];

pub fn parse(text: &str, kind: SourceKind) -> IndexMap<String, Cues> {
    let entries = (1..).zip(lines(text).map(|line| trim(line.trim_start_matches('\u{feff}'))));
    let entries =
        entries.filter(|(_, line)| !line.is_empty() && !line.starts_with(";;") && !line.starts_with('#'));
    let entries = entries
        .filter(|(_, line)| kind != SourceKind::Rttm || !OTHER_TYPES.contains(&fields::<1>(line).0[0]));
    let place = |line| match (kind, fields::<3>(line).0) {
        (SourceKind::Rttm, [_, recording, channel]) | (_, [recording, channel, _]) => (recording, channel),
    };
    let channels = Channels::of(entries.clone().map(|(_, line)| place(line).1).collect());
    let is_bracketed = |word: &str| word.starts_with('<') && word.ends_with('>');
    // Otherwise `<unk>` at the start of a transcript would be taken for a label.
    let mut sixth_fields = entries.clone().map(|(_, line)| fields::<6>(line).0[5]);
    let all_have_labels = sixth_fields.all(|word| word.is_empty() || is_bracketed(word) && word != "<unk>");
    let is_label = |word: &str| {
        is_bracketed(word) && (all_have_labels || word.contains(',') || word.eq_ignore_ascii_case("<o>"))
    };
    let mut recordings = IndexMap::<&str, Cues>::new();
    for (number, line) in entries {
        let (recording, channel) = place(line);
        let cues = &mut recordings.entry(recording).or_default().cues;
        let cue = match kind {
            SourceKind::Stm => stm(line, is_label),
            SourceKind::Rttm => rttm(line).map(Some),
            _ => ctm(line),
        };
        match cue.and_then(|cue| Ok((cue, channels.index(channel)?))) {
            Ok((cue, channel)) => cues.extend(cue.map(|cue| Cue { line: number, channel, ..cue })),
            Err(error) => cues.push(Cue::broken(number, cues.last(), error)),
        }
    }
    recordings.into_iter().map(|(name, cues)| (name.to_owned(), cues)).collect()
}

/// The first `N` fields of a line, of which those that it lacks are empty, and the rest.
fn fields<const N: usize>(mut line: &str) -> ([&str; N], &str) {
    let first = std::array::from_fn(|_| {
        let (field, rest) = line.split_once(is_whitespace).unwrap_or((line, ""));
        line = rest.trim_start_matches(is_whitespace);
        field
    });
    (first, line)
}

fn wrong(line: &str, form: &str) -> Error {
    Error::malformed(format!("{:?} is not {form}", shorten(line)))
        .with_remedy("correct the line; times are seconds, 0 or more, and names have no spaces")
}

/// `None` for a pause.
fn stm(line: &str, is_label: impl Fn(&str) -> bool) -> Result<Option<Cue>> {
    let ([_, _, speaker, start, end], rest) = fields(line);
    let times = seconds(start).zip(seconds(end));
    let (start, end) = times.ok_or_else(|| wrong(line, "RECORDING CHANNEL SPEAKER START END WORDS"))?;
    let (label, text) = match fields(rest) {
        ([label], text) if is_label(label) => (&label[1..label.len() - 1], text),
        _ => ("", rest),
    };
    if text.is_empty() && speaker.eq_ignore_ascii_case("inter_segment_gap") {
        return Ok(None);
    }
    Ok(Some(Cue {
        start,
        end,
        is_ignored: words(text).any(|word| word.eq_ignore_ascii_case("ignore_time_segment_in_scoring"))
            || speaker.eq_ignore_ascii_case("excluded_region"),
        text: Some(words(text).collect::<Vec<_>>().join(" ")),
        speaker: Some(speaker.to_owned()).filter(|speaker| speaker != ABSENT),
        extra: (!["", "NA"].contains(&label)).then(|| ("label", Value::Text(label.to_owned().into()))),
        ..Cue::default()
    }))
}

/// A negative duration is kept, to be reported as a cue that runs backwards.
fn start_and_end(start: &str, duration: &str) -> Option<(f64, f64)> {
    let duration = duration.strip_prefix('-').map_or(seconds(duration), |size| Some(-seconds(size)?))?;
    seconds(start).map(|start| (start, ((start + duration) * 1e9).round() / 1e9))
}

fn rttm(line: &str) -> Result<Cue> {
    let ([kind, _, _, start, duration, _, _, speaker, score, _], rest) = fields(line);
    // A word in the place of the score is the rest of a name that has a space.
    let is_score = ["", ABSENT, "NA", "-"].contains(&score) || score.parse::<f64>().is_ok();
    let times = start_and_end(start, duration)
        .filter(|_| kind == "SPEAKER" && !speaker.is_empty() && is_score && rest.is_empty());
    let form = "SPEAKER RECORDING CHANNEL START DURATION <NA> <NA> NAME <NA> <NA>";
    let (start, end) = times.ok_or_else(|| wrong(line, form))?;
    Ok(Cue { start, end, speaker: (speaker != ABSENT).then(|| speaker.to_owned()), ..Cue::default() })
}

/// `None` for a pause, as Kaldi and NeMo write it.
fn ctm(line: &str) -> Result<Option<Cue>> {
    let ([_, _, start, duration, word, score], _) = fields(line);
    let times = start_and_end(start, duration).filter(|_| !word.is_empty());
    let (start, end) = times.ok_or_else(|| wrong(line, "RECORDING CHANNEL START DURATION WORD"))?;
    let score = score.parse().ok().filter(|score: &f64| score.is_finite());
    let extra = score.map(|score| ("score", Value::seconds(score)));
    let is_pause = ["<eps>", "<b>"].contains(&word);
    Ok((!is_pause).then(|| Cue { start, end, text: Some(word.to_owned()), extra, ..Cue::default() }))
}

/// How a file counts channels.
enum Channels {
    /// It has one number or name for all cues, as tools write whatever the audio has.
    Unused,
    /// By letters, or by numbers from this one: NIST counts from 1, and Lhotse from 0.
    From(u16),
}

impl Channels {
    fn of(mut names: HashSet<&str>) -> Self {
        names.retain(|name| !["", ABSENT].contains(name));
        let first = Self::From(u16::from(!names.contains("0")));
        let picks_one = |name: &&str| !["0", "1"].contains(name) && first.index(name).is_ok();
        if names.len() > 1 || names.iter().any(picks_one) { first } else { Self::Unused }
    }

    fn index(&self, name: &str) -> Result<Option<u16>> {
        let index = match (self, name.as_bytes()) {
            (Self::Unused, _) | (_, b"<NA>") => return Ok(None),
            (_, [letter @ (b'A'..=b'H' | b'a'..=b'h')]) => Some((letter.to_ascii_uppercase() - b'A').into()),
            (Self::From(first), _) => name.parse::<u16>().ok().and_then(|number| number.checked_sub(*first)),
        };
        index.filter(|index| *index < u16::MAX).map(Some).ok_or_else(|| {
            Error::malformed(format!("{:?} is not a channel", shorten(name)))
                .with_remedy("name it A or B, or number it")
        })
    }
}
