//! The supervisions and the custom fields of a row's cut.

use std::borrow::Cow;

use voxmill_base::Result;

use super::super::labels::WHOLE_CUT;
use super::super::times::shifted;
use super::sound::Sound;
use super::{id_of, write_list};
use crate::fields::between;
use crate::formats::jsonl::object::{self, Object};
use crate::{Row, SEGMENTS, STANDARD_FIELDS, Value, json};

const LABELS: [&str; 3] = ["text", "speaker", "language"];

struct Supervision<'a> {
    id: Cow<'a, str>,
    /// In seconds from the row's start.
    offset: f64,
    duration: f64,
    fields: json::Fields<'a>,
}

pub struct Labels<'a> {
    supervisions: Vec<Supervision<'a>>,
    /// The row, if it has segments. Its fields then belong to no one supervision.
    whole: Option<&'a Row<'a>>,
}

/// The row's fields that say nothing about where its audio is.
fn descriptive<'a>(row: &'a Row<'_>) -> impl Iterator<Item = (&'a str, Value<'a>)> {
    row.fields().filter(|(name, _)| {
        LABELS.contains(name)
            || ["split", "features"].contains(name)
            || *name != "recording_id" && !STANDARD_FIELDS.contains(name)
    })
}

impl<'a> Labels<'a> {
    /// The labels of a row that `lasts` so many seconds.
    pub fn of(row: &'a Row<'a>, has_segments: bool, lasts: f64) -> Result<Self> {
        let list = row.custom.iter().find(|(name, _)| has_segments && name == SEGMENTS);
        let Some((_, list)) = list else {
            let fields = descriptive(row).map(|(name, value)| (name.into(), value)).collect();
            let only = Supervision { id: id_of(row).into(), offset: 0.0, duration: lasts, fields };
            return Ok(Self { supervisions: vec![only], whole: None });
        };
        let supervision = |(number, mut fields): (usize, json::Fields<'a>)| {
            fields.retain(|(_, value)| !value.is_null());
            let mut take = |wanted: &str| {
                fields
                    .iter()
                    .position(|(name, _)| name == wanted)
                    .map(|place| fields.remove(place).1.into_text())
            };
            let [offset, duration] = ["offset", "duration"].map(|name| take(name)?.parse().ok());
            let id = take("id").unwrap_or_else(|| format!("{}-{number}", id_of(row)).into());
            Supervision { id, offset: offset.unwrap_or(0.0), duration: duration.unwrap_or(0.0), fields }
        };
        let segments = crate::manifest::segments::parse_list(list, Ok)?;
        Ok(Self {
            supervisions: segments.into_iter().enumerate().map(supervision).collect(),
            whole: Some(row),
        })
    }

    /// Without the one supervision of a row that has nothing to say in it, such as a mix of noises.
    pub fn unless_blank(mut self) -> Self {
        self.supervisions.retain(|one| self.whole.is_some() || !one.fields.is_empty());
        self
    }

    /// Writes the supervisions whose start and end `is_on` picks for `sound`. Their alignments become
    /// `shift` seconds later.
    pub fn write_supervisions(
        &self,
        is_on: impl Fn((f64, f64)) -> bool,
        sound: &Sound,
        (recording_id, shift): (&str, f64),
        cut: &mut Object<'_>,
    ) {
        // Lhotse's own alignments are an object of lists; any other is a custom field.
        let is_own = |(name, value): &&(Cow<'_, str>, Value<'_>)| match &**name {
            "alignment" => {
                matches!(value, Value::Json(json) if json.starts_with('{') && json.ends_with("]}"))
            }
            name => LABELS.contains(&name) || name == "gender",
        };
        let picked = self.supervisions.iter().filter(|one| is_on((one.offset, one.offset + one.duration)));
        write_list(cut.key("supervisions"), picked, |one, supervision| {
            let start = between(sound.at_seconds(), one.offset).unwrap_or(one.offset - sound.at_seconds());
            object::write(supervision.key("id"), &one.id);
            object::write(supervision.key("recording_id"), recording_id);
            supervision.put("start", &Value::seconds(start));
            supervision.put("duration", &Value::seconds(one.duration));
            supervision.put("channel", &sound.channel());
            let (own, other): (Vec<_>, Vec<_>) = one.fields.iter().partition(is_own);
            for (name, value) in own {
                supervision.put(name, &shifted(value.clone(), if name == "alignment" { shift } else { 0.0 }));
            }
            if !other.is_empty() {
                let mut custom = Object::begin(supervision.key("custom"));
                other.iter().for_each(|(name, value)| custom.put(name, value));
                custom.end();
            }
        });
    }

    /// Writes the fields of a row with segments, and the mark by which it is read back as one row.
    pub fn write_custom(&self, cut: &mut Object<'_>) {
        let Some(row) = self.whole else { return };
        let mut custom = Object::begin(cut.key("custom"));
        let (labels, other): (Vec<_>, Vec<_>) = descriptive(row).partition(|(name, _)| LABELS.contains(name));
        other.iter().filter(|(name, _)| *name != SEGMENTS).for_each(|(name, value)| custom.put(name, value));
        let mut mark = Object::begin(custom.key(WHOLE_CUT));
        object::write(mark.key("id"), id_of(row));
        labels.iter().for_each(|(name, value)| mark.put(name, value));
        mark.end();
        custom.end();
    }
}
