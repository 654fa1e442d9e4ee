//! Turns Huffman codes and their sign bits into spectral lines, raised to the power 4/3.

use std::sync::LazyLock;

use super::bits::Bits;
use super::standard::{ESCAPE_BITS, PAIR_CODES, QUAD_CODES};

/// Codes up to this length are looked up. The rest are rare, and searched for.
const QUICK_BITS: u32 = 10;
/// The low six bits of an entry count the bits of the code and its signs, and the high byte is the
/// symbol. These two say that there is more to do.
const IS_LONG: u16 = 1 << 6;
const ESCAPES: u16 = 1 << 7;

struct Code {
    quick: [u16; 1 << QUICK_BITS],
    /// Each code word at the top of a `u64`, in order, with its entry.
    words: Vec<(u64, u16)>,
}

impl Code {
    /// `signs` counts the sign bits after a symbol.
    fn new(listed: &[u16], signs: fn(u16) -> u16, escapes: bool) -> Self {
        let (mut words, mut word, mut quick) = (Vec::new(), 0u64, [IS_LONG; 1 << QUICK_BITS]);
        for (len, symbol) in listed.iter().map(|entry| (entry >> 8, entry & 0xff)) {
            let flag = if escapes && (symbol >> 4 == 15 || symbol & 15 == 15) { ESCAPES } else { 0 };
            let entry = symbol << 8 | flag | (len + signs(symbol));
            quick[(word >> (64 - QUICK_BITS)) as usize..][..1 << QUICK_BITS >> len].fill(entry);
            words.push((word, entry));
            word = word.wrapping_add(1 << (64 - len));
        }
        Self { quick, words }
    }

    /// The entry of the next code. At least [`QUICK_BITS`] are buffered before, and 56 after.
    #[inline(always)]
    fn look_up(&self, bits: &mut Bits<'_>) -> u16 {
        // In this order, the refill overlaps the load.
        let entry = self.quick[(bits.buffer >> (64 - QUICK_BITS)) as usize];
        bits.refill();
        entry
    }
}

fn pair_signs(symbol: u16) -> u16 {
    u16::from(symbol >> 4 != 0) + u16::from(symbol & 15 != 0)
}

pub(super) struct Huffman {
    pair_codes: Vec<Code>,
    quad_codes: [Code; 2],
    /// By symbol, then by the last bits of the code and its signs.
    pairs: [[[f32; 2]; 4]; 256],
    quads: [[[f32; 4]; 16]; 16],
    powers: Vec<f32>,
}

pub(super) static HUFFMAN: LazyLock<Box<Huffman>> = LazyLock::new(|| {
    let powers: Vec<_> = (0..15 + (1 << 13)).map(f64::from).map(|x| (x * x.cbrt()) as f32).collect();
    let pair = |symbol: usize, last| signed([powers[symbol >> 4], powers[symbol & 15]], last);
    let quad = |symbol: usize, last| signed([3, 2, 1, 0].map(|bit| (symbol >> bit & 1) as f32), last);
    Box::new(Huffman {
        pair_codes: PAIR_CODES
            .iter()
            .map(|&(table, code)| Code::new(code, pair_signs, table >= 16))
            .collect(),
        quad_codes: QUAD_CODES.map(|code| Code::new(code, |symbol| symbol.count_ones() as u16, false)),
        pairs: std::array::from_fn(|symbol| std::array::from_fn(|last| pair(symbol, last))),
        quads: std::array::from_fn(|symbol| std::array::from_fn(|last| quad(symbol, last))),
        powers,
    })
});

/// Each value that is not zero has a sign bit, and the last one's is the lowest of `signs`.
fn signed<const N: usize>(mut values: [f32; N], signs: usize) -> [f32; N] {
    for (bit, value) in values.iter_mut().rev().filter(|value| **value != 0.0).enumerate() {
        *value *= if signs >> bit & 1 == 1 { -1.0 } else { 1.0 };
    }
    values
}

impl Huffman {
    /// Reads pairs, each times its gain, until `out` is full or bit `end` is reached.
    #[inline(always)]
    pub fn read_pairs(
        &self,
        bits: &mut Bits<'_>,
        end: usize,
        table: usize,
        out: &mut [[f32; 2]],
        gains: &[f32],
    ) {
        // Table 0 has only zeros, and so have the two numbers that the standard leaves out.
        if matches!(table, 0 | 4 | 14) {
            return;
        }
        let code = &self.pair_codes[PAIR_CODES.partition_point(|&(first, _)| first <= table) - 1];
        for (out, gain) in out.iter_mut().zip(gains) {
            if bits.position() >= end {
                break;
            }
            let mut entry = code.look_up(bits);
            if entry & (IS_LONG | ESCAPES) != 0 {
                if entry & IS_LONG != 0 {
                    entry = code.words[code.words.partition_point(|&(word, _)| word <= bits.buffer) - 1].1;
                }
                if entry & ESCAPES != 0 {
                    *out = self.read_escaped(bits, entry, ESCAPE_BITS[table - 16]).map(|line| line * gain);
                    continue;
                }
            }
            let last = bits.buffer.rotate_left(entry.into()) as usize;
            bits.skip(u32::from(entry & 63));
            *out = self.pairs[usize::from(entry >> 8)][last % 4].map(|line| line * gain);
        }
    }

    #[inline(always)]
    fn read_escaped(&self, bits: &mut Bits<'_>, entry: u16, extra: u32) -> [f32; 2] {
        bits.skip(u32::from((entry & 63) - pair_signs(entry >> 8)));
        let mut pair = [0.0; 2];
        for (line, small) in pair.iter_mut().zip([entry >> 12, entry >> 8 & 15]) {
            let magnitude = usize::from(small) + bits.take(extra * u32::from(small == 15));
            let sign = (bits.take(u32::from(small != 0)) as u32) << 31;
            *line = f32::from_bits(self.powers[magnitude].to_bits() | sign);
        }
        pair
    }

    /// Reads lines in fours up to bit `end`, and returns how many pairs that made. Encoders may stuff
    /// the end with a four that overruns it, which does not count.
    #[inline(always)]
    pub fn read_quads(
        &self,
        bits: &mut Bits<'_>,
        end: usize,
        table: usize,
        out: &mut [[f32; 2]],
        gains: &[f32],
    ) -> usize {
        let (code, mut pairs) = (&self.quad_codes[table], 0);
        for (out, &[first, second]) in out.as_chunks_mut().0.iter_mut().zip(gains.as_chunks().0) {
            let entry = code.look_up(bits);
            let last = bits.buffer.rotate_left(entry.into()) as usize;
            bits.skip(u32::from(entry & 63));
            if bits.position() > end {
                break;
            }
            let [a, b, c, d] = self.quads[usize::from(entry >> 8) % 16][last % 16];
            (*out, pairs) = ([[a * first, b * first], [c * second, d * second]], pairs + 2);
        }
        pairs
    }
}
