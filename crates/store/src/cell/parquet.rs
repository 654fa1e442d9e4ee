//! Finds the cells of a Parquet column, and unpacks its pages.
//!
//! The Parquet library gives each value as a slice of the page that holds it, whether that is a data
//! page or a dictionary. So the value's address says where it is, and no encoding is parsed here.

use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use parquet::basic::{CompressionCodec, Type as ValueType};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::DataType;
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::{ColumnDescriptor, ColumnPath, Type};
use voxmill_base::{Error, Result, panics};

use super::{Cell, Packing, changed, snappy};
use crate::range::checksum;
use crate::sequence::{Sequence, offset_in};

/// In the order of Parquet's numbers for them.
const CODECS: [CompressionCodec; 8] = {
    use CompressionCodec::{BROTLI, GZIP, LZ4, LZ4_RAW, LZO, SNAPPY, UNCOMPRESSED, ZSTD};
    [UNCOMPRESSED, SNAPPY, GZIP, LZO, BROTLI, LZ4, ZSTD, LZ4_RAW]
};
const VALUE_TYPES: [ValueType; 3] = [ValueType::BYTE_ARRAY, ValueType::FLOAT, ValueType::DOUBLE];

/// Runs a call into the Parquet library, which panics on some damage.
pub fn guarded<T>(call: impl FnOnce() -> ParquetResult<T>) -> Result<T> {
    let cause = match panics::contain(call) {
        Some(Ok(value)) => return Ok(value),
        Some(Err(ParquetError::External(cause))) => match cause.downcast::<Error>() {
            Ok(own) => return Err(*own),
            Err(cause) => cause.to_string(),
        },
        Some(Err(error)) => error.to_string(),
        None => "damaged, or with a type that is not supported".to_owned(),
    };
    Err(Error::malformed(format!("unreadable Parquet: {cause}")).with_remedy("copy or write it again"))
}

fn external(error: Error) -> ParquetError {
    ParquetError::External(Box::new(error))
}

/// Reads one row group's `column`, of bytes or of lists of floats, a page at a time. `each` gets
/// every row's cell and value, or `None` if it is null or empty. Floats become 4 bytes each.
pub fn scan_column(
    path: &Arc<Path>,
    column: &ColumnChunkMetaData,
    mut each: impl FnMut(Option<(Cell, Bytes)>) -> Result<()>,
) -> Result<()> {
    let (start, len) = guarded(|| Ok(column.byte_range()))?;
    let stored = start..start.saturating_add(len);
    let (codec, about) = (column.compression_codec() as u8, column.column_descr());
    let value_type = VALUE_TYPES.iter().position(|known| *known == about.physical_type());
    let value_type = value_type.ok_or_else(|| Error::unsupported("the audio is neither bytes nor floats"))?;
    let whole_column = Packing::Column {
        codec,
        value_type: value_type as u8,
        max_definition: about.max_def_level() as u8,
        max_repetition: about.max_rep_level() as u8,
    };
    let column_len =
        if value_type == 0 { column.uncompressed_size() } else { column.num_values().saturating_mul(4) };
    let bytes = Sequence::new(path, stored.clone())?;
    let seen =
        Shared(Arc::new(Mutex::new(Seen { bytes, failure: None, body: Bytes::new(), pages: Vec::new() })));
    let pages = guarded(|| SerializedPageReader::new(Arc::new(seen.clone()), column, 0, None))?;
    let pages =
        Box::new(Recorder { pages, seen: seen.clone(), codec: column.compression_codec(), next: start });
    let (mut values, mut before) = (Values::new(get_column_reader(column.column_descr_ptr(), pages)), 0);
    while let Some(value) = values.next().map_err(|error| seen.lock().failure.take().unwrap_or(error))? {
        if value.is_empty() {
            each(None)?;
            continue;
        }
        let place = seen.lock().pages.iter().find_map(|page| page.place_of(&value, codec));
        let (stored, packing, unpacked_len, start) =
            place.unwrap_or((stored.clone(), whole_column, column_len as u64, before));
        before += value.len() as u64;
        let cell = Cell {
            path: Arc::clone(path),
            stored,
            packing,
            unpacked_len,
            value: start..start + value.len() as u64,
            checksum: checksum(&value),
            samples: None,
        };
        each(Some((cell, value)))?;
    }
    Ok(())
}

