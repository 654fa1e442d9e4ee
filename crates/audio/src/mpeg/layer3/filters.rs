//! The synthesis filter banks, with a granule in each lane: from spectral lines to samples.
//!
//! The transforms are plain matrix products. Across lanes they cost less than the Huffman codes do.

use std::array::from_fn;
use std::f64::consts::PI;
use std::sync::LazyLock;

use fearless_simd::prelude::*;
use voxmill_base::simd::{MAX_LANES, load_columns, store_columns};
use voxmill_base::unrolled;

use super::LINES;
use super::side::SHORT;
use super::standard::{ALIAS_TANGENTS, HALF_WINDOW};

const SUBBANDS: usize = 32;
/// A granule's lines in a subband, and its samples there.
const SLOTS: usize = 18;
/// The earlier slots that the window reaches.
const HISTORY: usize = 15;

/// `[subband][slot]`, a granule in each lane.
pub(super) type Grid<S> = [[<S as Simd>::f32s; SLOTS]; SUBBANDS];
/// `[input][output]`.
type Matrix<const INPUTS: usize, const OUTPUTS: usize> = [[f32; OUTPUTS]; INPUTS];

struct Tables {
    /// Cosine and sine.
    alias: [[f32; 2]; 8],
    /// The first nine outputs of each half of a long block; the other nine mirror them.
    long: [Matrix<SLOTS, 9>; 2],
    /// By block type; zero for short blocks. The sign of the mirroring is included.
    long_windows: [[f32; 2 * SLOTS]; 4],
    /// With its window.
    short: Matrix<6, 12>,
    /// The cosine transform's outputs 0, 4, ..., then 2, 6, ..., then 1, 5, ... and 3, 7, ...
    even: [Matrix<8, 8>; 2],
    odd: [Matrix<16, 8>; 2],
    /// `[sample][age]`.
    window: [[f32; 16]; SUBBANDS],
}

static TABLES: LazyLock<Tables> = LazyLock::new(|| {
    let cosine = |n: usize, k: usize, size: usize| (PI * (n * (2 * k + 1)) as f64 / (2 * size) as f64).cos();
    let sine = |n: usize, size: usize| (PI * (n as f64 + 0.5) / size as f64).sin();
    let starting = |n: usize| match n {
        ..18 => sine(n, 36),
        18..24 => 1.0,
        24..30 => sine(n - 18, 12),
        _ => 0.0,
    };
    let long_window = |block_type: usize, n: usize| {
        let sign = if (9..18).contains(&n) { -1.0 } else { 1.0 };
        (sign * [sine(n, 36), starting(n), 0.0, starting(35 - n)][block_type]) as f32
    };
    let tap = |sample: usize, age: usize| {
        let at = sample + SUBBANDS * age;
        let mirrored = if at > 256 && !at.is_multiple_of(64) { -1 } else { 1 };
        let folded = if age % 2 == 1 { -1 } else { (16 - sample as i32).signum() };
        (mirrored * folded * HALF_WINDOW[at.min(512 - at)]) as f32 / 65536.0
    };
    Tables {
        alias: ALIAS_TANGENTS.map(|tangent| [1.0, tangent].map(|side| (side / tangent.hypot(1.0)) as f32)),
        long: from_fn(|half| from_fn(|k| from_fn(|n| cosine(2 * (n + SLOTS * half) + 19, k, 36) as f32))),
        long_windows: from_fn(|block_type| from_fn(|n| long_window(block_type, n))),
        short: from_fn(|k| from_fn(|n| (cosine(2 * n + 7, k, 12) * sine(n, 12)) as f32)),
        even: from_fn(|part| from_fn(|k| from_fn(|n| cosine(4 * n + 2 * part, k, 32) as f32))),
        odd: from_fn(|part| from_fn(|k| from_fn(|n| cosine(4 * n + 2 * part + 1, k, 32) as f32))),
        window: from_fn(|sample| from_fn(|age| tap(sample, age))),
    }
});

/// What one channel's last granule leaves to the next.
pub(super) struct Filters {
    overlap: [[f32; SLOTS]; SUBBANDS],
    history: [[f32; HISTORY]; SUBBANDS],
    /// The subbands in which `overlap` may not be zero.
    overlapping: usize,
}

impl Filters {
    pub fn new() -> Self {
        Self { overlap: [[0.0; SLOTS]; SUBBANDS], history: [[0.0; HISTORY]; SUBBANDS], overlapping: 0 }
    }

