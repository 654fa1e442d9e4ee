//! Cuts text into a unigram model's likeliest pieces, or draws a cut at random.

use voxmill_base::random::Rng;

use super::trie::NO_PIECE;
use super::{Model, Span};

/// Past this magnitude, SentencePiece restarts a line's running score from zero.
const RESTART_ABOVE: f32 = 100_000.0;

/// The best path to a place in the text: its score, and its last piece.
#[derive(Clone, Copy)]
struct Step {
    score: f32,
    last: Span,
}

#[derive(Default)]
pub struct Lattice {
    steps: Vec<Step>,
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
        let unreached = Step { score: f32::NEG_INFINITY, last: Span { id: NO_PIECE, len: 1 } };
        lattice.steps.clear();
        lattice.steps.resize(text.len() + 1, unreached);
        let steps = &mut lattice.steps[..];
        steps[0].score = *total;
        let (mut closest_call, mut frontier) = (f32::INFINITY, 0);
        for at in 0..text.len() {
            let mut here = steps[at].score;
            if here.abs() > RESTART_ABOVE {
                steps[at..=frontier].iter_mut().for_each(|step| step.score -= here);
                here = 0.0;
            }
            self.each_start(&text[at..], |last, score| {
                let end = at + last.len as usize;
                let (score, rival) = (score + here, steps[end]);
                let gap = (score - rival.score).abs();
                closest_call = if gap < closest_call { gap } else { closest_call };
                frontier = frontier.max(end);
                steps[end] =
                    std::hint::select_unpredictable(score > rival.score, Step { score, last }, rival);
            });
        }
        let (first, mut at) = (spans.len(), text.len());
        while at > 0 {
            spans.push(steps[at].last);
            at -= steps[at].last.len as usize;
        }
        spans[first..].reverse();

        // A path's sum errs by at most 2^-24 of its largest partial sum for each piece. Two paths
        // are compared, now and on reuse; the last factor of two is to spare.
        let (len, before) = (text.len() as f32, std::mem::replace(total, steps[text.len()].score).abs());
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
