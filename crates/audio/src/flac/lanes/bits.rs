//! The operations across lanes for which x86 has better than portable code.

use fearless_simd::prelude::*;
use voxmill_base::unrolled;

/// The 16 bytes at each lane's offset, as four big-endian words. Offsets past the end are clamped.
#[inline(always)]
pub(super) fn load_windows<S: Simd>(simd: S, bytes: &[u8], offsets: &[u32]) -> [S::u32s; 4] {
    #[cfg(target_arch = "x86_64")]
    {
        // Lanes four apart share a row, so that no word has to leave its 128-bit block.
        macro_rules! load {
            ($level:ident, $join:ident, $columns:ident, $($block:literal)*) => {{
                macro_rules! row {
                    ($lane:literal) => {
                        x86::$join($level, [$(window(bytes, offsets[$lane + 4 * $block])),*])
                    };
                }
                let [a, b, c, d] = x86::$columns($level, [row!(0), row!(1), row!(2), row!(3)]);
                let words: [S::u32s; 4] = [native(simd, &*a), native(simd, &*b), native(simd, &*c), native(simd, &*d)];
                [words[0].swap_bytes(), words[1].swap_bytes(), words[2].swap_bytes(), words[3].swap_bytes()]
            }};
        }
        match simd.level() {
            fearless_simd::Level::Avx512(level) => return load!(level, join_512, columns_512, 0 1 2 3),
            fearless_simd::Level::Avx2(level) => return load!(level, join_256, columns_256, 0 1),
            _ => {}
        }
    }
    // Every other level has four lanes.
    let mut rows = [S::u32s::splat(simd, 0); 4];
    unrolled!(lane < 4 => {
        rows[lane] = S::u8s::from_slice(simd, window(bytes, offsets[lane])).bitcast::<S::u32s>().swap_bytes();
    });
    let ((a, b), (c, d)) = (rows[0].interleave(rows[2]), rows[1].interleave(rows[3]));
    let ((first, second), (third, fourth)) = (a.interleave(c), b.interleave(d));
    [first, second, third, fourth]
}

#[inline(always)]
fn window(bytes: &[u8], offset: u32) -> &[u8; 16] {
    let last = bytes.len().checked_sub(16).expect("the arena is padded");
    bytes[last.min(offset as usize)..].first_chunk().expect("16 bytes remain")
}

/// Exact up to 23; any greater count may come out as more than 31.
#[inline(always)]
pub(super) fn leading_zeros<S: Simd>(simd: S, word: S::u32s) -> S::u32s {
    #[cfg(target_arch = "x86_64")]
    if let fearless_simd::Level::Avx512(level) = simd.level() {
        return native(simd, &*x86::leading_zeros(level, word.as_slice()));
    }
    // A float's exponent is the place of the highest bit, and 24 bits convert without rounding.
    let exponent = (word >> 8).cast_signed().to_float::<S::f32s>().to_bits() >> 23;
    S::u32s::splat(simd, 127 + 23) - exponent
}

/// `high` shifted left by `count`, from 1 to 31, and filled from the top of `low`.
#[inline(always)]
pub(super) fn funnel<S: Simd>(simd: S, high: S::u32s, low: S::u32s, count: S::u32s) -> S::u32s {
    #[cfg(target_arch = "x86_64")]
    if let fearless_simd::Level::Avx512(level) = simd.level() {
        return native(simd, &*x86::funnel(level, high.as_slice(), low.as_slice(), count.as_slice()));
    }
    high << count | low >> (S::u32s::splat(simd, 32) - count)
}

