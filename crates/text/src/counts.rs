//! Counts the distinct strings of a stream, on all threads, in memory that follows their number.

use std::sync::Mutex;

use hashbrown::HashMap;
use rayon::prelude::*;
use voxmill_base::{Context, Error, Result};

/// A thread hands its counts over at this many strings, so memory does not grow with threads.
const THREAD_STRINGS: usize = 1 << 18;

/// How often each string occurs.
#[derive(Default)]
pub struct Counts {
    strings: HashMap<Box<str>, u64>,
    /// By code point. A count is of strings or of characters, never both.
    characters: Vec<u64>,
}

impl Counts {
    #[inline]
    pub fn add(&mut self, string: &str) {
        *self.strings.entry_ref(string).or_default() += 1;
    }

    /// Counts each character of `text` as a string.
    pub fn add_characters(&mut self, text: &str) {
        for code in text.chars().map(|character| character as usize) {
            if code >= self.characters.len() {
                self.characters.resize((code + 1).next_power_of_two(), 0);
            }
            self.characters[code] += 1;
        }
    }

    fn absorb(&mut self, mut other: Self) {
        if other.strings.len() > self.strings.len() {
            std::mem::swap(self, &mut other);
        }
        other.strings.into_iter().for_each(|(string, more)| *self.strings.entry(string).or_default() += more);
        self.characters.resize(self.characters.len().max(other.characters.len()), 0);
        self.characters.iter_mut().zip(other.characters).for_each(|(count, more)| *count += more);
    }

    /// The strings that occur, in no fixed order.
    pub fn into_vec(self) -> Vec<(Box<str>, u64)> {
        let seen = (0..).zip(self.characters).filter(|&(_, count)| count > 0);
        let characters =
            seen.filter_map(|(code, count)| Some((char::from_u32(code)?.to_string().into(), count)));
        self.strings.into_iter().chain(characters).collect()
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
                if own.strings.len() > THREAD_STRINGS {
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
