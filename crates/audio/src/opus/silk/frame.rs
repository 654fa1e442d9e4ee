//! The fields of one SILK frame (RFC 6716, section 4.2.7).

use super::fixed::scale;
use super::standard::*;
use super::{FRAME_LEN, ORDER, SUBFRAME_LEN, pulses};
use crate::opus::range::RangeDecoder;

/// In samples: 2 and 18 ms.
const MIN_LAG: i32 = 32;
const MAX_LAG: i32 = 288;

/// What a frame is coded against, if it follows another in the same packet.
#[derive(Clone, Copy)]
pub(super) struct Previous {
    /// If it was voiced.
    lag_code: Option<i32>,
}

/// The pitch filter of each subframe of a voiced frame.
pub(super) struct Pitch {
    lag_code: i32,
    pub lags: [usize; 4],
    /// In Q7.
    pub taps: [[i8; 5]; 4],
    /// How much of the earlier frames the filter sees, in Q14.
    pub scale: i32,
}

pub(super) struct Frame {
    /// Twice the signal type (inactive, unvoiced or voiced), plus the offset type.
    pub kind: usize,
    /// Whether the first gain is coded as a step, like the others.
    is_first_gain_a_step: bool,
    gain_codes: [i32; 4],
    subframes: usize,
    /// The two stages of the line spectral frequencies.
    pub vector: usize,
    pub residuals: [i32; ORDER],
    /// In quarters, how far the first half of the frame has moved from the last frame's frequencies.
    pub blend: i32,
    pub pitch: Option<Pitch>,
    pub seed: i32,
    pub pulses: [i16; FRAME_LEN],
}

impl Frame {
    #[inline(always)]
    pub fn read(
        range: &mut RangeDecoder<'_>,
        len: usize,
        is_active: bool,
        previous: Option<Previous>,
    ) -> Self {
        let subframes = len / SUBFRAME_LEN;
        let kind = 2 * usize::from(is_active) + range.symbol(&FRAME_TYPE[usize::from(is_active)]);
        let mut gain_codes = [0; 4];
        for (number, code) in gain_codes[..subframes].iter_mut().enumerate() {
            *code = match (number, previous) {
                (0, None) => 8 * range.symbol(&GAIN[kind / 2]) + range.symbol(&ONE_OF_8),
                _ => range.symbol(&GAIN_STEP),
            } as i32;
        }
        let (vector, mut residuals) = (range.symbol(&LSF_VECTOR[kind / 4]), [0; ORDER]);
        for (number, residual) in residuals.iter_mut().enumerate() {
            *residual = range.symbol(&LSF_RESIDUAL[choice(vector, number) / 2]) as i32 - 4;
            if residual.abs() == 4 {
                *residual += residual.signum() * range.symbol(&LSF_EXCESS) as i32;
            }
        }
        let blend = if subframes == 4 { range.symbol(&LSF_BLEND) as i32 } else { 4 };
        let pitch = if kind / 4 == 1 { Some(Pitch::read(range, subframes, previous)) } else { None };
        let seed = range.symbol(&ONE_OF_4) as i32;
        let pulses = pulses::read(range, len, kind);
        let is_first_gain_a_step = previous.is_some();
        Self {
            kind,
            is_first_gain_a_step,
            gain_codes,
            subframes,
            vector,
            residuals,
            blend,
            pitch,
            seed,
            pulses,
        }
    }

    /// This frame, as the next one needs it.
    pub fn previous(&self) -> Previous {
        Previous { lag_code: self.pitch.as_ref().map(|pitch| pitch.lag_code) }
    }

    /// Each subframe's gain in Q16. `level` is the last gain, on a logarithmic scale from 0 to 63.
    #[inline(always)]
    pub fn gains(&self, level: &mut i32) -> [i32; 4] {
        let mut gains = [0; 4];
        for (number, (gain, &code)) in gains.iter_mut().zip(&self.gain_codes[..self.subframes]).enumerate() {
            let is_step = number > 0 || self.is_first_gain_a_step;
            let next = if is_step { (*level + code - 4).max(2 * code - 16) } else { code.max(*level - 16) };
            *level = next.clamp(0, 63);
            // A parabola stands in for the power of two between whole exponents.
            let exponent = scale(0x1d_1c71, *level) + 2090;
            let (whole, part) = (1 << (exponent >> 7), exponent & 127);
            *gain = whole + (whole >> 7) * (part + scale(part * (128 - part), -174));
        }
        gains
    }
}

/// The half byte of [`LSF_CHOICES`] for one frequency of a vector.
#[inline(always)]
pub(super) fn choice(vector: usize, frequency: usize) -> usize {
    usize::from(LSF_CHOICES[vector][frequency / 2] >> (4 * (frequency % 2)) & 15)
}

impl Pitch {
    #[inline(always)]
    fn read(range: &mut RangeDecoder<'_>, subframes: usize, previous: Option<Previous>) -> Self {
        let last_code = previous.and_then(|previous| previous.lag_code);
        let step = if last_code.is_some() { range.symbol(&LAG_STEP) as i32 } else { 0 };
        let lag_code = match last_code {
            Some(last) if step > 0 => last + step - 9,
            _ => (8 * range.symbol(&LAG) + range.symbol(&ONE_OF_8)) as i32,
        };
        let contour = CONTOURS[subframes / 4][range.symbol(&CONTOUR[subframes / 4])];
        let lags =
            contour.map(|offset| (MIN_LAG + lag_code + i32::from(offset)).clamp(MIN_LAG, MAX_LAG) as usize);
        let (set, mut taps) = (range.symbol(&PERIODICITY), [[0; 5]; 4]);
        for taps in &mut taps[..subframes] {
            *taps = PITCH_FILTERS[set][range.symbol(&PITCH_FILTER[set])];
        }
        let scale = PITCH_SCALES[if previous.is_none() { range.symbol(&PITCH_SCALE) } else { 0 }];
        Self { lag_code, lags, taps, scale }
    }
}
