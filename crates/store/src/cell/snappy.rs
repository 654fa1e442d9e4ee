//! Reads the middle of a Snappy stream.
//!
//! Compressors work on 64 KiB at a time, and refer to nothing before those. So a clip in a page of
//! any size can be unpacked from the few blocks that hold it. The format does not promise this, so
//! [`restarts`] looks at every reference.

use std::ops::Range;

use bytes::Bytes;

const BLOCK: usize = 1 << 16;

/// A place at which unpacking can begin or end.
#[derive(Clone, Copy)]
pub struct Restart {
    pub stored: usize,
    pub unpacked: usize,
}

/// The restarts of `stream`, from its start to its end; `None` if it is malformed.
pub fn restarts(stream: &[u8]) -> Option<Vec<Restart>> {
    let number = |at: usize, len: usize| {
        Some(stream.get(at..at + len)?.iter().rev().fold(0, |number, byte| number << 8 | usize::from(*byte)))
    };
    // The stream starts with its unpacked length, seven bits to a byte.
    let mut here = Restart { stored: stream.iter().position(|byte| *byte < 0x80)? + 1, unpacked: 0 };
    let mut restarts = Vec::new();
    while let Some(&tag) = stream.get(here.stored) {
        if here.unpacked.is_multiple_of(BLOCK) {
            restarts.push(here);
        }
        let (next, high) = (here.stored + 1, usize::from(tag >> 2));
        let (stored, unpacked, distance) = match tag & 3 {
            0 if high < 60 => (high + 1, high + 1, 0),
            0 => number(next, high - 59).map(|len| (high - 59 + len + 1, len + 1, 0))?,
            1 => (1, 4 + (high & 7), (high >> 3) << 8 | number(next, 1)?),
            2 => (2, high + 1, number(next, 2)?),
            _ => (4, high + 1, number(next, 4)?),
        };
        let copied_from = here.unpacked.checked_sub(distance)?;
        while restarts.last()?.unpacked > copied_from {
            restarts.pop();
        }
        here = Restart { stored: next + stored, unpacked: here.unpacked + unpacked };
    }
    restarts.push(here);
    (here.stored == stream.len()).then_some(restarts)
}

/// The restarts on either side of the unpacked bytes `value`, unless they are far from it.
pub fn around(restarts: &[Restart], value: &Range<usize>) -> Option<[Restart; 2]> {
    let first = *restarts[..restarts.partition_point(|at| at.unpacked <= value.start)].last()?;
    let last = *restarts.get(restarts.partition_point(|at| at.unpacked < value.end))?;
    (last.unpacked - first.unpacked <= value.len() + 4 * BLOCK).then_some([first, last])
}

/// The `len` bytes that the part of a stream between two restarts stands for.
pub fn unpack(part: &[u8], mut len: u64) -> Option<Bytes> {
    let mut stream = Vec::with_capacity(part.len() + 10);
    while len >= 0x80 {
        stream.push(len as u8 | 0x80);
        len >>= 7;
    }
    stream.push(len as u8);
    stream.extend_from_slice(part);
    snap::raw::Decoder::new().decompress_vec(&stream).ok().map(Bytes::from)
}

#[cfg(test)]
mod tests {
    use voxmill_base::random::Rng;

    use super::*;

    #[test]
    fn any_part_of_a_stream_unpacks_alone() {
        let mut rng = Rng::new(&[3]);
        // Stretches of noise, which are stored as they are, and of few symbols, which are copies.
        let byte = |at: usize| rng.below(if (at / 50_000).is_multiple_of(2) { 256 } else { 2 }) as u8;
        let whole: Vec<u8> = (0..400_000).map(byte).collect();
        let stream = snap::raw::Encoder::new().compress_vec(&whole).unwrap();
        let restarts = restarts(&stream).unwrap();
        for value in [0..1, 65_535..65_537, 65_536..131_072, 140_000..300_000, 399_999..400_000] {
            let [first, last] = around(&restarts, &value).unwrap();
            let len = last.unpacked - first.unpacked;
            assert!(len < value.len() + 2 * BLOCK);
            let part = unpack(&stream[first.stored..last.stored], len as u64).unwrap();
            assert_eq!(part[value.start - first.unpacked..][..value.len()], whole[value]);
        }
    }

    #[test]
    fn a_copy_across_a_boundary_removes_that_restart() {
        // A literal of 64 KiB, then a copy of 4 bytes from 1 byte back.
        let stream = [&[0x84, 0x80, 0x04, 61 << 2, 0xff, 0xff][..], &[7; BLOCK], &[1, 1]].concat();
        let places: Vec<usize> = restarts(&stream).unwrap().iter().map(|at| at.unpacked).collect();
        assert_eq!(places, [0, BLOCK + 4]);
    }
}
