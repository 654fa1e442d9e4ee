//! Decodes one subframe in each vector lane.
//!
//! Within a subframe every Rice code and every prediction waits for the one before, but subframes
//! of different frames are independent. Side by side they are plain vector code.

#![allow(unconditional_panic, reason = "the lint sees the indices that `unrolled!` leaves out")]

mod bits;
mod predict;
mod rice;

use fearless_simd::{Level, dispatch, prelude::*};
use voxmill_base::simd::{MAX_LANES, transpose};

use self::predict::{Narrow, Predictor, Wide};
use self::rice::Residuals;
use super::subframe::{MAX_ORDER, Subframe};

/// Bit positions are 32 bits wide, so they count from the start of a region of this many bytes.
pub(super) const REGION_BYTES: usize = 1 << 27;
/// The samples decoded one lane at a time, until every lane is past its warm-up.
const HEAD: usize = 16;
/// The samples that each lane decodes between two writes to the output.
const TILE: usize = 64;

/// A subframe to decode, and where its samples go.
pub(super) struct Job<'a> {
    /// The caller's number for it.
    pub tag: usize,
    /// The offset of the region that its bit positions count from.
    pub region: usize,
    pub subframe: Subframe,
    /// Turns a sample into a float.
    pub scale: f32,
    /// The samples before those of `out`.
    pub skip: usize,
    pub out: &'a mut [f32],
    /// Whether it was decoded, with every sample in range.
    pub decoded: bool,
}

impl Job<'_> {
    /// Jobs that differ in this cannot share a vector.
    fn class(&self) -> (bool, usize, bool) {
        (self.subframe.constant.is_some(), self.region, self.subframe.bits > 16)
    }

    /// Takes those of a tile's samples that the output has room for.
    #[inline(never)]
    fn write_part(&mut self, first: usize, samples: &[f32]) {
        let (start, stop) = (first.max(self.skip), (first + samples.len()).min(self.skip + self.out.len()));
        if start < stop {
            self.out[start - self.skip..stop - self.skip]
                .copy_from_slice(&samples[start - first..stop - first]);
        }
    }
}

