//! A transcript in a file of its own, beside its audio.

use std::path::Path;

use voxmill_base::text_file::{self, is_whitespace, lines, trim};
use voxmill_base::{Error, Result};
use voxmill_store::disk;

use crate::builder::Builder;
use crate::fields::seconds;

/// The lines of a file that holds one transcript, joined by spaces.
pub fn read_transcript(path: &Path, builder: &Builder<'_>) -> Result<String> {
    let text = disk::timed(|| text_file::read(path, builder.options.encoding.as_deref()))?;
    let lines: Vec<_> = lines(&text).map(trim).filter(|line| !line.is_empty()).collect();
    if lines.iter().any(|line| is_subtitle_cue(line)) {
        let error = Error::unsupported("this holds subtitles with their times, not one transcript");
        return Err(error
            .with_remedy("give it the extension .srt or .vtt, or keep only the words")
            .in_file(path));
    }
    let words = without_times(&lines).or_else(|| without_seconds(&lines)).or_else(|| lrs_text(&lines));
    Ok(words.unwrap_or(lines).join(" "))
}

/// SubRip, WebVTT and Whisper put an arrow between two times, as in `00:01.000 --> 00:02.500`.
fn is_subtitle_cue(line: &str) -> bool {
    let is_time = |word: &str| word.contains(':') && word.contains(|c: char| c.is_ascii_digit());
    line.split_once(" --> ").is_some_and(|(before, after)| {
        before.rsplit(' ').next().is_some_and(is_time) && after.split(' ').next().is_some_and(is_time)
    })
}

/// LRS2 and LRS3 have the lines `Text:` and `Conf:`, and perhaps then a table of the words' times.
fn lrs_text<'a>(lines: &[&'a str]) -> Option<Vec<&'a str>> {
    let [text, confidence, ..] = lines[..] else { return None };
    let text = text.strip_prefix("Text:")?;
    confidence.starts_with("Conf:").then(|| vec![trim(text)])
}

/// Audacity and forced aligners start each line with two times in seconds. A sentence may start with
/// two numbers as well, so a single line needs Audacity's tabs.
fn without_seconds<'a>(lines: &[&'a str]) -> Option<Vec<&'a str>> {
    let (mut labels, mut has_fraction) = (Vec::new(), false);
    // Audacity puts a label's frequencies on a line of their own.
    for line in lines.iter().filter(|line| !line.starts_with("\\\t")) {
        let (start, rest) = line.split_once(is_whitespace)?;
        let (end, label) = trim(rest).split_once(is_whitespace).unwrap_or((rest, ""));
        if seconds(start)? > seconds(end)? || lines.len() == 1 && !line.contains('\t') {
            return None;
        }
        has_fraction |= end.contains(['.', ',']) && end.ends_with(|c: char| c.is_ascii_digit());
        labels.extend(Some(trim(label)).filter(|label| !label.is_empty()));
    }
    has_fraction.then_some(labels)
}

/// TIMIT and HTK start each line with two times, in samples or finer, of which the first is 0.
fn without_times<'a>(lines: &[&'a str]) -> Option<Vec<&'a str>> {
    const SHORTEST_FILE: u64 = 4000;
    let number = |text: &'a str| {
        let (digits, rest) = text.split_once(is_whitespace)?;
        Some((digits.parse::<u64>().ok()?, trim(rest)))
    };
    let timed = |line: &&'a str| number(line).and_then(|(start, rest)| Some((start, number(rest)?)));
    let timed: Vec<_> = lines.iter().map(timed).collect::<Option<_>>()?;
    let (&(first, _), &(_, (last, _))) = timed.first().zip(timed.last())?;
    (first == 0 && last >= SHORTEST_FILE).then(|| timed.iter().map(|(_, (_, label))| *label).collect())
}