    /// Turns a granule's lines in each of `rows` into its samples. Lines from `used` on are zero.
    #[inline(never)]
    pub fn run<S: Simd>(
        &mut self,
        simd: S,
        rows: &mut [f32],
        block_types: &[usize],
        used: usize,
        grid: &mut Grid<S>,
    ) {
        let (tables, lanes) = (&*TABLES, S::f32s::LEN);
        // Undoing the aliasing spreads a line into the next subband.
        let sounding = (used + 8).div_ceil(SLOTS).min(SUBBANDS);
        let subbands = sounding.max(std::mem::replace(&mut self.overlapping, sounding));
        simd.vectorize(
            #[inline(always)]
            || {
                let lines = grid.as_flattened_mut();
                let loaded = (subbands * SLOTS).next_multiple_of(lanes);
                for at in (0..loaded).step_by(lanes) {
                    let (columns, lines) =
                        (load_columns(simd, &rows[at..], LINES), &mut lines[at..][..lanes]);
                    unrolled!(i < S::f32s::LEN => lines[i] = columns[i]);
                }
                lines[loaded..].fill(S::f32s::splat(simd, 0.0));
                self.invert_blocks(simd, tables, block_types, &mut grid[..subbands]);
                for slot in 0..SLOTS {
                    modulate(simd, tables, grid, slot);
                }
                self.apply_window(simd, tables, grid);
                store(simd, grid, rows);
            },
        );
    }

    /// From each subband's lines to its samples.
    #[inline(always)]
    fn invert_blocks<S: Simd>(
        &mut self,
        simd: S,
        tables: &Tables,
        block_types: &[usize],
        grid: &mut [[S::f32s; SLOTS]],
    ) {
        // Every lane does what any needs, with factors that leave the others exactly as they were.
        let is_short = per_lane(simd, block_types, |block_type| f32::from(block_type == SHORT));
        let mut window = [is_short; 2 * SLOTS];
        for (n, weight) in window.iter_mut().enumerate() {
            *weight = per_lane(simd, block_types, |block_type| tables.long_windows[block_type][n]);
        }
        let is_long = S::f32s::splat(simd, 1.0) - is_short;
        for (i, [cosine, sine]) in tables.alias.into_iter().enumerate() {
            let (cosine, sine) = (is_long.mul_add(cosine, is_short), is_long * sine);
            for above in 1..grid.len() {
                let (low, high) = (grid[above - 1][SLOTS - 1 - i], grid[above][i]);
                grid[above - 1][SLOTS - 1 - i] = low.mul_sub(cosine, high * sine);
                grid[above][i] = high.mul_add(cosine, low * sine);
            }
        }
        let (any_short, mut block) = (block_types.contains(&SHORT), window);
        for (subband, (lines, overlap)) in grid.iter_mut().zip(&mut self.overlap).enumerate() {
            for (half, matrix) in tables.long.iter().enumerate() {
                let outputs = product(simd, matrix, lines, 1);
                let (block, window) = (&mut block[half * SLOTS..][..SLOTS], &window[half * SLOTS..][..SLOTS]);
                unrolled!(n < 9 => (block[n], block[17 - n]) = (outputs[n] * window[n], outputs[n] * window[17 - n]));
            }
            for part in 0..if any_short { 3 } else { 0 } {
                let (outputs, block) =
                    (product(simd, &tables.short, &lines[part..], 3), &mut block[6 + 6 * part..][..12]);
                unrolled!(n < 12 => block[n] = outputs[n].mul_add(is_short, block[n]));
            }
            for slot in 0..SLOTS {
                let sample = block[slot] + delay::<S>(block[SLOTS + slot], &mut overlap[slot]);
                // Odd subbands are upside down.
                lines[slot] = sample * [1.0, -1.0][slot & subband & 1];
            }
        }
    }

