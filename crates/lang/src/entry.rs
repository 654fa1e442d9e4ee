//! One line of a pronunciation dictionary: which of its fields are phones, and which annotate them.

use voxmill_base::{Error, Result};

use crate::lexicon::fields;

const GAPS: [char; 2] = [' ', '\t'];
/// After the probability, Kaldi and the Montreal Forced Aligner may give three about silence.
const SILENCE_COLUMNS: usize = 3;
/// Marks that stand between syllables, or before a stressed one.
const SYLLABLE_MARKS: [&str; 4] = [".", "-", "ˈ", "ˌ"];

/// `word` of `word(2)`.
fn without_variant(word: &str) -> &str {
    match word.strip_suffix(')').and_then(|rest| rest.rsplit_once('(')) {
        Some((stem, number)) if !stem.is_empty() && number.parse::<u32>().is_ok() => stem,
        _ => word,
    }
}

/// The line before its comment: a field after the word that starts with `#` and has text after
/// that. A last `#` may be a phone, and `#1` is a disambiguation symbol.
pub fn without_comment(line: &str) -> &str {
    let opens = |&at: &usize| {
        let next = line[at + 1..].chars().next();
        line[..at].ends_with(GAPS)
            && next.is_some_and(|next| GAPS.contains(&next) || next == '#' || next.is_alphabetic())
    };
    let line_end = line.match_indices('#').map(|(at, _)| at).find(opens).unwrap_or(line.len());
    line[..line_end].trim_end_matches(GAPS)
}

pub fn number(field: &str) -> Option<f64> {
    let starts_well = field.starts_with(|first: char| first.is_ascii_digit() || matches!(first, '.' | '-'));
    starts_well.then(|| field.replace(',', ".").parse().ok()).flatten()
}

pub fn is_fraction(field: &str) -> bool {
    number(field).is_some() && field.parse::<i64>().is_err()
}

/// The first field of `text`, which starts with one, and the text from the next field on.
fn split_field(text: &str) -> (&str, &str) {
    let (field, rest) = text.split_once(GAPS).unwrap_or((text, ""));
    (field, rest.trim_start_matches(GAPS))
}

/// How many lines had something that is not a phone.
#[derive(Default)]
pub struct Dropped {
    pub comments: usize,
    silence_columns: usize,
    last_columns: usize,
    output_symbols: usize,
    marks: usize,
}

impl Dropped {
    pub fn counts(&self) -> [(usize, &'static str); 5] {
        [
            (self.comments, "comments"),
            (self.silence_columns, "silence probabilities"),
            (self.last_columns, "columns after the phones"),
            (self.output_symbols, "output symbols in brackets"),
            (self.marks, "syllable marks and remarks in parentheses"),
        ]
    }
}

/// A word and its pronunciation.
pub struct Entry<'a> {
    pub word: &'a str,
    pub probability: f64,
    pronunciation: &'a str,
    /// Whether any field of the pronunciation is not a phone.
    has_marks: bool,
}

impl<'a> Entry<'a> {
    /// A lexicon of letters spells `-` and `.` where the word has them, and so may a word's only phone.
    fn is_mark(&self, field: &str) -> bool {
        let is_remark = field.len() > "(a)".len() && field.starts_with('(') && field.ends_with(')');
        (is_remark || SYLLABLE_MARKS.contains(&field))
            && !self.word.contains(field)
            && field != self.pronunciation
    }

    pub fn phones(&self) -> impl Iterator<Item = &'a str> {
        fields(self.pronunciation).filter(|field| !(self.has_marks && self.is_mark(field)))
    }
}

/// What holds for all lines of a dictionary, and no single line shows.
pub struct Layout {
    /// Whether a number after the word is its probability.
    weighted: bool,
    /// Whether a tab after the phones starts another column, or separates phones as spaces do.
    has_columns: bool,
}

