//! The text that pieces are learnt from: words, cut wherever no piece can cross, each run once.

use hashbrown::HashMap;
use voxmill_base::{Error, Result, option};

use super::alphabet::{Alphabet, Letter};
use super::words::Words;

/// Positions are 32 bits, and BPE lists up to three occurrences for each.
const MAX_LETTERS: usize = 1 << 30;

/// The runs are in no fixed order, and nothing learnt from them may depend on it.
pub struct Runs {
    /// Every run, each followed by a 0.
    pub text: Vec<Letter>,
    /// Where each run starts in `text`, and where the text ends.
    pub starts: Vec<u32>,
    /// How often each run occurs.
    pub counts: Vec<u64>,
}

impl Runs {
    pub fn new(words: &Words, alphabet: &Alphabet) -> Result<Self> {
        let mut distinct = HashMap::<&str, u64>::with_capacity(words.counts.len());
        for (word, count) in &words.counts {
            let (mut start, mut previous) = (0, 0);
            for (at, letter) in
                word.char_indices().map(|(at, c)| (at, alphabet.letter(c))).chain([(word.len(), 0)])
            {
                if !alphabet.may_touch(previous, letter) {
                    if previous != 0 {
                        *distinct.entry(&word[start..at]).or_default() += count;
                    }
                    start = at;
                }
                previous = letter;
            }
        }
        let letters = distinct.keys().map(|run| run.chars().count() + 1).sum();
        if letters > MAX_LETTERS {
            return Err(Error::limit(format!("the distinct words hold over {MAX_LETTERS} characters"))
                .with_remedy(format!("learn from a sample, with {}", option("input_sentence_size"))));
        }
        let mut runs = Self { text: Vec::with_capacity(letters), starts: vec![0], counts: Vec::new() };
        for (run, count) in distinct {
            runs.text.extend(run.chars().map(|character| alphabet.letter(character)));
            runs.text.push(0);
            runs.starts.push(runs.text.len() as u32);
            runs.counts.push(count);
        }
        Ok(runs)
    }

    /// Each position of `text`, with the index of its run.
    pub fn positions(&self) -> impl Iterator<Item = (u32, u32)> {
        (0..).zip(self.starts.windows(2)).flat_map(|(run, ends)| (ends[0]..ends[1]).map(move |at| (at, run)))
    }
}
