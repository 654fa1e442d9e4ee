//! How loud a signal is, and a hash of it, in one pass.

use fearless_simd::{Level, dispatch};
use voxmill_base::random::mix;
use voxmill_base::{Result, simd};

const LANES: usize = 32;
/// Samples at least this large are at full scale. It is just below the largest 8-bit sample.
const FULL_SCALE: f32 = 0.992;

/// Running measures of finite samples. They are the same at every vector level.
#[derive(Clone, Copy, Debug)]
pub struct Levels {
    level: Level,
    lowest: f32,
    highest: f32,
    at_full_scale: u64,
    hash: u64,
}

impl Levels {
    /// A signal given in pieces hashes as it does whole, if all but the last are multiples of this.
    pub const BLOCK: usize = 1 << 13;

    /// Fails only if `VOXMILL_SIMD` is wrong.
    pub fn new() -> Result<Self> {
        Ok(Self { level: simd::level()?, lowest: f32::MAX, highest: f32::MIN, at_full_scale: 0, hash: 0 })
    }

    /// Takes in the next samples.
    pub fn add(&mut self, samples: &[f32]) {
        let level = self.level;
        dispatch!(level, _simd => self.add_blocks(samples));
    }

    #[inline(always)]
    fn add_blocks(&mut self, samples: &[f32]) {
        for block in samples.chunks(Self::BLOCK) {
            let (rows, rest) = block.as_chunks::<LANES>();
            // Repeating a sample moves neither extreme.
            let mut last = [block[0]; LANES];
            last[..rest.len()].copy_from_slice(rest);
            let (mut lowest, mut highest, mut hashes) = (last, last, last.map(f32::to_bits));
            for row in rows {
                for lane in 0..LANES {
                    let sample = row[lane];
                    lowest[lane] = if sample < lowest[lane] { sample } else { lowest[lane] };
                    highest[lane] = if sample > highest[lane] { sample } else { highest[lane] };
                    hashes[lane] = hashes[lane].rotate_left(5).wrapping_add(sample.to_bits());
                }
            }
            let lowest = lowest.into_iter().fold(f32::MAX, f32::min);
            let highest = highest.into_iter().fold(f32::MIN, f32::max);
            if highest.max(-lowest) >= FULL_SCALE {
                self.at_full_scale += block.iter().filter(|sample| sample.abs() >= FULL_SCALE).count() as u64;
            }
            (self.lowest, self.highest) = (self.lowest.min(lowest), self.highest.max(highest));
            self.hash ^= block.len() as u64;
            for &[high, low] in hashes.as_chunks().0 {
                self.hash = mix(self.hash ^ (u64::from(high) << 32 | u64::from(low)));
            }
        }
    }

    /// The largest magnitude.
    pub fn peak(&self) -> f32 {
        self.highest.max(-self.lowest).max(0.0)
    }

    /// Half the distance between the extremes, which a constant offset does not change.
    pub fn swing(&self) -> f32 {
        (self.highest / 2.0 - self.lowest / 2.0).max(0.0)
    }

    /// How many samples are at full scale or beyond.
    pub fn at_full_scale(&self) -> u64 {
        self.at_full_scale
    }

    /// Equal for equal samples. It is not proof against someone who seeks a collision.
    pub fn hash(&self) -> u64 {
        self.hash
    }
}

#[cfg(test)]
mod tests {
    use voxmill_base::random::Rng;

    use super::*;

    fn measure(level: Level, pieces: &[&[f32]]) -> (f32, f32, u64, u64) {
        let mut levels = Levels { level, ..Levels::new().unwrap() };
        pieces.iter().for_each(|piece| levels.add(piece));
        (levels.peak(), levels.swing(), levels.at_full_scale(), levels.hash())
    }

    #[test]
    fn agrees_with_the_plain_formulas_and_sees_any_changed_sample() {
        let mut rng = Rng::new(&[1]);
        for len in (1..70).chain([Levels::BLOCK, 2 * Levels::BLOCK + 5]) {
            let mut samples: Vec<f32> = (0..len).map(|_| rng.unit() as f32 * 2.0 - 1.0).collect();
            let low = samples.iter().copied().fold(f32::MAX, f32::min);
            let high = samples.iter().copied().fold(f32::MIN, f32::max);
            let full = samples.iter().filter(|sample| sample.abs() >= FULL_SCALE).count() as u64;
            let hash = measure(Level::baseline(), &[&samples]).3;
            let (head, tail) = samples.split_at(len / Levels::BLOCK * Levels::BLOCK);
            for (_, level) in simd::available() {
                assert_eq!(
                    measure(level, &[head, tail]),
                    (high.max(-low), high / 2.0 - low / 2.0, full, hash)
                );
            }
            samples[rng.below(len as u64) as usize] += 1.0 / 32768.0;
            assert_ne!(measure(Level::baseline(), &[&samples]).3, hash, "len {len}");
        }
    }
}
