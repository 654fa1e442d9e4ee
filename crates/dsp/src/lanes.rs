//! Cuts a signal into the stretches that the lanes load.

use std::hint::black_box;
use std::slice::Chunks;

use fearless_simd::prelude::*;
use voxmill_base::simd::load_columns;
use voxmill_base::unrolled;

/// Samples in a cache line.
const LINE: usize = 16;

/// Where the squares that cover `len` columns start. The last may overlap the one before.
#[inline(always)]
pub fn square_starts(len: usize, lanes: usize) -> impl Iterator<Item = usize> {
    (0..len.div_ceil(lanes)).map(move |square| (square * lanes).min(len - lanes))
}

/// `samples[start..start + len]`. Where that runs off an end, it is put together in `scratch`, with
/// `outside` giving the sample at each missing position.
pub fn span<'a>(
    samples: &'a [f32],
    start: isize,
    len: usize,
    scratch: &'a mut Vec<f32>,
    outside: impl Fn(isize) -> f32,
) -> &'a [f32] {
    let end = start + len as isize;
    let clamp = |position: isize| position.clamp(0, samples.len() as isize) as usize;
    let inside = &samples[clamp(start)..clamp(end)];
    if inside.len() == len {
        return inside;
    }
    scratch.clear();
    scratch.extend((start..end.min(0)).map(&outside));
    scratch.extend_from_slice(inside);
    scratch.extend((start + scratch.len() as isize..end).map(&outside));
    scratch
}

/// Touches each cache line of `samples` in order. The processor fetches one stream from memory far
/// faster than it does a stream for each lane.
#[inline(always)]
pub fn bring_into_cache(samples: &[f32]) {
    black_box(samples.as_chunks::<LINE>().0.iter().fold(0, |bits, line| bits | line[0].to_bits()));
}

/// Makes LLVM align the calling function's stack, which it does only for a vector in memory.
/// Otherwise spilt registers straddle cache lines.
#[inline(always)]
pub fn align_stack<S: Simd>(simd: S) {
    black_box(&S::f32s::splat(simd, black_box(0.0)));
}

/// Asks for two stretches of memory a few cache lines at a time, so that they arrive while a kernel
/// computes. The processor's own prefetcher does not follow a stream for each lane.
pub struct Prefetch<'a>([Chunks<'a, f32>; 2]);

impl<'a> Prefetch<'a> {
    /// All is asked for after `steps` calls of [`Prefetch::step`].
    #[inline(always)]
    pub fn new(stretches: [&'a [f32]; 2], steps: usize) -> Self {
        Self(stretches.map(|all| all.chunks(all.len().div_ceil(steps * LINE).max(1) * LINE)))
    }

    #[inline(always)]
    pub fn step(&mut self) {
        for stretch in &mut self.0 {
            stretch.next().unwrap_or_default().iter().step_by(LINE).for_each(prefetch);
        }
    }
}

/// A plain load would do no good: later instructions cannot retire until it has.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn prefetch(value: &f32) {
    #[cfg(target_arch = "x86_64")]
    #[expect(unsafe_code, reason = "stable Rust has no safe prefetch")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch changes nothing that a program can read.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(std::ptr::from_ref(value).cast());
    }
}

/// Writes each of the `width` columns of `matrix` at the start of a row of `rows`, and `rest` after it.
#[inline(always)]
pub fn transpose_into<S: Simd>(simd: S, matrix: &[f32], width: usize, rest: f32, rows: &mut [f32]) {
    let (lanes, height, row_len) = (S::f32s::LEN, matrix.len() / width, rows.len() / width);
    if width < lanes || height < lanes {
        for (at, &value) in matrix.iter().enumerate() {
            rows[at % width * row_len + at / width] = value;
        }
    } else {
        for column in square_starts(width, lanes) {
            let rows = &mut rows[column * row_len..];
            for at in square_starts(height, lanes) {
                let square = load_columns(simd, &matrix[at * width + column..], width);
                unrolled!(i < S::f32s::LEN => square[i].store_slice(&mut rows[i * row_len + at..][..lanes]));
            }
        }
    }
    rows.chunks_exact_mut(row_len.max(1)).for_each(|row| row[height..].fill(rest));
}
