//! Parquet: a typed column for each field. Embedded audio stays embedded, as `{bytes, path}`.

use std::io::Write;
use std::sync::Arc;

use parquet::basic::{Compression, ConvertedType, Repetition, Type as Physical};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::types::Type as Schema;
use voxmill_base::{Error, Result};

use crate::formats::delimited::write::table_columns;
use crate::formats::writer::{Column, Writer};
use crate::table::Type;
use crate::{Row, Value};

type Written<T = ()> = std::result::Result<T, ParquetError>;
type Out<'a> = &'a mut (dyn Write + Send);

pub fn write(mut writer: Writer<'_>, out: Out<'_>) -> Result<()> {
    let columns = table_columns(&mut writer)?;
    let Writer { manifest, context, folder, .. } = &writer;
    let typed: Vec<(Column, Type)> = columns
        .into_iter()
        .map(|column| (manifest.field_type(&column.field), column))
        .map(|(kind, column)| (column, kind))
        .collect();
    let embedded = !manifest.table.embedded.is_empty();
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let file = schema(&typed, embedded)
        .and_then(|schema| SerializedFileWriter::new(out, schema, Arc::new(properties)));
    let mut file = file.map_err(to_error)?;
    context.begin("writing", Some(manifest.len() as u64));
    // Readers hold a row group at a time.
    let group_len = if embedded { 100 } else { 1 << 16 };
    for first in (0..manifest.len()).step_by(group_len) {
        let row =
            |row| manifest.rebased_row(row, folder.as_deref()).map_err(|error| manifest.locate(row, error));
        let rows = (first..manifest.len().min(first + group_len)).map(row).collect::<Result<Vec<_>>>()?;
        file.next_row_group()
            .and_then(|group| write_group(group, &rows, &typed, embedded))
            .map_err(to_error)?;
        context.advance(rows.len() as u64)?;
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

fn schema(columns: &[(Column, Type)], embedded: bool) -> Written<Arc<Schema>> {
    let leaf = |name, physical, converted| {
        let builder = Schema::primitive_type_builder(name, physical).with_repetition(Repetition::OPTIONAL);
        builder.with_converted_type(converted).build().map(Arc::new)
    };
    let fields = columns.iter().map(|(column, kind)| match kind {
        _ if embedded && column.field == "audio" => {
            let parts = vec![
                leaf("bytes", Physical::BYTE_ARRAY, ConvertedType::NONE)?,
                leaf("path", Physical::BYTE_ARRAY, ConvertedType::UTF8)?,
            ];
            Schema::group_type_builder("audio")
                .with_repetition(Repetition::REQUIRED)
                .with_fields(parts)
                .build()
                .map(Arc::new)
        }
        Type::Integer => leaf(&column.name, Physical::INT64, ConvertedType::NONE),
        Type::Float => leaf(&column.name, Physical::DOUBLE, ConvertedType::NONE),
        Type::Boolean => leaf(&column.name, Physical::BOOLEAN, ConvertedType::NONE),
        Type::Text => leaf(&column.name, Physical::BYTE_ARRAY, ConvertedType::UTF8),
        Type::Json => leaf(&column.name, Physical::BYTE_ARRAY, ConvertedType::JSON),
    });
    Schema::group_type_builder("schema").with_fields(fields.collect::<Written<_>>()?).build().map(Arc::new)
}

fn write_group(
    mut group: SerializedRowGroupWriter<'_, Out<'_>>,
    rows: &[Row<'_>],
    columns: &[(Column, Type)],
    embedded: bool,
) -> Written {
    for (column, kind) in columns {
        if embedded && column.field == "audio" {
            write_column::<ByteArrayType>(
                &mut group,
                rows.iter().map(|row| row.embedded.clone().map(ByteArray::from)),
            )?;
        }
        let values = rows.iter().map(|row| row.get(&column.field).filter(|value| !value.is_null()));
        let bytes = |value: Value<'_>| match value {
            Value::Text(text) if *kind == Type::Json => {
                ByteArray::from(&*serde_json::json!(text).to_string())
            }
            value => value.as_str().into(),
        };
        match kind {
            Type::Integer => {
                write_column::<Int64Type>(&mut group, values.map(|value| value?.as_str().parse().ok()))
            }
            Type::Float => {
                write_column::<DoubleType>(&mut group, values.map(|value| value?.as_str().parse().ok()))
            }
            Type::Boolean => {
                write_column::<BoolType>(&mut group, values.map(|value| value?.as_str().parse().ok()))
            }
            Type::Text | Type::Json => {
                write_column::<ByteArrayType>(&mut group, values.map(|value| value.map(bytes)))
            }
        }?;
    }
    group.close().map(drop)
}

fn write_column<T: DataType>(
    group: &mut SerializedRowGroupWriter<'_, Out<'_>>,
    values: impl Iterator<Item = Option<T::T>>,
) -> Written {
    let mut levels = Vec::new();
    let present: Vec<T::T> =
        values.inspect(|value| levels.push(i16::from(value.is_some()))).flatten().collect();
    let mut column = group.next_column()?.expect("the schema has a leaf for each column");
    column.typed::<T>().write_batch(&present, Some(&levels), None)?;
    column.close()
}
