//! Learns a unigram model: estimate how often each candidate is used, drop those whose loss hurts
//! the text's likelihood least, and repeat.

use std::ops::Range;

use rayon::prelude::*;
use voxmill_base::{Context, Result};

use super::TrainOptions;
use super::alphabet::Alphabet;
use super::runs::Runs;
use super::seeds::{self, Candidate, Lattice};

/// Counts are summed as integers of this many parts, so the order of the sum cannot change it.
const COUNT_PARTS: f64 = (1 << 20) as f64;
/// A candidate used less often than this is dropped, unless the size needs it.
const MIN_COUNT: f64 = 0.5;
/// What one more token costs beyond its log probability. By likelihood alone, rare idioms oust
/// common words: held-out Mandarin took 2.5% more tokens.
const TOKEN_COST: f64 = 20.0;
/// Sums of probabilities are scaled up when they fall below this.
const TINY: f64 = 1e-100;
/// Fewer letters than this are not worth a thread.
const TASK_LETTERS: usize = 1 << 14;

struct Learner<'a> {
    runs: &'a Runs,
    lattice: Lattice,
    /// By candidate: its expected number of uses.
    counts: Vec<f64>,
    /// The candidates below this index always stay.
    fixed: usize,
    max_len: usize,
}

/// One way to go on from a position of a run, and the weight of all paths that take it from there.
#[derive(Clone, Copy)]
struct Edge {
    from: u32,
    to: u32,
    candidate: u32,
    weight: f64,
}

/// Every letter, and up to `wanted` longer pieces, with their log probabilities.
pub fn learn(
    runs: &Runs,
    alphabet: &Alphabet,
    wanted: usize,
    options: &TrainOptions,
    context: &Context,
) -> Result<Vec<(String, f32)>> {
    let (max_len, fixed) = (options.max_sentencepiece_length as usize, alphabet.characters.len() + 1);
    let lattice = seeds::find(runs, alphabet, max_len, context)?;
    let counts = lattice.candidates.iter().map(|candidate| candidate.weight).collect();
    let mut learner = Learner { runs, lattice, counts, fixed, max_len };
    context.begin("refining pieces", None);
    context.install(|| {
        learner.keep_best(wanted.max(options.seed_sentencepiece_size as usize), &learner.counts.clone());
        loop {
            for _ in 0..options.num_sub_iterations {
                context.advance(1)?;
                learner.estimate(context.threads());
                let used = learner.counts[fixed..].iter().filter(|&&count| count >= MIN_COUNT).count();
                learner.keep_best(wanted.max(used), &learner.counts.clone());
            }
            let size = learner.counts.len() - fixed;
            if size <= wanted {
                return context.check();
            }
            let smaller = ((size + fixed) as f64 * f64::from(options.shrinking_factor)) as usize;
            learner.keep_best(wanted.max(smaller.saturating_sub(fixed)), &learner.losses());
        }
    })?;
    learner.reweigh();
    let Lattice { candidates, places, .. } = &learner.lattice;
    let piece = |index: usize| match index < fixed {
        true => alphabet.spell(&[index as u32]),
        false => alphabet.spell(&runs.text[places[index] as usize..][..candidates[index].len as usize]),
    };
    Ok((1..candidates.len()).map(|index| (piece(index), candidates[index].weight.ln() as f32)).collect())
}

/// `exp(digamma(count))`, within 1%: about `count - 1/2`, which makes rare pieces rarer still.
/// It is a ratio of polynomials, so every platform's maths library gives the same model.
fn discount(count: f64) -> f64 {
    let count = count.max(MIN_COUNT);
    count - 0.5 + 1.0 / (24.0 * count - 12.0 + 3.57 / count)
}

