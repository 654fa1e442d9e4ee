//! Parquet tables, with audio as paths or, in Hugging Face's way, as `{bytes, path}`.

pub mod write;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use bytes::Bytes;
use parquet::basic::ConvertedType;
use parquet::data_type::ByteArray;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use serde_json::json;
use voxmill_audio::OVERRUN_TOLERANCE;
use voxmill_base::{Error, Result, ResultExt, Samples, panics};
use voxmill_store::Location;

use crate::builder::Builder;
use crate::fields::{Role, RowMaker};
use crate::{Row, Value};
use voxmill_dataset::cache::map_file;

const STARTS: [Role; 2] = [Role::Start, Role::Offset];
const ENDS: [Role; 2] = [Role::Stop, Role::End];

struct Column {
    name: String,
    role: Option<Role>,
    holds_json: bool,
}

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
    let reader = guarded(|| SerializedFileReader::new(bytes)).in_file(path)?;
    let fields = reader.metadata().file_metadata().schema().get_fields();
    let names: Vec<&str> = fields.iter().map(|field| field.name()).collect();
    maker.dialect.require(&names, maker.options).in_file(path)?;
    let columns =
        fields.iter().zip(maker.dialect.roles_to_read(&names, maker.options)?).map(|(field, role)| {
            let holds_json = field.get_basic_info().converted_type() == ConvertedType::JSON;
            Column { name: field.name().to_owned(), role, holds_json }
        });
    let columns: Vec<Column> = columns.collect();
    let mut rows_before = 0u64;
    let groups = reader.metadata().row_groups().iter().enumerate().map(|(group, about)| {
        let first = rows_before + 1;
        rows_before = rows_before.saturating_add(about.num_rows() as u64);
        Ok((group, first))
    });
    let outcome = builder.extend(groups, |(group, first), builder| {
        let group = guarded(|| reader.get_row_group(group))?;
        let mut records = guarded(|| group.get_row_iter(None))?;
        let mut spill = Spill::default();
        for number in first.. {
            builder.context.check()?;
            let Some(record) = guarded(|| records.next().transpose())? else { break };
            let mut audio = None;
            let row = make_row(&columns, record.into_columns(), maker, &mut audio, builder).map(|mut row| {
                row.split = row.split.or(split.map(Into::into));
                if audio.is_none() {
                    adjust(&mut row);
                } else if row.audio.is_none() {
                    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
                    row.audio = Some(format!("{}-{number}", stem.replace('.', "-")).into());
                }
                row
            });
            let at = builder.table.len;
            builder.push(path, number, row)?;
            if let Some(audio) = audio.filter(|_| builder.table.len > at) {
                spill.add(at, audio.data())?;
            }
        }
        spill.finish(builder)
    });
    outcome.in_file(path)
}

fn make_row<'a>(
    columns: &'a [Column],
    record: Vec<(String, Field)>,
    maker: RowMaker<'_>,
    audio: &mut Option<ByteArray>,
    builder: &mut Builder<'_>,
) -> Result<Row<'a>> {
    let mut fields = Vec::with_capacity(columns.len());
    for (column, (_, mut field)) in columns.iter().zip(record) {
        if column.role == Some(Role::Audio) {
            field = take_audio(field, audio);
        }
        let value = match field {
            Field::Null => continue,
            Field::Str(json) if column.holds_json => {
                let raw: &serde_json::value::RawValue =
                    serde_json::from_str(&json).map_err(crate::json::error)?;
                crate::json::value(raw.get())?.into_owned()
            }
            Field::Str(text) => Value::Text(text.into()),
            other => match to_json(&other) {
                Some(serde_json::Value::String(text)) => Value::Text(text.into()),
                Some(json) => Value::Json(json.to_string().into()),
                None => {
                    builder.tally.count("binary values left out, in the columns", &column.name);
                    continue;
                }
            },
        };
        fields.push((column.role, column.name.as_str().into(), value));
    }
    let has = |roles: &[Role]| fields.iter().any(|(role, ..)| role.is_some_and(|role| roles.contains(&role)));
    let is_chosen = ["offset", "start"].iter().any(|field| maker.options.columns.contains_key(*field));
    let Some(clip) = audio.as_ref().filter(|_| has(&STARTS) && !is_chosen) else {
        return maker.row(fields.into_iter());
    };
    let segment = maker.row(fields.iter().cloned())?;
    if !is_cut_already(clip, &segment, has(&ENDS)) {
        return Ok(segment);
    }
    let name = segment.id.as_deref().or(segment.audio.as_deref()).unwrap_or("unnamed");
    builder
        .tally
        .count("clips that are cut already, so that their start and end are only kept as fields", name);
    let is_bound = |role: &Role| STARTS.contains(role) || ENDS.contains(role);
    maker
        .row(fields.into_iter().map(|(role, name, value)| (role.filter(|role| !is_bound(role)), name, value)))
}