impl Layout {
    pub fn of<'a>(lines: impl Iterator<Item = &'a str> + Clone) -> Result<Self> {
        // Whole numbers can be phones, so a column of probabilities shows in a fraction or in nothing but 1s.
        let mut seconds = lines.clone().filter_map(|line| fields(line).nth(1));
        let weighted = seconds.clone().any(is_fraction) || seconds.all(|second| second == "1");
        // Lines with spaces in the first cell after the word, with spaces only in a later one, and with only tabs.
        let (mut spaced, mut spaced_later, mut tabbed) = (0, 0, 0);
        for line in lines.filter(|line| line.contains('\t')) {
            let (word, rest) = split_field(without_comment(line));
            let has_own_cell = line[word.len()..].starts_with('\t');
            let rest = if weighted { split_probabilities(rest).2 } else { rest };
            match rest.split_once('\t') {
                None => spaced += usize::from(rest.contains(' ')),
                Some((first, _)) if first.trim_end().contains(' ') => spaced += 1,
                Some((first, _)) if is_output_symbol(first) => {}
                Some((_, later)) if later.trim().contains(' ') => spaced_later += usize::from(has_own_cell),
                Some(_) => tabbed += 1,
            }
        }
        if spaced_later > spaced + tabbed {
            return Err(Error::malformed(
                "on most lines, another column stands between the word and its phones",
            )
            .with_remedy("remove it"));
        }
        Ok(Self { weighted, has_columns: spaced > 0 && spaced >= tabbed })
    }

    /// The entry of a line that is trimmed and not blank.
    pub fn read<'a>(&self, whole: &'a str, dropped: &mut Dropped) -> Result<Entry<'a>> {
        let line = without_comment(whole);
        dropped.comments += usize::from(line.len() < whole.len());
        let (word, mut rest) = split_field(line);
        let (second, after_second) = split_field(rest);
        let has_output_symbol =
            is_output_symbol(second) && !after_second.is_empty() && !after_second.starts_with('[');
        if has_output_symbol {
            dropped.output_symbols += 1;
            rest = after_second;
        }
        let (probability, has_silence, rest) =
            if self.weighted { split_probabilities(rest) } else { (None, false, rest) };
        dropped.silence_columns += usize::from(has_silence);
        if probability.is_none()
            && !has_output_symbol
            && let Some((head, _)) = line.split_once('\t').filter(|(head, _)| head.trim_end().contains(' '))
        {
            return Err(Error::malformed(format!("the word {head:?}, before the first tab, holds a space"))
                .with_remedy("remove the entry or join its words, since transcripts are cut at spaces"));
        }
        let pronunciation = match rest.split_once('\t') {
            // A probability there is left to be refused as a phone.
            Some((_, later)) if fields(later).any(is_fraction) => rest,
            Some((phones, _)) if self.has_columns => {
                dropped.last_columns += 1;
                phones.trim_end()
            }
            Some((first, _)) if probability.is_none() && first.trim_end().contains(' ') => {
                return Err(Error::malformed(format!("another column follows the phones of {word:?}"))
                    .with_remedy("remove it"));
            }
            _ => rest,
        };
        let probability = probability.unwrap_or(1.0);
        if !(probability > 0.0 && probability <= 1.0) {
            return Err(Error::malformed(format!("{word:?} has the probability {probability}"))
                .with_remedy("give one above 0 and at most 1"));
        }
        let mut entry = Entry { word: without_variant(word), probability, pronunciation, has_marks: false };
        let may_have_marks = pronunciation.bytes().any(|byte| matches!(byte, b'.' | b'-' | b'(' | 0xcb));
        entry.has_marks = may_have_marks && fields(pronunciation).any(|field| entry.is_mark(field));
        dropped.marks += usize::from(entry.has_marks);
        Ok(entry)
    }
}

/// What HTK and Julius print in place of the word.
fn is_output_symbol(field: &str) -> bool {
    field.starts_with('[') && field.ends_with(']')
}

/// The probability that `text` starts with, whether those of silence follow, and the text after all.
/// Whole numbers after the probability are phones, as X-SAMPA's 2, 6 and 9 are.
fn split_probabilities(text: &str) -> (Option<f64>, bool, &str) {
    let (first, rest) = split_field(text);
    let Some(probability) = number(first) else { return (None, false, text) };
    let mut silence = fields(rest).take(SILENCE_COLUMNS);
    let has_silence =
        silence.clone().filter_map(number).count() == SILENCE_COLUMNS && silence.any(is_fraction);
    let skipped = if has_silence { SILENCE_COLUMNS } else { 0 };
    (Some(probability), has_silence, (0..skipped).fold(rest, |rest, _| split_field(rest).1))
}
