//! How many of the transcripts' words a lexicon lacks.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use schemars::JsonSchema;
use serde::Serialize;
use voxmill_base::spelling::Mention;
use voxmill_base::{Context, Error, Result, option, text_file};

/// How many unknown words a message names.
const EXAMPLES: usize = 10;

/// How often each word occurs.
pub type WordCounts = HashMap<String, u64>;

fn add_words(counts: &mut WordCounts, text: &str) {
    for word in text_file::words(text) {
        match counts.get_mut(word) {
            Some(count) => *count += 1,
            None => drop(counts.insert(word.to_owned(), 1)),
        }
    }
}

/// Counts the words of transcripts.
pub fn count_words(texts: impl IntoIterator<Item = impl AsRef<str>>) -> WordCounts {
    let mut counts = WordCounts::default();
    texts.into_iter().for_each(|text| add_words(&mut counts, text.as_ref()));
    counts
}

/// Counts the words of a text that is read in blocks of whole lines.
pub fn count_block_words(
    blocks: impl Iterator<Item = Result<String>>,
    context: &Context,
) -> Result<WordCounts> {
    let mut counts = WordCounts::default();
    for block in blocks {
        add_words(&mut counts, &block?);
        context.check()?;
    }
    Ok(counts)
}

/// The transcripts' words that a lexicon lacks.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Coverage {
    /// Running words in the transcripts.
    pub total: u64,
    /// Those of them that are unknown.
    pub unknown: u64,
    /// Each unknown word with its count, commonest first.
    pub unknown_words: Vec<(String, u64)>,
}

impl Coverage {
    /// Looks each word up in `known`.
    pub fn of<'a>(counts: &WordCounts, known: impl Iterator<Item = &'a str>) -> Self {
        let known: HashSet<&str> = known.collect();
        let lacking = counts.iter().filter(|(word, _)| !known.contains(word.as_str()));
        let mut unknown_words: Vec<_> = lacking.map(|(word, &count)| (word.clone(), count)).collect();
        unknown_words.sort_unstable_by(|a, b| (Reverse(a.1), &a.0).cmp(&(Reverse(b.1), &b.0)));
        let unknown = unknown_words.iter().map(|(_, count)| count).sum();
        Self { total: counts.values().sum(), unknown, unknown_words }
    }

    /// The unknown words as a note or, if they are over half, as an error with its likely cause.
    /// `None` without transcripts. `case_option` is the option that changes the case of `known`.
    pub(crate) fn judge<'a>(
        counts: &WordCounts,
        known: impl Iterator<Item = &'a str> + Clone,
        case_option: Option<Mention<'_>>,
        context: &Context,
    ) -> Result<Option<Self>> {
        if counts.is_empty() {
            return Ok(None);
        }
        let coverage = Self::of(counts, known.clone());
        let Self { total, unknown, unknown_words } = &coverage;
        let examples = unknown_words.iter().take(EXAMPLES).map(|(word, count)| format!("{word:?} ({count})"));
        let summary = format!(
            "{unknown} of the transcripts' {total} words ({} distinct) are not in the lexicon, most often {}",
            unknown_words.len(),
            examples.collect::<Vec<_>>().join(", ")
        );
        if 2 * unknown <= *total {
            if *unknown > 0 {
                context.note(summary);
            }
            return Ok(Some(coverage));
        }
        type Change = fn(&str) -> String;
        let fixes = |lexicon: Change, transcripts: Change| {
            let known: HashSet<String> = known.clone().map(lexicon).collect();
            let lacking = counts.iter().filter(|(word, _)| !known.contains(&transcripts(word)));
            2 * lacking.map(|(_, count)| count).sum::<u64>() <= *total
        };
        let mut cases = [("upper", str::to_uppercase as Change), ("lower", str::to_lowercase)].into_iter();
        let by_lexicon = case_option.zip(cases.clone().find(|&(_, change)| fixes(change, str::to_owned)));
        let remedy = match (by_lexicon, cases.find(|&(_, change)| fixes(str::to_owned, change))) {
            (Some((option, (case, _))), _) => format!("the cause is letter case: pass {}", option.set(case)),
            (None, Some((case, _))) => {
                format!(
                    "the cause is letter case: bring the transcripts to {case} case (prepare with {})",
                    option("case").set(case)
                )
            }
            _ if fixes(str::to_lowercase, str::to_lowercase) => {
                format!(
                    "the cause is letter case: bring both to one (prepare with {} and {})",
                    option("case").set("lower"),
                    option("lexicon_case").set("lower")
                )
            }
            _ => "check that the lexicon is of their language, and that spaces separate their words".into(),
        };
        Err(Error::malformed(summary).with_remedy(remedy))
    }
}
