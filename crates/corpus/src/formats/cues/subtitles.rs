//! SubRip and WebVTT. One parser reads both, since files of either name are found with the other's syntax.
//!
//! A cue runs from its line of times to the next, because blank lines are not to be trusted: YouTube
//! puts them inside cues, and people leave them out between cues.

use voxmill_base::text_file::{lines, trim, words};
use voxmill_base::{Error, Result, join_transcripts};

use super::markup::Markup;
use super::{Cue, Cues};
use crate::fields::shorten;

/// YouTube shows a finished line alone for 10 ms before it rolls up. Nothing can be said that fast.
const FLASH_SECONDS: f64 = 0.05;

/// A cue as it is written.
struct Block<'a> {
    line: u64,
    times: Result<(f64, f64)>,
    lines: Vec<&'a str>,
}

/// A cue as it is displayed.
struct Caption {
    cue: Cue,
    /// Without markup, and without the blank ones.
    lines: Vec<String>,
    starts_blank: bool,
}

pub fn parse(text: &str) -> Result<Cues> {
    let (header, blocks) = blocks(text);
    if blocks.is_empty() && !header.iter().all(|line| line.is_empty()) && !is_webvtt(&header) {
        let error = Error::malformed("the file has no cues");
        return Err(error.with_remedy("start each with its times, as in 00:00:01,000 --> 00:00:02,500"));
    }
    let mut captions: Vec<Caption> = Vec::with_capacity(blocks.len());
    for Block { line, times, lines } in blocks {
        let mut markup = Markup::default();
        let mut lines: Vec<String> = lines.into_iter().map(|line| markup.strip(line)).collect();
        let starts_blank = lines.first().is_some_and(String::is_empty);
        lines.retain(|line| !line.is_empty());
        let cue = match times {
            Ok((start, end)) => Cue { line, start, end, speaker: markup.only_voice(), ..Cue::default() },
            Err(error) => Cue::broken(line, captions.last().map(|before| &before.cue), error),
        };
        captions.push(Caption { cue, lines, starts_blank });
    }
    let repeated = rolled_lines(&captions);
    let cues = captions.into_iter().zip(repeated).filter_map(|(Caption { cue, lines, .. }, repeated)| {
        let text = join_transcripts(lines[repeated..].iter().map(String::as_str));
        (!text.is_empty() || cue.fault.is_some()).then_some(Cue { text: Some(text), ..cue })
    });
    let language = header.iter().find_map(|line| line.strip_prefix("Language:")).map(trim);
    Ok(Cues { cues: cues.collect(), language: language.filter(|code| !code.is_empty()).map(Into::into) })
}

fn is_webvtt(header: &[&str]) -> bool {
    header.iter().any(|line| line.starts_with("WEBVTT"))
}

