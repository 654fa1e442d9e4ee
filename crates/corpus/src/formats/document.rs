//! A file that is one JSON value: SpeechBrain's object of objects, or an array of records.

use std::path::Path;

use serde_json::value::RawValue;
use voxmill_base::text_file::{self, count_line_ends, trim};
use voxmill_base::{Error, Result};

use super::jsonl::Records;
use crate::builder::Builder;
use crate::fields::RowMaker;
use crate::json::{self, Text};

pub const RECORDS_PER_PART: usize = 2048;

/// One record, with its line and, in an object of objects, its key.
pub struct Record<'a> {
    pub line: u64,
    pub key: Option<Text<'a>>,
    pub json: &'a str,
}

pub fn read(path: &Path, maker: RowMaker<'_>, builder: &mut Builder<'_>) -> Result<()> {
    let text = text_file::read(path, maker.options.encoding.as_deref())?;
    builder.extend(records(&text)?.chunks(RECORDS_PER_PART).map(Ok), |part, builder| {
        let mut records = Records::new(maker);
        for record in part {
            let mut row = records.row(record.json, record.key.as_ref().map(|key| Text((&*key.0).into())));
            if let (Ok(row), Some(_)) = (&mut row, &record.key) {
                unescape_braces(row);
            }
            builder.push(path, record.line, row)?;
        }
        Ok(())
    })
}

/// SpeechBrain formats every string, so a brace that is to stay is written twice.
fn unescape_braces(row: &mut crate::Row<'_>) {
    let custom = row.custom.iter_mut().filter_map(|(_, value)| match value {
        crate::Value::Text(text) => Some(text),
        crate::Value::Json(_) => None,
    });
    for text in [&mut row.text, &mut row.speaker, &mut row.language, &mut row.split, &mut row.audio]
        .into_iter()
        .flatten()
        .chain(custom)
    {
        if memchr::memchr2(b'{', b'}', text.as_bytes()).is_some() {
            *text = text.replace("{{", "{").replace("}}", "}").into();
        }
    }
}

/// The members of the array or object that is all of `text`.
pub fn records(text: &str) -> Result<Vec<Record<'_>>> {
    let (mut records, mut line, mut counted_to) = (Vec::new(), 1, 0);
    let mut add = |key, value| {
        let json = RawValue::get(value);
        let at = json.as_ptr() as usize - text.as_ptr() as usize;
        line += count_line_ends(&text[std::mem::replace(&mut counted_to, at)..at]);
        records.push(Record { line, key, json });
    };
    let place = |error: serde_json::Error| -> Error {
        let line = error.line() as u64;
        json::error(error).at_line(line)
    };
    if trim(text).starts_with('[') {
        serde_json::from_str::<Vec<&RawValue>>(text)
            .map_err(place)?
            .into_iter()
            .for_each(|value| add(None, value));
    } else {
        json::entries(text, |key, value| add(Some(Text(key)), value)).map_err(place)?;
    }
    Ok(records)
}
