//! One object in the middle of a file, as an scp line names it.

use std::fs::File;
use std::io::{BufReader, Seek, SeekFrom};
use std::ops::Range;
use std::path::PathBuf;

use voxmill_base::{Error, Result, ResultExt};

use super::raw::{Header, Raw, cut_short};
use super::{Matrix, Object};

/// Kaldi lets a row range overshoot by this much, for segments whose times were rounded.
const ROW_TOLERANCE: usize = 3;

/// `path`, `path:offset`, or either with inclusive ranges: `[10:19]`, `[10:19,0:12]`, `[:,0:12]`.
///
/// Each read opens the file anew, so any number of threads may read at once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Position {
    /// The archive, or a file of one object.
    pub path: PathBuf,
    /// The byte at which the object starts.
    pub offset: u64,
    /// The rows to keep, if not all.
    pub rows: Option<Range<usize>>,
    /// The columns to keep, if not all.
    pub columns: Option<Range<usize>>,
}

fn parse_range(text: &str) -> Result<Option<Range<usize>>> {
    let bound = |text: &str| text.trim().parse::<u32>().map(|bound| bound as usize);
    match text.split_once(':').map(|(first, last)| (bound(first), bound(last))) {
        _ if text == ":" => Ok(None),
        Some((Ok(first), Ok(last))) if first <= last => Ok(Some(first..last + 1)),
        _ => {
            Err(Error::malformed(format!("{text:?} is not a range")).with_remedy("write FIRST:LAST, from 0"))
        }
    }
}

impl Position {
    /// Parses what follows the key on an scp line.
    pub fn parse(text: &str) -> Result<Self> {
        if text.ends_with('|') {
            return Err(Error::unsupported(format!("{text:?} is a command"))
                .with_remedy("run it, and list the archive that it writes"));
        }
        let (text, ranges) =
            text.strip_suffix(']').and_then(|text| text.rsplit_once('[')).unwrap_or((text, ":"));
        let (rows, columns) = ranges.split_once(',').unwrap_or((ranges, ":"));
        let with_offset = text.rsplit_once(':').and_then(|(path, offset)| Some((path, offset.parse().ok()?)));
        let (path, offset) = with_offset.unwrap_or((text, 0));
        Ok(Self { path: path.into(), offset, rows: parse_range(rows)?, columns: parse_range(columns)? })
    }

    /// Reads whatever is there.
    pub fn read(&self) -> Result<Object> {
        self.read_with(|raw| self.crop(raw.decode()?))
    }

    /// Reads a matrix of any form.
    pub fn read_matrix(&self) -> Result<Matrix> {
        self.read_with(|raw| self.crop_matrix(raw.matrix()?))
    }

    /// The shape of [`Position::read_matrix`], from the header alone if the matrix is binary.
    pub fn shape(&self) -> Result<(usize, usize)> {
        let from_header = self
            .open(64)
            .and_then(|(header, ..)| header.matrix_shape().map(|shape| self.ranges(shape)).transpose());
        match from_header.in_file(self.name())? {
            Some((rows, columns)) => Ok((rows.len(), columns.len())),
            None => Ok(self.read_matrix()?.shape()),
        }
    }

    /// `path:offset`, for errors.
    pub(super) fn name(&self) -> PathBuf {
        let mut name = self.path.clone().into_os_string();
        if self.offset > 0 {
            name.push(format!(":{}", self.offset));
        }
        name.into()
    }

    /// The header, checked against the file's size, and the file just after it.
    fn open(&self, buffer_bytes: usize) -> Result<(Header, BufReader<File>)> {
        let mut source = BufReader::with_capacity(buffer_bytes, File::open(&self.path)?);
        let size = source.get_ref().metadata()?.len();
        if self.offset >= size {
            return Err(Error::malformed(format!("the file is cut short: it has only {size} bytes")));
        }
        source.seek(SeekFrom::Start(self.offset))?;
        let header = Header::read(&mut source)?;
        let left = size.saturating_sub(source.stream_position()?);
        match header.body_bytes() {
            Some(wanted) if wanted > left => Err(cut_short(left, wanted)),
            _ => Ok((header, source)),
        }
    }

    /// Appends the object's body to `out`.
    pub(super) fn fetch(&self, out: &mut Vec<u8>) -> Result<Header> {
        let (header, mut source) = self.open(1 << 15)?;
        out.reserve(header.body_bytes().unwrap_or(0).min(1 << 26) as usize);
        header.read_body(&mut source, out).map(|()| header)
    }

    fn read_with<T>(&self, decode: impl FnOnce(Raw<'_>) -> Result<T>) -> Result<T> {
        let mut body = Vec::new();
        let header = self.fetch(&mut body);
        header
            .and_then(|header| decode(Raw { header, body: &body }))
            .map_err(|error| error.in_file(self.name()))
    }

    pub(super) fn is_whole(&self) -> bool {
        self.rows.is_none() && self.columns.is_none()
    }

    fn ranges(&self, (rows, columns): (usize, usize)) -> Result<(Range<usize>, Range<usize>)> {
        let fit = |range: &Option<Range<usize>>, len: usize, tolerance: usize, axis: &str| match range {
            None => Ok(0..len),
            Some(range) if range.start < len && range.end <= len + tolerance => {
                Ok(range.start..range.end.min(len))
            }
            Some(range) => Err(Error::malformed(format!(
                "{axis} {}:{} are asked for, but the object has {len}",
                range.start,
                range.end - 1
            ))),
        };
        Ok((fit(&self.rows, rows, ROW_TOLERANCE, "rows")?, fit(&self.columns, columns, 0, "columns")?))
    }

    fn crop_vector<T: Copy>(&self, values: Vec<T>) -> Result<Vec<T>> {
        Ok(self.crop_matrix(Matrix::new(values.len(), 1, values)?)?.into_values())
    }

    fn crop_matrix<T: Copy>(&self, matrix: Matrix<T>) -> Result<Matrix<T>> {
        let (rows, columns) = self.ranges(matrix.shape())?;
        Ok(if self.is_whole() { matrix } else { matrix.crop(rows, columns) })
    }

    pub(super) fn crop(&self, object: Object) -> Result<Object> {
        Ok(match object {
            Object::Ints(values) => Object::Ints(self.crop_vector(values)?),
            Object::Vector(values) => Object::Vector(self.crop_vector(values)?),
            Object::DoubleVector(values) => Object::DoubleVector(self.crop_vector(values)?),
            Object::Matrix(matrix) => Object::Matrix(self.crop_matrix(matrix)?),
            Object::DoubleMatrix(matrix) => Object::DoubleMatrix(self.crop_matrix(matrix)?),
        })
    }
}
