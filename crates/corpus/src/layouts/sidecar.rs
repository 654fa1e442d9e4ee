//! A transcript in a file of its own, beside its audio.

use std::path::Path;

use voxmill_base::Result;
use voxmill_base::text_file::{self, is_whitespace, lines, trim};

use crate::builder::Builder;

/// The lines of a file that holds one transcript, joined by spaces.
pub fn read_transcript(path: &Path, builder: &Builder<'_>) -> Result<String> {
    let text = text_file::read(path, builder.options.encoding.as_deref())?;
    let lines: Vec<_> = lines(&text).map(trim).filter(|line| !line.is_empty()).collect();
    Ok(without_times(&lines).unwrap_or(lines).join(" "))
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
