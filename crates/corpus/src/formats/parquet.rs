//! Parquet files: their footers, their ordinary columns, and the places of the audio in the others.

pub mod write;

use std::collections::HashMap;
use std::panic::resume_unwind;
use std::path::Path;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use bytes::buf::Reader;
use bytes::{Buf, Bytes};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::{ConvertedType, Type};
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::reader::{ChunkReader, Length};
use voxmill_base::{Context, Error, Result};
use voxmill_store::{Fetcher, Location, Sequence, files, guarded, is_remote, scan_column};

use super::audio_columns::{Choice, PAYLOADS};
use super::hub_features::METADATA_KEY;
use super::tables::{Clips, Scanned, Visit, found_clip};

const ROWS_PER_BATCH: usize = 2048;
/// A row group takes a few requests, one after the other.
const REMOTE_GROUPS_AT_ONCE: usize = 4;
/// This much of a file's end usually holds its whole footer.
const TAIL_BYTES: u64 = 64 << 10;

fn damaged(cause: &str) -> Error {
    Error::malformed(format!("unreadable Parquet: {cause}")).with_remedy("copy or write it again")
}

/// The bytes that describe the file's columns and row groups.
pub fn read_footer(path: &Path) -> Result<Bytes> {
    let size = files::size(path)?;
    let last = |len: u64| Sequence::new(path, size - len..size)?.take(len as usize);
    let tail = last(size.min(TAIL_BYTES))?;
    let len = tail
        .strip_suffix(b"PAR1")
        .and_then(<[u8]>::last_chunk)
        .map(|len| u64::from(u32::from_le_bytes(*len)));
    let len = len
        .filter(|len| len + 8 <= size)
        .ok_or_else(|| damaged("it has no footer, so it may be cut short"))?;
    let tail = if len + 8 <= tail.len() as u64 { tail } else { last(len + 8)? };
    Ok(tail.slice(tail.len() - 8 - len as usize..tail.len() - 8))
}

/// What a file says about itself.
pub struct Footer(ArrowReaderMetadata);

impl Footer {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        guarded(|| {
            ArrowReaderMetadata::try_new(ParquetMetaDataReader::decode_metadata(bytes)?.into(), options)
        })
        .map(Self)
    }

    /// The columns, with Arrow's extension type on those of JSON, and what `datasets` says of them.
    pub fn schema(&self) -> SchemaRef {
        let roots = self.0.parquet_schema().root_schema().get_fields();
        let fields = self.0.schema().fields().iter().zip(roots).map(|(field, root)| {
            let is_json = root.get_basic_info().converted_type() == ConvertedType::JSON;
            let extension = is_json.then(|| ("ARROW:extension:name".to_owned(), "arrow.json".to_owned()));
            Field::clone(field).with_metadata(extension.into_iter().collect::<HashMap<_, _>>())
        });
        let pairs = self.0.metadata().file_metadata().key_value_metadata().into_iter().flatten();
        let own = pairs.filter(|pair| pair.key == METADATA_KEY);
        let own: HashMap<_, _> =
            own.filter_map(|pair| Some((pair.key.clone(), pair.value.clone()?))).collect();
        Arc::new(Schema::new_with_metadata(fields.collect::<Vec<_>>(), own))
    }

    /// The rows in each row group.
    pub fn group_lens(&self) -> impl Iterator<Item = u64> + Send {
        self.0.metadata().row_groups().iter().map(|group| group.num_rows() as u64)
    }

    /// The leaves of the column `name`, each with whether it has the column's audio, if there is any.
    fn leaves<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (usize, bool)> + 'a {
        let leaves = self.0.parquet_schema().columns().iter().enumerate();
        let is_struct = self
            .0
            .schema()
            .field_with_name(name)
            .is_ok_and(|field| matches!(field.data_type(), DataType::Struct(_)));
        leaves.filter_map(move |(leaf, about)| {
            let (column, members) = about.path().parts().split_first()?;
            let is_payload =
                !is_struct || members.first().is_some_and(|member| PAYLOADS.contains(&&**member));
            (column == name).then_some((leaf, is_payload))
        })
    }

    /// Gives `each` the batches of one row group, with the chosen columns less the audio in them.
    pub fn read_group(
        &self,
        path: &Path,
        group: usize,
        choice: &Choice,
        each: &mut dyn FnMut(&RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let of_audio = choice.recordings.iter().flat_map(|name| self.leaves(name)).filter(|leaf| !leaf.1);
        let leaves = choice.values.iter().flat_map(|name| self.leaves(name)).chain(of_audio);
        let mut leaves: Vec<usize> = leaves.map(|leaf| leaf.0).collect();
        leaves.sort_unstable();
        let about = self.0.metadata().row_group(group);
        let ranges: Vec<_> =
            guarded(|| Ok(leaves.iter().map(|leaf| about.column(*leaf).byte_range()).collect()))?;
        let parts = Parts::fetch(path, &ranges)?;
        let mut batches = guarded(|| {
            ParquetRecordBatchReaderBuilder::new_with_metadata(parts, self.0.clone())
                .with_projection(ProjectionMask::leaves(self.0.parquet_schema(), leaves))
                .with_row_groups(vec![group])
                .with_batch_size(ROWS_PER_BATCH)
                .build()
        })?;
        while let Some(batch) = guarded(|| Ok(batches.next().transpose()?))? {
            each(&batch)?;
        }
        Ok(())
    }

    /// Reads the chosen columns of the whole file, audio included.
    pub fn scan(&self, path: &Arc<Path>, choice: &Choice, context: &Context, visit: Visit<'_>) -> Result<()> {
        let groups: Vec<(usize, u64)> = self.group_lens().enumerate().collect();
        let scan = |&(group, len): &(usize, u64)| self.scan_group(path, group, len, choice, context);
        // These are not the pool's threads, which could take up another file while this one's index is locked.
        for groups in groups.chunks(if is_remote(path) { REMOTE_GROUPS_AT_ONCE } else { 1 }) {
            let scanned: Vec<_> = std::thread::scope(|scope| {
                let others = groups[1..].iter().map(|group| scope.spawn(|| context.enter(|| scan(group))));
                let others: Vec<_> = others.collect();
                let others =
                    others.into_iter().map(|other| other.join().unwrap_or_else(|panic| resume_unwind(panic)));
                [scan(&groups[0])].into_iter().chain(others).collect()
            });
            for group in scanned {
                group?.into_iter().try_for_each(|(batch, clips)| visit(&batch, clips))?;
            }
        }
        Ok(())
    }

    /// The batches of a row group of `len` rows, each with its recordings.
    fn scan_group(
        &self,
        path: &Arc<Path>,
        group: usize,
        len: u64,
        choice: &Choice,
        context: &Context,
    ) -> Result<Vec<(RecordBatch, Clips)>> {
        let find = |name: &String| self.find_clips(path, group, name, context).map(Vec::into_iter);
        let mut clips = choice.recordings.iter().map(find).collect::<Result<Vec<_>>>()?;
        if clips.iter().any(|clips| clips.len() as u64 != len) {
            return Err(uneven());
        }
        let (mut batches, mut rows) = (Vec::new(), 0);
        self.read_group(path, group, choice, &mut |batch| {
            rows += batch.num_rows() as u64;
            let own = clips.iter_mut().map(|clips| clips.take(batch.num_rows()).collect());
            batches.push((batch.clone(), own.collect()));
            context.check()
        })?;
        if rows == len { Ok(batches) } else { Err(uneven()) }
    }

    fn find_clips(
        &self,
        path: &Arc<Path>,
        group: usize,
        name: &str,
        context: &Context,
    ) -> Result<Vec<Option<Scanned>>> {
        let columns = self.0.metadata().row_group(group).columns();
        let payloads = self.leaves(name).filter(|leaf| leaf.1).filter_map(|leaf| columns.get(leaf.0));
        // A file's bytes come before its samples.
        let column =
            payloads.min_by_key(|column| column.column_type() != Type::BYTE_ARRAY).ok_or_else(uneven)?;
        let (bytes_per_sample, mut clips) =
            ((column.column_type() != Type::BYTE_ARRAY).then_some(4), Vec::new());
        scan_column(path, column, |found| {
            clips.push(found.map(|(cell, value)| found_clip(cell, value, bytes_per_sample)));
            context.check()
        })?;
        Ok(clips)
    }
}

