//! Kaldi's three lossy matrix forms. The arithmetic keeps Kaldi's mix of `f32` and `f64`, so
//! that both directions give its bits.

use voxmill_base::{Error, Result, option_name, simd};

use super::Matrix;
use super::object::size_field;
use super::raw::BINARY;

/// Rows decoded at a time: a tile of 80 columns stays in the first-level cache.
const TILE: usize = 64;
/// Four 16-bit percentiles.
const COLUMN_HEADER_BYTES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Form {
    /// `CM`: a byte per value, spaced by its column's quartiles.
    Percentiles,
    /// `CM2`.
    TwoBytes,
    /// `CM3`.
    OneByte,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Header {
    pub form: Form,
    pub min: f32,
    pub range: f32,
    pub rows: usize,
    pub columns: usize,
}

/// One of Kaldi's `--compression-method`s.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Compression(u8);

impl Compression {
    /// `CM` for over eight rows, otherwise `CM2`.
    pub const AUTOMATIC: Self = Self(1);

    /// 1 is automatic, 2 `CM`, 3 `CM2`, 4 `CM2` for 16-bit integers, 5 `CM3`, 6 `CM3` for bytes,
    /// and 7 `CM3` for values from 0 to 1.
    pub fn method(number: u8) -> Result<Self> {
        match number {
            1..=7 => Ok(Self(number)),
            _ => Err(Error::usage(format!(
                "{} is {number}, not between 1 and 7",
                option_name("compression_method")
            ))),
        }
    }

    fn header(self, matrix: &Matrix) -> Result<Header> {
        let (rows, columns) = matrix.shape();
        let (mut min, mut max, mut finite) = (f32::INFINITY, f32::NEG_INFINITY, true);
        for &value in matrix.values() {
            (min, max, finite) = (min.min(value), max.max(value), finite & value.is_finite());
        }
        if max == min {
            max = (f64::from(min) + (1.0 + f64::from(min.abs()))) as f32;
        }
        if !finite || !(max - min).is_finite() {
            return Err(Error::malformed("a matrix with NaN or infinite values cannot be compressed"));
        }
        let (form, min, range) = match self.0 {
            1 if rows > 8 => (Form::Percentiles, min, max - min),
            2 => (Form::Percentiles, min, max - min),
            1 | 3 => (Form::TwoBytes, min, max - min),
            4 => (Form::TwoBytes, -32768.0, 65535.0),
            5 => (Form::OneByte, min, max - min),
            6 => (Form::OneByte, 0.0, 255.0),
            _ => (Form::OneByte, 0.0, 1.0),
        };
        Ok(Header { form, min, range, rows, columns })
    }

    /// Appends the binary object of a matrix that is not empty.
    pub(super) fn write(self, matrix: &Matrix, out: &mut Vec<u8>) -> Result<()> {
        let header = self.header(matrix)?;
        out.extend(BINARY);
        out.extend_from_slice(match header.form {
            Form::Percentiles => b"CM ",
            Form::TwoBytes => b"CM2 ",
            Form::OneByte => b"CM3 ",
        });
        out.extend([header.min, header.range].map(f32::to_le_bytes).as_flattened());
        out.extend(
            [size_field(header.rows)?, size_field(header.columns)?].map(i32::to_le_bytes).as_flattened(),
        );
        let values = matrix.values().iter();
        match header.form {
            Form::Percentiles => header.write_columns(matrix, out)?,
            Form::TwoBytes => {
                out.extend(values.flat_map(|&value| header.quantise(value, 65535.0).to_le_bytes()))
            }
            Form::OneByte => out.extend(values.map(|&value| header.quantise(value, 255.0) as u8)),
        }
        Ok(())
    }
}

impl Header {
    pub fn body_bytes(&self) -> u64 {
        let (rows, columns) = (self.rows as u64, self.columns as u64);
        match self.form {
            Form::Percentiles => (rows + COLUMN_HEADER_BYTES as u64) * columns,
            Form::TwoBytes => 2 * rows * columns,
            Form::OneByte => rows * columns,
        }
    }

    fn quantise(&self, value: f32, steps: f32) -> u16 {
        (f64::from(((value - self.min) / self.range).clamp(0.0, 1.0) * steps) + 0.499) as u16
    }

    fn percentile(&self, code: u16) -> f32 {
        self.min + self.range * (1.0 / 65535.0) * f32::from(code)
    }

    /// The codes of a column's minimum, quartiles and maximum, which must strictly rise.
    fn percentile_codes(&self, column: &[f32], scratch: &mut Vec<i32>) -> [u16; 4] {
        // Floats in this guise sort as integers, which is several times faster.
        let flip = |bits: i32| bits ^ ((bits >> 31) as u32 >> 1) as i32;
        scratch.clear();
        scratch.extend(column.iter().map(|value| flip(value.to_bits() as i32)));
        let (len, quarter) = (column.len(), column.len() / 4);
        let picked = if len < 5 {
            scratch.sort_unstable();
            [0, 1, 2, 3].map(|rank| scratch.get(rank).copied())
        } else {
            let (low, &mut first, rest) = scratch.select_nth_unstable(quarter);
            let (_, &mut third, high) = rest.select_nth_unstable(2 * quarter - 1);
            [low.iter().copied().min(), Some(first), Some(third), high.iter().copied().max()]
        };
        let (mut codes, mut floor) = ([0; 4], 0);
        for (index, bits) in picked.into_iter().enumerate() {
            let code = bits.map_or(0, |bits| self.quantise(f32::from_bits(flip(bits) as u32), 65535.0));
            codes[index] = code.max(floor).min(65532 + index as u16);
            floor = codes[index].saturating_add(1);
        }
        codes
    }

    fn write_columns(&self, matrix: &Matrix, out: &mut Vec<u8>) -> Result<()> {
        let (start, level) = (out.len(), simd::level()?);
        out.resize(start + self.body_bytes() as usize, 0);
        let (headers, bytes) = out[start..].split_at_mut(self.columns * COLUMN_HEADER_BYTES);
        let (mut column, mut scratch) = (Vec::new(), Vec::new());
        for (index, bytes) in bytes.chunks_exact_mut(self.rows).enumerate() {
            column.clear();
            column.extend(matrix.rows().map(|row| row[index]));
            let codes = self.percentile_codes(&column, &mut scratch);
            headers[index * COLUMN_HEADER_BYTES..][..COLUMN_HEADER_BYTES]
                .copy_from_slice(codes.map(u16::to_le_bytes).as_flattened());
            let percentiles = codes.map(|code| self.percentile(code));
            fearless_simd::dispatch!(level, _simd => encode_run(percentiles, &column, bytes));
        }
        Ok(())
    }

    /// The values by row. `body` has [`Header::body_bytes`] bytes.
    pub fn decode(&self, body: &[u8]) -> Result<Vec<f32>> {
        let step = |steps: f64| (f64::from(self.range) * (1.0 / steps)) as f32;
        let (min, fine, coarse) = (self.min, step(65535.0), step(255.0));
        Ok(match self.form {
            Form::TwoBytes => body
                .as_chunks()
                .0
                .iter()
                .map(|&code| min + f32::from(u16::from_le_bytes(code)) * fine)
                .collect(),
            Form::OneByte => body.iter().map(|&code| min + f32::from(code) * coarse).collect(),
            Form::Percentiles if self.columns == 0 => Vec::new(),
            Form::Percentiles => fearless_simd::dispatch!(simd::level()?, _simd => self.decode_columns(body)),
        })
    }

    #[inline(always)]
    fn decode_columns(&self, body: &[u8]) -> Vec<f32> {
        let (headers, bytes) = body.split_at(self.columns * COLUMN_HEADER_BYTES);
        let percentiles: Vec<f32> =
            headers.as_chunks().0.iter().map(|&code| self.percentile(u16::from_le_bytes(code))).collect();
        let mut values = Vec::with_capacity(self.rows * self.columns);
        let height = self.rows.min(TILE);
        let mut tile = vec![0.0; height * self.columns];
        for first in (0..self.rows).step_by(TILE) {
            let len = (self.rows - first).min(TILE);
            for (index, &percentiles) in percentiles.as_chunks().0.iter().enumerate() {
                let codes = &bytes[index * self.rows + first..][..len];
                decode_run(percentiles, codes, &mut tile[index * height..][..len]);
            }
            for row in 0..len {
                values.extend(tile.chunks_exact(height).map(|column| column[row]));
            }
        }
        values
    }
}

/// Picks by `if`, so that the compiler blends vectors.
#[inline(always)]
fn pick<T: Copy>(low: bool, middle: bool, [a, b, c]: [T; 3]) -> T {
    let upper = if middle { b } else { c };
    if low { a } else { upper }
}

#[inline(always)]
fn decode_run([a, b, c, d]: [f32; 4], codes: &[u8], values: &mut [f32]) {
    for (value, &code) in values.iter_mut().zip(codes) {
        let code = f32::from(code);
        // Dividing by a power of two is exact, so only the top quarter needs f64.
        let top = f64::from(c) + f64::from((d - c) * (code - 192.0)) * (1.0 / 63.0);
        let pieces =
            [a + (b - a) * code * (1.0 / 64.0), b + (c - b) * (code - 64.0) * (1.0 / 128.0), top as f32];
        *value = pick(code <= 64.0, code <= 192.0, pieces);
    }
}

#[inline(always)]
fn encode_run([a, b, c, d]: [f32; 4], values: &[f32], codes: &mut [u8]) {
    for (code, &value) in codes.iter_mut().zip(values) {
        let of = |choices| pick(value < b, value < c, choices);
        let (from, steps) = (of([a, b, c]), of([64.0, 128.0, 63.0]));
        let scaled = (value - from) / (of([b, c, d]) - from) * steps;
        let rounded = (f64::from(scaled.max(0.0).min(steps)) + 0.5).floor() as f32;
        // Adding 2^23 leaves the integer in the low bits, where a saturating cast would not vectorise.
        *code = (rounded + of([0.0, 64.0, 192.0]) + 8_388_608.0).to_bits() as u8;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tiles_match_the_formula_at_every_level() {
        for rows in [0, 1, 63, 64, 65, 300] {
            let header = Header { form: Form::Percentiles, min: -7.3, range: 31.9, rows, columns: 3 };
            let body: Vec<u8> = (0..header.body_bytes()).map(|at| (at * 37 % 256) as u8).collect();
            let slow = |at: usize| {
                let (row, column) = (at / 3, at % 3);
                let code =
                    |n: usize| u16::from_le_bytes([body[column * 8 + 2 * n], body[column * 8 + 2 * n + 1]]);
                let (n, first, steps) = match body[24 + column * rows + row] {
                    0..=64 => (0, 0.0, 64.0),
                    65..=192 => (1, 64.0, 128.0),
                    _ => (2, 192.0, 63.0),
                };
                let (from, to) = (header.percentile(code(n)), header.percentile(code(n + 1)));
                let span = (to - from) * (f32::from(body[24 + column * rows + row]) - first);
                (f64::from(from) + f64::from(span) * (1.0 / steps)) as f32
            };
            for (name, level) in simd::available() {
                let fast = fearless_simd::dispatch!(level, _simd => header.decode_columns(&body));
                assert_eq!(fast, (0..rows * 3).map(slow).collect::<Vec<_>>(), "{name}, {rows} rows");
            }
        }
    }
}