    /// From the cosine transform's outputs to samples. Those at the same distance from sample 16 take
    /// the same two rows of the grid, and are put in their place: see [`row_of`].
    #[inline(always)]
    fn apply_window<S: Simd>(&mut self, simd: S, tables: &Tables, grid: &mut Grid<S>) {
        let zero = S::f32s::splat(simd, 0.0);
        // The rows that even and odd ages take, each after its history.
        let mut series = [[zero; HISTORY + SLOTS]; 2];
        for distance in 0..=16 {
            // Sample 16 gives even ages no weight, and sample 0 takes one row for both.
            let (rows, shared) = ([(SUBBANDS - distance) % SUBBANDS, distance], distance % 16 == 0);
            for (series, row) in series.iter_mut().zip(rows).take(if shared { 1 } else { 2 }) {
                for (slot, carried) in self.history[row].iter_mut().enumerate() {
                    series[slot] = delay::<S>(grid[row][SLOTS - HISTORY + slot], carried);
                }
                series[HISTORY..].copy_from_slice(&grid[row]);
            }
            let (even, odd) = (&series[0], &series[usize::from(!shared)]);
            for sample in [16 - distance, 16 + distance].into_iter().take(if shared { 1 } else { 2 }) {
                for (half, out) in grid[row_of(sample)].as_chunks_mut::<9>().0.iter_mut().enumerate() {
                    let mut sums = [zero; 9];
                    for (pair, &[first, second]) in tables.window[sample].as_chunks().0.iter().enumerate() {
                        let at = HISTORY + 9 * half - 2 * pair;
                        let (even, odd) = (&even[at..at + 9], &odd[at - 1..at + 8]);
                        unrolled!(n < 9 => sums[n] = odd[n].mul_add(second, even[n].mul_add(first, sums[n])));
                    }
                    *out = sums;
                }
            }
        }
    }
}

/// The row of the grid that holds a sample of each slot in the end.
#[inline(always)]
fn row_of(sample: usize) -> usize {
    (48 - sample) % SUBBANDS
}

#[inline(always)]
fn store<S: Simd>(simd: S, grid: &Grid<S>, rows: &mut [f32]) {
    let mut square = [S::f32s::splat(simd, 0.0); MAX_LANES];
    for at in (0..LINES).step_by(S::f32s::LEN) {
        unrolled!(i < S::f32s::LEN => square[i] = grid[row_of(at % SUBBANDS + i)][at / SUBBANDS]);
        store_columns::<S>(square, &mut rows[at..], LINES);
    }
}

/// The cosine transform across the subbands of one slot, folded twice about its middle.
#[inline(always)]
fn modulate<S: Simd>(simd: S, tables: &Tables, grid: &mut Grid<S>, slot: usize) {
    let zero = S::f32s::splat(simd, 0.0);
    let (mut even, mut odd) = ([[zero; 8]; 2], [zero; 16]);
    for k in 0..8 {
        let (a, b, c, d) = (grid[k][slot], grid[31 - k][slot], grid[15 - k][slot], grid[16 + k][slot]);
        (odd[k], odd[15 - k]) = (a - b, c - d);
        (even[0][k], even[1][k]) = ((a + b) + (c + d), (a + b) - (c + d));
    }
    for part in 0..2 {
        let outputs = product(simd, &tables.even[part], &even[part], 1);
        unrolled!(n < 8 => grid[4 * n + 2 * part][slot] = outputs[n]);
        let outputs = product(simd, &tables.odd[part], &odd, 1);
        unrolled!(n < 8 => grid[4 * n + 2 * part + 1][slot] = outputs[n]);
    }
}

/// `matrix` times every `stride`th of `inputs`.
#[inline(always)]
fn product<S: Simd, const INPUTS: usize, const OUTPUTS: usize>(
    simd: S,
    matrix: &Matrix<INPUTS, OUTPUTS>,
    inputs: &[S::f32s],
    stride: usize,
) -> [S::f32s; OUTPUTS] {
    let mut sums = [S::f32s::splat(simd, 0.0); OUTPUTS];
    for (index, weights) in matrix.iter().enumerate() {
        let input = inputs[index * stride];
        unrolled!(n < OUTPUTS => sums[n] = input.mul_add(weights[n], sums[n]));
    }
    sums
}

#[inline(always)]
fn per_lane<S: Simd>(simd: S, block_types: &[usize], value: impl Fn(usize) -> f32) -> S::f32s {
    let mut lanes = [0.0; MAX_LANES];
    lanes.iter_mut().zip(block_types).for_each(|(lane, &block_type)| *lane = value(block_type));
    S::f32s::from_slice(simd, &lanes[..S::f32s::LEN])
}

/// Gives each lane the value of the granule before it. `carried` is that of the last lane.
#[inline(always)]
fn delay<S: Simd>(values: S::f32s, carried: &mut f32) -> S::f32s {
    values.shift_elements_right::<1>(std::mem::replace(carried, values[S::f32s::LEN - 1]))
}
