//! A manifest with some fields of its rows changed.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use voxmill_base::{Context, Error, Result};

use crate::builder::Builder;
use crate::fields::{Role, RowMaker, VOXMILL};
use crate::file_names::audio_stem;
use crate::manifest::arrow::WHOLE_FILE;
use crate::manifest::segments::list_in;
use crate::manifest::stored::CHECKSUM;
use crate::tally::Tally;
use crate::{Embedded, Extent, Manifest, ReadOptions, Row, SEGMENTS, Value};

const ROWS_PER_PART: usize = 2048;

/// What a field of a [`Record`] holds.
#[derive(Clone, Debug, PartialEq)]
pub enum Cell<'a> {
    /// A string or JSON. `null` is no value.
    Value(Value<'a>),
    /// A recording.
    Audio {
        /// What its file would hold.
        bytes: Bytes,
        /// What that file would be called.
        name: Option<String>,
    },
}

/// Fields by name: a row, or the changes to one.
pub type Record<'a> = Vec<(Cow<'a, str>, Cell<'a>)>;

impl Manifest {
    /// The same rows, each with the fields that `changes` gives for it; `null` removes one. The
    /// source's labels, roots and embedded audio stay.
    ///
    /// What a change outdates is dropped: a length or a start replaces the one in the other unit, and
    /// other audio has its rate and, if the row is all of it, its length read anew.
    pub fn map<'a>(
        &'a self,
        changes: impl Fn(usize) -> Result<Record<'a>> + Sync,
        context: &Context,
    ) -> Result<Self> {
        self.map_counting(|row, _| changes(row), context)
    }

    /// [`Manifest::map`], with `rewrite` of each transcript: `text`, `previous_text` and each segment's.
    pub fn map_texts(
        &self,
        rewrite: impl Fn(&str) -> Cow<'_, str> + Sync,
        context: &Context,
    ) -> Result<Self> {
        let changes = |row| {
            let mut changes = Record::new();
            for name in ["text", crate::PREVIOUS_TEXT] {
                if let Some(Value::Text(Cow::Borrowed(text))) = self.field(row, name) {
                    changes.push((name.into(), Cell::Value(Value::Text(rewrite(text)))));
                }
            }
            let segments =
                list_in(self, row, SEGMENTS).and_then(|list| rewrite_segments(list.as_str(), &rewrite));
            changes.extend(segments.map(|json| (SEGMENTS.into(), Cell::Value(Value::Json(json.into())))));
            Ok(changes)
        };
        self.map(changes, context)
    }

    /// [`Manifest::map`], whose function may count rows for a note.
    pub(crate) fn map_counting<'a>(
        &'a self,
        changes: impl Fn(usize, &mut Tally) -> Result<Record<'a>> + Sync,
        context: &Context,
    ) -> Result<Self> {
        let roots = &self.origin.roots;
        let options = ReadOptions { variables: roots.variables.clone(), ..ReadOptions::default() };
        let maker = RowMaker { dialect: &VOXMILL, options: &options, roots };
        let mut builder = Builder::new(&options, context, false);
        context.begin("changing rows", Some(self.len() as u64));
        builder.extend((0..self.len()).step_by(ROWS_PER_PART).map(Ok), |first, builder| {
            for row in first..self.len().min(first + ROWS_PER_PART) {
                let (mut old, (file, line)) = (self.row(row), self.table.place(self.at(row)));
                let changes = changes(row, &mut builder.tally).map_err(|error| self.locate(row, error))?;
                let new = if changes.is_empty() { Ok(old) } else { changed(&mut old, changes, maker) };
                builder.push(
                    file,
                    line.unwrap_or(0),
                    new.map_err(|error| error.for_utterance(self.id(row))),
                )?;
            }
            Ok(())
        })?;
        Ok(Self::new(builder.finish()?.0, None, Arc::clone(&self.origin)))
    }
}

