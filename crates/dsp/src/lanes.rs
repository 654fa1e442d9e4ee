//! Moves between rows in memory and vectors that hold one row in each lane.

use fearless_simd::prelude::*;
use voxmill_base::simd::{MAX_LANES, transpose};
use voxmill_base::unrolled;

/// Only the first `S::f32s::LEN` vectors are used.
pub type Square<S> = [<S as Simd>::f32s; MAX_LANES];

/// Lane `l` of vector `i` is `rows[l * stride + i]`.
#[inline(always)]
pub fn load_columns<S: Simd>(simd: S, rows: &[f32], stride: usize) -> Square<S> {
    let mut square = [S::f32s::splat(simd, 0.0); MAX_LANES];
    unrolled!(lane < S::f32s::LEN => square[lane] = S::f32s::from_slice(simd, &rows[lane * stride..][..S::f32s::LEN]));
    transpose(&mut square);
    square
}

/// The inverse of [`load_columns`].
#[inline(always)]
pub fn store_columns<S: Simd>(mut square: Square<S>, rows: &mut [f32], stride: usize) {
    transpose(&mut square);
    unrolled!(lane < S::f32s::LEN => square[lane].store_slice(&mut rows[lane * stride..][..S::f32s::LEN]));
}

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
