//! Randomness as a function of position.
//!
//! Saved loader states depend on these exact numbers, so the generator (SplitMix64) is fixed here
//! and not left to a library's choice of algorithm.

const GOLDEN_GAMMA: u64 = 0x9e37_79b9_7f4a_7c15;

/// Scrambles 64 bits, one to one.
#[inline]
pub fn mix(bits: u64) -> u64 {
    let bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// A stream of draws, named by a key such as `[seed, epoch, utterance, purpose]`.
#[derive(Clone, Debug)]
pub struct Rng(u64);

impl Rng {
    /// The parts are hashed in turn, so `[1, 0]` and `[0, 1]` are unrelated.
    #[inline]
    pub fn new(key: &[u64]) -> Self {
        key.iter().fold(Self(0), |rng, &part| rng.fork(part))
    }

    /// The stream whose key is this one's with `part` appended.
    #[inline]
    #[must_use]
    pub fn fork(&self, part: u64) -> Self {
        Self(mix(self.0.wrapping_add(GOLDEN_GAMMA) ^ part))
    }

    /// 64 random bits.
    #[inline]
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(GOLDEN_GAMMA);
        mix(self.0)
    }

    /// Uniform in `0..bound`; 0 if `bound` is 0.
    #[inline]
    pub fn below(&mut self, bound: u64) -> u64 {
        ((u128::from(self.bits()) * u128::from(bound)) >> 64) as u64
    }

    /// Uniform in `[0, 1)`.
    #[inline]
    pub fn unit(&mut self) -> f64 {
        (self.bits() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Puts `items` in a uniformly random order.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last as u64 + 1) as usize);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stream_is_splitmix64() {
        assert_eq!(Rng::new(&[]).bits(), 0xe220_a839_7b1d_cdaf);
    }

    #[test]
    fn key_parts_do_not_commute() {
        assert_ne!(Rng::new(&[1, 0]).bits(), Rng::new(&[0, 1]).bits());
    }
}
