//! An object's bytes. Finding where they end is cheap and serial; decoding them can be left to
//! another thread.

use std::io::{self, BufRead, Read};

use voxmill_base::{Error, Result};

use super::compressed::{self, Form};
use super::{Matrix, Object, text};

const _: () = assert!(cfg!(target_endian = "little"), "floats are copied as they lie in the file");

pub(super) const BINARY: [u8; 2] = *b"\0B";
/// A size byte, then the integer.
pub(super) const INT_BYTES: usize = 5;
/// The largest object, so that a small gzip file cannot fill the memory.
const MAX_OBJECT_BYTES: usize = 2 << 30;

#[derive(Clone, Copy, Debug)]
pub(super) enum Header {
    Text,
    Ints(usize),
    Vector { len: usize, double: bool },
    Matrix { rows: usize, columns: usize, double: bool },
    Compressed(compressed::Header),
}

fn array<const N: usize>(source: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    source.read_exact(&mut bytes).map(|()| bytes)
}

fn bare_size(source: &mut impl Read) -> Result<usize> {
    let size = i32::from_le_bytes(array(source)?);
    size.try_into().map_err(|_| Error::malformed(format!("a size field says {size}")))
}

fn size(source: &mut impl Read) -> Result<usize> {
    match array(source)? {
        [4] => bare_size(source),
        _ => Err(Error::malformed("a size field is not a 32-bit integer")),
    }
}

impl Header {
    pub(super) fn read(source: &mut impl BufRead) -> Result<Self> {
        match source.fill_buf()?.first().copied() {
            None => return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into()),
            Some(0) if array(source)? == BINARY => {}
            Some(_) => return Self::text(source),
        }
        if source.fill_buf()?.first() == Some(&4) {
            return Ok(Self::Ints(size(source)?));
        }
        let mut token = array::<3>(source)?.to_vec();
        if token.starts_with(b"CM") && token[2] != b' ' {
            token.extend(array::<1>(source)?);
        }
        let double = token[0] == b'D';
        let form = match &token[..] {
            b"FV " | b"DV " => return Ok(Self::Vector { len: size(source)?, double }),
            b"FM " | b"DM " => {
                return Ok(Self::Matrix { rows: size(source)?, columns: size(source)?, double });
            }
            b"CM " => Form::Percentiles,
            b"CM2 " => Form::TwoBytes,
            b"CM3 " => Form::OneByte,
            _ => {
                let message = format!("the object starts with \"{}\"", token.escape_ascii());
                return Err(Error::unsupported(message).with_remedy("only vectors and matrices can be read"));
            }
        };
        let (min, range) = (f32::from_le_bytes(array(source)?), f32::from_le_bytes(array(source)?));
        let (rows, columns) = (bare_size(source)?, bare_size(source)?);
        // Kaldi writes an empty matrix with four more zero bytes, which it then fails to read.
        if columns == 0 && source.fill_buf()?.first() == Some(&0) {
            array::<4>(source)?;
        }
        Ok(Self::Compressed(compressed::Header { form, min, range, rows, columns }))
    }

    fn text(source: &mut impl BufRead) -> Result<Self> {
        match source.fill_buf()?.first() {
            Some(b' ' | b'\t' | b'\r' | b'\n' | b'[' | b'-' | b'+' | b'0'..=b'9') => Ok(Self::Text),
            _ => Err(Error::malformed("no Kaldi vector or matrix starts here")
                .with_remedy("check the offset, and that an scp file is not given as ark:")),
        }
    }

    pub(super) fn matrix_shape(&self) -> Option<(usize, usize)> {
        match *self {
            Self::Matrix { rows, columns, .. }
            | Self::Compressed(compressed::Header { rows, columns, .. }) => {
                Some(if rows == 0 || columns == 0 { (0, 0) } else { (rows, columns) })
            }
            _ => None,
        }
    }

    /// The size of a binary object after its header.
    pub(super) fn body_bytes(&self) -> Option<u64> {
        let width = |double| if double { 8 } else { 4 };
        Some(match *self {
            Self::Text => return None,
            Self::Ints(len) => len as u64 * INT_BYTES as u64,
            Self::Vector { len, double } => len as u64 * width(double),
            Self::Matrix { rows, columns, double } => {
                (rows as u64 * columns as u64).saturating_mul(width(double))
            }
            Self::Compressed(header) => header.body_bytes(),
        })
    }

    /// Appends the rest of the object to `out`, which grows only as bytes arrive.
    pub(super) fn read_body(&self, source: &mut impl BufRead, out: &mut Vec<u8>) -> Result<()> {
        let Some(wanted) = self.body_bytes() else { return read_text(source, out) };
        if wanted > MAX_OBJECT_BYTES as u64 {
            return Err(too_large());
        }
        let start = out.len();
        while let missing @ 1.. = wanted as usize - (out.len() - start) {
            let available = source.fill_buf()?;
            if available.is_empty() {
                return Err(cut_short((out.len() - start) as u64, wanted));
            }
            let used = available.len().min(missing);
            out.extend_from_slice(&available[..used]);
            source.consume(used);
        }
        Ok(())
    }
}

