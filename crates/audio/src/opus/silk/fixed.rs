//! SILK's integer arithmetic. Its rounding is part of the format, since the filters feed it back.

/// `a * b / 2^16`, rounded down.
#[inline(always)]
pub(super) fn scale(a: i32, b: i32) -> i32 {
    ((i64::from(a) * i64::from(b)) >> 16) as i32
}

/// `a * b / 2^32`, rounded down.
#[inline(always)]
pub(super) fn high_product(a: i32, b: i32) -> i32 {
    ((i64::from(a) * i64::from(b)) >> 32) as i32
}

/// `value / 2^shift`, to the nearest.
#[inline(always)]
pub(super) fn round(value: i32, shift: u32) -> i32 {
    ((value >> (shift - 1)) + 1) >> 1
}

/// `a * b / 2^shift`, to the nearest.
#[inline(always)]
pub(super) fn round_product(a: i32, b: i32, shift: u32) -> i64 {
    (((i64::from(a) * i64::from(b)) >> (shift - 1)) + 1) >> 1
}

#[inline(always)]
pub(super) fn clamp_to_16_bits(value: i32) -> i32 {
    value.clamp(i16::MIN.into(), i16::MAX.into())
}

/// `value * 2^shift`, which saturates.
#[inline(always)]
pub(super) fn shift_by(value: i32, shift: i32) -> i32 {
    match shift {
        0.. => value.clamp(i32::MIN >> shift, i32::MAX >> shift) << shift,
        _ => value.checked_shr(shift.unsigned_abs()).unwrap_or(0),
    }
}

/// A positive `value` with its top bit at place 30, and how far it was shifted.
#[inline(always)]
fn normalize(value: i32) -> (i32, i32) {
    let shift = value.leading_zeros() as i32 - 1;
    (value << shift, shift)
}

/// About `2^point / value`, for a positive `value`.
#[inline(always)]
pub(super) fn inverse(value: i32, point: i32) -> i32 {
    let (value, shift) = normalize(value);
    let guess = (i32::MAX >> 2) / (value >> 16);
    let error = ((1 << 29) - scale(value, guess)) << 3;
    shift_by((guess << 16).wrapping_add(scale(error, guess)), shift + point - 61)
}

/// About `a / b` in Q16, for positive numbers.
#[inline(always)]
pub(super) fn quotient(a: i32, b: i32) -> i32 {
    let ((a, a_shift), (b, b_shift)) = (normalize(a), normalize(b));
    let inverse = (i32::MAX >> 2) / (b >> 16);
    let guess = scale(a, inverse);
    let error = a.wrapping_sub(high_product(b, guess) << 3);
    shift_by(guess + scale(error, inverse), b_shift - a_shift - 13)
}
