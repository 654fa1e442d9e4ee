//! NeMo's manifests: JSON Lines, with rules of their own for skipping a row and finding its text.

use std::io::Cursor;
use std::path::Path;

use voxmill_base::text_file::{self, TextReader, lines, trim};
use voxmill_base::{Result, ResultExt};
use voxmill_store::files;

use super::document;
use super::jsonl::Records;
use crate::builder::Builder;
use crate::fields::RowMaker;
use crate::{Row, Value, json};

const SKIP: &str = "_skipme";

/// Reads JSON Lines. `place` sees each row first, and says whether it is among those asked for.
pub fn read(
    path: &Path,
    maker: RowMaker<'_>,
    builder: &mut Builder<'_>,
    place: impl Fn(&mut Row<'_>) -> Result<bool> + Sync,
) -> Result<()> {
    builder.extend(super::blocks(path, maker.options)?, |block, builder| {
        let records =
            block.lines().map(|(number, line)| (number, trim(line))).filter(|(_, line)| !line.is_empty());
        push_all(path, &block.text, records, maker, builder, &place)
    })
}

/// Reads the same records from one JSON array.
pub fn read_array(path: &Path, maker: RowMaker<'_>, builder: &mut Builder<'_>) -> Result<()> {
    let text = text_file::read(path, maker.options.encoding.as_deref())?;
    let records = document::records(&text)?.into_iter().map(|record| (record.line, record.json));
    push_all(path, &text, records, maker, builder, |_| Ok(true))
}

/// Adds `records`, which are parts of `text` with their line numbers.
fn push_all<'a>(
    path: &Path,
    text: &str,
    records: impl Iterator<Item = (u64, &'a str)>,
    maker: RowMaker<'_>,
    builder: &mut Builder<'_>,
    place: impl Fn(&mut Row<'_>) -> Result<bool>,
) -> Result<()> {
    let (mut rows, may_skip) =
        (Records::new(maker), memchr::memmem::find(text.as_bytes(), SKIP.as_bytes()).is_some());
    for (line, record) in records {
        let row = rows.row(record, None).and_then(|mut row| Ok(place(&mut row)?.then_some(row)));
        let Some(row) = row.transpose() else { continue };
        // A row is often marked because something is wrong with it, so its faults do not count.
        if may_skip && is_marked(record) {
            let name = path.file_name().unwrap_or_default().display();
            builder.tally.count("rows left out for being marked _skipme", &format!("{name}:{line}"));
            continue;
        }
        let row = row.and_then(|mut row| fill_text(&mut row, maker, builder).map(|()| row));
        builder.push(path, line, row)?;
    }
    Ok(())
}

/// Whether the record has a `_skipme` that Python takes for true, such as the reason as a string.
fn is_marked(record: &str) -> bool {
    let is_true = |value: &Value<'_>| match value {
        Value::Text(text) => !text.is_empty(),
        Value::Json(json) => !["false", "null", "[]", "{}"].contains(&&**json) && json.parse() != Ok(0.0),
    };
    json::object(record).is_ok_and(|fields| fields.iter().any(|(name, value)| name == SKIP && is_true(value)))
}

/// Without `text`, NeMo takes the file `text_filepath` less its line ends, or else `normalized_text`.
fn fill_text(row: &mut Row<'_>, maker: RowMaker<'_>, builder: &mut Builder<'_>) -> Result<()> {
    if row.text.is_some() || maker.options.columns.contains_key("text") {
        return Ok(());
    }
    let string = |name| row.get(name).filter(|value| matches!(value, Value::Text(_)));
    let text = if let Some(file) = string("text_filepath") {
        let file = maker.roots.resolve(file.as_str())?;
        let bytes = Cursor::new(files::read(&file)?);
        let text =
            TextReader::new(bytes, &file, maker.options.encoding.as_deref())?.read_all().in_file(&file)?;
        builder.inputs.push(file);
        Some(lines(&text).collect())
    } else {
        string("normalized_text").map(|text| text.as_str().to_owned())
    };
    row.text = text.map(Into::into);
    Ok(())
}