/// What `stored` unpacks to.
pub(super) fn unpack(packing: Packing, stored: Bytes, unpacked_len: u64) -> Result<Bytes> {
    let (codec, value_type, max_definition, max_repetition) = match packing {
        Packing::Plain => return Ok(stored),
        Packing::Snappy => return snappy::unpack(&stored, unpacked_len).ok_or_else(changed),
        Packing::Page { codec } => (codec, 0, 0, 0),
        Packing::Column { codec, value_type, max_definition, max_repetition } => {
            (codec, value_type, max_definition, max_repetition)
        }
    };
    let unpacked = guarded(|| {
        let leaf = Type::primitive_type_builder("value", VALUE_TYPES[usize::from(value_type)]).build()?;
        let levels = [max_definition, max_repetition].map(i16::from);
        let about =
            Arc::new(ColumnDescriptor::new(leaf.into(), levels[0], levels[1], ColumnPath::from("value")));
        let column = ColumnChunkMetaData::builder(Arc::clone(&about))
            .set_compression_codec(CODECS[usize::from(codec)])
            .set_total_compressed_size(stored.len() as i64)
            .build()?;
        let mut pages = SerializedPageReader::new(Arc::new(stored), &column, 0, None)?;
        if matches!(packing, Packing::Page { .. }) {
            return Ok(pages.get_next_page()?.map(|page| page.buffer().clone()).unwrap_or_default());
        }
        let (mut values, mut all) = (Values::new(get_column_reader(about, Box::new(pages))), Vec::new());
        // The length is an estimate, so the vector may as well grow.
        let _ = all.try_reserve_exact(unpacked_len as usize);
        while let Some(value) = values.next().map_err(external)? {
            all.extend_from_slice(&value);
        }
        Ok(all.into())
    });
    unpacked.map_err(|_| changed())
}

/// The rows of a column, each as bytes.
struct Values {
    reader: ColumnReader,
    levels: [Vec<i16>; 2],
}

impl Values {
    fn new(reader: ColumnReader) -> Self {
        Self { reader, levels: Default::default() }
    }

    fn next(&mut self) -> Result<Option<Bytes>> {
        fn floats(samples: impl Iterator<Item = f32>) -> Bytes {
            samples.map(f32::to_le_bytes).collect::<Vec<_>>().into_flattened().into()
        }
        let levels = &mut self.levels;
        Ok(match &mut self.reader {
            ColumnReader::ByteArrayColumnReader(reader) => {
                next_row(reader, levels)?.map(|mut row| row.pop().map(Bytes::from_owner).unwrap_or_default())
            }
            ColumnReader::FloatColumnReader(reader) => {
                next_row(reader, levels)?.map(|row| floats(row.into_iter()))
            }
            ColumnReader::DoubleColumnReader(reader) => {
                next_row(reader, levels)?.map(|row| floats(row.into_iter().map(|sample| sample as f32)))
            }
            _ => None,
        })
    }
}

fn next_row<T: DataType>(
    reader: &mut ColumnReaderImpl<T>,
    levels: &mut [Vec<i16>; 2],
) -> Result<Option<Vec<T::T>>> {
    levels.iter_mut().for_each(Vec::clear);
    let ([definition, repetition], mut values) = (levels, Vec::new());
    let (rows, count, places) =
        guarded(|| reader.read_records(1, Some(definition), Some(repetition), &mut values))?;
    if places > count.max(1) {
        return Err(Error::malformed("an array of samples has a null in it").with_remedy("remove that row"));
    }
    Ok((rows > 0).then_some(values))
}

/// What has been read of a column.
struct Seen {
    bytes: Sequence,
    /// Why a read failed. The library turns that into text.
    failure: Option<Error>,
    /// The latest page as it is stored, without its header.
    body: Bytes,
    /// The dictionary, if there is one, and the latest data page.
    pages: Vec<SeenPage>,
}

