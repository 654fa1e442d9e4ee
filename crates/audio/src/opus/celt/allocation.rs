//! How a CELT frame's bits are shared among its bands (RFC 6716, section 4.3.3).
//!
//! All amounts are in eighths of a bit, except `fine_bits`. They must be exactly the encoder's.

use std::array::from_fn;

use super::standard::{ALLOCATIONS, CAPS, EDGES, LOG_WIDTHS};
use super::{BIT, Layout, MAX_BANDS};
use crate::opus::range::RangeDecoder;

pub(super) const MAX_FINE_BITS: i32 = 8;

type PerBand = [i32; MAX_BANDS];

pub(super) struct Allocation {
    /// The bands that have bits for their shape.
    pub coded: usize,
    pub shape_bits: PerBand,
    /// The whole bits that refine each energy.
    pub fine_bits: PerBand,
    /// The bands that are last in line for bits that are left over.
    pub is_refined_late: [bool; MAX_BANDS],
    /// What no band could use. The shapes share it.
    pub surplus: i32,
    /// Whether a bit is kept back for the flag that fills empty blocks with noise.
    pub has_gap_flag: bool,
}

/// The least that is of use to each band, and the most.
struct Limits {
    floors: PerBand,
    caps: PerBand,
}

impl Limits {
    /// What the bands get of their `wishes`. Above the last that reaches its floor, they get at most the
    /// one bit that refines an energy.
    #[inline(always)]
    fn grant(&self, wishes: &PerBand) -> PerBand {
        let reaching =
            (0..MAX_BANDS).map(|band| if wishes[band] >= self.floors[band] { band as i32 } else { -1 });
        let (last, mut granted) = (reaching.fold(-1, i32::max), [0; MAX_BANDS]);
        for band in 0..MAX_BANDS {
            let wish = if band as i32 <= last { wishes[band] } else { BIT * i32::from(wishes[band] >= BIT) };
            granted[band] = wish.min(self.caps[band]);
        }
        granted
    }
}

/// A band's lines in a frame of 2.5 ms.
const WIDTHS: PerBand = {
    let (mut widths, mut band) = ([0; MAX_BANDS], 0);
    while band < MAX_BANDS {
        widths[band] = (EDGES[band + 1] - EDGES[band]) as i32;
        band += 1;
    }
    widths
};

impl Allocation {
    #[inline(always)]
    pub fn read(range: &mut RangeDecoder<'_>, layout: Layout) -> Self {
        // Bands that are not coded have no lines here, and so get nothing.
        let lines: PerBand =
            from_fn(|band| if band < layout.bands { WIDTHS[band] << layout.size } else { 0 });
        let limits = Limits {
            floors: lines.map(|lines| ((3 * lines * BIT) >> 4).max(BIT)),
            caps: from_fn(|band| ((i32::from(CAPS[layout.size][band]) + 64) * lines[band]) >> 2),
        };
        let boosts = read_boosts(range, &lines[..layout.bands], &limits.caps);
        let has_trim = range.eighths_left() - boosts.iter().sum::<i32>() >= 6 * BIT;
        let trim =
            if has_trim { range.symbol_in(&[126, 124, 119, 109, 87, 41, 19, 9, 4, 2, 0], 7) } else { 5 };

        let mut total = range.eighths_left() - 1;
        let has_gap_flag = layout.is_transient && layout.size >= 2 && total >= (layout.size as i32 + 2) * BIT;
        total = (total - BIT * i32::from(has_gap_flag)).max(0);
        let skip_reserve = BIT * i32::from(total >= BIT);
        total -= skip_reserve;

        let slope = trim as i32 - 5 - layout.size as i32;
        let tilts: PerBand = from_fn(|band| {
            let bands_above = layout.bands as i32 - band as i32 - 1;
            ((lines[band] * slope * bands_above) >> 3) - BIT * i32::from(lines[band] == 1)
        });
        let mut bits = fit(total, &lines, &tilts, &boosts, &limits);

        // From the top down, the encoder may give up bands, though none that it has boosted.
        let (mut coded, last_boosted) = (layout.bands, boosts.iter().rposition(|&boost| boost > 0));
        let mut left = total - bits.iter().sum::<i32>();
        loop {
            let band = coded - 1;
            if band <= last_boosted.unwrap_or(0) {
                left += skip_reserve;
                break;
            }
            let (each, rest) = (left / EDGES[coded] as i32, left % EDGES[coded] as i32);
            let mut offered = bits[band] + each * WIDTHS[band] + (rest - EDGES[band] as i32).max(0);
            if offered >= limits.floors[band].max(2 * BIT) {
                if range.flag(1) {
                    break;
                }
                (left, offered) = (left - BIT, offered - BIT);
            }
            let kept = BIT * i32::from(offered >= BIT);
            left += std::mem::replace(&mut bits[band], kept) - kept;
            coded = band;
        }
        let (each, mut rest) = (left / EDGES[coded] as i32, left % EDGES[coded] as i32);
        for (bits, width) in bits[..coded].iter_mut().zip(WIDTHS) {
            *bits += each * width + rest.min(width);
            rest -= rest.min(width);
        }

        let (shape_bits, fine_bits) = ([0; _], bits.map(|bits| bits / BIT));
        let is_refined_late = fine_bits.map(|bits| bits < 1);
        let mut this = Self { coded, shape_bits, fine_bits, is_refined_late, surplus: 0, has_gap_flag };
        for (band, &bits) in bits[..coded].iter().enumerate() {
            this.divide(band, bits, limits.caps[band], layout.size);
        }
        this
    }

