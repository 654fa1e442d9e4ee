//! Turns AAC's Huffman codes and their sign bits into spectral lines, raised to the power 4/3.

use std::array::from_fn;
use std::sync::LazyLock;

use super::standard::CODES;
use crate::bits::Bits;
use crate::huffman::{Entry, POWERS, signed};

/// With 1,024 entries, searching took 7% of the time for speech at 70 kbit/s.
type Code = crate::huffman::Code<4096>;

/// In the last codebook, a magnitude that says that the real one follows the signs.
const ESCAPE: usize = 16;

/// A codebook whose symbols stand for `N` lines each.
struct Codebook<const N: usize> {
    code: Code,
    /// By symbol, then by the last `sign_bits` of the code word and its signs.
    lines: Vec<[f32; N]>,
    /// 0 if the symbols have signs of their own.
    sign_bits: u32,
}

impl<const N: usize> Codebook<N> {
    /// Codebook `number`, whose values go up to `largest`, from 0 or from `-largest`.
    fn new(number: usize, largest: usize, is_signed: bool) -> Self {
        let (lowest, sign_bits) = if is_signed { (largest, 0) } else { (0, N as u32) };
        let base = lowest + largest + 1;
        let digits =
            |symbol: usize| -> [usize; N] { from_fn(|at| symbol / base.pow((N - 1 - at) as u32) % base) };
        let entries = listed(number).map(|(len, symbol)| {
            let signs = digits(symbol).iter().filter(|&&digit| digit != 0 && !is_signed).count();
            (len, Entry::new(symbol, len + signs as u32, digits(symbol).contains(&ESCAPE)))
        });
        let line = |digit: usize| POWERS[digit.abs_diff(lowest)] * if digit < lowest { -1.0 } else { 1.0 };
        let lines = (0..CODES[number].len() << sign_bits)
            .map(|index| signed(digits(index >> sign_bits).map(line), index % (1 << sign_bits)));
        Self { code: Code::new(entries), lines: lines.collect(), sign_bits }
    }

    /// `None` if an escaped magnitude is past the standard's limit.
    #[inline(always)]
    fn read<const MAY_ESCAPE: bool>(&self, bits: &mut Bits<'_>, lines: &mut [f32]) -> Option<()> {
        let (powers, mask) = (&POWERS[..], (1 << self.sign_bits) - 1);
        bits.refill();
        for lines in lines.as_chunks_mut::<N>().0 {
            let entry = self.code.look_up(bits);
            let last = bits.buffer.rotate_left(entry.bits()) as usize;
            bits.skip(entry.bits());
            *lines = self.lines[entry.symbol() << self.sign_bits | last & mask];
            if MAY_ESCAPE && entry.escapes() {
                // Which of the two escapes is close to random, so both take the same path.
                let escapes =
                    [entry.symbol() >= ESCAPE * (ESCAPE + 1), entry.symbol() % (ESCAPE + 1) == ESCAPE];
                for (line, escapes) in lines.iter_mut().zip(escapes) {
                    let mask = u32::from(escapes).wrapping_neg();
                    let ones = bits.buffer.leading_ones() & mask;
                    if ones > 8 {
                        return None;
                    }
                    let (used, len) = ((2 * ones + 5) & mask, ones + 4);
                    let size = (bits.buffer.rotate_left(used) as usize & ((1 << len) - 1)) | 1 << len;
                    bits.skip(used);
                    *line = std::hint::select_unpredictable(escapes, powers[size].copysign(*line), *line);
                }
                bits.refill();
            }
        }
        Some(())
    }
}

/// The length and the symbol of each word of a code.
fn listed(number: usize) -> impl Iterator<Item = (u32, usize)> {
    CODES[number].iter().map(|&entry| (u32::from(entry / 1000), usize::from(entry % 1000)))
}

pub(super) struct Codebooks {
    steps: Code,
    /// Codebooks 1 to 4, and 5 to 11.
    quads: [Codebook<4>; 4],
    pairs: [Codebook<2>; 7],
    /// By level. Level 100 leaves lines as they are.
    pub gains: [f32; 256],
}

pub(super) static CODEBOOKS: LazyLock<Box<Codebooks>> = LazyLock::new(|| {
    Box::new(Codebooks {
        steps: Code::new(listed(0).map(|(len, symbol)| (len, Entry::new(symbol, len, false)))),
        quads: from_fn(|at| Codebook::new(1 + at, 1 + at / 2, at < 2)),
        pairs: from_fn(|at| Codebook::new(5 + at, [4, 7, 12, ESCAPE][at / 2], at < 2)),
        gains: from_fn(|level| ((level as f64 - 100.0) / 4.0).exp2() as f32),
    })
});

impl Codebooks {
    /// The change from one band's level to the next.
    #[inline(always)]
    pub fn read_step(&self, bits: &mut Bits<'_>) -> i32 {
        let entry = self.steps.look_up(bits);
        bits.skip(entry.bits());
        entry.symbol() as i32 - 60
    }

    /// Fills `lines` if `codebook` is a Huffman code. `None` if one is past the standard's limit.
    #[inline(always)]
    pub fn read_lines(&self, bits: &mut Bits<'_>, codebook: u8, lines: &mut [f32]) -> Option<()> {
        // A copy stays in registers.
        let mut local = bits.clone();
        match usize::from(codebook) {
            number @ 1..=4 => self.quads[number - 1].read::<false>(&mut local, lines)?,
            number @ 5..=10 => self.pairs[number - 5].read::<false>(&mut local, lines)?,
            11 => self.pairs[6].read::<true>(&mut local, lines)?,
            _ => {}
        }
        *bits = local;
        Some(())
    }
}
