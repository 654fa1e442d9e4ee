//! NumPy's `.npy` files of plain numbers. Nothing in one is ever run: pickled arrays are refused.

use voxmill_base::{Error, Result};

const MAGIC: &[u8] = b"\x93NUMPY";

/// The numbers of an array, in C order.
#[derive(Clone, Debug, PartialEq)]
pub enum Elements {
    /// From booleans, or integers of any width.
    Integers(Vec<i64>),
    /// From floats of any width.
    Floats(Vec<f32>),
}

/// What a `.npy` file holds.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// The numbers.
    pub elements: Elements,
}

/// What follows `'key':` in the header, which is a Python dict.
fn entry<'a>(header: &'a str, key: &str) -> Option<&'a str> {
    Some(header.split_once(&format!("'{key}':"))?.1.trim_start())
}

/// The type's code, whether the array is in Fortran order, its shape, and its bytes.
fn parts(file: &[u8]) -> Option<(&str, bool, Vec<usize>, &[u8])> {
    let (len, rest) = match file.strip_prefix(MAGIC)? {
        [1, _, a, b, rest @ ..] => (u16::from_le_bytes([*a, *b]).into(), rest),
        [2 | 3, _, a, b, c, d, rest @ ..] => (u32::from_le_bytes([*a, *b, *c, *d]), rest),
        _ => return None,
    };
    let (header, body) = rest.split_at_checked(len as usize)?;
    let header = str::from_utf8(header).ok()?;
    let code = entry(header, "descr")?.strip_prefix('\'').and_then(|rest| rest.split('\'').next());
    let lengths = entry(header, "shape")?.strip_prefix('(')?.split(')').next()?.split(',').map(str::trim);
    let shape = lengths.filter(|len| !len.is_empty()).map(|len| len.parse().ok()).collect::<Option<_>>()?;
    Some((code.unwrap_or("a record"), entry(header, "fortran_order")?.starts_with("True"), shape, body))
}

/// Parses the bytes of a whole file.
pub fn read(file: &[u8]) -> Result<Array> {
    let (code, is_fortran, shape, body) = parts(file).ok_or_else(|| {
        Error::malformed("is not a .npy file")
            .with_remedy("save each array in a file of its own, with numpy.save")
    })?;
    let unsupported = || {
        Error::unsupported(format!("the array's type is {code}"))
            .with_remedy("save integers or floats, little-endian")
    };
    let kind = code.strip_prefix(['<', '|']).ok_or_else(unsupported)?;
    let size: usize = kind.get(1..).and_then(|size| size.parse().ok()).ok_or_else(unsupported)?;
    if shape.iter().try_fold(size, |bytes, &len| bytes.checked_mul(len)) != Some(body.len()) {
        let error =
            Error::malformed(format!("holds {} bytes, which do not fill {shape:?} of {code}", body.len()));
        return Err(error.with_remedy("save or copy it again"));
    }
    if is_fortran && shape.len() > 2 {
        return Err(
            Error::unsupported("the array is in Fortran order").with_remedy("save it with order=\"C\"")
        );
    }
    // `numpy.save(path, array.T)` writes the transpose in Fortran order.
    let rows = shape.first().copied().filter(|_| is_fortran).unwrap_or(1);
    let elements = match kind {
        "b1" | "u1" => Elements::Integers(numbers(body, rows, |[byte]| byte.into())),
        "i1" => Elements::Integers(numbers(body, rows, |bytes| i8::from_le_bytes(bytes).into())),
        "i2" => Elements::Integers(numbers(body, rows, |bytes| i16::from_le_bytes(bytes).into())),
        "u2" => Elements::Integers(numbers(body, rows, |bytes| u16::from_le_bytes(bytes).into())),
        "i4" => Elements::Integers(numbers(body, rows, |bytes| i32::from_le_bytes(bytes).into())),
        "u4" => Elements::Integers(numbers(body, rows, |bytes| u32::from_le_bytes(bytes).into())),
        "i8" => Elements::Integers(numbers(body, rows, i64::from_le_bytes)),
        "u8" if body.as_chunks::<8>().0.iter().all(|bytes| bytes[7] < 0x80) => {
            Elements::Integers(numbers(body, rows, i64::from_le_bytes))
        }
        "f2" => Elements::Floats(numbers(body, rows, |bytes| half::f16::from_le_bytes(bytes).into())),
        "f4" => Elements::Floats(numbers(body, rows, f32::from_le_bytes)),
        "f8" => Elements::Floats(numbers(body, rows, |bytes| f64::from_le_bytes(bytes) as f32)),
        _ => return Err(unsupported()),
    };
    Ok(Array { shape, elements })
}

/// The numbers of `body`, which has `rows` rows stored column by column, row by row.
fn numbers<T, const SIZE: usize>(body: &[u8], rows: usize, convert: impl Fn([u8; SIZE]) -> T) -> Vec<T> {
    let stored = body.as_chunks::<SIZE>().0;
    let row = |row| stored.iter().skip(row).step_by(rows).map(|bytes| convert(*bytes));
    (0..rows.min(stored.len())).flat_map(row).collect()
}