/// Audio would then come under another row's name.
fn uneven() -> Error {
    damaged("the columns of a row group differ in length")
}

/// Some ranges of a file, each with its offset.
struct Parts(Vec<(u64, Bytes)>);

impl Parts {
    /// `ranges` are offsets and lengths. Neighbours in a store are one request.
    fn fetch(path: &Path, ranges: &[(u64, u64)]) -> Result<Self> {
        let location =
            |&(offset, len): &(u64, u64)| Location::Range { path: path.into(), offset, len, checksum: None };
        let read = |(&(offset, len), fetched): (&(u64, u64), Result<Location>)| match fetched? {
            Location::Memory { bytes, .. } => Ok((offset, bytes)),
            opened @ Location::Opened(_) => {
                Ok((offset, opened.open()?.get(0, len as usize)?.into_owned().into()))
            }
            _ => Ok((offset, Sequence::new(path, offset..offset.saturating_add(len))?.take(len as usize)?)),
        };
        ranges
            .iter()
            .zip(Fetcher::new(ranges.iter().map(location)))
            .map(read)
            .collect::<Result<_>>()
            .map(Self)
    }

    /// The bytes from `start` to the end of their part, of which there must be `len`.
    fn rest(&self, start: u64, len: usize) -> Result<Bytes, ParquetError> {
        let rest = |(offset, bytes): &(u64, Bytes)| {
            let skipped = usize::try_from(start.checked_sub(*offset)?).ok()?;
            (bytes.len().checked_sub(skipped)? >= len).then(|| bytes.slice(skipped..))
        };
        self.0.iter().find_map(rest).ok_or_else(|| ParquetError::EOF("a page lies outside its column".into()))
    }
}

impl Length for Parts {
    fn len(&self) -> u64 {
        self.0.iter().map(|(offset, bytes)| offset + bytes.len() as u64).max().unwrap_or(0)
    }
}

impl ChunkReader for Parts {
    type T = Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        self.rest(start, 1).or_else(|_| self.rest(start, 0)).map(Buf::reader)
    }

    fn get_bytes(&self, start: u64, len: usize) -> Result<Bytes, ParquetError> {
        Ok(self.rest(start, len)?.slice(..len))
    }
}