/// The lines above the first cue, and the cues, without their identifiers and WebVTT's other blocks.
fn blocks(text: &str) -> (Vec<&str>, Vec<Block<'_>>) {
    let (mut header, mut blocks) = (Vec::new(), Vec::<Block<'_>>::new());
    let (mut is_vtt, mut is_numbered, mut in_note, mut after_blank) = (false, false, false, true);
    let is_number = |line: &str| line.bytes().all(|byte| byte.is_ascii_digit());
    for (number, line) in (1..).zip(lines(text)) {
        // Files joined by `cat` keep their byte order marks.
        let line = trim(line.trim_start_matches('\u{feff}'));
        if has_times(line) {
            if blocks.is_empty() {
                is_vtt = is_webvtt(&header);
                is_numbered =
                    header.iter().rfind(|line| !line.is_empty()).is_some_and(|line| is_number(line));
            } else if let Some(Block { lines, .. }) = blocks.last_mut().filter(|_| !in_note) {
                let last = lines.iter().rposition(|line| !line.is_empty());
                let stands_alone = |at: usize| at + 1 == lines.len() && at > 0 && lines[at - 1].is_empty();
                let is_identifier = |&at: &usize| match is_number(lines[at]) {
                    true => stands_alone(at) || is_numbered && (!is_vtt || at + 1 == lines.len()),
                    false => stands_alone(at) && is_vtt,
                };
                lines.truncate(last.filter(is_identifier).unwrap_or(lines.len()));
            }
            blocks.push(Block { line: number, times: times(line), lines: Vec::new() });
            in_note = false;
        } else if let Some(block) = blocks.last_mut() {
            let opens_note = || matches!(words(line).next(), Some("NOTE" | "STYLE" | "REGION" | "WEBVTT"));
            in_note = !line.is_empty() && (in_note || is_vtt && after_blank && opens_note());
            block.lines.extend((!in_note).then_some(line));
        } else {
            header.push(line);
        }
        after_blank = line.is_empty();
    }
    (header, blocks)
}

/// Whether `line` is meant as a cue's times, even if they cannot be read.
fn has_times(line: &str) -> bool {
    let len = line.find(|c: char| !c.is_ascii_digit() && !":,.-".contains(c)).unwrap_or(line.len());
    let (first, rest) = line.split_at(len);
    let is_clock = first.contains(':') && first.contains(|c: char| c.is_ascii_digit());
    let is_exact =
        || first.matches(':').count() == 2 && first.trim_end_matches([',', '.']).contains([',', '.']);
    let has_two_clocks = || rest.contains(':') && rest.ends_with(|c: char| c.is_ascii_digit());
    is_clock && (is_exact() || line.contains("-->")) || line.contains("-->") && has_two_clocks()
}

fn times(line: &str) -> Result<(f64, f64)> {
    let both =
        line.split_once("-->").and_then(|(start, rest)| clock(trim(start)).zip(clock(words(rest).next()?)));
    both.ok_or_else(|| {
        Error::malformed(format!("{:?} is not a cue's start and end", shorten(line)))
            .with_remedy("write them as in 00:00:01,000 --> 00:00:02,500")
    })
}

/// The seconds of `[hours:]minutes:seconds[.fraction]`, with a point or a comma.
pub fn clock(text: &str) -> Option<f64> {
    let digits = |text: &str| text.parse::<u32>().ok().filter(|_| !text.starts_with('+')).map(u64::from);
    let (whole, fraction) = text.split_once(['.', ',']).unwrap_or((text, "0"));
    let (rest, seconds) = whole.rsplit_once(':')?;
    let (hours, minutes) = rest.split_once(':').unwrap_or(("0", rest));
    let (hours, minutes, seconds) = (digits(hours)?, digits(minutes)?, digits(seconds)?);
    let scale = 10_f64.powi(i32::try_from(fraction.len()).ok().filter(|len| *len <= 9)?);
    let parts = ((hours * 60 + minutes) * 60 + seconds) as f64 * scale + digits(fraction)? as f64;
    (seconds < 60 && (minutes < 60 || !rest.contains(':'))).then_some(parts / scale)
}

/// How many of each caption's first lines only show the one before it again.
///
/// Automatic and live captions roll: a line moves up as the next appears. In other files a line that
/// comes twice is said twice, so nothing is dropped unless half of the captions roll.
fn rolled_lines(captions: &[Caption]) -> Vec<usize> {
    const MOST_LINES_SHOWN: usize = 4;
    let is_flash = |caption: &Caption| caption.cue.end - caption.cue.start <= FLASH_SECONDS;
    let carried = |pair: &[Caption]| {
        let (before, lines) = (&pair[0].lines, &pair[1].lines);
        // A line below a blank one is new. So is the last of several, unless the caption is a flash.
        let has_new = lines.len() > 1 && !is_flash(&pair[1]);
        let most =
            if pair[1].starts_blank && lines.len() == 1 { 0 } else { lines.len() - usize::from(has_new) };
        (1..=most.min(MOST_LINES_SHOWN)).rev().find(|&count| before.ends_with(&lines[..count])).unwrap_or(0)
    };
    let mut repeated: Vec<usize> = [0].into_iter().chain(captions.windows(2).map(carried)).collect();
    let shown = captions.iter().zip(&repeated).filter(|(caption, _)| !caption.lines.is_empty());
    let rolling = shown
        .clone()
        .filter(|(caption, count)| **count > 0 && (caption.lines.len() > 1 || is_flash(caption)));
    let (rolling, shown) = (rolling.count(), shown.count());
    // Two captions of two lines each, with one in common, are as likely a dialogue.
    if 2 * rolling < shown || shown == 2 && captions.iter().all(|caption| caption.lines.len() == 2) {
        repeated.fill(0);
    }
    repeated
}
