//! Builds L, which maps tokens to words, arc for arc as icefall does.

use crate::fsa::FINAL_LABEL;
use crate::{Fsa, Lexicon};

/// Optional silence before the first word and after each.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Silence {
    pub token: i32,
    pub probability: f64,
}

/// A lexicon with its symbols numbered.
pub(crate) struct Numbered<'a> {
    pub lexicon: &'a Lexicon,
    /// By position in the lexicon's token names.
    pub token_ids: Vec<i32>,
    /// By entry.
    pub word_ids: Vec<i32>,
    /// The id of the token `#0`, which `#1` and the rest follow.
    pub backoff_token: i32,
    pub backoff_word: i32,
    pub silence: Option<Silence>,
}

impl Numbered<'_> {
    /// `L_disambig` given the entries' disambiguation marks, otherwise `L`.
    ///
    /// States along words are numbered in the order of their arcs, so the hub's arcs and then
    /// theirs are already sorted by source.
    pub fn graph(&self, marks: Option<&[u32]>) -> Fsa {
        let bits = |score: f64| (score as f32).to_bits() as i32;
        let (entries, tokens) = (self.lexicon.len(), self.lexicon.tokens());
        let capacity = tokens.values().len() + 2 * entries + 5;
        let mut fsa = Fsa {
            arcs: Vec::with_capacity(capacity),
            aux_labels: Vec::with_capacity(capacity),
            attributes: Vec::new(),
        };
        let mut add = |arc, word| {
            fsa.arcs.push(arc);
            fsa.aux_labels.push(word);
        };
        // Where a word's last token leads, with the score of going there.
        let (hub, first_state, exits) = match self.silence {
            Some(Silence { probability, .. }) => {
                (1, 3, vec![(1, (1.0 - probability).ln()), (2, probability.ln())])
            }
            None => (0, 1, vec![(0, 0.0)]),
        };
        let labels = |entry: usize| {
            let mark = marks.map(|marks| marks[entry]).filter(|&mark| mark > 0);
            let ids = tokens.row(entry).iter().map(|&token| self.token_ids[token as usize]);
            (
                ids.len() + usize::from(mark.is_some()),
                ids.chain(mark.map(|mark| self.backoff_token + mark as i32)),
            )
        };

        if self.silence.is_some() {
            exits.iter().for_each(|&(exit, score)| add([0, exit, 0, bits(score)], 0));
        }
        let mut state = first_state;
        for (entry, &word) in self.word_ids.iter().enumerate() {
            let ((len, mut labels), score) = (labels(entry), self.lexicon.probability(entry).ln());
            let first = labels.next().expect("an entry has a token");
            if len == 1 {
                exits
                    .iter()
                    .for_each(|&(exit, leaving)| add([hub, exit, first, bits(score + leaving)], word));
            } else {
                add([hub, state, first, bits(score)], word);
            }
            state += len as i32 - 1;
        }
        if marks.is_some() {
            add([hub, hub, self.backoff_token, 0], self.backoff_word);
        }
        add([hub, state, FINAL_LABEL, 0], FINAL_LABEL);
        if let Some(silence) = self.silence {
            add([2, hub, silence.token, 0], 0);
        }
        state = first_state;
        for (len, labels) in (0..entries).map(labels) {
            for (place, label) in labels.enumerate().skip(1) {
                if place + 1 < len {
                    add([state, state + 1, label, 0], 0);
                } else {
                    exits.iter().for_each(|&(exit, score)| add([state, exit, label, bits(score)], 0));
                }
                state += 1;
            }
        }
        fsa
    }
}
