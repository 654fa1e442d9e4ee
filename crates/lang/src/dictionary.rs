//! Pronunciation dictionaries as they are published: CMUdict, WikiPron, Kaldi's `lexiconp.txt`
//! and those of the Montreal Forced Aligner.

use std::path::Path;

use voxmill_base::{Context, Error, Result, ResultExt, text_file};

use crate::Lexicon;
use crate::lexicon::fields;

/// After the probability, Kaldi and the Montreal Forced Aligner may give three about silence.
const SILENCE_COLUMNS: usize = 3;
/// In a dictionary of fewer entries, a word may well share no phone with the others.
const FEWEST_UNDER_TITLE: usize = 100;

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

fn is_fraction(field: &str) -> bool {
    number(field).is_some() && field.parse::<i64>().is_err()
}

/// Whole numbers can be phones, so a column of probabilities shows in a fraction or in nothing but 1s.
fn has_probabilities<'a>(lines: impl Iterator<Item = &'a str>) -> bool {
    let mut all_ones = true;
    for second in lines.filter_map(|line| fields(line).nth(1)) {
        if is_fraction(second) {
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
        lexicon.check_columns(context).in_file(path)?;
        for (count, what) in
            [(dropped.comments, "comments"), (dropped.silence_columns, "silence probabilities")]
        {
            if count > 0 {
                context.note(format!("{}: left out the {what} on {count} lines", path.display()));
            }
        }
        Ok(lexicon)
    }

    /// Any two fields make an entry, so a table that is cut wrongly shows only in odd symbols.
    fn check_columns(&self, context: &Context) -> Result<()> {
        let in_all_words = |mark: &char| self.len() > 2 && self.words().all(|word| word.contains(*mark));
        if let Some(mark) = [',', ';', '"'].into_iter().find(in_all_words) {
            return Err(Error::malformed(format!("every word holds a {mark:?}, as in a CSV file"))
                .with_remedy("save it with tabs or spaces between the fields, and no quotes"));
        }
        if let Some((index, token)) = self.token_names().enumerate().find(|(_, token)| is_fraction(token)) {
            let error = Error::malformed(format!("the number {token} stands among the phones"));
            return Err(
                self.place_token(index, error.with_remedy("put probabilities directly after the word"))
            );
        }
        let mut uses = vec![0_usize; self.token_names().len()];
        self.tokens().values().iter().for_each(|&token| uses[token as usize] += 1);
        if self.starts_with_title(&uses) {
            let error =
                Error::malformed("this looks like a title, since no other line has any of its phones");
            return Err(self.place(0, error.with_remedy("remove it or, if it is an entry, move it down")));
        }
        let mut lone = self.token_names().enumerate().filter(|&(index, _)| uses[index] == 1);
        if let Some((index, token)) = lone.next() {
            let message = format!("{token:?} is one of {} phones that occur only once", 1 + lone.count());
            let doubt =
                Error::malformed(message).with_remedy("check that it is not a title or a typing slip");
            context.note(self.place_token(index, doubt).to_string());
        }
        Ok(())
    }

    /// Whether the first entry has only phones of its own, in a dictionary where few others do.
    /// `uses` counts each phone. An entry for a noise has one such phone too, so that is not enough.
    fn starts_with_title(&self, uses: &[usize]) -> bool {
        let (phones, lone) = (self.tokens().row(0), uses.iter().filter(|&&count| count == 1).count());
        self.len() >= FEWEST_UNDER_TITLE
            && phones.iter().all(|&phone| uses[phone as usize] == 1)
            && 2 * phones.len() >= lone
            && (phones.len() > 1 || self.word(0).eq_ignore_ascii_case("word"))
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
        let mut middle = line.split_once('\t').unwrap_or_default().1.split('\t');
        if probability.is_none()
            && middle.next_back().is_some()
            && middle.any(|cell| cell.trim().contains(' '))
        {
            return Err(Error::malformed(format!("another column follows the phones of {word:?}"))
                .with_remedy("remove it"));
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
