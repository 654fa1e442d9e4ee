//! CSV and TSV, and the columns that SpeechBrain's two formats share.

use std::io::Write;

use voxmill_base::Result;

use crate::fields::USUAL;
use crate::formats::formula;
use crate::formats::records::{Quoting, Syntax};
use crate::formats::writer::{Column, Writer, require_file};
use crate::tally::Tally;
use crate::{Extent, Row, STANDARD_FIELDS, Value};

/// Not the name of any field, so that a custom `stop` stays apart from it.
const STOP: &str = "\0stop";

/// `ID` first. `start` and `stop` are there unless no row needs them and some lack them.
pub fn speechbrain_columns(writer: &mut Writer<'_>) -> Result<Vec<Column>> {
    let uncounted = |row: &Row<'_>| row.num_samples.is_none() || row.offset.is_some();
    writer.measure(|row| uncounted(row) || row.seconds().is_none(), |_| false)?;
    let is_part =
        |row: Row<'_>| row.extent == Extent::Segment || row.extent == Extent::Prefix && !uncounted(&row);
    if (0..writer.manifest.len()).any(|row| is_part(writer.manifest.table.times(writer.manifest.at(row)))) {
        writer.measure(|_| false, uncounted)?;
    }
    writer.manifest = writer.manifest.in_sndfile_samples(writer.context)?;
    let own = [("ID", "id"), ("duration", "duration"), ("wav", "audio"), ("start", "start"), ("stop", STOP)];
    let counted = !writer.manifest.num_samples().contains(&crate::UNKNOWN_LENGTH);
    let timed = (0..writer.manifest.len()).all(|row| writer.manifest.seconds(row).is_some());
    let own: Vec<_> = own
        .into_iter()
        .take(if counted { 5 } else { 3 })
        .filter(|own| timed || own.0 != "duration")
        .collect();
    writer.columns(&own, &["offset", "num_samples", "start", "duration"], &USUAL)
}

pub fn speechbrain_field<'a>(row: &'a Row<'_>, field: &str) -> Option<Value<'a>> {
    match field {
        "start" => Some(Value::number(row.start.unwrap_or(0))),
        STOP => Some(Value::number(row.start.unwrap_or(0) + row.num_samples?)),
        _ => row.get(field),
    }
}

pub fn note_channel(row: &Row<'_>, tally: &mut Tally) {
    if row.channel.is_some() {
        tally.count(
            "utterances whose channel is kept in a field that only voxmill acts on",
            row.id.as_deref().unwrap_or_default(),
        );
    }
}

pub fn speechbrain(mut writer: Writer<'_>, out: &mut (dyn Write + Send)) -> Result<()> {
    let columns = speechbrain_columns(&mut writer)?;
    write_table(&writer, &columns, b',', out, |row, tally| {
        note_channel(row, tally);
        let is_variable = |rest: &str| rest.starts_with(|c: char| c.is_alphanumeric() || "_.".contains(c));
        if row.text.iter().chain(&row.audio).any(|text| text.split('$').skip(1).any(is_variable)) {
            let reason = "utterances with a $ that SpeechBrain's CSV loader takes for a variable; its JSON has no such trouble";
            tally.count(reason, row.id.as_deref().unwrap_or_default());
        }
        require_file(row, "SpeechBrain")
    })
}

/// The columns of a table with voxmill's own names.
pub fn table_columns(writer: &mut Writer<'_>) -> Result<Vec<Column>> {
    // In a table, a length with no start is that of the whole file.
    let unclear = |row: &Row<'_>| row.extent == Extent::Prefix || row.offset.is_some();
    writer.measure(|row| unclear(row) || row.num_samples.is_none() && row.duration.is_none(), |_| false)?;
    writer.columns(&[("id", "id"), ("audio", "audio")], &[], &USUAL)
}

pub fn plain(mut writer: Writer<'_>, delimiter: u8, out: &mut (dyn Write + Send)) -> Result<()> {
    let columns = table_columns(&mut writer)?;
    write_table(&writer, &columns, delimiter, out, |_, _| Ok(()))
}

fn write_table(
    writer: &Writer<'_>,
    columns: &[Column],
    delimiter: u8,
    out: &mut (dyn Write + Send),
    check: impl Fn(&Row<'_>, &mut Tally) -> Result<()> + Sync,
) -> Result<()> {
    let quoting = if delimiter == b',' { Quoting::Strict } else { Quoting::IfClosed };
    let syntax = Syntax { delimiter, quoting, width: columns.len() };
    // SpeechBrain's table starts with `ID`, and its loader would keep an apostrophe.
    let is_own = columns[0].name == "id";
    let is_formula = |text: &str| is_own && formula::needs_escape(text);
    let names = columns
        .iter()
        .map(|Column { name, .. }| if is_formula(name) { format!("'{name}") } else { name.clone() });
    let mut header = Vec::new();
    syntax.write_record(names, &mut header)?;
    header.push(b'\n');
    out.write_all(&header)?;
    let has_text = columns.iter().any(|column| column.field == "text");
    let has_stop = columns.iter().any(|column| column.field == STOP);
    writer.each_row(out, |_, row, out, tally| {
        check(&row, tally)?;
        let id = row.id.as_deref().unwrap_or_default();
        if has_text && row.text.is_none() {
            tally.count("absent transcripts written as empty, since a table cannot tell them apart", id);
        }
        if row.custom.iter().any(|(_, value)| matches!(value, Value::Json(_))) {
            tally.count("utterances with numbers, lists or objects in custom fields, written as text", id);
        }
        let cells = columns.iter().map(|Column { field, .. }| {
            match if has_stop { speechbrain_field(&row, field) } else { row.get(field) } {
                Some(Value::Text(text)) if is_formula(&text) && !is_custom_number(field, &text) => {
                    tally.count("cells written after an apostrophe, so that no spreadsheet runs them", id);
                    format!("'{text}").into()
                }
                value => value.map(Value::into_text).unwrap_or_default(),
            }
        });
        syntax.write_record(cells, out)?;
        out.push(b'\n');
        Ok(())
    })
}

/// Whether this is a negative number, such as a level in decibels, that came from a table as text.
fn is_custom_number(field: &str, text: &str) -> bool {
    !STANDARD_FIELDS.contains(&field) && text.starts_with('-') && text.parse().is_ok_and(f64::is_finite)
}
