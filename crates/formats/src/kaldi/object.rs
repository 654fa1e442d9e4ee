//! What a table holds under each key, and its binary form.

use std::ops::Range;

use voxmill_base::{Error, Result};

use super::raw::{BINARY, INT_BYTES};

/// `[row][column]`, row-major.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Matrix<T = f32> {
    rows: usize,
    columns: usize,
    values: Vec<T>,
}

impl<T> Matrix<T> {
    /// Wraps `rows * columns` values.
    pub fn new(rows: usize, columns: usize, values: Vec<T>) -> Result<Self> {
        if rows.checked_mul(columns) != Some(values.len()) {
            return Err(Error::usage(format!("{} values do not fill {rows} x {columns}", values.len())));
        }
        Ok(Self { rows, columns, values })
    }

    /// The numbers of rows and of columns.
    pub fn shape(&self) -> (usize, usize) {
        (self.rows, self.columns)
    }

    /// All rows, end to end.
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// All rows, end to end.
    pub fn into_values(self) -> Vec<T> {
        self.values
    }

    /// The rows in order; none if there are no columns.
    pub fn rows(&self) -> impl Iterator<Item = &[T]> {
        self.values.chunks_exact(self.columns.max(1))
    }
}

impl<T: Copy> Matrix<T> {
    pub(super) fn crop(&self, rows: Range<usize>, columns: Range<usize>) -> Self {
        let mut values = Vec::with_capacity(rows.len() * columns.len());
        for row in self.rows().take(rows.end).skip(rows.start) {
            values.extend_from_slice(&row[columns.clone()]);
        }
        Self { rows: rows.len(), columns: columns.len(), values }
    }

    /// The same shape, with each value converted.
    pub fn map<U>(&self, convert: impl Fn(T) -> U) -> Matrix<U> {
        let values = self.values.iter().map(|&value| convert(value)).collect();
        Matrix { rows: self.rows, columns: self.columns, values }
    }
}

/// The value of a table entry. Compressed matrices and bracketed text are read as `f32`.
#[derive(Clone, Debug, PartialEq)]
pub enum Object {
    /// An integer vector, such as an alignment.
    Ints(Vec<i32>),
    /// `FV`.
    Vector(Vec<f32>),
    /// `DV`.
    DoubleVector(Vec<f64>),
    /// `FM`, `CM`, `CM2` or `CM3`.
    Matrix(Matrix),
    /// `DM`.
    DoubleMatrix(Matrix<f64>),
}

impl Object {
    pub(crate) fn is_not(&self, wanted: &str) -> Error {
        let found = match self {
            Self::Ints(_) => "an integer vector",
            Self::Vector(_) | Self::DoubleVector(_) => "a vector of floats",
            Self::Matrix(_) | Self::DoubleMatrix(_) => "a matrix",
        };
        Error::malformed(format!("holds {found}, not {wanted}"))
    }

    pub(crate) fn write_binary(&self, out: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Ints(values) => write_ints(values, out)?,
            Self::Vector(values) => write_floats("FV ", &[values.len()], values, out)?,
            Self::DoubleVector(values) => write_floats("DV ", &[values.len()], values, out)?,
            Self::Matrix(matrix) => write_matrix("FM ", matrix.columns, &matrix.values, out)?,
            Self::DoubleMatrix(matrix) => write_matrix("DM ", matrix.columns, &matrix.values, out)?,
        }
        Ok(())
    }
}

pub(super) fn size_field(size: usize) -> Result<i32> {
    size.try_into().map_err(|_| Error::limit(format!("Kaldi cannot store a dimension of {size}")))
}

fn int_bytes(value: i32) -> [u8; INT_BYTES] {
    let [a, b, c, d] = value.to_le_bytes();
    [4, a, b, c, d]
}

/// An integer vector of `count` items, which are `values` or pairs of them.
pub(super) fn write_counted_ints(count: usize, values: &[i32], out: &mut Vec<u8>) -> Result<()> {
    out.extend(BINARY);
    out.extend(int_bytes(size_field(count)?));
    let start = out.len();
    out.resize(start + values.len() * INT_BYTES, 4);
    for (slot, value) in out[start..].as_chunks_mut::<INT_BYTES>().0.iter_mut().zip(values) {
        slot[1..].copy_from_slice(&value.to_le_bytes());
    }
    Ok(())
}

fn write_ints(values: &[i32], out: &mut Vec<u8>) -> Result<()> {
    write_counted_ints(values.len(), values, out)
}

/// Kaldi has one empty matrix, 0 x 0, and aborts on reading 0 x N.
fn write_matrix<T: bytemuck::Pod>(
    token: &str,
    columns: usize,
    values: &[T],
    out: &mut Vec<u8>,
) -> Result<()> {
    let shape = if values.is_empty() { [0, 0] } else { [values.len() / columns, columns] };
    write_floats(token, &shape, values, out)
}

fn write_floats<T: bytemuck::Pod>(
    token: &str,
    shape: &[usize],
    values: &[T],
    out: &mut Vec<u8>,
) -> Result<()> {
    out.extend(BINARY);
    out.extend(token.bytes());
    for &size in shape {
        out.extend(int_bytes(size_field(size)?));
    }
    out.extend_from_slice(bytemuck::cast_slice(values));
    Ok(())
}
