//! What a row gets from supervisions and from a cut's own fields.

use std::borrow::Cow;

use serde_json::value::RawValue;
use voxmill_base::Result;

use super::audio::{Stretch, add_tracks};
use super::items::{Cut, Recording, Supervision};
use super::times::shifted;
use crate::manifest::lhotse_features::LHOTSE_FEATURES;
use crate::{Row, TRACKS, Value, json};

/// The custom field by which a cut that voxmill wrote is one row with segments. It holds the cut's id,
/// so that it means nothing on the cuts that Lhotse makes of that one, and the row's own labels.
pub const WHOLE_CUT: &str = "whole_cut";

pub fn keep_custom<'a>(row: &mut Row<'a>, custom: Option<&'a RawValue>) -> Result<()> {
    for (name, value) in custom.map(|custom| json::object(custom.get())).transpose()?.into_iter().flatten() {
        match (&*name, value) {
            ("split", Value::Text(split)) => row.split = Some(split),
            ("features", Value::Text(features)) => row.features = Some(features),
            (TRACKS, list) => add_tracks(row, list),
            (WHOLE_CUT, _) => {}
            (_, value) => row.keep(name, value),
        }
    }
    Ok(())
}

impl<'a> Cut<'a> {
    /// Gives `row` the cut's custom fields, and the description of its stored features.
    pub fn describe<'b>(&'b self, row: &mut Row<'b>) -> Result<()> {
        if let Some(features) = &self.features {
            let json = serde_json::to_string(features).expect("plain values can be written to memory");
            row.keep(LHOTSE_FEATURES, Value::Json(json.into()));
        }
        keep_custom(row, self.custom)
    }

    /// The start and the duration, in the cut, of the row that one of its supervisions becomes.
    pub fn span_of(&self, supervision: &Supervision<'_>) -> Result<(f64, f64)> {
        Ok(match self.supervisions.len() == 1 && self.is_filled_by(supervision) {
            true => (0.0, self.duration()?),
            false => (supervision.start, supervision.duration),
        })
    }

    /// The row of one of its supervisions.
    pub fn row_of<'b>(&'b self, supervision: &'b Supervision<'a>) -> Result<Row<'b>> {
        let id = if self.supervisions.len() == 1 { &self.id } else { &supervision.id };
        let (start, duration) = self.span_of(supervision)?;
        let stretch =
            Stretch { channels: &self.channels_of(supervision)?, start: self.start + start, duration };
        let mut row = supervision.row_in(self.recording()?, id, stretch)?;
        self.describe(&mut row).map(|()| row)
    }
}

impl Supervision<'_> {
    /// The row of a supervision that is in no cut.
    pub fn row<'b>(&'b self, recording: &'b Recording<'_>) -> Result<Row<'b>> {
        let stretch = Stretch { channels: &self.channels()?, start: self.start, duration: self.duration };
        self.row_in(recording, &self.id, stretch)
    }

    fn row_in<'b>(
        &'b self,
        recording: &'b Recording<'_>,
        id: &'b str,
        stretch: Stretch<'_>,
    ) -> Result<Row<'b>> {
        let mut row = recording.row(id, stretch)?;
        let shift = if row.audio.is_some() { 0.0 } else { -stretch.start };
        self.describe(&mut row, shift).map(|()| row)
    }

    /// Gives `row` its labels. An alignment counts from its recording's start, and a row of tracks is a
    /// recording of its own: there, the alignment's times are `shift` seconds later.
    pub fn describe<'b>(&'b self, row: &mut Row<'b>, shift: f64) -> Result<()> {
        let value = |raw: Option<&'b RawValue>| raw.map(|raw| json::value(raw.get())).transpose();
        row.text = self.text().map(Cow::Borrowed);
        row.language = self.language.as_ref().map(|language| Cow::Borrowed(&*language.0));
        row.speaker = value(self.speaker)?.map(Value::into_text);
        if let Some(gender) = value(self.gender)? {
            row.keep("gender", gender);
        }
        if let Some(alignment) = value(self.alignment)? {
            row.keep("alignment", shifted(alignment, shift));
        }
        keep_custom(row, self.custom)
    }
}
