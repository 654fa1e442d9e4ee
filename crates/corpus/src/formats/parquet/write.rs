//! Parquet: a typed column for each field. Embedded audio stays embedded, as `{bytes, path}`.

use std::io::Write;
use std::ops::Range;

use arrow_array::RecordBatch;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use voxmill_base::{Error, Result};

use crate::formats::delimited::write::table_columns;
use crate::formats::writer::Writer;

pub fn write(mut writer: Writer<'_>, out: &mut (dyn Write + Send)) -> Result<()> {
    let columns = table_columns(&mut writer)?;
    let Writer { manifest, context, folder, .. } = &writer;
    let shapes: Vec<_> = columns.iter().map(|column| manifest.shape(&column.field)).collect();
    let batch = |rows: Range<usize>| {
        let arrays = columns.iter().zip(&shapes).map(|(column, shape)| {
            Ok((
                &column.name,
                manifest.arrow_column(&column.field, shape, rows.clone(), folder.as_deref())?,
                true,
            ))
        });
        RecordBatch::try_from_iter_with_nullable(arrays.collect::<Result<Vec<_>>>()?)
            .map_err(Error::malformed)
    };
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    // Without Arrow's own schema, readers give plain strings and lists, not the large ones.
    let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
    let mut file =
        ArrowWriter::try_new_with_options(out, batch(0..0)?.schema(), options).map_err(to_error)?;
    context.begin("writing", Some(manifest.len() as u64));
    // Readers hold a row group at a time.
    let group_len = if manifest.table.embeds_audio() { 100 } else { 1 << 16 };
    for first in (0..manifest.len()).step_by(group_len) {
        let group = batch(first..manifest.len().min(first + group_len))?;
        file.write(&group).and_then(|()| file.flush()).map_err(to_error)?;
        context.advance(group.num_rows() as u64)?;
    }
    file.close().map(drop).map_err(to_error)
}

fn to_error(error: ParquetError) -> Error {
    match error {
        ParquetError::External(cause) => {
            cause.downcast::<std::io::Error>().map_or_else(Error::unsupported, |cause| (*cause).into())
        }
        other => Error::unsupported(other),
    }
}
