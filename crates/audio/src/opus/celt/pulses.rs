//! The codebook of CELT's shapes: all vectors of whole numbers whose magnitudes add up to a given
//! number of pulses (RFC 6716, sections 4.3.4.1 to 4.3.4.3).

use std::f32::consts::FRAC_PI_2;
use std::hint::select_unpredictable;
use std::sync::LazyLock;

use fearless_simd::{prelude::*, u32x16};

use super::standard::{PULSE_COST_STARTS, PULSE_COSTS};

/// The lines in the widest band.
pub(super) const MAX_LINES: usize = 176;
/// The most pulses are 128. This leaves room to count one further, in whole vectors.
const ROW_LEN: usize = 144;
/// Every step costs less than this many eighths of a bit.
const MAX_COST: usize = 272;

#[repr(align(64))]
pub(super) struct Codebook {
    /// `[lines][pulses]`: how many vectors start with a positive number. It saturates where no frame goes.
    counts: [[u32; ROW_LEN]; MAX_LINES + 1],
    /// For each entry of [`PULSE_COSTS`], the step whose cost is nearest to each number of eighths.
    nearest_steps: Vec<[u8; MAX_COST]>,
    /// By an entry's start, its number.
    entries: [u8; PULSE_COSTS.len()],
}

pub(super) static CODEBOOK: LazyLock<Box<Codebook>> = LazyLock::new(|| {
    let mut book = Box::new(Codebook { counts: [[0; _]; _], nearest_steps: Vec::new(), entries: [0; _] });
    book.counts[1][1..].fill(1);
    for (lines, pulses) in (2..=MAX_LINES).flat_map(|lines| (1..ROW_LEN).map(move |pulses| (lines, pulses))) {
        let (above, own) = (&book.counts[lines - 1], &book.counts[lines]);
        book.counts[lines][pulses] =
            above[pulses].saturating_add(above[pulses - 1]).saturating_add(own[pulses - 1]);
    }
    let mut start = 0;
    while start < PULSE_COSTS.len() {
        let costs = Costs(&PULSE_COSTS[start..], &[0; _]);
        let nearest = |bits: usize| {
            let above =
                (1..costs.steps()).find(|&step| costs.of(step) >= bits as i32).unwrap_or(costs.steps());
            (above - usize::from(bits as i32 - costs.of(above - 1) <= costs.of(above) - bits as i32)) as u8
        };
        book.entries[start] = book.nearest_steps.len() as u8;
        book.nearest_steps.push(std::array::from_fn(nearest));
        start += 1 + costs.steps();
    }
    book
});

/// What pulses cost in a run of lines of some length, in eighths of a bit. Their number rises in steps.
pub(super) struct Costs<'a>(&'a [u8], &'a [u8; MAX_COST]);

impl Costs<'_> {
    #[inline(always)]
    pub fn steps(&self) -> usize {
        self.0[0].into()
    }

    #[inline(always)]
    pub fn of(&self, step: usize) -> i32 {
        if step == 0 { 0 } else { i32::from(self.0[step]) + 1 }
    }

    #[inline(always)]
    pub fn nearest_step(&self, bits: i32) -> usize {
        self.1[bits.clamp(0, MAX_COST as i32 - 1) as usize].into()
    }
}

#[inline(always)]
pub(super) fn pulses_at(step: usize) -> usize {
    if step < 8 { step } else { (8 + step % 8) << (step / 8 - 1) }
}

impl Codebook {
    /// For `band` in a frame of `size`, which is one less each time that the band has been halved.
    #[inline(always)]
    pub fn costs(&self, band: usize, size: i32) -> Costs<'_> {
        let start = PULSE_COST_STARTS[(size + 1) as usize][band] as usize;
        Costs(&PULSE_COSTS[start..], &self.nearest_steps[usize::from(self.entries[start])])
    }

    #[inline(always)]
    pub fn vectors(&self, lines: usize, pulses: usize) -> u32 {
        self.counts[lines][pulses] + self.counts[lines][pulses + 1]
    }

    /// Writes vector number `index`, and returns the sum of its squares. `out` has two lines or more.
    ///
    /// The pulses left after a line are found by counting the entries of a row that `index` has reached.
    /// A search would end on a mispredicted branch for most lines.
    #[inline(always)]
    pub fn write<S: Simd>(&self, simd: S, mut index: u32, mut pulses: usize, out: &mut [f32]) -> f32 {
        let (last, rest) = out.split_last_mut().expect("there are lines");
        let (vectors, mut squares) = (pulses / 16 + 1, 0);
        for (row, line) in self.counts[2..rest.len() + 2].iter().rev().zip(rest) {
            let is_negative = index >= row[pulses + 1];
            index = select_unpredictable(is_negative, index.wrapping_sub(row[pulses + 1]), index);
            let mut reached = count_reached(simd, &row[..32], index);
            if vectors > 2 {
                reached += count_reached(simd, &row[32..16 * vectors], index);
            }
            let size = (pulses + 1 - reached) as i32;
            (pulses, index) = (reached - 1, index - row[reached - 1]);
            *line = select_unpredictable(is_negative, -size, size) as f32;
            squares += size * size;
        }
        *last = (pulses as i32 * (1 - 2 * index as i32)) as f32;
        (squares + (pulses * pulses) as i32) as f32
    }
}

/// How many of `counts`, which are whole vectors, `index` has reached.
#[inline(always)]
fn count_reached<S: Simd>(simd: S, counts: &[u32], index: u32) -> usize {
    let mut reached = 0;
    for counts in counts.chunks_exact(16) {
        reached += u32x16::from_slice(simd, counts).simd_le(index).to_bitmask().count_ones() as usize;
    }
    reached
}

/// Smears a few pulses over their neighbours, by `spread` from 1 to 3, so that they sound less like tones.
#[inline(always)]
pub(super) fn smear(lines: &mut [f32], blocks: usize, pulses: usize, spread: usize) {
    let len = lines.len();
    let share = len as f32 / (len + (20 - 5 * spread) * pulses) as f32;
    let (sine, cosine) = (FRAC_PI_2 * 0.5 * share * share).sin_cos();
    let far = (1..).find(|far| (far * far + far) * blocks + blocks / 4 >= len).filter(|_| len >= 8 * blocks);
    for block in lines.chunks_exact_mut(len / blocks) {
        if let Some(far) = far {
            rotate_pairs(block, far, sine, cosine);
        }
        rotate_pairs(block, 1, cosine, sine);
    }
}

/// Rotates each pair of lines that lie `distance` apart, going up and then down.
#[inline(always)]
fn rotate_pairs(lines: &mut [f32], distance: usize, cosine: f32, sine: f32) {
    let pairs = lines.len().saturating_sub(distance);
    let mut rotate = |at: usize| {
        let (low, high) = (lines[at], lines[at + distance]);
        (lines[at], lines[at + distance]) = (cosine * low - sine * high, cosine * high + sine * low);
    };
    (0..pairs).for_each(&mut rotate);
    (0..pairs.saturating_sub(distance)).rev().for_each(rotate);
}
