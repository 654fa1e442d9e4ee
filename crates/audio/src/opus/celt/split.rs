//! The angle that shares a run's energy and bits between its halves (RFC 6716, section 4.3.4.4).

use std::sync::LazyLock;

use crate::opus::range::RangeDecoder;

/// A right angle, which gives all the energy to the second half.
pub(super) const RIGHT_ANGLE: i32 = 1 << 14;

#[derive(Clone, Copy)]
pub(super) struct Split {
    pub angle: i32,
    /// What each half is multiplied by.
    pub gains: [f32; 2],
    /// The base-2 logarithm of the second gain over the first, in Q11.
    log_ratio: i32,
}

/// For each resolution, in eighths of a bit up to 8 bits, the splits from 0 to a right angle.
pub(super) struct Splits([Vec<Split>; 65]);

pub(super) static SPLITS: LazyLock<Splits> = LazyLock::new(|| {
    Splits(std::array::from_fn(|resolution| {
        let eighth_powers = [16384, 17866, 19483, 21247, 23170, 25267, 27554, 30048];
        let steps = ((eighth_powers[resolution % 8] >> (14 - resolution / 8)) + 1) & !1;
        (0..=steps).map(|step| Split::at(step * RIGHT_ANGLE / steps)).collect()
    }))
});

impl Splits {
    /// Reads the split of a run that has `bits`, and `lines` in each half. `log_lines` is in eighths.
    /// Between blocks all angles are equally likely, and otherwise the middle ones are likelier.
    #[inline(always)]
    pub fn read(
        &self,
        range: &mut RangeDecoder<'_>,
        bits: i32,
        lines: i32,
        log_lines: i32,
        is_flat: bool,
    ) -> Split {
        let freedom = 2 * lines - 1;
        let resolution =
            ((bits + freedom * ((log_lines >> 1) - 4)) / freedom).min(bits - log_lines - 32).min(64);
        if resolution < 4 {
            return self.0[0][0];
        }
        let splits = &self.0[resolution as usize];
        let (count, peak) = (splits.len() as u32, splits.len() as u32 / 2 + 1);
        let step =
            if is_flat { range.below(count) } else { range.find(peak * peak, |part| triangle(part, peak)) };
        splits[step as usize]
    }
}

/// The step that holds `part`, with its first part and its number of parts. Those rise from 1 to `peak`
/// and fall again.
#[inline(always)]
fn triangle(part: u32, peak: u32) -> (u32, u32, u32) {
    let is_rising = part < peak * (peak - 1) / 2;
    let from_end = std::hint::select_unpredictable(is_rising, part, peak * peak - 1 - part);
    let count = (((8 * from_end + 1) as f32).sqrt() as u32).div_ceil(2);
    let rising = (count - 1, count * (count - 1) / 2);
    let falling = (2 * peak - 1 - count, peak * peak - count * (count + 1) / 2);
    let (step, first) = std::hint::select_unpredictable(is_rising, rising, falling);
    (step, first, count)
}

impl Split {
    fn at(angle: i32) -> Self {
        let (gains, log_ratio) = match angle {
            0 => ([32767, 0], 0),
            RIGHT_ANGLE => ([0, 32767], 0),
            _ => {
                let gains = [cosine(angle), cosine(RIGHT_ANGLE - angle)];
                (gains, log2(gains[1]) - log2(gains[0]))
            }
        };
        Self { angle, gains: gains.map(|gain| gain as f32 / 32768.0), log_ratio }
    }

    /// How many more eighths of a bit the second half needs than the first, if each has `lines`.
    #[inline(always)]
    pub fn imbalance(&self, lines: i32) -> i32 {
        match self.angle {
            0 => -RIGHT_ANGLE,
            RIGHT_ANGLE => RIGHT_ANGLE,
            _ => times((lines - 1) << 7, self.log_ratio),
        }
    }
}

/// A product in Q15.
#[inline(always)]
fn times(a: i32, b: i32) -> i32 {
    (16384 + a * b) >> 15
}

/// The standard's polynomial for the cosine, in Q15.
fn cosine(angle: i32) -> i32 {
    let square = (4096 + angle * angle) >> 13;
    32768 - square + times(square, -7651 + times(square, 8277 + times(-626, square)))
}

/// The standard's polynomial for the logarithm, in Q11, but for a constant.
fn log2(value: i32) -> i32 {
    let bits = value.ilog2() as i32 + 1;
    let fraction = value << (15 - bits);
    (bits << 11) + times(fraction, times(fraction, -2597) + 7932)
}
