//! A random order that can be asked for any one place, in constant memory.

use voxmill_base::random::Rng;

/// A bijection of `0..len` that keeps runs of neighbours together.
#[derive(Clone, Debug)]
pub struct Permutation {
    len: u64,
    run: u64,
    whole_runs: u64,
    /// Moves the boundaries between runs.
    rotation: u64,
    bits: u32,
    /// An odd multiplier and an addend for each round.
    rounds: [(u64, u64); 4],
}

impl Permutation {
    pub fn new(len: u64, run: u64, mut rng: Rng) -> Self {
        let whole_runs = len / run;
        Self {
            len,
            run,
            whole_runs,
            rotation: rng.below(len),
            bits: whole_runs.next_power_of_two().trailing_zeros().max(4),
            rounds: std::array::from_fn(|_| (rng.bits() | 1, rng.bits())),
        }
    }

    #[inline]
    pub fn get(&self, place: u64) -> u64 {
        let (run, within) = if self.run == 1 { (place, 0) } else { (place / self.run, place % self.run) };
        let run = if run < self.whole_runs { self.scramble(run) } else { run };
        let moved = run * self.run + within + self.rotation;
        if moved >= self.len { moved - self.len } else { moved }
    }

    /// Each round is one to one on `bits` bits; repeating until the result is in range keeps that.
    #[inline]
    fn scramble(&self, mut run: u64) -> u64 {
        loop {
            for (multiplier, addend) in self.rounds {
                run = run.wrapping_mul(multiplier).wrapping_add(addend) & ((1 << self.bits) - 1);
                run ^= run >> (self.bits / 2);
            }
            if run < self.whole_runs {
                return run;
            }
        }
    }
}
