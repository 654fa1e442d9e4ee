//! Pronunciation dictionaries as they are published: CMUdict, WikiPron, Kaldi's `lexiconp.txt`
//! and those of the Montreal Forced Aligner.

use std::path::Path;

use voxmill_base::{Context, Error, Result, ResultExt, text_file};

use crate::Lexicon;
use crate::lexicon::fields;

/// After the probability, Kaldi and the Montreal Forced Aligner may give three about silence.
const SILENCE_COLUMNS: usize = 3;

/// `word` of `word(2)`.
fn without_variant(word: &str) -> &str {
    match word.strip_suffix(')').and_then(|rest| rest.rsplit_once('(')) {
        Some((stem, number)) if !stem.is_empty() && number.parse::<u32>().is_ok() => stem,
        _ => word,
    }
}

/// The line before a `#` that stands alone after a pronunciation and has text after it.
fn without_comment(line: &str) -> &str {
    let is_gap = [' ', '\t'];
    let opens = |&at: &usize| line[..at].ends_with(is_gap) && line[at + 1..].starts_with(is_gap);
    let line_end = line.match_indices('#').map(|(at, _)| at).find(opens).unwrap_or(line.len());
    line[..line_end].trim_end_matches(is_gap)
}

fn number(field: &str) -> Option<f64> {
    let starts_well = field.starts_with(|first: char| first.is_ascii_digit() || matches!(first, '.' | '-'));
    starts_well.then(|| field.replace(',', ".").parse().ok()).flatten()
}

/// Whole numbers can be phones, so a column of probabilities shows in a fraction or in nothing but 1s.
fn has_probabilities<'a>(lines: impl Iterator<Item = &'a str>) -> bool {
    let mut all_ones = true;
    for second in lines.filter_map(|line| fields(line).nth(1)) {
        if number(second).is_some() && second.parse::<i64>().is_err() {
            return true;
        }
        all_ones &= second == "1";
    }
    all_ones
}

#[derive(Default)]
struct Dropped {
    comments: usize,
    silence_columns: usize,
}

impl Lexicon {
    /// Reads a dictionary in any common dialect: `word(2)` is a variant of `word`; `;;;` and `#`
    /// start comments; and a number after the word is its probability.
    pub fn read_dictionary(path: impl AsRef<Path>, context: &Context) -> Result<Self> {
        let (path, text) = (path.as_ref(), text_file::read(&path, None)?);
        let lines = (1..).zip(text_file::lines(&text).map(|line| line.trim_matches([' ', '\t'])));
        let lines = lines.filter(|(_, line)| !line.is_empty());
        let is_remark = |line: &str| line.starts_with(['#', ';']);
        let weighted = has_probabilities(lines.clone().map(|(_, line)| line).filter(|line| !is_remark(line)));

        // `#HASH-MARK` is a word and `#a remark` is not: only their tokens tell them apart.
        let (mut lexicon, mut dropped) = (Self::of_file(path), Dropped::default());
        let mut phones = None;
        for (line_number, line) in lines.clone() {
            let is_comment = is_remark(line) && {
                let phones: &foldhash::HashSet<&str> = phones.get_or_insert_with(|| {
                    let entries = lines.clone().filter(|(_, line)| !is_remark(line));
                    entries.flat_map(|(_, line)| fields(without_comment(line)).skip(1)).collect()
                });
                let tokens = || fields(without_comment(line)).skip(1).filter(|token| number(token).is_none());
                let known = tokens().filter(|token| phones.contains(token)).count();
                let is_bare = fields(line).next().is_some_and(|word| word.len() == 1);
                line.starts_with(";;;") || known == 0 || (is_bare && known < tokens().count())
            };
            if is_comment {
                dropped.comments += 1;
            } else {
                let added = lexicon.push_dictionary_line(line, line_number, weighted, &mut dropped);
                added.at_line(line_number).in_file(path)?;
            }
        }
        if lexicon.is_empty() {
            return Err(Error::malformed("the lexicon has no entries").in_file(path));
        }
        for (count, what) in
            [(dropped.comments, "comments"), (dropped.silence_columns, "silence probabilities")]
        {
            if count > 0 {
                context.note(format!("{}: left out the {what} on {count} lines", path.display()));
            }
        }
        Ok(lexicon)
    }

    fn push_dictionary_line(
        &mut self,
        whole: &str,
        line_number: u64,
        weighted: bool,
        dropped: &mut Dropped,
    ) -> Result<()> {
        let line = without_comment(whole);
        dropped.comments += usize::from(line.len() < whole.len());
        let mut rest = fields(line).peekable();
        let word = rest.next().unwrap_or_default();
        let mut column = || rest.next_if(|field| weighted && number(field).is_some()).and_then(number);
        let probability = column();
        if probability.is_some() {
            let columns = (0..SILENCE_COLUMNS).map_while(|_| column()).count();
            if columns % SILENCE_COLUMNS != 0 {
                return Err(Error::malformed(format!(
                    "{word:?} is followed by {} numbers, not 1 or 4",
                    columns + 1
                )));
            }
            dropped.silence_columns += columns / SILENCE_COLUMNS;
        } else if let Some((head, _)) =
            line.split_once('\t').filter(|(head, _)| head.trim_end().contains(' '))
        {
            return Err(Error::malformed(format!("the word {head:?}, before the first tab, holds a space"))
                .with_remedy("remove the entry or join its words, since transcripts are cut at spaces"));
        }
        match probability.unwrap_or(1.0) {
            probability if probability > 0.0 && probability <= 1.0 => {
                self.push_line(without_variant(word), rest, probability, line_number)
            }
            other => Err(Error::malformed(format!("{word:?} has the probability {other}"))
                .with_remedy("give one above 0 and at most 1")),
        }
    }
}
