//! Arrow's record batches, from memory or from Parquet.

use std::ops::Range;

use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::Schema;
use voxmill_base::{Error, Result};

use super::embedded::{self, BINARY_LEFT_OUT};
use crate::builder::Builder;
use crate::fields::{Role, RowMaker, USUAL, VOXMILL};
use crate::manifest::arrow::WHOLE_FILE;
use crate::manifest::arrow::cells::{Cells, Found};
use crate::{Row, TRACKS, Value, json};

/// All the batches of a stream. There is at least one, so that an empty table keeps its columns.
pub fn batches_of(stream: FFI_ArrowArrayStream) -> Result<Vec<RecordBatch>> {
    let unreadable = |error| Error::unsupported(format!("unreadable Arrow: {error}"));
    let reader = RecordBatchStreamReader::try_new(stream).map_err(unreadable)?;
    let empty = RecordBatch::new_empty(reader.schema());
    let batches = reader.collect::<Result<Vec<_>, _>>().map_err(unreadable)?;
    Ok(if batches.is_empty() { vec![empty] } else { batches })
}

/// What the columns of a table mean.
pub struct Columns<'a> {
    maker: RowMaker<'a>,
    columns: Vec<Column<'a>>,
}

struct Column<'a> {
    /// Its place in the schema.
    index: usize,
    name: &'a str,
    role: Option<Role>,
    holds_json: bool,
}

/// A cell of the row that is being read.
enum Slot<'a> {
    Text(&'a str),
    /// In [`Scratch::json`].
    Json(Range<usize>),
}

/// What one thread uses again for each row.
#[derive(Default)]
pub struct Scratch<'a> {
    slots: Vec<(&'a Column<'a>, Slot<'a>)>,
    json: String,
}

impl<'a> Columns<'a> {
    /// `holds_json` says whether the strings of the column at an index are JSON.
    pub fn new(
        schema: &'a Schema,
        mut maker: RowMaker<'a>,
        holds_json: impl Fn(usize) -> bool,
    ) -> Result<Self> {
        // pandas adds these for an index without a name.
        let own = schema
            .fields()
            .iter()
            .enumerate()
            .filter(|(_, field)| !field.name().starts_with("__index_level_"));
        let (indices, names): (Vec<usize>, Vec<&str>) =
            own.map(|(index, field)| (index, &**field.name())).unzip();
        if let Some(name) = super::repeated(&names.iter().map(|name| (*name).to_owned()).collect::<Vec<_>>())
        {
            return Err(
                Error::malformed(format!("two columns are called {name:?}")).with_remedy("rename one")
            );
        }
        let is_own = names.contains(&WHOLE_FILE)
            && ["audio", "features", TRACKS].iter().any(|own| names.contains(own));
        if is_own && std::ptr::eq(maker.dialect, &USUAL) {
            maker.dialect = &VOXMILL;
        }
        maker.dialect.require(&names, maker.options)?;
        let roles = maker.dialect.roles_to_read(&names, maker.options)?;
        let columns = indices.into_iter().zip(names).zip(roles);
        let columns =
            columns.map(|((index, name), role)| Column { index, name, role, holds_json: holds_json(index) });
        Ok(Self { maker, columns: columns.collect() })
    }

    /// Whether the audio's column holds more than paths.
    #[cfg(feature = "parquet")]
    pub fn may_embed(&self, schema: &Schema) -> bool {
        let audio = self.columns.iter().find(|column| column.role == Some(Role::Audio));
        audio.is_some_and(|audio| *schema.field(audio.index).data_type() != arrow_schema::DataType::Utf8)
    }

    /// The cells of each column in `batch`.
    pub fn cells<'b>(&self, batch: &'b RecordBatch) -> Result<Vec<Cells<'b>>> {
        let cells = |column: &Column<'_>| {
            Cells::of_field(
                batch.schema_ref().field(column.index),
                batch.column(column.index),
                column.holds_json,
            )
            .map_err(|error| error.with_remedy(format!("cast or drop the column {:?}", column.name)))
        };
        self.columns.iter().map(cells).collect()
    }

    /// The row `at` of a batch's `cells`. `name` names embedded audio that has no path.
    pub fn row<'b, 'row>(
        &'b self,
        cells: &[Cells<'b>],
        at: usize,
        name: impl FnOnce() -> String,
        scratch: &'row mut Scratch<'b>,
        builder: &mut Builder<'_>,
    ) -> Result<Row<'row>> {
        let (Scratch { slots, json }, mut clip) = (scratch, None);
        slots.clear();
        json.clear();
        for (column, cells) in self.columns.iter().zip(cells) {
            let start = json.len();
            if let Some(text) = cells.text(at) {
                slots.push((column, Slot::Text(text)));
            } else if column.role == Some(Role::Audio) && cells.holds_clips() {
                let (bytes, path) = cells.clip(at);
                clip = bytes;
                slots.extend(path.map(|path| (column, Slot::Text(path))));
            } else {
                match cells.write_json(at, json)? {
                    Found::Value => slots.push((column, Slot::Json(start..json.len()))),
                    Found::Null => {}
                    Found::Binary => builder.tally.count(BINARY_LEFT_OUT, column.name),
                }
            }
        }
        let (json, mut outcome): (&'row str, _) = (json, Ok(()));
        let fields = slots.iter().filter_map(|(column, slot)| {
            let value = match slot {
                Slot::Text(text) => Value::Text((*text).into()),
                Slot::Json(range) => json_value(&json[range.clone()], column.role)
                    .map_err(|error| outcome = Err(error))
                    .ok()?,
            };
            Some((column.role, column.name.into(), value))
        });
        let row = match clip {
            Some(clip) => embedded::row(self.maker, fields.collect(), clip, name, &mut builder.tally),
            None => self.maker.row(fields),
        };
        outcome.and(row)
    }
}

/// The value that `json` spells in a field of this role. One missing value makes pandas turn a
/// column of integers into floats, which must not rename speaker 7 to `7.0`.
#[inline]
pub fn json_value(json: &str, role: Option<Role>) -> Result<Value<'_>> {
    let is_name = matches!(role, Some(Role::Id | Role::Speaker));
    json::value(json.strip_suffix(".0").filter(|_| is_name).unwrap_or(json))
}
