//! Arrow's record batches, from memory or from a file, as rows.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{Field, Schema};
use voxmill_base::{Error, Result};

use super::audio_columns::{Choice, ClipCells};
use super::embedded::{self, BINARY_LEFT_OUT};
use super::hub_features::{self, ClassNames, Features};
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
    /// The file whose index the batches are from, if they are.
    file: Option<&'a Arc<Path>>,
}

struct Column<'a> {
    field: &'a Field,
    name: &'a str,
    role: Option<Role>,
    holds: Holds,
}

enum Holds {
    Values,
    /// The numbers of these classes.
    Labels(Arc<[String]>),
    /// Bytes that are audio only where they have a header, unless `datasets` has `declared` them so.
    Recordings {
        declared: bool,
    },
}

/// The cells of one column in a batch.
pub enum ColumnCells<'a> {
    Values(Cells<'a>),
    Recordings(ClipCells<'a>),
}

/// A cell of the row that is being read.
enum Slot<'a> {
    Text(&'a str),
    /// In [`Scratch::json`], as is `Name`.
    Json(Range<usize>),
    Name(Range<usize>),
}

/// What one thread uses again for each row.
#[derive(Default)]
pub struct Scratch<'a> {
    slots: Vec<(&'a Column<'a>, Slot<'a>)>,
    json: String,
}

impl<'a> Columns<'a> {
    /// `class_names` come before those in the `schema`.
    pub fn new(
        schema: &'a Schema,
        choice: &Choice,
        mut maker: RowMaker<'a>,
        class_names: &ClassNames,
    ) -> Result<Self> {
        let is_read =
            |field: &&Field| choice.values.contains(field.name()) || choice.recordings.contains(field.name());
        let fields: Vec<&Field> = schema.fields().iter().map(|field| &**field).filter(is_read).collect();
        let names: Vec<&str> = fields.iter().map(|field| field.name().as_str()).collect();
        let is_own = names.contains(&WHOLE_FILE)
            && ["audio", "features", TRACKS].iter().any(|own| names.contains(own));
        if is_own && std::ptr::eq(maker.dialect, &USUAL) {
            maker.dialect = &VOXMILL;
        }
        let mut options = maker.options.clone();
        options.columns.extend(choice.main.clone().map(|main| ("audio".to_owned(), main)));
        maker.dialect.require(&names, &options)?;
        let (features, mut columns) = (Features::of(schema), Vec::new());
        for (field, role) in fields.into_iter().zip(maker.dialect.roles_to_read(&names, &options)?) {
            let name = field.name();
            if !choice.recordings.contains(name) {
                let classes = class_names.get(name).cloned().or_else(|| features.class_names(name));
                columns.push(Column {
                    field,
                    name,
                    role,
                    holds: classes.map_or(Holds::Values, Holds::Labels),
                });
                continue;
            }
            let is_main = choice.main.as_ref() == Some(name);
            let holds = || Holds::Recordings { declared: is_main || features.type_of(name).is_some() };
            columns.extend(is_main.then(|| Column { field, name, role, holds: holds() }));
            // A loader may ask for the rows' own audio by the name of its column.
            let is_needed = options.needed.fields.as_ref().is_some_and(|needed| needed.contains(name));
            if !is_main || is_needed && name != "audio" {
                columns.push(Column { field, name, role: None, holds: holds() });
            }
        }
        Ok(Self { maker, columns, file: None })
    }

    /// For batches from the index of `file`.
    pub fn in_place(self, file: &'a Arc<Path>) -> Self {
        Self { file: Some(file), ..self }
    }

    /// The cells of each column in `batch`.
    pub fn cells<'b>(&self, batch: &'b RecordBatch) -> Result<Vec<ColumnCells<'b>>> {
        let cells = |column: &Column<'_>| {
            match (&column.holds, batch.column_by_name(column.name)) {
                (Holds::Recordings { .. }, _) => {
                    ClipCells::new(batch, column.name).map(ColumnCells::Recordings)
                }
                (_, Some(array)) => Cells::of_field(column.field, array).map(ColumnCells::Values),
                (_, None) => Err(Error::unsupported("a column has no values")),
            }
            .map_err(|error| error.with_remedy(format!("cast or drop the column {:?}", column.name)))
        };
        self.columns.iter().map(cells).collect()
    }

    /// The row `at` of a batch's `cells`. `name` names embedded audio that has no path.
    pub fn row<'b, 'row>(
        &'b self,
        cells: &[ColumnCells<'b>],
        at: usize,
        name: impl Fn() -> String,
        scratch: &'row mut Scratch<'b>,
        builder: &mut Builder<'_>,
    ) -> Result<Row<'row>> {
        let (Scratch { slots, json }, mut clip, mut others) = (scratch, None, Vec::new());
        slots.clear();
        json.clear();
        for (column, cells) in self.columns.iter().zip(cells) {
            let start = json.len();
            match cells {
                ColumnCells::Values(cells) => match cells.text(at) {
                    Some(text) => slots.push((column, Slot::Text(text))),
                    None => match cells.write_json(at, json)? {
                        Found::Value => slots.push((column, Slot::Json(start..json.len()))),
                        Found::Null => {}
                        Found::Binary => builder.tally.count(BINARY_LEFT_OUT, column.name),
                    },
                },
                ColumnCells::Recordings(cells) => {
                    let (recording, path) = (cells.recording(at, self.file)?, cells.path(at));
                    let is_declared = matches!(column.holds, Holds::Recordings { declared: true });
                    match recording {
                        _ if column.role.is_some() => clip = recording,
                        Some(recording) if is_declared || embedded::header(&recording).is_some() => {
                            others.push((column.name, recording));
                            if path.is_none() {
                                *json += &name();
                                slots.push((column, Slot::Name(start..json.len())));
                            }
                        }
                        Some(_) => {
                            builder.tally.count(BINARY_LEFT_OUT, column.name);
                            continue;
                        }
                        None => {}
                    }
                    slots.extend(path.map(|path| (column, Slot::Text(path))));
                }
            }
        }
        let (json, mut outcome): (&'row str, _) = (json, Ok(()));
        let fields = slots.iter().filter_map(|(column, slot)| {
            let value = match (slot, &column.holds) {
                (Slot::Text(text), _) => Ok(Value::Text((*text).into())),
                (Slot::Name(range), _) => Ok(Value::Text(json[range.clone()].into())),
                (Slot::Json(range), Holds::Labels(names)) => hub_features::named(&json[range.clone()], names),
                (Slot::Json(range), _) => json_value(&json[range.clone()], column.role),
            };
            let value = value.map_err(|error| outcome = Err(error)).ok()?;
            (!value.is_null() || !matches!(column.holds, Holds::Labels(_)))
                .then(|| (column.role, column.name.into(), value))
        });
        let mut row = match clip {
            Some(clip) => embedded::row(self.maker, fields.collect(), clip, name, &mut builder.tally),
            None => self.maker.row(fields),
        };
        if let Ok(row) = &mut row {
            others.into_iter().for_each(|(name, recording)| row.embed(name, recording));
        }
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