    /// Divides a band's bits, and the surplus of those below it, between its energy and its shape.
    #[inline(always)]
    fn divide(&mut self, band: usize, bits: i32, cap: i32, size: usize) {
        let (lines, offered) = (WIDTHS[band] << size, bits + self.surplus);
        let usable = offered.min(if lines == 1 { BIT } else { cap });
        let (mut fine, mut is_late) = (0, true);
        if lines > 1 {
            let log_lines = lines * (LOG_WIDTHS[band] + BIT * size as i32);
            let mut fair = usable + (log_lines >> 1) - 21 * lines + if lines == 2 { 4 } else { 0 };
            if fair < 3 * BIT * lines {
                fair += log_lines >> if fair < 2 * BIT * lines { 2 } else { 3 };
            }
            fine = ((fair + 4 * lines).max(0) / (BIT * lines)).min(usable >> 3).min(MAX_FINE_BITS);
            is_late = fine * BIT * lines >= fair;
        }
        self.shape_bits[band] = usable - BIT * fine;
        let excess = offered - usable;
        let extra = (excess / BIT).min(MAX_FINE_BITS - fine);
        self.is_refined_late[band] = if excess > 0 { BIT * extra >= excess - self.surplus } else { is_late };
        (self.fine_bits[band], self.surplus) = (fine + extra, excess - BIT * extra);
    }
}

/// What the encoder gives single bands beyond their share.
#[inline(always)]
fn read_boosts(range: &mut RangeDecoder<'_>, lines: &[i32], caps: &PerBand) -> PerBand {
    let (mut boosts, mut spent, mut first_rarity) = ([0; MAX_BANDS], 0, 6);
    for ((boost, &lines), &cap) in boosts.iter_mut().zip(lines).zip(caps) {
        let (step, mut rarity) = ((lines * BIT).min(lines.max(6 * BIT)), first_rarity);
        while range.eighths_left() - spent > rarity * BIT && *boost < cap && range.flag(rarity as u32) {
            (*boost, spent, rarity) = (*boost + step, spent + step, 1);
        }
        first_rarity = (first_rarity - i32::from(*boost > 0)).max(2);
    }
    boosts
}

/// The richest allocation within `total`, in 64ths of the way between two levels of [`ALLOCATIONS`].
#[inline(always)]
fn fit(total: i32, lines: &PerBand, tilts: &PerBand, boosts: &PerBand, limits: &Limits) -> PerBand {
    let wishes_at = |level: usize| -> PerBand {
        let plain = match ALLOCATIONS.get(level) {
            Some(row) => from_fn(|band| (lines[band] * i32::from(row[band])) >> 2),
            None => limits.caps,
        };
        let tilted = |band: usize| if plain[band] > 0 { (plain[band] + tilts[band]).max(0) } else { 0 };
        from_fn(|band| tilted(band) + if level > 0 { boosts[band] } else { 0 })
    };
    let (mut low, mut high) = (0, ALLOCATIONS.len());
    while high - low > 1 {
        let middle = (low + high) / 2;
        let is_too_much = limits.grant(&wishes_at(middle)).iter().sum::<i32>() > total;
        (low, high) = if is_too_much { (low, middle) } else { (middle, high) };
    }
    let (poor, rich) = (wishes_at(low), wishes_at(high));
    let between = |share: i32| from_fn(|band| poor[band] + ((share * (rich[band] - poor[band]).max(0)) >> 6));
    let mut share = 0;
    for step in [32, 16, 8, 4, 2, 1] {
        share += step * i32::from(limits.grant(&between(share + step)).iter().sum::<i32>() <= total);
    }
    limits.grant(&between(share))
}
