//! Cuts text into a unigram model's likeliest pieces, or draws a cut at random.

use voxmill_base::random::Rng;

use super::trie::NO_PIECE;
use super::{MAX_PIECE_BYTES, Model, Span};

/// Past this magnitude, SentencePiece restarts a line's running score from zero.
const RESTART_ABOVE: f32 = 100_000.0;

#[derive(Default)]
pub struct Lattice {
    /// The score of the best path to each place in the text, and its last piece.
    best: Vec<f32>,
    last: Vec<Span>,
    /// The log of the weight of all paths from each place to the end.
    remaining: Vec<f64>,
}

impl Model {
    /// Visits each way to start `text`, which is not empty, with its score; shortest first.
    #[inline(always)]
    fn each_start(&self, text: &[char], mut visit: impl FnMut(Span, f32)) {
        let mut at = self.trie.root(text[0]);
        let first = self.trie.node(at);
        visit(
            Span { id: first.id, len: 1 },
            if first.id == NO_PIECE { self.unknown_score } else { first.score },
        );
        for (len, &character) in (2..).zip(&text[1..]) {
            let Some(child) = self.trie.child(at, character) else { break };
            at = child;
            let node = self.trie.node(at);
            if node.id != NO_PIECE {
                visit(Span { id: node.id, len }, node.score);
            }
        }
    }

    /// Appends the best cut of `text` to `spans`, and adds its score to `total`.
    ///
    /// SentencePiece sums a whole line in `f32`, so rounding makes a close call depend on the
    /// words before it. This returns the magnitude of `total` below which it cannot.
    pub(super) fn best_path(
        &self,
        text: &[char],
        total: &mut f32,
        lattice: &mut Lattice,
        spans: &mut Vec<Span>,
    ) -> f32 {
        let Lattice { best, last, .. } = lattice;
        best.clear();
        best.resize(text.len() + 1, f32::NEG_INFINITY);
        last.clear();
        last.resize(text.len() + 1, Span { id: NO_PIECE, len: 1 });
        let (best, last) = (&mut best[..=text.len()], &mut last[..=text.len()]);
        let (mut here, mut closest_call) = (*total, f32::INFINITY);
        for at in 0..text.len() {
            if here.abs() > RESTART_ABOVE {
                best[at..].iter_mut().take(MAX_PIECE_BYTES).for_each(|score| *score -= here);
                here = 0.0;
            }
            // The next place's score stays in a register: through memory it sets the loop's pace.
            let start = here;
            self.each_start(&text[at..], |span, score| {
                let end = at + span.len as usize;
                let (score, rival) = (score + start, best[end]);
                let gap = (score - rival).abs();
                closest_call = if gap < closest_call { gap } else { closest_call };
                last[end] = std::hint::select_unpredictable(score > rival, span, last[end]);
                *(if span.len == 1 { &mut here } else { &mut best[end] }) =
                    if score > rival { score } else { rival };
            });
        }
        // Pieces are gathered at the end of `last`, where they overwrite only what has been read.
        let (mut at, mut first) = (text.len(), text.len() + 1);
        while at > 0 {
            let span = last[at];
            first -= 1;
            last[first] = span;
            at -= span.len as usize;
        }
        spans.extend_from_slice(&last[first..]);

        // A path's sum errs by at most 2^-24 of its largest partial sum for each piece. Two paths
        // are compared, now and on reuse; the last factor of two is to spare.
        let (len, before) = (text.len() as f32, std::mem::replace(total, here).abs());
        let bound = (closest_call * (1 << 22) as f32 / len).min(RESTART_ABOVE);
        bound - before - 2.0 * len * self.score_bound
    }

    /// Appends a cut of `text`, drawn in proportion to its probability to the power `alpha`.
    pub(super) fn sample_path(
        &self,
        text: &[char],
        alpha: f64,
        rng: &mut Rng,
        lattice: &mut Lattice,
        spans: &mut Vec<Span>,
    ) {
        let remaining = &mut lattice.remaining;
        remaining.clear();
        remaining.resize(text.len() + 1, 0.0);
        let weight = |remaining: &[f64], at: usize, span: Span, score: f32| {
            alpha * f64::from(score) + remaining[at + span.len as usize]
        };
        for at in (0..text.len()).rev() {
            let (mut largest, mut sum) = (0.0, 0.0);
            self.each_start(&text[at..], |span, score| match weight(remaining, at, span, score) {
                weight if span.len == 1 => (largest, sum) = (weight, 1.0),
                weight if weight > largest => (largest, sum) = (weight, sum * (largest - weight).exp() + 1.0),
                weight => sum += (weight - largest).exp(),
            });
            remaining[at] = largest + sum.ln();
        }
        let mut at = 0;
        while at < text.len() {
            let (mut left, mut chosen) = (rng.unit(), Span { id: NO_PIECE, len: 1 });
            self.each_start(&text[at..], |span, score| {
                if left >= 0.0 {
                    left -= (weight(remaining, at, span, score) - remaining[at]).exp();
                    chosen = span;
                }
            });
            spans.push(chosen);
            at += chosen.len as usize;
        }
    }
}
