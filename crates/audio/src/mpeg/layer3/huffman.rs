//! Turns Huffman codes and their sign bits into spectral lines, raised to the power 4/3.

use std::sync::LazyLock;

use super::standard::{ESCAPE_BITS, PAIR_CODES, QUAD_CODES};
use crate::bits::Bits;
use crate::huffman::{Entry, POWERS, signed};

type Code = crate::huffman::Code<1024>;

/// `signs` counts the sign bits after a symbol.
fn code(listed: &[u16], signs: fn(usize) -> u32, has_escapes: bool) -> Code {
    Code::new(listed.iter().map(|&entry| {
        let (len, symbol) = (u32::from(entry >> 8), usize::from(entry & 0xff));
        let escapes = has_escapes && (symbol >> 4 == 15 || symbol & 15 == 15);
        (len, Entry::new(symbol, len + signs(symbol), escapes))
    }))
}

fn pair_signs(symbol: usize) -> u32 {
    u32::from(symbol >> 4 != 0) + u32::from(symbol & 15 != 0)
}

pub(super) struct Huffman {
    pair_codes: Vec<Code>,
    quad_codes: [Code; 2],
    /// By symbol, then by the last bits of the code and its signs.
    pairs: [[[f32; 2]; 4]; 256],
    quads: [[[f32; 4]; 16]; 16],
    powers: &'static [f32],
}

pub(super) static HUFFMAN: LazyLock<Box<Huffman>> = LazyLock::new(|| {
    let powers = &POWERS[..];
    let pair = |symbol: usize, last| signed([powers[symbol >> 4], powers[symbol & 15]], last);
    let quad = |symbol: usize, last| signed([3, 2, 1, 0].map(|bit| (symbol >> bit & 1) as f32), last);
    Box::new(Huffman {
        pair_codes: PAIR_CODES.iter().map(|&(table, listed)| code(listed, pair_signs, table >= 16)).collect(),
        quad_codes: QUAD_CODES.map(|listed| code(listed, usize::count_ones, false)),
        pairs: std::array::from_fn(|symbol| std::array::from_fn(|last| pair(symbol, last))),
        quads: std::array::from_fn(|symbol| std::array::from_fn(|last| quad(symbol, last))),
        powers,
    })
});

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
            let mut entry = code.look_up_short(bits);
            if entry.escapes() {
                entry = code.complete(entry, bits);
                if entry.escapes() {
                    *out = self.read_escaped(bits, entry, ESCAPE_BITS[table - 16]).map(|line| line * gain);
                    continue;
                }
            }
            let last = bits.buffer.rotate_left(entry.bits()) as usize;
            bits.skip(entry.bits());
            *out = self.pairs[entry.symbol() % 256][last % 4].map(|line| line * gain);
        }
    }

    #[inline(always)]
    fn read_escaped(&self, bits: &mut Bits<'_>, entry: Entry, extra: u32) -> [f32; 2] {
        bits.skip(entry.bits() - pair_signs(entry.symbol()));
        let mut pair = [0.0; 2];
        for (line, small) in pair.iter_mut().zip([entry.symbol() >> 4, entry.symbol() & 15]) {
            let magnitude = small + bits.take(extra * u32::from(small == 15));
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
            let entry = code.look_up_short(bits);
            let last = bits.buffer.rotate_left(entry.bits()) as usize;
            bits.skip(entry.bits());
            if bits.position() > end {
                break;
            }
            let [a, b, c, d] = self.quads[entry.symbol() % 16][last % 16];
            (*out, pairs) = ([[a * first, b * first], [c * second, d * second]], pairs + 2);
        }
        pairs
    }
}
