//! The power spectrum of a windowed real frame, in place and in two passes.
//!
//! The frame is read as a matrix, row by row. The first pass applies the window and transforms each
//! column. Columns are real, so half of each spectrum says it all, and it fits where the column was.
//! The second pass transforms the rows of those half spectra, and leaves only the powers.

use fearless_simd::prelude::*;

use super::butterfly::{self, Complex, Root, rotate};
use super::{Fft, real, root};
use crate::lanes::{Prefetch, align_stack};

/// Rows of this length, which sizes 256, 400 and 512 have, are transformed in registers.
const SHORT_ROW: usize = 16;
/// In place of a length of rows that is known only at run time.
const ANY: usize = 0;

#[derive(Clone, Debug)]
pub struct PowerSpectrum {
    rows: usize,
    columns: usize,
    layout: Layout,
    frame_len: usize,
    /// Laid out as the frame is, with zeros in the gaps and up to the size of the transform.
    window: Vec<f32>,
    /// `[row][column]`, for the rows up to the middle one.
    twiddles: Vec<Root>,
    row_fft: Fft,
}

/// Where a frame's samples lie in [`Buffer::values`].
///
/// A long row whose length is a power of two is followed by a gap. Without it a whole column falls
/// in one cache set, and size 2048 takes twice as long. No gap splits an aligned run of 16 samples.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    gap_shift: u32,
}

impl Layout {
    fn new(columns: usize) -> Self {
        let has_gaps = columns > SHORT_ROW && columns.is_power_of_two();
        Self { gap_shift: if has_gaps { columns.ilog2() } else { usize::BITS - 1 } }
    }

    #[inline(always)]
    pub fn place(self, sample: usize) -> usize {
        sample + (sample >> self.gap_shift)
    }
}

/// The memory that [`PowerSpectrum::run`] works in.
pub struct Buffer<S: Simd> {
    /// The frame, and then its powers. At least 15 more values follow, which are zeros if 16 divides
    /// the size of the transform.
    pub values: Vec<S::f32s>,
    row: Vec<Complex<S>>,
}

impl PowerSpectrum {
    /// For frames as long as `window`, padded with zeros to `size`.
    pub fn new(window: &[f32], size: usize) -> Self {
        let divisors = real::RADICES.into_iter().filter(|&radix| size.is_multiple_of(radix));
        let rows = divisors.min_by_key(|radix| size / radix != SHORT_ROW).unwrap_or(1);
        let (columns, frame_len) = (size / rows, window.len());
        let layout = Layout::new(columns);
        let mut laid_out = vec![0.0; layout.place(size)];
        for (sample, &weight) in window.iter().enumerate() {
            laid_out[layout.place(sample)] = weight;
        }
        Self {
            rows,
            columns,
            layout,
            frame_len,
            window: laid_out,
            twiddles: (0..(rows / 2 + 1) * columns)
                .map(|i| root(i / columns * (i % columns), size))
                .collect(),
            row_fft: Fft::new(columns),
        }
    }

    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// A weight for each of [`Buffer::values`], up to the frame's end.
    pub fn window(&self) -> &[f32] {
        &self.window[..self.layout.place(self.frame_len)]
    }

    pub fn buffer<S: Simd>(&self, simd: S) -> Buffer<S> {
        let zero = S::f32s::splat(simd, 0.0);
        Buffer {
            values: vec![zero; self.window.len() + SHORT_ROW],
            row: vec![[zero; 2]; self.row_fft.slots()],
        }
    }

    /// Where the power of `bin` is left in [`Buffer::values`].
    pub fn slot(&self, bin: usize) -> usize {
        let bin = if bin % self.rows > self.rows / 2 { self.rows * self.columns - bin } else { bin };
        self.layout.place(bin % self.rows * self.columns + bin / self.rows)
    }