/// The list `segments` with its texts rewritten; `None` if that changes nothing.
fn rewrite_segments(segments: &str, rewrite: impl Fn(&str) -> Cow<'_, str>) -> Option<String> {
    let mut segments: Vec<serde_json::Value> = serde_json::from_str(segments).ok()?;
    let mut is_changed = false;
    for text in segments.iter_mut().filter_map(|segment| segment.get_mut("text")) {
        if let Some(new) = text.as_str().map(|old| rewrite(old).into_owned()).filter(|new| *text != *new) {
            (*text, is_changed) = (new.into(), true);
        }
    }
    is_changed.then(|| serde_json::Value::from(segments).to_string())
}

/// `old` with `changes`, checked as a row of a file is.
fn changed<'a>(old: &'a mut Row<'_>, changes: Record<'a>, maker: RowMaker<'_>) -> Result<Row<'a>> {
    let stays_whole = forget_outdated(old, &changes);
    let (old, mut embedded) = (&*old, old.embedded.clone());
    let stated = old.fields().filter(|(name, _)| *name != "duration" || old.duration.is_some());
    let mut fields: Vec<(Cow<'a, str>, Value<'a>)> =
        stated.map(|(name, value)| (name.into(), value)).collect();
    let mut embedded_fields = old.embedded_fields.clone();
    for (name, cell) in changes {
        embedded_fields.retain(|(field, _)| *field != name);
        let value = match cell {
            Cell::Value(value) => value,
            Cell::Audio { bytes, name: file } if name == "audio" => {
                embedded = Embedded::of_bytes(bytes);
                let file = file.map(Cow::Owned).or_else(|| old.id.as_deref().map(Cow::Borrowed));
                Value::Text(file.filter(|_| embedded.is_some()).unwrap_or_default())
            }
            Cell::Audio { .. } => {
                let error = Error::unsupported(format!("{name} holds bytes, which only audio can"));
                return Err(error.with_remedy("write them to a file, and give its path"));
            }
        };
        match (fields.iter().position(|field| field.0 == name), value.is_null()) {
            (Some(at), true) => drop(fields.remove(at)),
            (Some(at), false) => fields[at].1 = value,
            (None, true) => {}
            (None, false) => fields.push((name, value)),
        }
    }
    let mut row = maker.row(fields.into_iter().map(|(name, value)| (Role::named(&name), name, value)))?;
    if stays_whole {
        row.extent = Extent::Whole;
    }
    Ok(Row { embedded, embedded_fields, ..row })
}

/// Removes from `row` what `changes` make untrue, and returns whether it is still all of its file.
fn forget_outdated(row: &mut Row<'_>, changes: &Record<'_>) -> bool {
    let change = |name: &str| changes.iter().find(|change| change.0 == name).map(|change| &change.1);
    let sets = |names: [&str; 2]| names.into_iter().any(|name| change(name).is_some());
    let (new_start, new_length) = (sets(["start", "offset"]), sets(["num_samples", "duration"]));
    let new_recording = change("audio").is_some_and(|audio| match audio {
        // A tar or an archive that has moved holds the same bytes at the same place.
        Cell::Value(path) => row.byte_offset.is_none() || audio_stem(path.as_str()).is_some(),
        Cell::Audio { .. } => true,
    });
    if new_recording {
        if row.sample_rate.is_some() {
            (row.offset, row.duration) = (row.start_seconds(), row.seconds());
            (row.start, row.num_samples, row.sample_rate) = (None, None, None);
        }
        (row.byte_offset, row.byte_length, row.embedded) = (None, None, None);
        row.custom.retain(|(name, _)| name != CHECKSUM);
    }
    let is_whole = row.extent == Extent::Whole;
    if new_length || is_whole && (new_start || new_recording) {
        (row.num_samples, row.duration) = (None, None);
    }
    if new_start {
        (row.start, row.offset) = (None, None);
    }
    is_whole && !new_length && change(WHOLE_FILE).is_none()
}