/// `sum` plus the two products of the 16-bit halves of `pairs` and `weights`.
///
/// The compiler reorders plain additions, and tends to put the term that is ready last first. It keeps
/// the order of AVX-512's instruction, which halves the time from one sample to the next.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub(super) fn add_products<S: Simd>(simd: S, sum: S::i32s, pairs: S::i32s, weights: S::i32s) -> S::i32s {
    #[cfg(target_arch = "x86_64")]
    if let fearless_simd::Level::Avx512(level) = simd.level() {
        let sum = x86::add_products(level, sum.as_slice(), pairs.as_slice(), weights.as_slice());
        return S::i32s::from_slice(simd, &*sum);
    }
    sum + pairs.bitcast::<S::i16s>().pairwise_dot_product(weights.bitcast::<S::i16s>())
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn native<S: Simd, V: SimdBase<S, Element = u32>>(simd: S, lanes: &[u32]) -> V {
    V::from_slice(simd, lanes)
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use fearless_simd::{i32x16, kernel, prelude::*, u8x16, u32x8, u32x16};

    // Each kernel is small, because a large one is not inlined whatever its attributes say.
    kernel!(
        #[inline(always)]
        pub fn join_256(level: Avx2, blocks: [&[u8; 16]; 2]) -> __m256i {
            _mm256_set_m128i(
                u8x16::load_array_ref(level, blocks[1]).into(),
                u8x16::load_array_ref(level, blocks[0]).into(),
            )
        }
    );

    kernel!(
        #[inline(always)]
        pub fn join_512(level: Avx512, blocks: [&[u8; 16]; 4]) -> __m512i {
            let block = |index: usize| u8x16::load_array_ref(level, blocks[index]).into();
            let low = _mm512_castsi256_si512(_mm256_set_m128i(block(1), block(0)));
            _mm512_inserti64x4::<1>(low, _mm256_set_m128i(block(3), block(2)))
        }
    );

    kernel!(
        #[inline(always)]
        pub fn columns_256(level: Avx2, rows: [__m256i; 4]) -> [u32x8<fearless_simd::Avx2>; 4] {
            let [a, b, c, d] = rows;
            let early = (_mm256_unpacklo_epi32(a, b), _mm256_unpacklo_epi32(c, d));
            let late = (_mm256_unpackhi_epi32(a, b), _mm256_unpackhi_epi32(c, d));
            [
                _mm256_unpacklo_epi64(early.0, early.1).simd_into(level),
                _mm256_unpackhi_epi64(early.0, early.1).simd_into(level),
                _mm256_unpacklo_epi64(late.0, late.1).simd_into(level),
                _mm256_unpackhi_epi64(late.0, late.1).simd_into(level),
            ]
        }
    );

    kernel!(
        #[inline(always)]
        pub fn columns_512(level: Avx512, rows: [__m512i; 4]) -> [u32x16<fearless_simd::Avx512>; 4] {
            let [a, b, c, d] = rows;
            let early = (_mm512_unpacklo_epi32(a, b), _mm512_unpacklo_epi32(c, d));
            let late = (_mm512_unpackhi_epi32(a, b), _mm512_unpackhi_epi32(c, d));
            [
                _mm512_unpacklo_epi64(early.0, early.1).simd_into(level),
                _mm512_unpackhi_epi64(early.0, early.1).simd_into(level),
                _mm512_unpacklo_epi64(late.0, late.1).simd_into(level),
                _mm512_unpackhi_epi64(late.0, late.1).simd_into(level),
            ]
        }
    );

    kernel!(
        #[inline(always)]
        pub fn leading_zeros(level: Avx512, word: &[u32]) -> u32x16<fearless_simd::Avx512> {
            _mm512_lzcnt_epi32(u32x16::from_slice(level, word).into()).simd_into(level)
        }
    );

    kernel!(
        #[inline(always)]
        pub fn add_products(
            level: Avx512,
            sum: &[i32],
            pairs: &[i32],
            weights: &[i32],
        ) -> i32x16<fearless_simd::Avx512> {
            let (sum, pairs) = (i32x16::from_slice(level, sum), i32x16::from_slice(level, pairs));
            _mm512_dpwssd_epi32(sum.into(), pairs.into(), i32x16::from_slice(level, weights).into())
                .simd_into(level)
        }
    );

    kernel!(
        #[inline(always)]
        pub fn funnel(
            level: Avx512,
            high: &[u32],
            low: &[u32],
            count: &[u32],
        ) -> u32x16<fearless_simd::Avx512> {
            let (high, low) = (u32x16::from_slice(level, high), u32x16::from_slice(level, low));
            _mm512_shldv_epi32(high.into(), low.into(), u32x16::from_slice(level, count).into())
                .simd_into(level)
        }
    );
}