pub(super) fn cut_short(found: u64, wanted: u64) -> Error {
    Error::malformed(format!("the file is cut short: the object has {found} of its {wanted} bytes"))
        .with_remedy("write or copy the archive again")
}

fn too_large() -> Error {
    Error::limit(format!("the object is over {} GiB, or its header is damaged", MAX_OBJECT_BYTES >> 30))
}

/// Appends up to and including the byte that `find` picks, and returns that byte.
fn read_through(
    source: &mut impl BufRead,
    out: &mut Vec<u8>,
    find: impl Fn(&[u8]) -> Option<usize>,
) -> Result<Option<u8>> {
    let start = out.len();
    loop {
        let available = source.fill_buf()?;
        let found = find(available);
        let used = found.map_or(available.len(), |at| at + 1);
        out.extend_from_slice(&available[..used]);
        source.consume(used);
        if found.is_some() || used == 0 {
            return Ok(found.and(out.last().copied()));
        }
        if out.len() - start > MAX_OBJECT_BYTES {
            return Err(too_large());
        }
    }
}

/// A text object ends with its line or, if it opens a bracket, with the closing one.
fn read_text(source: &mut impl BufRead, out: &mut Vec<u8>) -> Result<()> {
    let start = out.len();
    let is_whole = match read_through(source, out, |bytes| memchr::memchr3(b'[', b'\n', b'\r', bytes))? {
        Some(b'[') => read_through(source, out, |bytes| memchr::memchr2(b']', b'[', bytes))? == Some(b']'),
        Some(_) => true,
        None => !out[start..].trim_ascii().is_empty(),
    };
    if is_whole { Ok(()) } else { Err(Error::malformed("the object is cut short, or lacks its \"]\"")) }
}

/// An object as it lies in an archive, not yet decoded.
#[derive(Clone, Copy, Debug)]
pub struct Raw<'a> {
    pub(super) header: Header,
    pub(super) body: &'a [u8],
}

impl Raw<'_> {
    /// Decodes whatever it is.
    pub fn decode(&self) -> Result<Object> {
        use bytemuck::pod_collect_to_vec as floats;
        let (rows, columns) = self.header.matrix_shape().unwrap_or_default();
        Ok(match self.header {
            Header::Text => text::parse(self.body)?,
            Header::Ints(_) => Object::Ints(self.ints()?),
            Header::Vector { double: false, .. } => Object::Vector(floats(self.body)),
            Header::Vector { double: true, .. } => Object::DoubleVector(floats(self.body)),
            Header::Matrix { double: false, .. } => {
                Object::Matrix(Matrix::new(rows, columns, floats(self.body))?)
            }
            Header::Matrix { .. } => Object::DoubleMatrix(Matrix::new(rows, columns, floats(self.body))?),
            Header::Compressed(header) => {
                Object::Matrix(Matrix::new(rows, columns, header.decode(self.body)?)?)
            }
        })
    }

    /// Decodes an integer vector.
    pub fn ints(&self) -> Result<Vec<i32>> {
        match self.header {
            Header::Ints(_) => {
                let items = self.body.as_chunks::<INT_BYTES>().0;
                let mut wrong_sizes = 0;
                let values = items.iter().map(|&[size, bytes @ ..]| {
                    wrong_sizes |= size ^ 4;
                    i32::from_le_bytes(bytes)
                });
                let values = values.collect();
                if wrong_sizes != 0 {
                    return Err(Error::malformed("the object is not a vector of 32-bit integers"));
                }
                Ok(values)
            }
            Header::Text if !self.body.ends_with(b"]") => text::parse_ints(self.body),
            _ => Err(self.decode()?.is_not("an integer vector")),
        }
    }

    /// Decodes a matrix of any form. As in Kaldi, bracketed text on one line is one row.
    pub fn matrix(&self) -> Result<Matrix> {
        match (self.decode()?, self.header) {
            (Object::Matrix(matrix), _) => Ok(matrix),
            (Object::DoubleMatrix(matrix), _) => Ok(matrix.map(|value| value as f32)),
            (Object::Vector(row), Header::Text) => Matrix::new(row.len().min(1), row.len(), row),
            (other, _) => Err(other.is_not("a matrix")),
        }
    }
}
