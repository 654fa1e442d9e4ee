//! Small discrete Fourier transforms, held in registers.

use std::f32::consts::FRAC_1_SQRT_2;

use fearless_simd::prelude::*;
use voxmill_base::unrolled;

/// Real and imaginary parts, with a separate signal in each lane.
pub type Complex<S> = [<S as Simd>::f32s; 2];
/// A constant on the unit circle: real and imaginary parts.
pub type Root = [f32; 2];

#[inline(always)]
fn add<S: Simd>(a: Complex<S>, b: Complex<S>) -> Complex<S> {
    [a[0] + b[0], a[1] + b[1]]
}

#[inline(always)]
fn sub<S: Simd>(a: Complex<S>, b: Complex<S>) -> Complex<S> {
    [a[0] - b[0], a[1] - b[1]]
}

/// `a - ib` and `a + ib`.
#[inline(always)]
fn cross<S: Simd>(a: Complex<S>, b: Complex<S>) -> [Complex<S>; 2] {
    [[a[0] + b[1], a[1] - b[0]], [a[0] - b[1], a[1] + b[0]]]
}

/// The root is borrowed: by value it travels as one integer, and is not broadcast straight from memory.
#[inline(always)]
pub fn rotate<S: Simd>(a: Complex<S>, &[re, im]: &Root) -> Complex<S> {
    [a[0].mul_sub(re, a[1] * im), a[0].mul_add(im, a[1] * re)]
}

#[inline(always)]
fn four<S: Simd>([a, b, c, d]: [Complex<S>; 4]) -> [Complex<S>; 4] {
    let (even, odd) = (add::<S>(a, c), add::<S>(b, d));
    let [first, third] = cross::<S>(sub::<S>(a, c), sub::<S>(b, d));
    [add::<S>(even, odd), first, sub::<S>(even, odd), third]
}

/// Multiplies by `exp(-2 pi i sixteenths / 16)`.
#[inline(always)]
fn turn<S: Simd>(a: Complex<S>, sixteenths: usize) -> Complex<S> {
    const COS: f32 = 0.923_879_5;
    const SIN: f32 = 0.382_683_43;
    match sixteenths {
        0 => a,
        1 => rotate::<S>(a, &[COS, -SIN]),
        2 => rotate::<S>(a, &[FRAC_1_SQRT_2, -FRAC_1_SQRT_2]),
        3 => rotate::<S>(a, &[SIN, -COS]),
        4 => [a[1], -a[0]],
        6 => rotate::<S>(a, &[-FRAC_1_SQRT_2, -FRAC_1_SQRT_2]),
        _ => rotate::<S>(a, &[-COS, SIN]),
    }
}

/// Transforms `x[..RADIX]`, where `RADIX` is 2, 4, 8, 16 or odd. `roots[j]` is
/// `exp(-2 pi i j / RADIX)`.
#[inline(always)]
pub fn transform<S: Simd, const RADIX: usize>(
    x: [Complex<S>; 16],
    roots: &[Root; RADIX],
) -> [Complex<S>; 16] {
    let mut y = x;
    match RADIX {
        2 => (y[0], y[1]) = (add::<S>(x[0], x[1]), sub::<S>(x[0], x[1])),
        4 => [y[0], y[1], y[2], y[3]] = four::<S>([x[0], x[1], x[2], x[3]]),
        8 => {
            let (even, odd) = (four::<S>([x[0], x[2], x[4], x[6]]), four::<S>([x[1], x[3], x[5], x[7]]));
            for k in 0..4 {
                let turned = turn::<S>(odd[k], 2 * k);
                (y[k], y[k + 4]) = (add::<S>(even[k], turned), sub::<S>(even[k], turned));
            }
        }
        16 => sixteen::<S, _>(
            &mut y,
            #[inline(always)]
            |_, j| x[j],
            #[inline(always)]
            |y, k, bin| y[k] = bin,
        ),
        _ => {
            // Inputs `j` and `RADIX - j` share a cosine, and their sines are opposite.
            let mut folded = x;
            for j in 1..=RADIX / 2 {
                (folded[j], folded[RADIX - j]) = (add::<S>(x[j], x[RADIX - j]), sub::<S>(x[j], x[RADIX - j]));
                y[0] = add::<S>(y[0], folded[j]);
            }
            unrolled!(pair < RADIX / 2 => {
                let k = (pair + 1) % RADIX;
                [y[k], y[RADIX - k]] = odd_pair::<S, RADIX>(&folded, roots, k);
            });
        }
    }
    y
}

/// Transforms the 16 points that `get` reads from `data`, and gives each bin to `put`.
///
/// The points do not fit in registers. Reading each late and writing each early keeps spills few.
#[inline(always)]
pub fn sixteen<S: Simd, T: ?Sized>(
    data: &mut T,
    get: impl Fn(&T, usize) -> Complex<S>,
    put: impl Fn(&mut T, usize, Complex<S>),
) {
    let a = four::<S>([get(data, 0), get(data, 4), get(data, 8), get(data, 12)]);
    let b = four::<S>([get(data, 1), get(data, 5), get(data, 9), get(data, 13)]);
    let c = four::<S>([get(data, 2), get(data, 6), get(data, 10), get(data, 14)]);
    let d = four::<S>([get(data, 3), get(data, 7), get(data, 11), get(data, 15)]);
    unrolled!(k < 4 => {
        let bins = four::<S>([a[k % 4], turn::<S>(b[k % 4], k), turn::<S>(c[k % 4], 2 * k), turn::<S>(d[k % 4], 3 * k)]);
        for (quarter, bin) in bins.into_iter().enumerate() {
            put(data, k + 4 * quarter, bin);
        }
    });
}

/// Outputs `k` and `RADIX - k` of an odd transform.
#[inline(always)]
fn odd_pair<S: Simd, const RADIX: usize>(
    folded: &[Complex<S>; 16],
    roots: &[Root; RADIX],
    k: usize,
) -> [Complex<S>; 2] {
    let mut cosines = folded[0];
    let mut sines = [folded[RADIX - 1][0] * roots[k][1], folded[RADIX - 1][1] * roots[k][1]];
    for j in 1..RADIX / 2 + 1 {
        let [re, im] = roots[j * k % RADIX];
        cosines = [folded[j][0].mul_add(re, cosines[0]), folded[j][1].mul_add(re, cosines[1])];
        if j > 1 {
            sines = [folded[RADIX - j][0].mul_add(im, sines[0]), folded[RADIX - j][1].mul_add(im, sines[1])];
        }
    }
    let [minus, plus] = cross::<S>(cosines, sines);
    [plus, minus]
}
