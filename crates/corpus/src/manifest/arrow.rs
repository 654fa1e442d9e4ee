//! A manifest as an Arrow table, for polars, pandas, DuckDB and Parquet.
//!
//! [`shape`] turns values into arrays and [`cells`] turns arrays into values. Each undoes the other.

pub(crate) mod cells;
mod shape;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{
    ArrayRef, BooleanArray, LargeBinaryArray, LargeStringArray, RecordBatch, RecordBatchIterator,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use voxmill_base::{Error, Result};

pub(crate) use self::shape::Shape;
use crate::table::Cells;
use crate::{Embedded, Extent, Manifest, Value};

/// The only member of a struct that stands for the JSON in it. Values that have no Arrow type in
/// common travel so, since polars and pandas drop a column's metadata but keep its type.
pub const JSON_MEMBER: &str = "voxmill_json";
/// The column that says whether a row is all of its file. It also marks a table as voxmill's own.
pub(crate) const WHOLE_FILE: &str = "whole_file";

impl Manifest {
    /// A column for each field, with absolute paths, and `whole_file`. Embedded audio is
    /// `{bytes, path}`. [`Manifest::from_arrow`] gives the same rows back.
    pub fn to_arrow(&self) -> Result<RecordBatch> {
        let fields = ["id"].into_iter().chain(self.field_names().filter(|name| *name != "id"));
        let column = |field| {
            let name = if field == WHOLE_FILE { "original_whole_file" } else { field };
            Ok((name, self.arrow_column(field, &self.shape(field), 0..self.len(), None)?, true))
        };
        let mut columns = fields.map(column).collect::<Result<Vec<_>>>()?;
        if !self.has_field("audio") && !self.has_field("features") && !self.has_field(crate::TRACKS) {
            columns.push(column("audio")?);
        }
        let is_whole = (0..self.len()).map(|row| Some(self.table.extent(self.at(row)) == Extent::Whole));
        columns.push((WHOLE_FILE, Arc::new(is_whole.collect::<BooleanArray>()), true));
        RecordBatch::try_from_iter_with_nullable(columns).map_err(Error::malformed)
    }

    /// [`Manifest::to_arrow`], for Arrow's C stream interface.
    pub fn to_arrow_stream(&self) -> Result<FFI_ArrowArrayStream> {
        let batch = self.to_arrow()?;
        let schema = batch.schema();
        Ok(FFI_ArrowArrayStream::new(Box::new(RecordBatchIterator::new([Ok(batch)], schema))))
    }

    /// The type that holds the field's value in every row.
    pub(crate) fn shape(&self, field: &str) -> Shape {
        match (field, self.table.custom.get(field)) {
            (_, Some(custom)) => Shape::of((0..self.len()).filter_map(|row| custom.value(self.at(row)))),
            ("duration" | "offset", _) => Shape::Float,
            _ if field == "split" || self.table.cells(field).is_some() => Shape::Text,
            _ => Shape::Integer { fits_float: false },
        }
    }

    /// The field's values in `rows`, with relative paths starting at `folder`, or made absolute.
    pub(crate) fn arrow_column(
        &self,
        field: &str,
        shape: &Shape,
        rows: Range<usize>,
        folder: Option<&Path>,
    ) -> Result<ArrayRef> {
        let has_paths = matches!(field, "audio" | "features") || self.names_files(field);
        let recordings = self.table.recordings(field);
        let is_all = self.rows.is_none() && rows.len() == self.len() && !self.is_empty();
        if let Some(cells) = self.table.cells(field).filter(|_| is_all && !has_paths && recordings.is_none())
            && cells.kinds.len() == self.len()
            && !cells.has_json()
        {
            return Ok(Arc::new(share(cells)?));
        }
        let value = |row| match field {
            "audio" => Ok(self.rebased_audio(row, folder)?.map(Value::Text)),
            "features" => Ok(self.rebased_row(row, folder)?.features.map(Value::Text)),
            _ if has_paths => Ok(self.rebased_field(row, field, folder)?.or_else(|| self.field(row, field))),
            _ => Ok(self.field(row, field)),
        };
        let values = rows.clone().map(|row| value(row).map_err(|error| self.locate(row, error)));
        let array = shape.array(&values.collect::<Result<Vec<_>>>()?)?;
        let Some(recordings) = recordings else { return Ok(array) };
        let read = |row| {
            recordings
                .get(self.at(row))
                .map(Embedded::read)
                .transpose()
                .map_err(|error| self.locate(row, error))
        };
        let clips: LargeBinaryArray = rows.map(read).collect::<Result<_>>()?;
        let members = vec![("bytes", Arc::new(clips) as ArrayRef), ("path", array)];
        shape::struct_of(members, None)
    }
}

/// The column as an array, without a copy.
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
