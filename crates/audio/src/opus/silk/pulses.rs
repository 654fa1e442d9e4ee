//! The pulses that excite a SILK frame's filters (RFC 6716, section 4.2.7.8).

use super::FRAME_LEN;
use super::standard::{POSITIVE, PULSE_COUNT, RATE_LEVEL, SPLIT};
use crate::opus::range::RangeDecoder;

/// The samples whose pulses are counted together.
const BLOCK_LEN: usize = 16;
const MAX_BLOCKS: usize = FRAME_LEN / BLOCK_LEN;
/// In place of a count, it says that the block's samples have one more low bit.
const ONE_MORE_BIT: usize = 17;
/// The chance, in 256, that a low bit is set.
const LOW_BIT_CHANCE: u8 = 120;

/// The signed pulses of `len` samples, in a frame of `kind`.
#[inline(always)]
pub(super) fn read(range: &mut RangeDecoder<'_>, len: usize, kind: usize) -> [i16; FRAME_LEN] {
    let level = range.symbol(&RATE_LEVEL[kind / 4]);
    let (mut counts, mut low_bits) = ([0; MAX_BLOCKS], [0; MAX_BLOCKS]);
    for (count, low_bits) in counts[..len / BLOCK_LEN].iter_mut().zip(&mut low_bits) {
        *count = range.symbol(&PULSE_COUNT[level]);
        while *count == ONE_MORE_BIT {
            *low_bits += 1;
            *count = range.symbol(&PULSE_COUNT[9 + *low_bits / 10]);
        }
    }
    let mut pulses = [0; FRAME_LEN];
    let blocks = pulses.as_chunks_mut::<BLOCK_LEN>().0;
    for (block, &count) in blocks.iter_mut().zip(&counts).filter(|(_, count)| **count > 0) {
        spread(range, count, block);
    }
    for (block, &low_bits) in blocks.iter_mut().zip(&low_bits).filter(|(_, low_bits)| **low_bits > 0) {
        for pulse in block {
            for _ in 0..low_bits {
                *pulse = 2 * *pulse + i16::from(range.flag_with_chance(LOW_BIT_CHANCE));
            }
        }
    }
    // Only samples with pulses have signs. Listing them first saves a branch on each.
    let (mut places, mut signed) = ([0u16; FRAME_LEN + 1], 0);
    for (place, &pulse) in (0..).zip(&pulses[..len]) {
        places[signed] = place;
        signed += usize::from(pulse != 0);
    }
    let chances = counts.map(|count| POSITIVE[kind][count.min(6)]);
    for place in places[..signed].iter().map(|&place| usize::from(place)) {
        pulses[place] *= 2 * i16::from(range.flag_with_chance(chances[place / BLOCK_LEN])) - 1;
    }
    pulses
}

/// Divides `count` pulses among a block's samples by halving it four times, depth first.
#[inline(always)]
fn spread(range: &mut RangeDecoder<'_>, count: usize, block: &mut [i16; BLOCK_LEN]) {
    for (half, count) in block.as_chunks_mut::<8>().0.iter_mut().zip(halve(range, 0, count)) {
        if count == 0 {
            continue;
        }
        for (quarter, count) in half.as_chunks_mut::<4>().0.iter_mut().zip(halve(range, 1, count)) {
            for (pair, count) in quarter.as_chunks_mut::<2>().0.iter_mut().zip(halve(range, 2, count)) {
                *pair = halve(range, 3, count).map(|count| count as i16);
            }
        }
    }
}

/// With no pulses this reads nothing, as the only symbol has the whole range.
#[inline(always)]
fn halve(range: &mut RangeDecoder<'_>, depth: usize, count: usize) -> [usize; 2] {
    let first = range.symbol(&SPLIT[depth][count]);
    [first, count - first]
}
