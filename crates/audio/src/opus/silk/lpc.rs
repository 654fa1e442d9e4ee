//! From coded line spectral frequencies to a stable prediction filter (RFC 6716, section 4.2.7.5).

use std::array::from_fn;

use super::ORDER;
use super::fixed::{clamp_to_16_bits, high_product, inverse, round, round_product, scale};
use super::frame::choice;
use super::standard::{COSINES, LSF_GAPS, LSF_PREDICTION, LSF_VECTORS, LSF_WEIGHTS};

/// Rising, as parts of the Nyquist frequency in Q15.
pub(super) type Frequencies = [i32; ORDER];
/// In Q12, the newest sample's tap first.
pub(super) type Filter = [i32; ORDER];

/// 1 in Q15.
const NYQUIST: i32 = 1 << 15;

#[inline(always)]
pub(super) fn frequencies(vector: usize, residuals: &[i32; ORDER]) -> Frequencies {
    let (mut frequencies, mut above) = ([0; ORDER], 0);
    for (number, (frequency, &code)) in frequencies.iter_mut().zip(residuals).enumerate().rev() {
        let carried = (above * i32::from(LSF_PREDICTION[choice(vector, number) % 2][number])) >> 8;
        above = carried + scale((code << 10) - 102 * code.signum(), 9830);
        let offset = (i32::from(above as i16) << 14) / i32::from(LSF_WEIGHTS[vector][number]);
        *frequency = ((i32::from(LSF_VECTORS[vector][number]) << 7) + offset).clamp(0, NYQUIST - 1);
    }
    if (0..=ORDER).fold(false, |is_tight, gap| is_tight | (spare_gap(&frequencies, gap) < 0)) {
        separate(&mut frequencies);
    }
    frequencies
}

/// How much wider than it must be the gap below a frequency is.
#[inline(always)]
fn spare_gap(frequencies: &Frequencies, gap: usize) -> i32 {
    let below = gap.checked_sub(1).map_or(0, |below| frequencies[below]);
    frequencies.get(gap).unwrap_or(&NYQUIST) - below - LSF_GAPS[gap]
}

/// Widens the gaps that are too narrow, the narrowest first.
fn separate(frequencies: &mut Frequencies) {
    for _ in 0..20 {
        let gap = (0..=ORDER).min_by_key(|&gap| spare_gap(frequencies, gap)).expect("there are gaps");
        match gap {
            _ if spare_gap(frequencies, gap) >= 0 => return,
            0 => frequencies[0] = LSF_GAPS[0],
            ORDER => frequencies[ORDER - 1] = NYQUIST - LSF_GAPS[ORDER],
            _ => {
                let half = LSF_GAPS[gap] / 2;
                let lowest = LSF_GAPS[..gap].iter().sum::<i32>() + half;
                let highest = NYQUIST - LSF_GAPS[gap + 1..].iter().sum::<i32>() - half;
                let centre = round(frequencies[gap - 1] + frequencies[gap], 1).clamp(lowest, highest);
                (frequencies[gap - 1], frequencies[gap]) = (centre - half, centre - half + LSF_GAPS[gap]);
            }
        }
    }
    frequencies.sort_unstable();
    let mut below = 0;
    for (frequency, gap) in frequencies.iter_mut().zip(LSF_GAPS) {
        below = (below + gap).clamp(*frequency, NYQUIST - 1);
        *frequency = below;
    }
    let mut above = NYQUIST;
    for (frequency, gap) in frequencies.iter_mut().zip(&LSF_GAPS[1..]).rev() {
        above = (above - gap).min(*frequency);
        *frequency = above;
    }
}

/// The frequencies `quarters` of the way from `old` to `new`.
#[inline(always)]
pub(super) fn blend(old: &Frequencies, new: &Frequencies, quarters: i32) -> Frequencies {
    from_fn(|number| old[number] + ((quarters * (new[number] - old[number])) >> 2))
}

