//! Pronunciation dictionaries as they are published: CMUdict, WikiPron, Kaldi's `lexiconp.txt`,
//! HTK's, and those of the Montreal Forced Aligner.

use std::path::Path;

use voxmill_base::{Context, Error, Result, ResultExt, text_file};

use crate::Lexicon;
use crate::entry::{Dropped, Layout, is_fraction, number, without_comment};
use crate::lexicon::fields;

/// In a dictionary of fewer entries, a word may well share no phone with the others.
const FEWEST_UNDER_TITLE: usize = 100;

impl Lexicon {
    /// Reads a dictionary in any common dialect: `word(2)` is a variant of `word`; `;;;` and `#`
    /// start comments; and a number after the word is its probability.
    pub fn read_dictionary(
        path: impl AsRef<Path>,
        encoding: Option<&str>,
        context: &Context,
    ) -> Result<Self> {
        let (path, text) = (path.as_ref(), text_file::read(&path, encoding)?);
        let lines = (1..).zip(text_file::lines(&text).map(|line| line.trim_matches([' ', '\t'])));
        let lines = lines.filter(|(_, line)| !line.is_empty());
        let is_remark = |line: &str| line.starts_with(['#', ';']);
        let layout =
            Layout::of(lines.clone().map(|(_, line)| line).filter(|line| !is_remark(line))).in_file(path)?;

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
                let added = layout.read(line, &mut dropped).and_then(|entry| {
                    lexicon.push_line(entry.word, entry.phones(), entry.probability, line_number)
                });
                added.at_line(line_number).in_file(path)?;
            }
        }
        if lexicon.is_empty() {
            return Err(Error::malformed("the lexicon has no entries").in_file(path));
        }
        lexicon.check_columns(context).in_file(path)?;
        for (count, what) in dropped.counts() {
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
        self.require_separate_phones()?;
        self.require_one_pronunciation_a_line()?;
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

    /// Fails if a mark stands between two runs of phones. It is a phone itself where the word has it,
    /// or where it also ends the line, as the `|` after each word does in fairseq's lexicons.
    fn require_one_pronunciation_a_line(&self) -> Result<()> {
        const MARKS: [char; 3] = ['|', ';', '/'];
        let names: Vec<&str> = self.token_names().collect();
        // X-SAMPA's clicks, such as `|\`, are phones.
        let mark_in = |name: &&str| name.chars().find(|c| MARKS.contains(c) && !name.contains('\\'));
        let marks: Vec<Option<char>> = names.iter().map(mark_in).collect();
        if marks.iter().all(Option::is_none) {
            return Ok(());
        }
        for (entry, (row, word)) in self.tokens().rows().zip(self.words()).enumerate() {
            let [before @ .., last] = row else { continue };
            let separates = |mark: &char| !word.contains(*mark) && !names[*last as usize].ends_with(*mark);
            if let Some(mark) = before.iter().filter_map(|&token| marks[token as usize]).find(separates) {
                let message =
                    format!("{mark:?} stands among the phones of {word:?}, as between pronunciations");
                let remedy = "put each pronunciation on a line of its own or, if it is a phone, rename it";
                return Err(self.place(entry, Error::malformed(message).with_remedy(remedy)));
            }
        }
        Ok(())
    }

    /// Fails if pronunciations are not cut into phones, or are in a notation of their own.
    fn require_separate_phones(&self) -> Result<()> {
        let names: Vec<&str> = self.token_names().collect();
        let name = |token: &u32| names[*token as usize];
        let rows = || self.tokens().rows().zip(self.words());
        let is_enclosed = |(row, _): &(&[u32], &str)| {
            let ends = row.first().map(name).zip(row.last().map(name));
            ends.is_some_and(|(first, last)| {
                first.starts_with('/') && last.ends_with('/') || first.starts_with('[') && last.ends_with(']')
            })
        };
        // A dictionary of whole-word or character units gives each word itself.
        let is_uncut = |(row, word): &(&[u32], &str)| matches!(row, [only] if name(only).to_lowercase() != word.to_lowercase());
        let has_few_repeats = self.len() >= FEWEST_UNDER_TITLE && 2 * names.len() > self.len();
        let is_most = |count: usize| 2 * count > self.len();
        let fault = if is_most(rows().filter(is_enclosed).count()) {
            "are in slashes or brackets"
        } else if has_few_repeats && is_most(rows().filter(is_uncut).count()) {
            "are not cut into phones"
        } else if let Some(index) = names.iter().position(|name| name.len() > 1 && name.ends_with(',')) {
            let error =
                Error::malformed(format!("{:?} ends in a comma, as between pronunciations", names[index]));
            return Err(
                self.place_token(index, error.with_remedy("put each pronunciation on a line of its own"))
            );
        } else {
            return Ok(());
        };
        Err(Error::unsupported(format!("the pronunciations {fault}, so {:?} would be one phone", names[0]))
            .with_remedy("write them bare, with a space between phones"))
    }
}