/// Whether `clip` is the `segment` itself, whose times are then those in the recording that it came
/// from, as in MLS, AMI and GigaSpeech: it is as long as the segment, which does not fit in it.
fn is_cut_already(clip: &ByteArray, segment: &Row<'_>, has_end: bool) -> bool {
    let location = Location::Memory { name: "clip".into(), bytes: Bytes::copy_from_slice(clip.data()) };
    let Ok(info) = voxmill_audio::probe(&location) else { return false };
    let seconds =
        |samples: Option<u64>| samples.map(|samples| Samples(samples).to_seconds(info.sample_rate).0);
    let start = segment.offset.or(seconds(segment.start)).unwrap_or(0.0);
    let Some(len) = segment.duration.or(seconds(segment.num_samples)) else { return false };
    let whole = info.duration().0;
    // A recording's first clip fits in itself, and is treated like the others.
    (whole - len).abs() <= OVERRUN_TOLERANCE.0
        && if start == 0.0 { has_end } else { start + len > whole + 0.001 }
}

/// Moves embedded bytes to `audio`, and returns the path that is left.
fn take_audio(field: Field, audio: &mut Option<ByteArray>) -> Field {
    match field {
        Field::Bytes(bytes) => {
            *audio = Some(bytes).filter(|bytes| !bytes.is_empty());
            Field::Null
        }
        Field::Group(group) if group.get_column_iter().any(|(name, _)| name == "bytes") => {
            let parts =
                group.into_columns().into_iter().filter(|(name, _)| name == "bytes" || name == "path");
            let left: Vec<Field> = parts.map(|(_, part)| take_audio(part, audio)).collect();
            left.into_iter().find(|part| *part != Field::Null).unwrap_or(Field::Null)
        }
        other => other,
    }
}

/// `None` if there are raw bytes in it.
fn to_json(field: &Field) -> Option<serde_json::Value> {
    Some(match field {
        Field::Bytes(_) => return None,
        Field::Str(text) => json!(text),
        Field::Long(number) => json!(number),
        Field::Double(number) => json!(number),
        Field::Group(group) => group
            .get_column_iter()
            .map(|(name, part)| Some((name.clone(), to_json(part)?)))
            .collect::<Option<_>>()?,
        Field::ListInternal(list) => list.elements().iter().map(to_json).collect::<Option<_>>()?,
        Field::MapInternal(map) => {
            let key = |key: &Field| if let Field::Str(text) = key { text.clone() } else { key.to_string() };
            map.entries()
                .iter()
                .map(|(name, part)| Some((key(name), to_json(part)?)))
                .collect::<Option<_>>()?
        }
        // Numbers and booleans print as JSON; dates and times become strings.
        other => serde_json::from_str(&other.to_string()).unwrap_or_else(|_| json!(other.to_string())),
    })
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
        builder.table.embedded.resize(builder.table.len, Default::default());
        self.recordings.into_iter().for_each(|(row, len)| builder.table.embedded[row] = all.split_to(len));
        Ok(())
    }
}
