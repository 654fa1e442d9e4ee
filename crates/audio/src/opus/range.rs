//! The range decoder that both layers of Opus read their frames with (RFC 6716, section 4.1).
//!
//! Its symbols are close to random, so a branch on one is often mispredicted. The usual ones are
//! decoded without branches.

use std::hint::select_unpredictable;

/// The most bytes in a frame.
pub(super) const MAX_FRAME_BYTES: usize = 1275;
/// The zeros kept on each side of a frame, which is what reading beyond it gives.
const MARGIN: usize = 8;

/// Room for a frame and its margins.
pub(super) type FrameBuffer = [u8; MAX_FRAME_BYTES + 2 * MARGIN];

const MAX_SYMBOLS: usize = 41;

/// The chances of some symbols, in 256ths.
pub(super) struct Pdf {
    /// The symbol at each 256th of the range. Symbol 0 lies at the top, and has what rounding leaves over.
    symbols: [u8; 257],
    starts: [u8; MAX_SYMBOLS],
    sizes: [u8; MAX_SYMBOLS],
}

/// From each symbol's count, which add up to 256.
pub(super) const fn pdf(counts: &[u16]) -> Pdf {
    let (mut pdf, mut symbol, mut top) = (Pdf { symbols: [0; _], starts: [0; _], sizes: [0; _] }, 0, 256);
    while symbol < counts.len() {
        let start = top - counts[symbol] as usize;
        (pdf.starts[symbol], pdf.sizes[symbol]) = (start as u8, counts[symbol] as u8);
        while top > start {
            top -= 1;
            pdf.symbols[top] = symbol as u8;
        }
        symbol += 1;
    }
    assert!(top == 0);
    pdf
}

#[derive(Clone, Copy)]
pub(super) struct RangeDecoder<'a> {
    buffer: &'a FrameBuffer,
    /// The frame's bytes.
    len: u32,
    range: u32,
    /// Below `range`.
    value: u32,
    /// The bits taken from the frame's start.
    position: u32,
    /// The plain bits taken from its end.
    plain: u32,
}

impl<'a> RangeDecoder<'a> {
    /// `frame` has at most [`MAX_FRAME_BYTES`], and `buffer` started as zeros.
    #[inline(always)]
    pub fn new(frame: &[u8], buffer: &'a mut FrameBuffer) -> Self {
        buffer[MARGIN..][..frame.len()].copy_from_slice(frame);
        buffer[MARGIN + frame.len()..][..MARGIN].fill(0);
        let value = 127 - u32::from(buffer[MARGIN] >> 1);
        let mut this = Self { buffer, len: frame.len() as u32, range: 0, value: 0, position: 7, plain: 0 };
        this.narrow(value, 128);
        this
    }

    /// Takes on a new value and range, and refills them a byte at a time until the range is over 2^23.
    #[inline(always)]
    fn narrow(&mut self, value: u32, range: u32) {
        let at = MARGIN + (self.position / 8).min(self.len).min(MAX_FRAME_BYTES as u32) as usize;
        let word = u32::from_be_bytes(self.buffer[at..at + 4].try_into().expect("four bytes"));
        let shift = (((range - 1) << 1) | 1).leading_zeros() & 24;
        self.value = ((u64::from(value) << 32 | u64::from(!word << 7)) << shift >> 32) as u32;
        self.range = range << shift;
        self.position += shift;
    }

    #[inline(always)]
    pub fn symbol(&mut self, pdf: &Pdf) -> usize {
        let unit = self.range >> 8;
        let symbol = usize::from(pdf.symbols[(self.value / unit) as usize]);
        let [start, size] = [pdf.starts[symbol], pdf.sizes[symbol]].map(|count| unit * u32::from(count));
        self.narrow(self.value - start, select_unpredictable(symbol == 0, self.range - start, size));
        symbol
    }

