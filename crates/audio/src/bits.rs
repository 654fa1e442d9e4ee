//! Reads bits, most significant first, with no branch on how many are buffered.

/// The bytes that a reader may look at beyond the last bit that it is asked for.
pub(crate) const PADDING: usize = 16;

#[derive(Clone)]
pub(crate) struct Bits<'a> {
    bytes: &'a [u8],
    next: usize,
    /// The unread bits start at the top.
    pub buffer: u64,
    count: u32,
}

impl<'a> Bits<'a> {
    #[inline(always)]
    pub fn new(bytes: &'a [u8], position: usize) -> Self {
        let mut bits = Self { bytes, next: position / 8, buffer: 0, count: 0 };
        bits.refill();
        bits.take(position as u32 % 8);
        bits
    }

    #[inline(always)]
    pub fn position(&self) -> usize {
        8 * self.next - self.count as usize
    }

    /// Buffers at least 56 bits.
    #[inline(always)]
    pub fn refill(&mut self) {
        let word = self.bytes[self.next..self.next + 8].try_into().expect("eight bytes");
        self.buffer |= u64::from_be_bytes(word) >> self.count;
        (self.next, self.count) = (self.next + (63 - self.count as usize) / 8, self.count | 56);
    }

    /// The next `count` bits, which must be buffered.
    #[inline(always)]
    pub fn take(&mut self, count: u32) -> usize {
        let value = self.buffer >> 1 >> (63 - count);
        self.skip(count);
        value as usize
    }

    #[inline(always)]
    pub fn skip(&mut self, count: u32) {
        (self.buffer, self.count) = (self.buffer << count, self.count - count);
    }

    #[inline(always)]
    pub fn flag(&mut self) -> bool {
        self.take(1) == 1
    }
}
