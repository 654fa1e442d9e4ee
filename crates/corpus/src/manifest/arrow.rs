//! A manifest as an Arrow table, for polars, pandas and DuckDB.

use std::sync::Arc;

use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, LargeStringArray, RecordBatch, RecordBatchIterator,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use voxmill_base::{Error, Result};

use crate::table::{Cells, Type};
use crate::{Manifest, Value};

impl Manifest {
    pub(crate) fn field_type(&self, name: &str) -> Type {
        self.table.field_type(name, (0..self.len()).map(|row| self.at(row)))
    }

    /// A column for each field, with absolute paths. Nested values are JSON text. Other strings are
    /// not copied, unless rows have been selected.
    pub fn to_arrow(&self) -> Result<RecordBatch> {
        let names = ["id"].into_iter().chain(self.field_names().filter(|name| *name != "id"));
        let columns =
            names.map(|name| Ok((name, self.arrow_column(name)?, true))).collect::<Result<Vec<_>>>()?;
        RecordBatch::try_from_iter_with_nullable(columns).map_err(Error::malformed)
    }

    /// [`Manifest::to_arrow`], for Arrow's C stream interface.
    pub fn to_arrow_stream(&self) -> Result<FFI_ArrowArrayStream> {
        let batch = self.to_arrow()?;
        let schema = batch.schema();
        Ok(FFI_ArrowArrayStream::new(Box::new(RecordBatchIterator::new([Ok(batch)], schema))))
    }

    fn arrow_column(&self, name: &str) -> Result<ArrayRef> {
        let rows = 0..self.len();
        let values = rows.clone().map(|row| self.field(row, name).filter(|value| !value.is_null()));
        let texts = values.map(|value| value.map(Value::into_text));
        Ok(match (name, self.field_type(name)) {
            ("duration", _) => Arc::new(rows.map(|row| self.seconds(row)).collect::<Float64Array>()),
            ("audio", _) => {
                Arc::new(rows.map(|row| self.rebased_audio(row, None)).collect::<Result<LargeStringArray>>()?)
            }
            ("features", _) => {
                Arc::new(rows.map(|row| self.features(row)).collect::<Result<LargeStringArray>>()?)
            }
            (_, Type::Integer) => Arc::new(texts.map(|text| text?.parse().ok()).collect::<Int64Array>()),
            (_, Type::Float) => Arc::new(texts.map(|text| text?.parse().ok()).collect::<Float64Array>()),
            (_, Type::Boolean) => {
                Arc::new(texts.map(|text| text?.parse::<bool>().ok()).collect::<BooleanArray>())
            }
            _ => match self.table.cells(name).filter(|cells| self.can_share(cells)) {
                Some(cells) => Arc::new(share(cells)?),
                None => Arc::new(texts.collect::<LargeStringArray>()),
            },
        })
    }

    fn can_share(&self, cells: &Cells) -> bool {
        self.rows.is_none() && !self.is_empty() && cells.kinds.len() == self.len() && !cells.has_json()
    }
}

fn share(cells: &Cells) -> Result<LargeStringArray> {
    if cells.offsets.first() != Some(&0) || !cells.offsets.is_sorted() {
        return Err(
            Error::malformed("the index is damaged").with_remedy("remove the dataset's .voxmill folder")
        );
    }
    let nulls =
        cells.kinds.contains(&0).then(|| cells.kinds.iter().map(|kind| *kind != 0).collect::<NullBuffer>());
    let offsets = OffsetBuffer::new(cells.offsets.shared());
    LargeStringArray::try_new(offsets, cells.bytes.shared().into_inner(), nulls).map_err(Error::malformed)
}