    /// A symbol of a small set. `starts` says where each begins, in a range of 2^`bits`.
    #[inline(always)]
    pub fn symbol_in(&mut self, starts: &[u8], bits: u32) -> usize {
        let (unit, mut top, mut symbol) = (self.range >> bits, self.range, 0);
        while self.value < unit * u32::from(starts[symbol]) {
            (top, symbol) = (unit * u32::from(starts[symbol]), symbol + 1);
        }
        let start = unit * u32::from(starts[symbol]);
        self.narrow(self.value - start, top - start);
        symbol
    }

    #[inline(always)]
    fn is_below(&mut self, limit: u32) -> bool {
        let is_below = self.value < limit;
        let above = (self.value.wrapping_sub(limit), self.range - limit);
        self.narrow(
            select_unpredictable(is_below, self.value, above.0),
            select_unpredictable(is_below, limit, above.1),
        );
        is_below
    }

    /// A flag that is set once in 2^`rarity` times.
    #[inline(always)]
    pub fn flag(&mut self, rarity: u32) -> bool {
        self.is_below(self.range >> rarity)
    }

    /// A flag that is set `chance` times in 256.
    #[inline(always)]
    pub fn flag_with_chance(&mut self, chance: u8) -> bool {
        self.is_below((self.range >> 8) * u32::from(chance))
    }

    /// A symbol among `total` equal parts. `find` is given a part, and returns its symbol, that symbol's
    /// first part and its number of parts.
    #[inline(always)]
    pub fn find<T>(&mut self, total: u32, find: impl FnOnce(u32) -> (T, u32, u32)) -> T {
        let unit = self.range / total;
        let (symbol, first, count) = find(total - (self.value / unit + 1).min(total));
        let start = unit * (total - first - count);
        self.narrow(self.value - start, select_unpredictable(first == 0, self.range - start, unit * count));
        symbol
    }

    /// A number below `count`, which is at least 2.
    #[inline(always)]
    pub fn below(&mut self, count: u32) -> u32 {
        let low_bits = (count - 1).ilog2().saturating_sub(7);
        let high = self.find(((count - 1) >> low_bits) + 1, |part| (part, part, 1));
        (high << low_bits | self.plain_bits(low_bits)).min(count - 1)
    }

    /// Up to 25 bits from the frame's end.
    #[inline(always)]
    pub fn plain_bits(&mut self, count: u32) -> u32 {
        let at = self.len.saturating_sub(self.plain / 8).min(MAX_FRAME_BYTES as u32) as usize;
        let word = u64::from_be_bytes(self.buffer[at..at + MARGIN].try_into().expect("eight bytes"));
        let bits = (word >> (self.plain % 8)) as u32 & ((1 << count) - 1);
        self.plain += count;
        bits
    }

    /// The frame's bits.
    #[inline(always)]
    pub fn size(&self) -> i32 {
        8 * self.len as i32
    }

    /// The bits that are not yet used, rounded down. It is negative in a frame that overran.
    #[inline(always)]
    pub fn bits_left(&self) -> i32 {
        self.size() - (self.position + self.plain + 1 - self.range.ilog2()) as i32
    }

    /// The same in eighths of a bit.
    #[inline(always)]
    pub fn eighths_left(&self) -> i32 {
        /// 2^15 times each eighth power of two, as the standard's repeated squaring rounds them.
        const STEPS: [u32; 8] = [35733, 38967, 42495, 46340, 50535, 55109, 60097, 65535];
        let top = self.range << self.range.leading_zeros() >> 16;
        let eighth = (top >> 12) % 8;
        8 * self.bits_left() + (eighth + u32::from(top > STEPS[eighth as usize])) as i32
    }

    /// Counts the rest of the frame as used.
    #[inline(always)]
    pub fn skip_rest(&mut self) {
        self.plain += self.bits_left().max(0) as u32;
    }

    /// What CELT seeds the next frame's noise with.
    #[inline(always)]
    pub fn range(&self) -> u32 {
        self.range
    }
}
