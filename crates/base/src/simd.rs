//! The vector level that kernels run at, and the transpose that puts one frame in each lane.

use std::sync::LazyLock;

use fearless_simd::{Level, prelude::*};

use crate::{Error, Result};

/// The most 32-bit lanes that any level has.
pub const MAX_LANES: usize = 16;

/// The names that `VOXMILL_SIMD` takes, widest first.
const NAMES: [&str; 4] = ["avx512", "avx2", "neon", "baseline"];

/// Every level that this processor runs, widest first, with its name.
pub fn available() -> Vec<(&'static str, Level)> {
    #[cfg(target_arch = "x86_64")]
    let wide = [Level::new().as_avx512().map(Level::Avx512), Level::new().as_avx2().map(Level::Avx2), None];
    #[cfg(target_arch = "aarch64")]
    let wide = [None, None, Level::new().as_neon().map(Level::Neon)];
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let wide = [None, None, None];
    let levels = wide.into_iter().chain([Some(Level::baseline())]);
    NAMES.into_iter().zip(levels).filter_map(|(name, level)| Some((name, level?))).collect()
}

/// The widest level that the processor and `VOXMILL_SIMD` allow, with its name.
pub fn selected() -> Result<(&'static str, Level)> {
    static SELECTED: LazyLock<Result<(&str, Level)>> = LazyLock::new(|| {
        let cap = std::env::var_os("VOXMILL_SIMD").filter(|cap| !cap.is_empty()).unwrap_or(NAMES[0].into());
        let allowed: Vec<_> = NAMES.into_iter().skip_while(|name| cap != *name).collect();
        available().into_iter().find(|(name, _)| allowed.contains(name)).ok_or_else(|| {
            Error::usage(format!("VOXMILL_SIMD is {cap:?}"))
                .with_remedy(format!("use one of {}", NAMES.join(", ")))
        })
    });
    SELECTED.clone()
}

/// The level of [`selected`], to hand to `fearless_simd::dispatch!`.
pub fn level() -> Result<Level> {
    Ok(selected()?.1)
}

/// Runs `$body` with `$index` as each constant below `$count`, a constant of at most 16.
///
/// LLVM will not unroll a loop with a large body, and then keeps arrays of vectors in memory.
#[macro_export]
macro_rules! unrolled {
    ($index:ident < $count:expr => $body:expr) => {
        $crate::unrolled!(@each $index, $count, $body, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
    };
    (@each $index:ident, $count:expr, $body:expr, $($n:literal)*) => {{$(
        if const { $n < $count } {
            let $index: usize = $n;
            $body;
        }
    )*}};
}

/// Transposes the square formed by the first `V::LEN` rows.
#[inline(always)]
pub fn transpose<S: Simd, V: SimdBase<S> + Copy>(rows: &mut [V; MAX_LANES]) {
    // The rounds are spelt out: as a loop, LLVM keeps the rows in memory.
    interleave_halves(rows);
    interleave_halves(rows);
    if V::LEN > 4 {
        interleave_halves(rows);
    }
    if V::LEN > 8 {
        interleave_halves(rows);
    }
}

#[inline(always)]
fn interleave_halves<S: Simd, V: SimdBase<S> + Copy>(rows: &mut [V; MAX_LANES]) {
    let before = *rows;
    unrolled!(i < V::LEN / 2 => {
        (rows[2 * i % MAX_LANES], rows[(2 * i + 1) % MAX_LANES]) = before[i].interleave(before[(i + V::LEN / 2) % MAX_LANES]);
    });
}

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
