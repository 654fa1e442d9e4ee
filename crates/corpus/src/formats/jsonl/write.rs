//! The formats with a flat JSON object for each utterance.

use std::io::Write;

use voxmill_base::Result;

use crate::fields::{NEMO, PADDLE};
use crate::formats::delimited::write::{note_channel, speechbrain_columns, speechbrain_field};
use crate::formats::jsonl::object::{self, Object};
use crate::formats::writer::{Column, Writer, cannot_hold, lacks_seconds, require_file};
use crate::{Extent, Row, Value};

fn write_line<'a>(columns: &[Column], out: &mut Vec<u8>, get: impl Fn(&str) -> Option<Value<'a>>) {
    let mut object = Object::begin(out);
    for column in columns {
        if let Some(value) = get(&column.field) {
            object.put(&column.name, &value);
        }
    }
    object.end();
    out.push(b'\n');
}

/// Whether the row lacks a length, or is a whole file with only a duration, which in these formats
/// would cut the file short if it were wrong.
fn is_unchecked(row: &Row<'_>) -> bool {
    row.num_samples.is_none() && (row.duration.is_none() || row.extent == Extent::Whole)
}

pub fn voxmill(mut writer: Writer<'_>, out: &mut (dyn Write + Send)) -> Result<()> {
    // With no rate beside it, a start could be taken for seconds.
    let has_bare_start = |row: &Row<'_>| row.start.is_some() && row.num_samples.is_none();
    writer.measure(|row| row.offset.is_some() || is_unchecked(row) || has_bare_start(row), |_| false)?;
    writer.each_row(out, |_, row, out, _| {
        object::write_row(&row, out);
        Ok(())
    })
}

pub fn nemo(mut writer: Writer<'_>, out: &mut (dyn Write + Send)) -> Result<()> {
    writer.measure(is_unchecked, lacks_seconds)?;
    let own = [
        ("audio_filepath", "audio"),
        ("duration", "duration"),
        ("offset", "offset"),
        ("text", "text"),
        ("lang", "language"),
    ];
    // NeMo does not open a file whose rate is given. It takes it for one channel that ends with the row.
    let columns = writer.columns(&own, &["start", "num_samples", "sample_rate"], &NEMO)?;
    writer.each_row(out, |_, row, out, tally| {
        require_file(&row, "NeMo")?;
        note_channel(&row, tally);
        write_line(&columns, out, |field| match field {
            "offset" => row.start_seconds().map(Value::seconds),
            _ => row.get(field),
        });
        Ok(())
    })
}

pub fn paddle(mut writer: Writer<'_>, out: &mut (dyn Write + Send)) -> Result<()> {
    writer.measure(|row| row.extent != Extent::Whole, |row| row.seconds().is_none())?;
    let own = [
        ("utt", "id"),
        ("utt2spk", "speaker"),
        ("feat", "audio"),
        ("feat_shape", "duration"),
        ("text", "text"),
    ];
    let columns = writer.columns(&own, &["num_samples", "feat_dim"], &PADDLE)?;
    let shape = |row: &Row<'_>| {
        let sizes = [row.get("duration"), row.get("feat_dim")].map(|size| size.map(Value::into_text));
        Value::Json(format!("[{}]", sizes.into_iter().flatten().collect::<Vec<_>>().join(", ")).into())
    };
    writer.each_row(out, |_, row, out, tally| {
        require_file(&row, "PaddleSpeech")?;
        if row.extent == Extent::Segment {
            return Err(cannot_hold("PaddleSpeech", "a segment of a file"));
        }
        note_channel(&row, tally);
        write_line(
            &columns,
            out,
            |field| if field == "duration" { Some(shape(&row)) } else { row.get(field) },
        );
        Ok(())
    })
}

pub fn speechbrain(mut writer: Writer<'_>, out: &mut (dyn Write + Send)) -> Result<()> {
    let columns = speechbrain_columns(&mut writer)?;
    out.write_all(b"{\n")?;
    let last = writer.manifest.len().saturating_sub(1);
    writer.each_row(out, |number, row, out, tally| {
        require_file(&row, "SpeechBrain")?;
        note_channel(&row, tally);
        out.extend_from_slice(b"  ");
        object::write(out, &row.id);
        out.extend_from_slice(b": ");
        // SpeechBrain formats every string, so a brace that is to stay is written twice.
        write_line(&columns[1..], out, |field| match speechbrain_field(&row, field)? {
            Value::Text(text) if text.contains(['{', '}']) => {
                Some(Value::Text(text.replace('{', "{{").replace('}', "}}").into()))
            }
            value => Some(value),
        });
        if number < last {
            out.insert(out.len() - 1, b',');
        }
        Ok(())
    })?;
    Ok(out.write_all(b"}\n")?)
}
