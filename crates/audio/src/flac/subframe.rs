//! One channel of one frame, read a value at a time (RFC 9639, section 9.2).
//!
//! The lanes use this for headers, for each subframe's first samples, and for the rare codes that
//! their vector step cannot take. Audio of more than 24 bits is decoded here throughout.

/// The highest predictor order that the lanes take: the streamable subset's, up to 48 kHz.
pub(super) const MAX_ORDER: usize = 12;
/// Added to a width in bits, it takes the place of a Rice parameter where values are stored plain.
pub(super) const PLAIN: u32 = 32;

const FIXED_COEFFICIENTS: [[i16; 4]; 5] =
    [[0; 4], [1, 0, 0, 0], [2, -1, 0, 0], [3, -3, 1, 0], [4, -6, 4, -1]];

/// A place in a subframe's residual.
#[derive(Clone, Copy, Default)]
pub(super) struct Cursor {
    /// In bits.
    pub position: u32,
    /// The current partition's Rice parameter, or [`PLAIN`] plus its width.
    pub parameter: u32,
    /// The sample at which the next partition starts.
    pub boundary: u32,
}

impl Cursor {
    /// The next 57 bits or more; zeros past the end of `bytes`.
    #[inline(always)]
    fn peek(&self, bytes: &[u8]) -> u64 {
        let word = bytes.get(self.position as usize / 8..).and_then(<[u8]>::first_chunk);
        word.map_or(0, |word| u64::from_be_bytes(*word)) << (self.position % 8)
    }

    #[inline(always)]
    fn unsigned(&mut self, bytes: &[u8], bits: u32) -> u32 {
        let value = self.peek(bytes) >> 32 >> (32 - bits);
        self.position += bits;
        value as u32
    }

    #[inline(always)]
    fn signed(&mut self, bytes: &[u8], bits: u32) -> i64 {
        let value = (self.peek(bytes) as i64).checked_shr(64 - bits).unwrap_or(0);
        self.position += bits;
        value
    }

    /// Counts the zeros before a one, giving up at bit `end`.
    #[inline(always)]
    fn unary(&mut self, bytes: &[u8], end: u32) -> u32 {
        let start = self.position;
        while self.peek(bytes) >> 32 == 0 && self.position < end {
            self.position += 32;
        }
        self.position += self.peek(bytes).leading_zeros() + 1;
        self.position - start - 1
    }
}

/// The header of a subframe whose predictor has at most `ORDER` taps.
pub(super) struct Subframe<const ORDER: usize = MAX_ORDER> {
    pub len: u32,
    /// The bits in a sample, less the `wasted` low ones.
    pub bits: u32,
    pub wasted: u32,
    /// The value of every sample, if there is only one.
    pub constant: Option<i64>,
    pub order: usize,
    pub warm_up: [i64; ORDER],
    /// The newest sample's first.
    pub coefficients: [i16; ORDER],
    pub shift: u32,
    pub partition_len: u32,
    /// The bits in a Rice parameter. All ones is the escape to plain values.
    pub parameter_bits: u32,
    /// At the first residual; after decoding, past the last.
    pub cursor: Cursor,
    /// The bit at which the frame ends.
    pub end: u32,
}

impl<const ORDER: usize> Subframe<ORDER> {
    /// The subframe of `len` samples at bit `position`. `None` if invalid or of too high an order.
    pub fn parse(bytes: &[u8], position: u32, end: u32, len: u32, bits: u32) -> Option<Self> {
        let mut cursor = Cursor { position, parameter: 0, boundary: 0 };
        let kind = cursor.unsigned(bytes, 7) as usize;
        let wasted = if cursor.unsigned(bytes, 1) == 1 { cursor.unary(bytes, end) + 1 } else { 0 };
        let bits = bits.checked_sub(wasted).filter(|&kept| kept > 0)?;
        let mut this = Self {
            len,
            bits,
            wasted,
            end,
            partition_len: len,
            parameter_bits: 4,
            constant: None,
            order: 0,
            warm_up: [0; ORDER],
            coefficients: [0; ORDER],
            shift: 0,
            cursor,
        };
        match kind {
            0 => this.constant = Some(cursor.signed(bytes, bits)),
            1 => (cursor.parameter, cursor.boundary) = (PLAIN + bits, len),
            8..=12 | 32.. => {
                this.order = if kind < 32 { kind - 8 } else { kind - 31 };
                this.warm_up.get_mut(..this.order)?.fill_with(|| cursor.signed(bytes, bits));
                if kind < 32 {
                    this.coefficients[..4].copy_from_slice(&FIXED_COEFFICIENTS[this.order]);
                } else {
                    let precision = Some(cursor.unsigned(bytes, 4) + 1).filter(|&bits| bits < 16)?;
                    this.shift = cursor.signed(bytes, 5).try_into().ok()?;
                    this.coefficients[..this.order].fill_with(|| cursor.signed(bytes, precision) as i16);
                }
                this.parameter_bits = 4 + cursor.unsigned(bytes, 2);
                let partitions = 1 << cursor.unsigned(bytes, 4);
                this.partition_len = len / partitions;
                if this.parameter_bits > 5
                    || !len.is_multiple_of(partitions)
                    || this.partition_len < this.order as u32
                {
                    return None;
                }
                this.next_partition(bytes, &mut cursor);
            }
            _ => return None,
        }
        Some(Self { cursor, ..this })
    }

    #[inline(always)]
    fn next_partition(&self, bytes: &[u8], cursor: &mut Cursor) {
        cursor.parameter = cursor.unsigned(bytes, self.parameter_bits);
        if cursor.parameter + 1 == 1 << self.parameter_bits {
            cursor.parameter = PLAIN + cursor.unsigned(bytes, 5);
        }
        cursor.boundary += self.partition_len;
    }

    /// The residual of sample `index`, which is where `cursor` stands.
    #[inline(always)]
    pub fn residual(&self, bytes: &[u8], cursor: &mut Cursor, index: u32) -> i32 {
        if index == cursor.boundary {
            self.next_partition(bytes, cursor);
        }
        if cursor.parameter >= PLAIN {
            return cursor.signed(bytes, cursor.parameter - PLAIN) as i32;
        }
        let folded =
            cursor.unary(bytes, self.end) << cursor.parameter | cursor.unsigned(bytes, cursor.parameter);
        (folded >> 1) as i32 ^ -((folded & 1) as i32)
    }

    /// Decodes as many of the first samples as fit `samples`, which has room for the warm-up.
    #[inline(always)]
    pub fn decode_start(&mut self, bytes: &[u8], samples: &mut [i64]) {
        if let Some(value) = self.constant {
            return samples.fill(value);
        }
        let mut cursor = self.cursor;
        samples[..self.order].copy_from_slice(&self.warm_up[..self.order]);
        for index in self.order..samples.len().min(self.len as usize) {
            let taps = samples[..index].iter().rev().zip(&self.coefficients[..self.order]);
            let sum = taps
                .fold(0i64, |sum, (sample, &weight)| sum.wrapping_add(sample.wrapping_mul(weight.into())));
            // Only a verbatim side channel of 32-bit audio has values that a residual cannot hold.
            let residual = if cursor.parameter > PLAIN + 32 {
                cursor.signed(bytes, cursor.parameter - PLAIN)
            } else {
                self.residual(bytes, &mut cursor, index as u32).into()
            };
            samples[index] = residual.wrapping_add(sum >> self.shift);
        }
        self.cursor = cursor;
    }
}