pub(super) fn filter(frequencies: &Frequencies) -> Filter {
    // The standard multiplies the roots in this order, which keeps rounding errors small.
    let even = polynomial([0, 8, 4, 12, 2, 10, 6, 14].map(|number| cosine(frequencies[number])));
    let odd = polynomial([15, 7, 11, 3, 13, 5, 9, 1].map(|number| cosine(frequencies[number])));
    // In Q17.
    let mut taps = [0; ORDER];
    for tap in 0..ORDER / 2 {
        let (sum, difference) = (even[tap + 1].wrapping_add(even[tap]), odd[tap + 1].wrapping_sub(odd[tap]));
        taps[tap] = difference.wrapping_add(sum).wrapping_neg();
        taps[ORDER - 1 - tap] = difference.wrapping_sub(sum);
    }
    if taps.iter().fold(0, |largest, tap| tap.unsigned_abs().max(largest)) >= 32767 << 5 {
        fit_16_bits(&mut taps);
    }
    for attempt in 0..16 {
        if is_stable(&taps.map(|tap| round(tap, 5))) {
            break;
        }
        damp(&mut taps, 65536 - (2 << attempt));
    }
    taps.map(|tap| round(tap, 5))
}

/// Twice the cosine of a frequency, in Q16.
#[inline(always)]
fn cosine(frequency: i32) -> i32 {
    let [below, above] = [0, 1].map(|step| i32::from(COSINES[(frequency as usize >> 8) + step]));
    round((below << 8) + (above - below) * (frequency & 255), 4)
}

/// The first half of the symmetric polynomial with a pair of roots at each cosine, in Q16.
#[inline(always)]
fn polynomial(cosines: [i32; ORDER / 2]) -> [i32; ORDER / 2 + 1] {
    let mut terms = [0; ORDER / 2 + 1];
    (terms[0], terms[1]) = (1 << 16, -cosines[0]);
    for (degree, &cosine) in cosines.iter().enumerate().skip(1) {
        terms[degree + 1] = terms[degree - 1];
        for term in (2..=degree + 1).rev() {
            let product = round_product(cosine, terms[term - 1], 16) as i32;
            terms[term] = terms[term].wrapping_add(terms[term - 2]).wrapping_sub(product);
        }
        terms[1] -= cosine;
    }
    terms
}

/// Multiplies the taps by the rising powers of `factor`, which is in Q16.
fn damp(taps: &mut [i32; ORDER], factor: i32) {
    let mut power = factor;
    for tap in taps {
        *tap = scale(power, *tap);
        power += round_product(power, factor - 65536, 16) as i32;
    }
}

/// Damps taps in Q17 until they fit 16 bits in Q12.
#[cold]
fn fit_16_bits(taps: &mut [i32; ORDER]) {
    for _ in 0..10 {
        let sizes = (1..=ORDER as i32).zip(taps.map(i32::saturating_abs));
        let (place, largest) = sizes.min_by_key(|(_, size)| -size).expect("there are taps");
        let largest = round(largest, 5).min(163_838);
        if largest <= 32767 {
            return;
        }
        damp(taps, 65470 - ((largest - 32767) << 14) / ((largest * place) >> 2));
    }
    *taps = taps.map(|tap| clamp_to_16_bits(round(tap, 5)) << 5);
}

/// Whether the filter is stable, and amplifies by less than 40 dB. Each step of this backward Levinson
/// recursion takes off the last tap.
#[inline(always)]
fn is_stable(filter: &Filter) -> bool {
    /// 0.99975 in Q24.
    const MAX_REFLECTION: u32 = 16_773_022;
    /// 1 / 10,000 in Q30.
    const MIN_INVERSE_GAIN: i32 = 107_374;
    if filter.iter().sum::<i32>() >= 1 << 12 {
        return false;
    }
    let (mut taps, mut inverse_gain) = (filter.map(|tap| tap << 12), 1 << 30);
    for last in (0..ORDER).rev() {
        if taps[last].unsigned_abs() > MAX_REFLECTION {
            return false;
        }
        let reflection = -(taps[last] << 7);
        let remainder = (1 << 30) - high_product(reflection, reflection);
        inverse_gain = high_product(inverse_gain, remainder) << 2;
        if inverse_gain < MIN_INVERSE_GAIN {
            return false;
        }
        let (bits, old) = (remainder.ilog2() + 1, taps);
        let growth = inverse(remainder, bits as i32 + 30);
        for (tap, mirrored) in taps.iter_mut().zip(old[..last].iter().rev()) {
            let reduced = tap.saturating_sub(round_product(*mirrored, reflection, 31) as i32);
            let Ok(next) = round_product(reduced, growth, bits).try_into() else { return false };
            *tap = next;
        }
    }
    true
}
