//! The Huffman codes of MP3 and AAC, and the quantised spectral lines that they stand for.

use std::sync::LazyLock;

use crate::bits::Bits;

/// The low six bits of an entry count its bits. This flag follows, and then the symbol.
const ESCAPES: u16 = 1 << 6;
const SYMBOL_SHIFT: u32 = 7;

/// What a code word stands for.
#[derive(Clone, Copy)]
pub(crate) struct Entry(u16);

impl Entry {
    /// `symbol` is below 512. `bits` counts those of the code word and of the signs that follow it.
    pub fn new(symbol: usize, bits: u32, escapes: bool) -> Self {
        Self((symbol as u16) << SYMBOL_SHIFT | if escapes { ESCAPES } else { 0 } | bits as u16)
    }

    #[inline(always)]
    pub fn symbol(self) -> usize {
        usize::from(self.0 >> SYMBOL_SHIFT)
    }

    #[inline(always)]
    pub fn bits(self) -> u32 {
        u32::from(self.0 % ESCAPES)
    }

    /// Whether more bits follow the signs.
    #[inline(always)]
    pub fn escapes(self) -> bool {
        self.0 & ESCAPES != 0
    }
}

/// Short code words are looked up among `QUICK` entries, a power of two. The rest are rare, and searched for.
pub(crate) struct Code<const QUICK: usize> {
    /// An entry that escapes after no bits stands for longer words.
    quick: [Entry; QUICK],
    /// Each code word at the top of a `u64`, in order, with its entry.
    words: Vec<(u64, Entry)>,
}

impl<const QUICK: usize> Code<QUICK> {
    const QUICK_BITS: u32 = QUICK.ilog2();

    /// From the length and the entry of each code word, in the words' order.
    pub fn new(listed: impl Iterator<Item = (u32, Entry)>) -> Self {
        let (mut words, mut word, mut quick) = (Vec::new(), 0u64, [Entry(ESCAPES); QUICK]);
        for (len, entry) in listed {
            quick[(word >> (64 - Self::QUICK_BITS)) as usize..][..QUICK >> len].fill(entry);
            words.push((word, entry));
            word = word.wrapping_add(1 << (64 - len));
        }
        Self { quick, words }
    }

    /// The entry of the next code word, which is not passed. At least `QUICK_BITS` are buffered before,
    /// and 56 after.
    #[inline(always)]
    pub fn look_up(&self, bits: &mut Bits<'_>) -> Entry {
        let entry = self.look_up_short(bits);
        self.complete(entry, bits)
    }

    /// The same for short words. A longer one seems to escape, so that one test covers both rare cases.
    #[inline(always)]
    pub fn look_up_short(&self, bits: &mut Bits<'_>) -> Entry {
        // In this order, the refill overlaps the load.
        let entry = self.quick[(bits.buffer >> (64 - Self::QUICK_BITS)) as usize];
        bits.refill();
        entry
    }

    /// The true entry, after [`Code::look_up_short`].
    #[inline(always)]
    pub fn complete(&self, entry: Entry, bits: &Bits<'_>) -> Entry {
        match entry.0 {
            ESCAPES => self.words[self.words.partition_point(|&(word, _)| word <= bits.buffer) - 1].1,
            _ => entry,
        }
    }
}

/// Each quantised magnitude to the power 4/3, which is its spectral line.
pub(crate) static POWERS: LazyLock<Vec<f32>> =
    LazyLock::new(|| (0..15 + (1 << 13)).map(f64::from).map(|x| (x * x.cbrt()) as f32).collect());

/// Each value that is not zero has a sign bit, and the last one's is the lowest of `signs`.
pub(crate) fn signed<const N: usize>(mut values: [f32; N], signs: usize) -> [f32; N] {
    for (bit, value) in values.iter_mut().rev().filter(|value| **value != 0.0).enumerate() {
        *value *= if signs >> bit & 1 == 1 { -1.0 } else { 1.0 };
    }
    values
}