impl Learner<'_> {
    fn reweigh(&mut self) {
        let scale = 1.0 / self.counts.iter().map(|&count| count.max(MIN_COUNT)).sum::<f64>();
        let candidates = self.lattice.candidates.iter_mut().zip(&self.counts);
        candidates.for_each(|(candidate, &count)| candidate.weight = discount(count) * scale);
    }

    /// One step of expectation maximisation.
    fn estimate(&mut self, threads: usize) {
        self.reweigh();
        let (runs, tasks) = (self.runs.counts.len(), (self.runs.text.len() / TASK_LETTERS).clamp(1, threads));
        let parts = (0..tasks)
            .into_par_iter()
            .map(|task| self.expected_counts(runs * task / tasks..runs * (task + 1) / tasks));
        let sums = parts
            .reduce_with(|sums, more| sums.into_iter().zip(more).map(|(sum, more)| sum + more).collect());
        self.counts = sums.into_iter().flatten().map(|parts| parts as f64 / COUNT_PARTS).collect();
    }

    /// Weighs all paths from each position to the end, then sends each run's count along them.
    fn expected_counts(&self, runs: Range<usize>) -> Vec<i64> {
        let Lattice { candidates, longest, .. } = &self.lattice;
        let mut counts = vec![0; candidates.len()];
        let (mut edges, mut ahead, mut shares, mut flow) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for run in runs {
            let longest = &longest[self.runs.starts[run] as usize..self.runs.starts[run + 1] as usize - 1];
            let len = longest.len();
            for values in [&mut ahead, &mut shares, &mut flow] {
                values.clear();
                values.resize(len + 1, 0.0_f64);
            }
            edges.clear();
            ahead[len] = 1.0;
            for (at, &first) in longest.iter().enumerate().rev() {
                let (mut candidate, mut sum) = (first, 0.0);
                while candidate != 0 {
                    let Candidate { shorter, len, weight } = candidates[candidate as usize];
                    let (from, to) = (at as u32, at as u32 + len);
                    let weight = weight * ahead[to as usize];
                    edges.push(Edge { from, to, candidate, weight });
                    (candidate, sum) = (shorter, sum + weight);
                }
                (ahead[at], shares[at]) = (sum, 1.0 / sum);
                if sum < TINY {
                    ahead[at..]
                        .iter_mut()
                        .take(self.max_len)
                        .for_each(|sum| *sum = (*sum / TINY).min(1.0 / TINY));
                }
            }
            flow[0] = self.runs.counts[run] as f64 * COUNT_PARTS;
            for edge in edges.iter().rev() {
                let taken = flow[edge.from as usize] * (shares[edge.from as usize] * edge.weight);
                flow[edge.to as usize] += taken;
                counts[edge.candidate as usize] += (taken + 0.5) as i64;
            }
        }
        counts
    }

    /// By candidate: the cost, in log likelihood and tokens, if its uses went to its next best cut.
    fn losses(&self) -> Vec<f64> {
        let Lattice { candidates, places, longest } = &self.lattice;
        let total: f64 = self.counts.iter().sum();

        let logs = Vec::from_iter(self.counts.iter().map(|&count| (discount(count) / total).ln()));
        let loss = |best: &mut Vec<(f64, u32)>, index: usize| {
            let (len, count) = (candidates[index].len as usize, self.counts[index].max(MIN_COUNT));
            best.clear();
            best.resize(len + 1, (f64::NEG_INFINITY, 0));
            best[0].0 = 0.0;
            for (at, &first) in longest[places[index] as usize..][..len].iter().enumerate() {
                let mut part = first as usize;
                while part != 0 {
                    let (end, score) = (at + candidates[part].len as usize, best[at].0 + logs[part]);
                    if part != index && end <= len && score > best[end].0 {
                        best[end] = (score, part as u32);
                    }
                    part = candidates[part].shorter as usize;
                }
            }
            let (mut end, mut parts, mut instead) = (len, 0.0, 0.0);
            while end > 0 {
                let part = best[end].1 as usize;
                end -= candidates[part].len as usize;
                (parts, instead) = (parts + 1.0, instead + (self.counts[part] + count).ln());
            }
            count
                * (TOKEN_COST * (parts - 1.0) + (count / total).ln() - instead
                    + parts * (total + count * (parts - 1.0)).ln())
        };
        let losses = (0..candidates.len()).into_par_iter().with_min_len(1024);
        losses
            .map_init(Vec::new, |best, index| if index < self.fixed { 0.0 } else { loss(best, index) })
            .collect()
    }

    /// Keeps the letters, and the `size` other candidates of most `merit`.
    fn keep_best(&mut self, size: usize, merit: &[f64]) {
        let Lattice { candidates, places, longest } = &mut self.lattice;
        let mut kept = Vec::from_iter(0..candidates.len() as u32);
        if kept.len() - self.fixed <= size {
            return;
        }
        let order = |a: &u32, b: &u32| merit[*b as usize].total_cmp(&merit[*a as usize]).then(a.cmp(b));
        kept[self.fixed..].select_nth_unstable_by(size, order);
        kept.truncate(self.fixed + size);
        kept.sort_unstable();

        let mut indices = vec![u32::MAX; candidates.len()];
        (0..).zip(&kept).for_each(|(new, &old)| indices[old as usize] = new);
        for old in 0..candidates.len() {
            let mut nearest = old;
            while indices[nearest] == u32::MAX {
                nearest = candidates[nearest].shorter as usize;
            }
            indices[old] = indices[nearest];
        }
        longest.iter_mut().for_each(|first| *first = indices[*first as usize]);
        let kept = kept.iter().map(|&old| old as usize);
        let renumbered = |old: Candidate| Candidate { shorter: indices[old.shorter as usize], ..old };
        *candidates = kept.clone().map(|old| renumbered(candidates[old])).collect();
        *places = kept.clone().map(|old| places[old]).collect();
        self.counts = kept.map(|old| self.counts[old]).collect();
    }
}