    /// The values that hold powers after a run.
    pub fn powers<'a, S: Simd>(&self, buffer: &'a mut Buffer<S>) -> &'a mut [S::f32s] {
        &mut buffer.values[..self.layout.place(self.twiddles.len())]
    }

    /// How many steps of a [`Prefetch`] a run takes.
    pub fn steps(&self) -> usize {
        self.columns + self.rows / 2 + 1
    }

    /// Subtracts `offset` from the frame in `buffer`, applies the window, and leaves the powers.
    /// Values between the frame's end and the size of the transform must be finite.
    pub fn run<S: Simd>(&self, simd: S, buffer: &mut Buffer<S>, offset: Option<S::f32s>, ahead: Prefetch) {
        let values = &mut buffer.values[..];
        match (self.rows, self.columns) {
            (32, SHORT_ROW) if self.frame_len <= 25 * SHORT_ROW => {
                self.transform_columns::<S, 32, 25, SHORT_ROW, true>(simd, values, offset, ahead);
            }
            (25, SHORT_ROW) if offset.is_none() => {
                self.transform_columns::<S, 25, 25, SHORT_ROW, false>(simd, values, offset, ahead);
            }
            (32, _) => self.transform_columns::<S, 32, 32, ANY, true>(simd, values, offset, ahead),
            (25, _) => self.transform_columns::<S, 25, 25, ANY, true>(simd, values, offset, ahead),
            (16, _) => self.transform_columns::<S, 16, 16, ANY, true>(simd, values, offset, ahead),
            (8, _) => self.transform_columns::<S, 8, 8, ANY, true>(simd, values, offset, ahead),
            _ => self.transform_columns::<S, 1, 1, ANY, true>(simd, values, offset, ahead),
        }
        if self.columns == SHORT_ROW {
            self.transform_short_rows(simd, values, ahead);
        } else {
            self.transform_rows(simd, buffer, ahead);
        }
    }

    /// Only the first `FILLED` rows hold samples. Known `COLUMNS` make every address a constant.
    #[inline(never)]
    fn transform_columns<
        S: Simd,
        const ROWS: usize,
        const FILLED: usize,
        const COLUMNS: usize,
        const OFFSET: bool,
    >(
        &self,
        simd: S,
        values: &mut [S::f32s],
        offset: Option<S::f32s>,
        ahead: Prefetch,
    ) {
        simd.vectorize(
            #[inline(always)]
            move || {
                align_stack(simd);
                let columns = if COLUMNS == ANY { self.columns } else { COLUMNS };
                let offset = offset.unwrap_or(S::f32s::splat(simd, 0.0));
                let stride = if COLUMNS == ANY { self.layout.place(columns) } else { COLUMNS };
                let span = (ROWS - 1) * stride + 1;
                for column in 0..columns {
                    ahead.step::<S>(column);
                    let window = &self.window[column..][..span];
                    real::transform::<S, ROWS, FILLED>(
                        &mut values[column..][..span],
                        stride,
                        #[inline(always)]
                        |value, at| (if OFFSET { value - offset } else { value }) * window[at],
                    );
                }
            },
        );
    }

    /// The row with the imaginary parts of `row`; `None` if it is real.
    #[inline(always)]
    fn imaginary_row(&self, row: usize) -> Option<usize> {
        (row > 0 && 2 * row < self.rows).then(|| self.rows - row)
    }

    #[inline(never)]
    fn transform_short_rows<S: Simd>(&self, simd: S, values: &mut [S::f32s], ahead: Prefetch) {
        simd.vectorize(
            #[inline(always)]
            move || {
                align_stack(simd);
                let matrix = values.as_chunks_mut::<SHORT_ROW>().0;
                for (row, twiddles) in self.twiddles.as_chunks::<SHORT_ROW>().0.iter().enumerate() {
                    ahead.step::<S>(SHORT_ROW + row);
                    // A row of zeros follows the matrix.
                    let rows = [row, self.imaginary_row(row).unwrap_or(self.rows)];
                    let [re, im] = matrix.get_disjoint_mut(rows).expect("two rows of the buffer");
                    butterfly::sixteen::<S, _>(
                        re,
                        #[inline(always)]
                        |re, j| {
                            if j == 0 { [re[0], im[0]] } else { rotate::<S>([re[j], im[j]], &twiddles[j]) }
                        },
                        #[inline(always)]
                        |powers, k, bin| powers[k] = norm::<S>(bin),
                    );
                }
            },
        );
    }

    #[inline(never)]
    fn transform_rows<S: Simd>(&self, simd: S, buffer: &mut Buffer<S>, ahead: Prefetch) {
        simd.vectorize(
            #[inline(always)]
            move || {
                let (values, points) = (&mut buffer.values[..], &mut buffer.row[..]);
                let (columns, zero) = (self.columns, S::f32s::splat(simd, 0.0));
                let stride = self.layout.place(columns);
                for (row, twiddles) in self.twiddles.chunks_exact(columns).enumerate() {
                    ahead.step::<S>(columns + row);
                    let re = &values[row * stride..][..columns];
                    let im = self.imaginary_row(row).map(|row| &values[row * stride..][..columns]);
                    for (j, &slot) in self.row_fft.input_slots()[..columns].iter().enumerate() {
                        points[slot as usize] =
                            rotate::<S>([re[j], im.map_or(zero, |im| im[j])], &twiddles[j]);
                    }
                    self.row_fft.run(simd, points);
                    for (power, &slot) in values[row * stride..].iter_mut().zip(self.row_fft.output_slots()) {
                        *power = norm::<S>(points[slot as usize]);
                    }
                }
            },
        );
    }
}

#[inline(always)]
fn norm<S: Simd>([re, im]: Complex<S>) -> S::f32s {
    re.mul_add(re, im * im)
}

#[cfg(test)]
mod tests {
    use std::f64::consts::TAU;

    use super::*;
    use crate::noise;

    fn check<S: Simd>(simd: S, len: usize, size: usize) {
        let (window, frame) = (noise(len + 1)[..len].to_vec(), noise(len));
        let spectrum = PowerSpectrum::new(&window, size);
        let mut buffer = spectrum.buffer(simd);
        // The second run finds the first one's powers where the padding belongs.
        for offset in [None, Some(0.25)] {
            for (i, &sample) in frame.iter().enumerate() {
                buffer.values[spectrum.layout().place(i)] = S::f32s::splat(simd, sample);
            }
            let offsets = offset.map(|offset| S::f32s::splat(simd, offset));
            spectrum.run(simd, &mut buffer, offsets, Prefetch::new([&[], &[]], 1));
            for bin in 0..size.div_ceil(2) {
                let point = |i: usize| f64::from(frame[i] - offset.unwrap_or(0.0)) * f64::from(window[i]);
                let part = |wave: fn(f64) -> f64| -> f64 {
                    (0..len).map(|i| point(i) * wave(TAU * (i * bin) as f64 / size as f64)).sum()
                };
                let got = f64::from(buffer.values[spectrum.slot(bin)][1]).sqrt();
                let error = (got - part(f64::cos).hypot(part(f64::sin))).abs();
                assert!(error < 3e-7 * (size as f64).sqrt(), "{len} in {size}, bin {bin}: off by {error}");
            }
        }
    }

    #[test]
    fn matches_the_definition_at_every_level() {
        let padded = [(400, 512), (401, 512), (100, 512), (200, 256), (320, 400), (551, 1024)];
        let whole = (2..=50).chain([128, 200, 240, 315, 400, 512]).map(|size| (size, size));
        for (len, size) in whole.chain(padded) {
            for (_, level) in voxmill_base::simd::available() {
                fearless_simd::dispatch!(level, simd => check(simd, len, size));
            }
        }
    }
}
