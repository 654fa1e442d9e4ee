//! Counts the distinct strings of a stream, on all threads, in memory that follows their number.

use std::sync::Mutex;

use hashbrown::HashMap;
use rayon::prelude::*;
use voxmill_base::{Context, Error, Result};

/// A thread hands its counts over at this many strings, so memory does not grow with threads.
const THREAD_STRINGS: usize = 1 << 18;

/// How often each string occurs.
pub struct Counts {
    /// One-byte strings, which are too many to hash.
    ascii: [u64; 128],
    others: HashMap<Box<str>, u64>,
}

impl Default for Counts {
    fn default() -> Self {
        Self { ascii: [0; 128], others: HashMap::new() }
    }
}

impl Counts {
    #[inline]
    pub fn add(&mut self, string: &str) {
        match *string.as_bytes() {
            [byte] => self.ascii[usize::from(byte & 0x7f)] += 1,
            _ => *self.others.entry_ref(string).or_default() += 1,
        }
    }

    fn absorb(&mut self, mut other: Self) {
        if other.others.len() > self.others.len() {
            std::mem::swap(self, &mut other);
        }
        self.ascii.iter_mut().zip(other.ascii).for_each(|(count, more)| *count += more);
        other.others.into_iter().for_each(|(string, more)| *self.others.entry(string).or_default() += more);
    }

    /// The strings that occur, in no fixed order.
    pub fn into_vec(self) -> Vec<(Box<str>, u64)> {
        let ascii = (0..).zip(self.ascii).filter(|&(_, count)| count > 0);
        ascii.map(|(byte, count)| (char::from(byte).to_string().into(), count)).chain(self.others).collect()
    }

    /// Lets `count` add the strings of each block. The error is that of the earliest bad block.
    pub fn gather<B: Send>(
        blocks: impl Iterator<Item = Result<B>> + Send,
        context: &Context,
        count: impl Fn(B, &mut Self) -> Result<()> + Sync,
    ) -> Result<Self> {
        const POISONED: &str = "another thread panicked";
        let (blocks, all) = (Mutex::new(Some(blocks.fuse().enumerate())), Mutex::new(Self::default()));
        let next = || blocks.lock().expect(POISONED).as_mut()?.next();
        let work = |_| -> Option<(usize, Error)> {
            let mut own = Self::default();
            while let Some((index, block)) = next() {
                if let Err(error) = context.check().and(block).and_then(|block| count(block, &mut own)) {
                    *blocks.lock().expect(POISONED) = None;
                    return Some((index, error));
                }
                if own.others.len() > THREAD_STRINGS {
                    all.lock().expect(POISONED).absorb(std::mem::take(&mut own));
                }
            }
            all.lock().expect(POISONED).absorb(own);
            None
        };
        let workers = (0..context.threads()).into_par_iter().with_max_len(1);
        match context.install(|| workers.filter_map(work).min_by_key(|failure| failure.0)) {
            Some((_, error)) => Err(error),
            None => Ok(all.into_inner().expect(POISONED)),
        }
    }
}
