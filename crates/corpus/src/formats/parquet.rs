//! Parquet tables, with audio as paths or, in Hugging Face's way, as `{bytes, path}`.

pub mod write;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::ConvertedType;
use voxmill_base::{Error, Result, ResultExt, panics};
use voxmill_dataset::cache::map_file;

use super::arrow::{Columns, Scratch};
use crate::Row;
use crate::builder::Builder;
use crate::fields::RowMaker;

const ROWS_PER_BATCH: usize = 2048;
/// A batch's audio is in memory at once, and must stay under 2 GiB.
const CLIPS_PER_BATCH: usize = 4;

/// Runs a call into the Parquet library, which panics on some damage.
fn guarded<T>(call: impl FnOnce() -> parquet::errors::Result<T>) -> Result<T> {
    let outcome =
        panics::contain(call).ok_or_else(|| "damaged, or with a type that is not supported".to_owned());
    let outcome = outcome.and_then(|outcome| outcome.map_err(|error| error.to_string()));
    outcome.map_err(|cause| {
        Error::malformed(format!("unreadable Parquet: {cause}")).with_remedy("copy or write it again")
    })
}

/// `split` is for rows that name none. `adjust` first sees each row whose audio is a path.
pub fn read(
    path: &Path,
    maker: RowMaker<'_>,
    split: Option<&str>,
    builder: &mut Builder<'_>,
    adjust: impl Fn(&mut Row<'_>) + Sync,
) -> Result<()> {
    // A reader's clones of a file share one position, so threads need a mapping.
    let bytes = File::open(path).and_then(|file| map_file(&file)).in_file(path)?;
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let about = guarded(|| ArrowReaderMetadata::load(&bytes, options)).in_file(path)?;
    let holds_json = |index: usize| {
        let field = about.parquet_schema().root_schema().get_fields().get(index);
        field.is_some_and(|field| field.get_basic_info().converted_type() == ConvertedType::JSON)
    };
    let columns = Columns::new(about.schema(), maker, holds_json).in_file(path)?;
    let batch_len = if columns.may_embed(about.schema()) { CLIPS_PER_BATCH } else { ROWS_PER_BATCH };
    let stem = path.file_stem().unwrap_or_default().to_string_lossy().replace('.', "-");
    let mut rows_before = 0u64;
    let groups = about.metadata().row_groups().iter().enumerate().map(|(group, about)| {
        let before = rows_before;
        rows_before = rows_before.saturating_add(about.num_rows() as u64);
        Ok((group, before))
    });
    let outcome = builder.extend(groups, |(group, mut number), builder| {
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(bytes.clone(), about.clone());
        let mut batches = guarded(|| reader.with_row_groups(vec![group]).with_batch_size(batch_len).build())?;
        let mut spill = Spill::default();
        while let Some(batch) = guarded(|| Ok(batches.next().transpose()?))? {
            builder.context.check()?;
            let (cells, first) = (columns.cells(&batch)?, builder.table.len);
            let mut scratch = Scratch::default();
            for at in 0..batch.num_rows() {
                number = number.saturating_add(1);
                let mut row = columns.row(&cells, at, || format!("{stem}-{number}"), &mut scratch, builder);
                if let Ok(row) = &mut row {
                    row.split = row.split.take().or(split.map(Into::into));
                    if row.embedded.is_none() {
                        adjust(row);
                    }
                }
                builder.push(path, number, row)?;
            }
            for (row, clip) in builder.table.embedded.iter_mut().enumerate().skip(first) {
                spill.add(row, &std::mem::take(clip))?;
            }
        }
        spill.finish(builder)
    });
    outcome.in_file(path)
}

/// Embedded audio waits in a nameless temporary file, since a corpus may not fit in memory.
#[derive(Default)]
struct Spill {
    file: Option<BufWriter<File>>,
    /// Each recording's row and length.
    recordings: Vec<(usize, usize)>,
}

fn spill_error(error: std::io::Error) -> Error {
    Error::from(error)
        .with_remedy("set TMPDIR to a folder with room for the audio")
        .in_file(std::env::temp_dir())
}

impl Spill {
    fn add(&mut self, row: usize, audio: &[u8]) -> Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(BufWriter::new(tempfile::tempfile().map_err(spill_error)?)),
        };
        self.recordings.push((row, audio.len()));
        file.write_all(audio).map_err(spill_error)
    }

    fn finish(self, builder: &mut Builder<'_>) -> Result<()> {
        let Some(mut file) = self.file else { return Ok(()) };
        let mut all = file.flush().and_then(|()| map_file(file.get_ref())).map_err(spill_error)?;
        self.recordings.into_iter().for_each(|(row, len)| builder.table.embedded[row] = all.split_to(len));
        Ok(())
    }
}
