//! Cuts a signal into the stretches that the lanes load.

use std::hint::black_box;

use fearless_simd::prelude::*;
use voxmill_base::simd::{Square, load_columns};
use voxmill_base::unrolled;

/// Samples in a cache line.
const LINE: usize = 16;

/// Where the squares that cover `len` columns start. The last may overlap the one before.
#[inline(always)]
pub fn square_starts(len: usize, lanes: usize) -> impl Iterator<Item = usize> {
    (0..len.div_ceil(lanes)).map(move |square| (square * lanes).min(len - lanes))
}

/// [`load_columns`] with one check of bounds instead of two for each lane. LLVM merges them only
/// if it can see that no multiple of the stride overflows.
#[inline(always)]
pub fn load_square<S: Simd>(simd: S, rows: &[f32], stride: u32) -> Square<S> {
    let (lanes, stride) = (S::f32s::LEN, stride as usize);
    load_columns(simd, &rows[..(lanes - 1) * stride + lanes], stride)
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
    // Each value is hidden from LLVM, which would otherwise load them with slow gathers.
    for line in samples.as_chunks::<LINE>().0 {
        black_box(line[0].to_bits());
    }
}

/// Makes LLVM align the calling function's stack, which it does only for a vector in memory.
/// Otherwise spilt registers straddle cache lines.
#[inline(always)]
pub fn align_stack<S: Simd>(simd: S) {
    black_box(&S::f32s::splat(simd, black_box(0.0)));
}

/// Asks for memory a few cache lines at a time, so that it arrives while a kernel computes. The
/// processor's own prefetcher does not follow a stream for each lane.
#[derive(Clone, Copy)]
pub struct Prefetch {
    /// Of the input and of the output. They are never read through, so they may dangle.
    starts: [*const f32; 2],
    step_lens: [usize; 2],
}

impl Prefetch {
    /// Divides `input` and `output` among `steps` calls of [`Prefetch::step`].
    #[inline(always)]
    pub fn new([input, output]: [&[f32]; 2], steps: usize) -> Self {
        Self {
            starts: [input.as_ptr(), output.as_ptr()],
            step_lens: [input.len() / steps, output.len() / steps],
        }
    }

    /// The counts of lines are fixed, since loops here cost 7% of fbank's instructions. They suit a
    /// hop of 160 samples and 80 bins; of longer stretches some lines are left to the processor.
    #[inline(always)]
    pub fn step<S: Simd>(&self, step: usize) {
        let input = self.starts[0].wrapping_add(step * self.step_lens[0]);
        let output = self.starts[1].wrapping_add(step * self.step_lens[1]);
        unrolled!(line < S::f32s::LEN * 3 / 8 => prefetch(input.wrapping_add(line * LINE)));
        unrolled!(line < (S::f32s::LEN * 3).div_ceil(16) => prefetch(output.wrapping_add(line * LINE)));
    }
}

/// A plain load would do no good: later instructions cannot retire until it has.
/// Fetching only into the second-level cache left fbank a fifth slower on Zen 5.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn prefetch(address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    #[expect(unsafe_code, reason = "stable Rust has no safe prefetch")]
    // SAFETY: every x86-64 processor has SSE. A prefetch takes any address, and never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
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
                let square = load_square(simd, &matrix[at * width + column..], width as u32);
                unrolled!(i < S::f32s::LEN => square[i].store_slice(&mut rows[i * row_len + at..][..lanes]));
            }
        }
    }
    rows.chunks_exact_mut(row_len.max(1)).for_each(|row| row[height..].fill(rest));
}
