//! Who says what, and when, inside a row: the field `segments`.

use serde::Serialize;
use serde_json::value::RawValue;
use voxmill_base::{Context, Error, Result};
use voxmill_table::Children;

use crate::{Manifest, Row, Value, json};

/// The field that lists a row's segments.
pub const SEGMENTS: &str = "segments";
/// The field with what was said before a window.
pub const PREVIOUS_TEXT: &str = "previous_text";
/// The field that numbers the cues of a recording's channel from 1, in order of time. A number that no row
/// has tells of speech with no label, also after the rows have been filtered and written.
pub const CUE: &str = "cue";
/// The field with the highest such number.
pub(crate) const NUM_CUES: &str = "num_cues";
/// The field that lists a row's words, with their times from its start.
pub(crate) const WORDS: &str = "words";

/// A stretch of speech. Its times are seconds from the start of its row, so they stay right when
/// the row is packed or merged.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Segment {
    /// Its own id, or else the row's.
    pub id: String,
    /// Where it starts.
    pub offset: f64,
    /// How long it lasts.
    pub duration: f64,
    /// What is said.
    pub text: Option<String>,
    /// Who says it.
    pub speaker: Option<String>,
}

/// The segments of each row of a manifest.
#[derive(Clone, Debug)]
pub struct Segments {
    manifest: Manifest,
    /// `None` if no row lists any.
    listed: Option<Children>,
}

impl Segments {
    /// The segments that `row` lists; `None` if it is a plain utterance, and so its own one segment.
    pub fn listed(&self, row: usize) -> Option<impl Iterator<Item = Segment>> {
        let children = self.listed.as_ref().filter(|_| list_in(&self.manifest, row, SEGMENTS).is_some())?;
        let table = &children.table;
        Some(children.of(row).map(move |at| Segment {
            id: table.id.text(at).unwrap_or(self.manifest.id(row)).to_owned(),
            offset: table.offset.at(at).unwrap_or(0.0),
            duration: table.duration.at(at).unwrap_or(0.0),
            text: table.text.text(at).map(Into::into),
            speaker: table.speaker.text(at).map(Into::into),
        }))
    }

    /// Each row that has a segment which starts after the row has ended, with the error.
    pub fn misplaced(&self) -> impl Iterator<Item = (usize, Error)> {
        let rows = self.listed.as_ref().map_or(0, |_| self.manifest.len());
        (0..rows).filter_map(|row| {
            let lasts = self.manifest.seconds(row)?;
            let Segment { offset, .. } = self.listed(row)?.find(|segment| segment.offset > lasts)?;
            let error =
                Error::malformed(format!("lasts {lasts:.3} s, but has a segment that starts at {offset} s"));
            Some((
                row,
                self.manifest.locate(row, error.with_remedy("count offsets from the row's own start")),
            ))
        })
    }
}

impl Manifest {
    /// Parses the field `segments`. If none of its values is a list of segments, it is some other
    /// tool's field of that name, and each row is one segment.
    pub fn segments(&self, context: &Context) -> Result<Segments> {
        let (mut children, mut first_fault, mut any_valid) = (Children::default(), None, false);
        let rows = if self.table.custom.contains_key(SEGMENTS) { self.len() } else { 0 };
        for row in 0..rows {
            context.check()?;
            let list = list_in(self, row, SEGMENTS);
            let parsed = list.as_ref().map_or(Ok(Vec::new()), |list| parse_list(list, segment));
            let segments = parsed.unwrap_or_else(|error| {
                first_fault.get_or_insert_with(|| self.locate(row, error));
                Vec::new()
            });
            any_valid |= !segments.is_empty();
            children.push(segments, 0)?;
        }
        let listed = match first_fault {
            Some(error) if any_valid => return Err(error),
            Some(error) => {
                context.note(format!("{SEGMENTS:?} is only kept as a field: {error}"));
                None
            }
            None => (rows > 0).then_some(children),
        };
        Ok(Segments { manifest: self.clone(), listed })
    }
}

/// The value of a field that holds a list, unless it is null or a table's blank cell.
pub(crate) fn list_in<'a>(manifest: &'a Manifest, row: usize, field: &str) -> Option<Value<'a>> {
    manifest.field(row, field).filter(|value| !value.is_null() && !value.as_str().is_empty())
}

/// What `child` makes of the fields of each object in `list`.
pub(crate) fn parse_list<'a, T>(
    list: &'a Value<'_>,
    child: impl Fn(json::Fields<'a>) -> Result<T>,
) -> Result<Vec<T>> {
    let objects: Vec<&RawValue> = serde_json::from_str(list.as_str()).map_err(json::error)?;
    objects.into_iter().map(|object| child(json::object(object.get())?)).collect()
}

fn segment(fields: json::Fields<'_>) -> Result<Row<'_>> {
    let mut segment = Row::default();
    for (name, value) in fields.into_iter().filter(|(_, value)| !value.is_null()) {
        let seconds = || value.as_str().parse().ok().filter(|seconds| (0.0..1e12).contains(seconds));
        match &*name {
            "offset" => segment.offset = seconds(),
            "duration" => segment.duration = seconds(),
            "id" => segment.id = Some(value.into_text()),
            "text" => segment.text = Some(value.into_text()),
            "speaker" => segment.speaker = Some(value.into_text()),
            _ => {}
        }
    }
    if segment.offset.and(segment.duration).is_none() {
        return Err(Error::malformed("a segment lacks an offset or a duration of 0 or more")
            .with_remedy("give both, in seconds from the start of its row"));
    }
    Ok(segment)
}
