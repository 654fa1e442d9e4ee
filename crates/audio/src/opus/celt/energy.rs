//! The energy of each CELT band, as a base-2 logarithm (RFC 6716, section 4.3.2).

use std::f32::consts::SQRT_2;

use super::allocation::{Allocation, MAX_FINE_BITS};
use super::standard::{ENERGY_MODELS, MEAN_ENERGIES};
use super::{Layout, MAX_BANDS};
use crate::opus::range::RangeDecoder;

const SILENCE: f32 = -28.0;

/// Each is relative to the band's mean.
pub(super) struct Energies {
    current: [f32; MAX_BANDS],
    /// Those of the last two frames.
    earlier: [[f32; MAX_BANDS]; 2],
}

impl Energies {
    pub fn new() -> Self {
        Self { current: [0.0; _], earlier: [[SILENCE; _]; 2] }
    }

    /// Whole steps of 6 dB, from a prediction by the last frame and the bands below.
    #[inline(always)]
    pub fn read_coarse(&mut self, range: &mut RangeDecoder<'_>, layout: Layout) {
        let stands_alone = range.bits_left() >= 3 && range.flag(3);
        let weights = [[29440.0, 30147.0], [26112.0, 22282.0], [21248.0, 12124.0], [16384.0, 6554.0]];
        let [kept, forgotten] = if stands_alone { [0.0, 4915.0] } else { weights[layout.size] }
            .map(|weight: f32| weight / 32768.0);
        let (models, mut below) = (&ENERGY_MODELS[layout.size][usize::from(stands_alone)], 0.0);
        for (energy, &model) in self.current[..layout.bands].iter_mut().zip(models) {
            let steps = match range.bits_left() {
                15.. => range.find(1 << 15, |part| laplace(part, model)),
                2.. => [0, -1, 1][range.symbol_in(&[2, 1, 0], 2)],
                1 => -i32::from(range.flag(1)),
                _ => -1,
            } as f32;
            *energy = kept * energy.max(-9.0) + below + steps;
            below = below + steps - forgotten * steps;
        }
    }

    #[inline(always)]
    pub fn read_fine(&mut self, range: &mut RangeDecoder<'_>, layout: Layout, allocation: &Allocation) {
        for (energy, &bits) in self.current[..layout.bands].iter_mut().zip(&allocation.fine_bits) {
            *energy += (range.plain_bits(bits as u32) as f32 + 0.5) / (1 << bits) as f32 - 0.5;
        }
    }

    /// The bits that the shapes leave over refine the energies once more.
    #[inline(always)]
    pub fn read_last_bits(&mut self, range: &mut RangeDecoder<'_>, layout: Layout, allocation: &Allocation) {
        for is_late in [false, true] {
            for (band, energy) in self.current[..layout.bands].iter_mut().enumerate() {
                let bits = allocation.fine_bits[band];
                if range.bits_left() < 1 {
                    return;
                }
                if bits < MAX_FINE_BITS && allocation.is_refined_late[band] == is_late {
                    *energy += (range.plain_bits(1) as f32 - 0.5) / (2 << bits) as f32;
                }
            }
        }
    }

    /// What a band's shape is multiplied by.
    #[inline(always)]
    pub fn gain(&self, band: usize) -> f32 {
        (self.current[band] + f32::from(MEAN_ENERGIES[band]) / 16.0).min(32.0).exp2()
    }

    /// The size of each line of the noise for a band's empty blocks (RFC 6716, section 4.3.5).
    pub fn gap_level(&self, band: usize, layout: Layout, allocation: &Allocation) -> f32 {
        let width = layout.lines(band).len();
        let depth = (1 + allocation.shape_bits[band]) / width as i32;
        let rise = (self.current[band] - self.earlier[0][band].min(self.earlier[1][band])).max(0.0);
        let level = 2.0 * (-rise).exp2() * if layout.size == 3 { SQRT_2 } else { 1.0 };
        level.min(0.5 * (-0.125 * depth as f32).exp2()) / (width as f32).sqrt()
    }

    #[inline(always)]
    pub fn end_frame(&mut self, layout: Layout, is_silent: bool) {
        if is_silent {
            self.current = [SILENCE; _];
        }
        if layout.is_transient {
            self.earlier[0]
                .iter_mut()
                .zip(self.current)
                .for_each(|(last, current)| *last = last.min(current));
        } else {
            self.earlier = [self.current, self.earlier[0]];
        }
        self.current[layout.bands..].fill(0.0);
        self.earlier.iter_mut().for_each(|energies| energies[layout.bands..].fill(SILENCE));
    }
}

/// The value that holds `part` of 2^15, with its first part and its number of parts. Values lie in the
/// order 0, -1, 1, -2 and so on, and their chances fall geometrically until they are 1.
#[inline(always)]
fn laplace(part: u32, [of_zero, decay]: [u8; 2]) -> (i32, u32, u32) {
    let (mut first, decay) = (u32::from(of_zero) << 7, u32::from(decay) << 6);
    if part < first {
        return (0, 0, first);
    }
    let (mut size, mut count) = (1, (((32736 - first) * (16384 - decay)) >> 15) + 1);
    while count > 1 && part >= first + 2 * count {
        (size, first, count) = (size + 1, first + 2 * count, (((2 * count - 2) * decay) >> 15) + 1);
    }
    if count == 1 {
        (size, first) = (size + (part - first) / 2, part - (part - first) % 2);
    }
    if part < first + count { (-(size as i32), first, count) } else { (size as i32, first + count, count) }
}
