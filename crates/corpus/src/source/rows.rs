//! Rows that are in memory: records, or Arrow's batches.

use std::path::Path;
use std::sync::Arc;

use arrow_array::RecordBatch;
use voxmill_base::{Context, Error, Result, ResultExt};

use crate::builder::Builder;
use crate::fields::{JSON_LINES, NEMO, Role, RowMaker, USUAL, bounds};
use crate::formats::arrow::{Columns, Scratch, json_value};
use crate::formats::audio_columns::Choice;
use crate::formats::embedded::{self, BINARY_LEFT_OUT};
use crate::formats::hub_features::ClassNames;
use crate::manifest::Origin;
use crate::paths::Roots;
use crate::{Cell, Embedded, Manifest, ReadOptions, Record, Row, SourceKind, StoredLabels, TRACKS, Value};

/// Stands for the file in messages, where a line is a row's number, from 1.
const NAME: &str = "<rows>";
const ROWS_PER_PART: usize = 2048;
/// As in a file, the keys of this many records say which tool they are from.
const FIRST_RECORDS: usize = 100;

impl Manifest {
    /// The manifest of `records`, whose names mean what they mean in JSON Lines. Relative paths
    /// start at the working directory, unless the options say otherwise.
    pub fn from_records(records: &[Record<'_>], options: &ReadOptions, context: &Context) -> Result<Self> {
        let mut keys: Vec<&str> =
            records.iter().take(FIRST_RECORDS).flatten().map(|field| &*field.0).collect();
        keys.sort_unstable();
        keys.dedup();
        let any = |names: &[&str]| names.iter().any(|name| keys.contains(name));
        let dialect = match () {
            () if any(&["audio"]) => &JSON_LINES,
            () if any(&["audio_filepath", "audio_filename"]) => &NEMO,
            () if any(&["features", TRACKS]) || options.columns.contains_key("audio") => &JSON_LINES,
            () => &USUAL,
        };
        build(SourceKind::Jsonl, options, context, |roots, builder| {
            if !records.is_empty() {
                dialect.require(&keys, options)?;
            }
            let maker = RowMaker { dialect, options, roots };
            builder.extend(records.chunks(ROWS_PER_PART).enumerate().map(Ok), |(part, records), builder| {
                let (mut names, mut roles) = (Vec::new(), Vec::new());
                for (number, record) in (part * ROWS_PER_PART + 1..).zip(records) {
                    let keys = || record.iter().map(|field| &*field.0);
                    if !keys().eq(names.iter().copied()) {
                        names = keys().collect();
                        roles = dialect.roles_to_read(&names, options).at_line(number as u64)?;
                    }
                    let row = row_of(record, &roles, number, maker, builder);
                    builder.push(Path::new(NAME), number as u64, row)?;
                }
                Ok(())
            })
        })
    }

    /// The manifest of `batches`, which share a schema, and whose columns mean what they mean in
    /// Parquet. `picks` lists the rows to take, in order, if not all. Embedded audio is not copied.
    pub fn from_arrow(
        batches: &[RecordBatch],
        picks: Option<&[u64]>,
        options: &ReadOptions,
        context: &Context,
    ) -> Result<Self> {
        build(SourceKind::Parquet, options, context, |roots, builder| {
            let Some(schema) = batches.first().map(RecordBatch::schema_ref) else { return Ok(()) };
            if batches.iter().any(|batch| batch.schema_ref().fields() != schema.fields()) {
                return Err(Error::usage("the batches have different schemas"));
            }
            let maker = RowMaker { dialect: &USUAL, options, roots };
            let choice = Choice::new(schema, maker)?;
            choice.binary.iter().for_each(|name| builder.tally.count(BINARY_LEFT_OUT, name));
            let columns = Columns::new(schema, &choice, maker, &ClassNames::default())?;
            let cells = batches.iter().map(|batch| columns.cells(batch)).collect::<Result<Vec<_>>>()?;
            let mut starts = vec![0];
            batches.iter().for_each(|batch| starts.push(starts[starts.len() - 1] + batch.num_rows()));
            let total = starts[batches.len()];
            let len = picks.map_or(total, <[u64]>::len);
            builder.extend((0..len).step_by(ROWS_PER_PART).map(Ok), |first, builder| {
                let (mut scratch, mut batch) = (Scratch::default(), 0);
                for place in first..len.min(first + ROWS_PER_PART) {
                    let at = picks.map_or(place, |picks| picks[place] as usize);
                    if at >= total {
                        return Err(Error::usage(format!("there is no row {at} among {total}")));
                    } else if !(starts[batch]..starts[batch + 1]).contains(&at) {
                        batch = starts.partition_point(|start| *start <= at) - 1;
                    }
                    let name = || clip_name(at + 1);
                    let mut row = columns.row(&cells[batch], at - starts[batch], name, &mut scratch, builder);
                    row.iter_mut().filter(|row| row.embedded.is_none()).for_each(|row| roots.complete(row));
                    builder.push(Path::new(NAME), place as u64 + 1, row)?;
                }
                Ok(())
            })
        })
    }
}

fn clip_name(number: usize) -> String {
    format!("row-{number}")
}

fn row_of<'a>(
    record: &'a Record<'_>,
    roles: &[Option<Role>],
    number: usize,
    maker: RowMaker<'_>,
    builder: &mut Builder<'_>,
) -> Result<Row<'a>> {
    let (mut fields, mut clip, mut others) = (Vec::with_capacity(record.len()), None, Vec::new());
    for ((name, cell), &role) in record.iter().zip(roles) {
        let value = match cell {
            Cell::Value(value) if value.is_null() => continue,
            Cell::Value(Value::Text(text)) => Value::Text(text.as_ref().into()),
            Cell::Value(Value::Json(json)) => json_value(json, role)?,
            Cell::Audio { bytes, name } if role == Some(Role::Audio) => {
                clip = Embedded::of_bytes(bytes.clone());
                let Some(name) = name else { continue };
                Value::Text(name.into())
            }
            Cell::Audio { bytes, name: file } => {
                let recording = Embedded::Memory(bytes.clone());
                if role.is_some() || embedded::header(&recording).is_none() {
                    builder.tally.count(BINARY_LEFT_OUT, name);
                    continue;
                }
                others.push((name, recording));
                Value::Text(file.clone().unwrap_or_else(|| clip_name(number)).into())
            }
        };
        fields.push((role, name.as_ref().into(), value));
    }
    let mut row = match clip {
        Some(clip) => embedded::row(maker, fields, clip, || clip_name(number), &mut builder.tally),
        None => maker.row(fields.into_iter()),
    }?;
    others.into_iter().for_each(|(name, recording)| row.embed(name.as_ref(), recording));
    Ok(row)
}

/// The manifest of the rows that `fill` adds.
fn build(
    kind: SourceKind,
    options: &ReadOptions,
    context: &Context,
    fill: impl FnOnce(&Roots, &mut Builder<'_>) -> Result<()>,
) -> Result<Manifest> {
    options.refuse_for("rows in memory", &["columns", "variables"])?;
    context.begin("reading", None);
    let roots = Roots::only(options.audio_root.as_deref().unwrap_or(Path::new(".")))?;
    let mut builder = Builder::new(options, context, false);
    fill(&roots, &mut builder).in_file(NAME)?;
    builder.may_rename = true;
    builder.drop_byte_order_marks();
    let (table, rows, _) = builder.finish()?;
    let labels = Some(StoredLabels::default());
    let origin = Origin { merged_labels: labels, ..Origin::new(kind, vec![NAME.into()], roots, options) };
    let manifest = Manifest::new(table, rows, Arc::new(origin));
    bounds::require_read(&manifest.table, options, context)?;
    super::amend::apply(manifest, options, context)
}
