//! What one pass over a Parquet or an Arrow file learns, kept in the user's cache.
//!
//! The index is an Arrow stream of the columns that are read. In a column of audio, each recording is
//! replaced by its place, its checksum and its header: a [`StoredClip`].

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, RecordBatch, RecordBatchOptions, StringArray, StructArray};
use arrow_buffer::Buffer;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{ArrowError, Field, Schema};
use bytes::Bytes;
use voxmill_base::{Context, Error, Result};
use voxmill_dataset::cache::Build;
use voxmill_dataset::cache_for_file;
use voxmill_store::{Cell, RawSamples, files, is_remote};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::{File, ipc};
use crate::formats::audio_columns::{Choice, ClipCells, STORED_CLIP};
use crate::formats::embedded;
use crate::table::{ClipHeader, Embedded, StoredClip};

/// Changes with the layout of an index, and with what a header is taken to say.
const LAYOUT: u32 = 1;
/// A local file of up to this size is quicker to read again than its index is to keep.
const LARGEST_UNCACHED: u64 = 4 << 20;

/// A recording that a pass has found.
pub struct Scanned {
    cell: Cell,
    header: Option<ClipHeader>,
    /// Set if the cell is an array of samples, whose rate is in another column.
    bytes_per_sample: Option<u8>,
}

/// A batch's recordings, as `[column][row]`.
pub type Clips = Vec<Vec<Option<Scanned>>>;
/// Takes a batch of the columns that are read, with its recordings.
pub type Visit<'a> = &'a mut dyn FnMut(&RecordBatch, Clips) -> Result<()>;

/// The recording in `cell`, whose contents are `value`: samples of this size, or else a file's bytes.
pub fn found_clip(cell: Cell, value: Bytes, bytes_per_sample: Option<u8>) -> Scanned {
    let header = bytes_per_sample.is_none().then(|| embedded::header(&Embedded::Memory(value))).flatten();
    Scanned { cell, header, bytes_per_sample }
}

/// Which contents a file has.
#[derive(PartialEq)]
pub struct Version {
    hash: [u8; 16],
    is_small: bool,
}

impl Version {
    pub fn of(path: &Path) -> Result<Self> {
        let text = files::version(path)?;
        let local = (!is_remote(path)).then(|| path.metadata()).transpose()?;
        let is_small = local.as_ref().is_some_and(|file| file.len() <= LARGEST_UNCACHED);
        // A copy can keep the time of modification, but not this one.
        #[cfg(unix)]
        let text = local.map_or(text.clone(), |file| {
            use std::os::unix::fs::MetadataExt;
            format!("{text} {} {}", file.ctime(), file.ctime_nsec())
        });
        Ok(Self { hash: xxh3_128(text.as_bytes()).to_le_bytes(), is_small })
    }

    /// What `build` writes for this version of `path`.
    pub fn cached(&self, path: &Path, name: &str, context: &Context, build: Build<'_>) -> Result<Buffer> {
        let build = |out: &mut dyn Write| {
            out.write_all(&self.hash)?;
            build(out)?;
            if Self::of(path)? != *self {
                return Err(Error::malformed("changed while it was being read").with_remedy("open it again"));
            }
            Ok(())
        };
        let bytes = if self.is_small {
            let mut bytes = Vec::new();
            build(&mut bytes)?;
            bytes.into()
        } else {
            cache_for_file(path, &format!("table-v{LAYOUT}-{name}"), &self.hash, context, &build)?
        };
        Ok(bytes.slice(self.hash.len()))
    }
}

fn arrow_error(error: ArrowError) -> Error {
    match error {
        ArrowError::IoError(_, cause) => cause.into(),
        other => Error::malformed(format!("its index is unusable: {other}")),
    }
}

/// The batches of the file's index.
pub(super) fn open(file: &File, choice: &Choice, context: &Context) -> Result<Vec<RecordBatch>> {
    let name = format!("{:016x}", xxh3_64(format!("{:?} {:?}", choice.values, choice.recordings).as_bytes()));
    // An error that names no file would be taken for one of the cache.
    let build = |out: &mut dyn Write| {
        let is_of_cache = std::cell::Cell::new(false);
        write(file, choice, context, out, &is_of_cache)
            .map_err(|error| if is_of_cache.get() { error } else { error.in_file(&file.path) })
    };
    let bytes = file.version.cached(&file.path, &name, context, &build)?;
    if bytes.is_empty() {
        return Ok(Vec::new());
    }
    StreamReader::try_new(bytes.as_slice(), None).and_then(Iterator::collect).map_err(arrow_error)
}

fn write(
    file: &File,
    choice: &Choice,
    context: &Context,
    out: &mut dyn Write,
    is_of_cache: &std::cell::Cell<bool>,
) -> Result<()> {
    let unwritten = |error| {
        is_of_cache.set(true);
        arrow_error(error)
    };
    let (mut out, mut writer) = (Some(out), None);
    let visit: Visit<'_> = &mut |batch, clips| {
        context.check()?;
        let batch = with_clips(batch, choice, clips)?;
        if let Some(out) = out.take() {
            writer = Some(StreamWriter::try_new(out, batch.schema_ref()).map_err(unwritten)?);
        }
        writer.iter_mut().try_for_each(|writer| writer.write(&batch)).map_err(unwritten)
    };
    match &file.parquet {
        Some(footer) => footer.scan(&file.path, choice, context, visit),
        None => ipc::scan(&file.path, choice, visit),
    }?;
    writer.iter_mut().try_for_each(StreamWriter::finish).map_err(unwritten)
}

/// The columns of `batch` that are read, with `clips` in place of its audio.
fn with_clips(batch: &RecordBatch, choice: &Choice, clips: Clips) -> Result<RecordBatch> {
    let values = batch.schema_ref().fields().iter().zip(batch.columns());
    let values = values.filter(|(field, _)| choice.values.contains(field.name()));
    let (mut fields, mut arrays): (Vec<_>, Vec<_>) =
        values.map(|(field, array)| (field.clone(), array.clone())).unzip();
    for (name, clips) in choice.recordings.iter().zip(clips) {
        let cells = ClipCells::new(batch, name)?;
        let stored = |(at, Scanned { mut cell, mut header, bytes_per_sample })| {
            if let Some(bytes_per_sample) = bytes_per_sample {
                let (sample_rate, num_samples) =
                    (cells.rate(at)?, cell.value_len() / u64::from(bytes_per_sample));
                header =
                    Some(ClipHeader { sample_rate, sndfile_rate: sample_rate, channels: 1, num_samples });
                cell = cell.of_samples(RawSamples { sample_rate, bytes_per_sample });
            }
            Ok(StoredClip { cell, header }.to_bytes())
        };
        let clips =
            clips.into_iter().enumerate().map(|(at, clip)| clip.map(|clip| stored((at, clip))).transpose());
        let clips: BinaryArray = clips.collect::<Result<_>>()?;
        let paths: StringArray = (0..batch.num_rows()).map(|at| cells.path(at)).collect();
        let member =
            |name, array: ArrayRef| (Arc::new(Field::new(name, array.data_type().clone(), true)), array);
        let array =
            StructArray::from(vec![member(STORED_CLIP, Arc::new(clips)), member("path", Arc::new(paths))]);
        let (field, array) = member(name, Arc::new(array));
        fields.push(field);
        arrays.push(array);
    }
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options).map_err(arrow_error)
}