struct SeenPage {
    is_dictionary: bool,
    /// The page's range in the file, with its header.
    stored: Range<u64>,
    body: Bytes,
    unpacked: Bytes,
    /// How many bytes at the start of the body are not compressed.
    levels_len: usize,
    restarts: Vec<snappy::Restart>,
}

impl SeenPage {
    /// If `value` is in this page: what to read for it, how that unpacks, to how many bytes, and
    /// where the value starts among those.
    fn place_of(&self, value: &[u8], codec: u8) -> Option<(Range<u64>, Packing, u64, u64)> {
        let body_start = self.stored.end - self.body.len() as u64;
        if let Some(at) = offset_in(&self.body, value) {
            let (start, len) = (body_start + at as u64, value.len() as u64);
            return Some((start..start + len, Packing::Plain, len, 0));
        }
        let at = offset_in(&self.unpacked, value)?;
        let (in_stream, stream_start) =
            (at.checked_sub(self.levels_len)?, body_start + self.levels_len as u64);
        Some(match snappy::around(&self.restarts, &(in_stream..in_stream + value.len())) {
            Some([first, last]) => (
                stream_start + first.stored as u64..stream_start + last.stored as u64,
                Packing::Snappy,
                (last.unpacked - first.unpacked) as u64,
                (in_stream - first.unpacked) as u64,
            ),
            None => (self.stored.clone(), Packing::Page { codec }, self.unpacked.len() as u64, at as u64),
        })
    }
}

/// The column as the library's page reader sees it. That reads strictly in order.
#[derive(Clone)]
struct Shared(Arc<Mutex<Seen>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Seen> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take(&self, len: usize) -> Result<Bytes> {
        let mut seen = self.lock();
        seen.bytes.take(len).inspect_err(|error| seen.failure = Some(error.clone()))
    }
}

impl Length for Shared {
    fn len(&self) -> u64 {
        u64::MAX
    }
}

impl Read for Shared {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let len = (buffer.len() as u64).min(self.lock().bytes.remaining()) as usize;
        buffer[..len].copy_from_slice(&Self::take(self, len)?);
        Ok(len)
    }
}

impl ChunkReader for Shared {
    type T = Self;

    fn get_read(&self, start: u64) -> ParquetResult<Self> {
        let is_next = start == self.lock().bytes.position();
        is_next.then(|| self.clone()).ok_or_else(|| ParquetError::General("a page is out of place".into()))
    }

    fn get_bytes(&self, start: u64, len: usize) -> ParquetResult<Bytes> {
        let body = Self::take(&self.get_read(start)?, len).map_err(external)?;
        self.lock().body = body.clone();
        Ok(body)
    }
}

/// Notes where each page is, on its way to the column's reader.
struct Recorder {
    pages: SerializedPageReader<Shared>,
    seen: Shared,
    codec: CompressionCodec,
    /// Where the next page starts.
    next: u64,
}

impl PageReader for Recorder {
    fn get_next_page(&mut self) -> ParquetResult<Option<Page>> {
        self.seen.lock().pages.retain(|page| page.is_dictionary);
        let Some(page) = self.pages.get_next_page()? else { return Ok(None) };
        let mut seen = self.seen.lock();
        let (body, end) = (std::mem::take(&mut seen.body), seen.bytes.position());
        let levels_len = match page {
            Page::DataPageV2 { def_levels_byte_len, rep_levels_byte_len, .. } => {
                def_levels_byte_len as usize + rep_levels_byte_len as usize
            }
            _ => 0,
        };
        let stream = body.get(levels_len..).filter(|_| self.codec == CompressionCodec::SNAPPY);
        seen.pages.push(SeenPage {
            is_dictionary: page.is_dictionary_page(),
            stored: std::mem::replace(&mut self.next, end)..end,
            restarts: stream.and_then(snappy::restarts).unwrap_or_default(),
            unpacked: page.buffer().clone(),
            body,
            levels_len,
        });
        Ok(Some(page))
    }

    fn peek_next_page(&mut self) -> ParquetResult<Option<PageMetadata>> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> ParquetResult<()> {
        self.get_next_page().map(drop)
    }

    fn at_record_boundary(&mut self) -> ParquetResult<bool> {
        self.pages.at_record_boundary()
    }
}

impl Iterator for Recorder {
    type Item = ParquetResult<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
