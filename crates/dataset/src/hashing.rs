//! A writer that measures what passes through it.

use std::io::{self, Write};

use xxhash_rust::xxh3::Xxh3;

/// Passes bytes on to `out`, and counts and hashes them.
pub struct Hashing<W> {
    /// Where the bytes go.
    pub out: W,
    /// How many have gone there.
    pub len: u64,
    /// Their hash so far.
    pub hasher: Xxh3,
}

impl<W> Hashing<W> {
    /// Starts with no bytes.
    pub fn new(out: W) -> Self {
        Self { out, len: 0, hasher: Xxh3::new() }
    }
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.out.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        self.len += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
