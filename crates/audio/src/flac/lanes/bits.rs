//! Bit reading across lanes: the three operations for which x86 has better than portable code.

use fearless_simd::prelude::*;

/// The 16 bytes at each lane's offset, as four big-endian words. Offsets past the end are clamped.
#[inline(always)]
pub(super) fn load_windows<S: Simd>(simd: S, bytes: &[u8], offsets: &[u32]) -> [S::u32s; 4] {
    #[cfg(target_arch = "x86_64")]
    match simd.level() {
        fearless_simd::Level::Avx512(level) => {
            let [a, b, c, d] = x86::load_windows_512(level, bytes, offsets);
            return [native(simd, &*a), native(simd, &*b), native(simd, &*c), native(simd, &*d)];
        }
        fearless_simd::Level::Avx2(level) => {
            let [a, b, c, d] = x86::load_windows_256(level, bytes, offsets);
            return [native(simd, &*a), native(simd, &*b), native(simd, &*c), native(simd, &*d)];
        }
        _ => {}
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
fn window(bytes: &[u8], offset: u32) -> &[u8] {
    let last = &bytes[bytes.len() - 16..];
    bytes.get(offset as usize..offset as usize + 16).unwrap_or(last)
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

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn native<S: Simd, V: SimdBase<S, Element = u32>>(simd: S, lanes: &[u32]) -> V {
    V::from_slice(simd, lanes)
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use fearless_simd::{kernel, prelude::*, u8x16, u32x8, u32x16};

    use super::window;

    /// Transposes each 128-bit block of four rows, and swaps bytes.
    macro_rules! columns {
        ($level:ident, $vector:ident, $row:ident, $low32:ident, $high32:ident, $low64:ident, $high64:ident) => {{
            let (a, b, c, d) = ($row!(0), $row!(1), $row!(2), $row!(3));
            let (ab, cd, later_ab, later_cd) = ($low32(a, b), $low32(c, d), $high32(a, b), $high32(c, d));
            [
                $vector::simd_from($level, $low64(ab, cd)).swap_bytes(),
                $vector::simd_from($level, $high64(ab, cd)).swap_bytes(),
                $vector::simd_from($level, $low64(later_ab, later_cd)).swap_bytes(),
                $vector::simd_from($level, $high64(later_ab, later_cd)).swap_bytes(),
            ]
        }};
    }

    macro_rules! pair {
        ($level:ident, $bytes:ident, $offsets:ident, $lane:expr) => {
            _mm256_set_m128i(
                u8x16::from_slice($level, window($bytes, $offsets[$lane + 4])).into(),
                u8x16::from_slice($level, window($bytes, $offsets[$lane])).into(),
            )
        };
    }

    kernel!(
        #[inline(always)]
        pub fn load_windows_512(
            level: Avx512,
            bytes: &[u8],
            offsets: &[u32],
        ) -> [u32x16<fearless_simd::Avx512>; 4] {
            macro_rules! row {
                ($lane:expr) => {{
                    let low = _mm512_castsi256_si512(pair!(level, bytes, offsets, $lane));
                    _mm512_inserti64x4::<1>(low, pair!(level, bytes, offsets, $lane + 8))
                }};
            }
            columns!(
                level,
                u32x16,
                row,
                _mm512_unpacklo_epi32,
                _mm512_unpackhi_epi32,
                _mm512_unpacklo_epi64,
                _mm512_unpackhi_epi64
            )
        }
    );

    kernel!(
        #[inline(always)]
        pub fn load_windows_256(
            level: Avx2,
            bytes: &[u8],
            offsets: &[u32],
        ) -> [u32x8<fearless_simd::Avx2>; 4] {
            macro_rules! row {
                ($lane:expr) => {
                    pair!(level, bytes, offsets, $lane)
                };
            }
            columns!(
                level,
                u32x8,
                row,
                _mm256_unpacklo_epi32,
                _mm256_unpackhi_epi32,
                _mm256_unpacklo_epi64,
                _mm256_unpackhi_epi64
            )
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