/// Decodes `jobs`, whose order changes, from `bytes`, which has 16 bytes to spare at its end.
pub(super) fn decode(level: Level, bytes: &[u8], jobs: &mut [Job<'_>]) {
    // A group runs as long as its longest subframe, so like lengths go together.
    jobs.sort_by_cached_key(|job| (job.class(), !job.subframe.len, job.subframe.order <= 8));
    for jobs in jobs.chunk_by_mut(|a, b| a.class() == b.class()) {
        let (constant, region, wide) = jobs[0].class();
        if constant {
            for job in jobs {
                job.out.fill(job.subframe.constant.unwrap_or(0) as f32 * job.scale);
                job.decoded = true;
            }
        } else {
            dispatch!(level, simd => decode_class(simd, &bytes[region..], jobs, wide));
        }
    }
}

#[inline(always)]
fn decode_class<S: Simd>(simd: S, bytes: &[u8], jobs: &mut [Job<'_>], wide: bool) {
    for jobs in jobs.chunks_mut(S::u32s::LEN) {
        if wide {
            decode_group::<S, Wide<S>>(simd, bytes, jobs);
        } else if jobs.iter().all(|job| job.subframe.order <= 8) {
            decode_group::<S, Narrow<S, 8>>(simd, bytes, jobs);
        } else {
            decode_group::<S, Narrow<S, MAX_ORDER>>(simd, bytes, jobs);
        }
    }
}

/// One field of each job's subframe. Lanes without a job get 0.
#[inline(always)]
fn gather<S: Simd>(simd: S, jobs: &[Job<'_>], field: impl Fn(&Subframe) -> u32) -> S::u32s {
    let mut lanes = [0; MAX_LANES];
    lanes.iter_mut().zip(jobs).for_each(|(lane, job)| *lane = field(&job.subframe));
    S::u32s::from_slice(simd, &lanes[..S::u32s::LEN])
}

#[inline(always)]
fn decode_group<S: Simd, P: Predictor<S>>(simd: S, bytes: &[u8], jobs: &mut [Job<'_>]) {
    let lanes = S::u32s::LEN;
    let mut predictor = P::new(simd, jobs);
    let mut heads = [[0; MAX_LANES]; HEAD];
    for (lane, job) in jobs.iter_mut().enumerate() {
        let mut head = [0; HEAD];
        job.subframe.decode_start(bytes, &mut head);
        heads.iter_mut().zip(head).for_each(|(row, sample)| row[lane] = sample as i32);
        job.decoded = head.iter().all(|sample| matches!(sample >> (job.subframe.bits - 1), -1 | 0));
    }
    for (row, samples) in heads.iter().enumerate() {
        predictor.set(row, S::i32s::from_slice(simd, &samples[..lanes]));
    }

    let mut residuals = Residuals::new(simd, jobs);
    let mut turned = Turned([[0; TILE]; MAX_LANES]);
    let longest = jobs[0].subframe.len as usize;
    for first in (0..longest).step_by(TILE) {
        let mut row = if first == 0 { HEAD } else { 0 };
        while row <= TILE - P::STEP {
            let (values, live) = residuals.read(bytes, jobs, (first + row) as u32, P::STEP);
            predictor.step(row, &values, live);
            row += P::STEP;
        }
        write_tile(simd, &predictor, &mut turned, jobs, first);
        predictor.next_tile();
    }
    let out_of_range = predictor.out_of_range();
    for (lane, job) in jobs.iter_mut().enumerate() {
        job.subframe.cursor = residuals.cursor(lane);
        job.decoded &= out_of_range[lane] == 0 && P::is_exact(&job.subframe, residuals.bound(lane));
    }
}

/// A tile's words as `[lane][word]`.
#[repr(align(64))]
struct Turned([[i32; TILE]; MAX_LANES]);

/// Turns the tile from `[sample][lane]` to `[lane][sample]`, and writes it out as floats.
#[inline(always)]
fn write_tile<S: Simd, P: Predictor<S>>(
    simd: S,
    predictor: &P,
    turned: &mut Turned,
    jobs: &mut [Job<'_>],
    first: usize,
) {
    let (lanes, zero) = (S::u32s::LEN, S::i32s::splat(simd, 0));
    let span = lanes * P::PER_WORD;
    for square in 0..TILE / span {
        let mut rows = [zero; MAX_LANES];
        for (index, row) in rows[..lanes].iter_mut().enumerate() {
            *row = predictor.word(square * lanes + index);
        }
        transpose(&mut rows);
        for (row, turned) in rows[..lanes].iter().zip(&mut turned.0) {
            row.store_slice(&mut turned[square * lanes..][..lanes]);
        }
    }
    // Frames lie a power of two apart and so share cache sets: each lane writes its run in one go.
    for (job, words) in jobs.iter_mut().zip(&turned.0) {
        let scale = job.scale;
        let whole = first.checked_sub(job.skip).and_then(|at| job.out.get_mut(at..)?.first_chunk_mut());
        if let Some(out) = whole {
            to_floats::<S, P>(simd, words, scale, out);
        } else {
            let mut samples = [0.0; TILE];
            to_floats::<S, P>(simd, words, scale, &mut samples);
            job.write_part(first, &samples);
        }
    }
}

#[inline(always)]
fn to_floats<S: Simd, P: Predictor<S>>(simd: S, words: &[i32; TILE], scale: f32, out: &mut [f32; TILE]) {
    let lanes = S::u32s::LEN;
    for (words, out) in words.chunks_exact(lanes).zip(out.chunks_exact_mut(lanes * P::PER_WORD)) {
        let words = S::i32s::from_slice(simd, words);
        let (early, late) =
            if P::PER_WORD == 2 { words.bitcast::<S::i16s>().widen() } else { (words, words) };
        (early.to_float::<S::f32s>() * scale).store_slice(&mut out[..lanes]);
        if P::PER_WORD == 2 {
            (late.to_float::<S::f32s>() * scale).store_slice(&mut out[lanes..]);
        }
    }
}
