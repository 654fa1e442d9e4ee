//! Makes the row of a window.

use serde::Serialize;
use voxmill_base::Result;

use super::Window;
use super::timeline::{Cue, ROUNDING, Timeline, nanos, seconds};
use crate::file_names::audio_stem;
use crate::manifest::arrow::WHOLE_FILE;
use crate::manifest::locations::archive_of;
use crate::manifest::segments::{CUE, NUM_CUES, PREVIOUS_TEXT, SEGMENTS, WORDS};
use crate::table::Table;
use crate::{Extent, Row, Value, paths};

/// A [`Segment`](crate::Segment) that borrows its strings.
#[derive(Serialize)]
struct Listed<'a> {
    id: Option<&'a str>,
    offset: f64,
    duration: f64,
    text: Option<&'a str>,
    speaker: Option<&'a str>,
}

pub fn of_window<'a>(table: &'a Table, timeline: &Timeline<'_>, window: &'a Window<'a>) -> Result<Row<'a>> {
    let (mut row, template) = (table.row(window.template), Cue::of_row(table, window.template, true));
    let own = || window.heard.iter().map(|(cue, _)| *cue).filter(|cue| cue.is_own);
    let is_same_audio =
        (template.start - window.start).abs().max((template.end - window.end).abs()) <= ROUNDING;
    let is_same_row = is_same_audio && own().all(|cue| cue.at == window.template);
    if !is_same_row || row.extent == Extent::Segment {
        row.id = Some(format!("{}-{:08}", name(&row, timeline), window.start / 1_000_000).into());
    }
    if !is_same_audio {
        (row.start, row.num_samples, row.features, row.extent) = (None, None, None, Extent::Segment);
        (row.offset, row.duration) = (Some(seconds(window.start)), Some(seconds(window.end - window.start)));
    }
    let first = own().next().or(timeline.row.as_ref());
    let speaker = first.and_then(|cue| cue.speaker).or(timeline.row.and(template.speaker));
    let is_only_speaker =
        window.heard.iter().all(|(cue, _)| cue.speaker.or(timeline.row.and(speaker)) == speaker);
    row.speaker = speaker.filter(|_| is_only_speaker).map(|speaker| speaker.to_owned().into());
    row.text = window.text.as_deref().map(Into::into);
    // An empty list would say that nobody speaks, and of such a recording nothing is known.
    let is_unannotated = timeline.row.is_some() && row.get(SEGMENTS).is_none_or(|list| list.is_null());
    row.custom.retain(|(name, value)| {
        let is_shared = || {
            let field = &table.custom[&**name];
            own().all(|cue| field.raw(cue.at) == value.as_str().as_bytes())
        };
        ![CUE, NUM_CUES, SEGMENTS, PREVIOUS_TEXT].contains(&&**name)
            && (is_same_row || outlasts_a_cut(name, value) && is_shared())
    });
    let segments = window.heard.iter().map(|&(cue, keeps_text)| {
        let (start, end) = (cue.start.max(window.start), cue.end.min(window.end));
        Listed {
            id: Some(cue.id).filter(|id| !id.is_empty()),
            offset: seconds(start - window.start),
            duration: seconds((end - start).max(0)),
            text: cue.text.filter(|_| keeps_text),
            speaker: cue.speaker,
        }
    });
    let segments = serde_json::to_string(&segments.collect::<Vec<_>>()).map_err(crate::json::error)?;
    row.custom.extend((!is_unannotated).then(|| (SEGMENTS.into(), Value::Json(segments.into()))));
    row.custom
        .extend(window.previous_text.as_deref().map(|text| (PREVIOUS_TEXT.into(), Value::Text(text.into()))));
    if !is_same_row && let Some(words) = words(table, own().map(|cue| cue.at).collect(), window) {
        row.keep(WORDS, words);
    }
    Ok(row)
}

/// What the ids of a timeline's windows start with: the path of its audio where that tells it from others.
fn name(template: &Row<'_>, timeline: &Timeline<'_>) -> String {
    let is_file = template.embedded.is_none() && template.byte_offset.is_none() && timeline.row.is_none();
    let path = template.audio.as_deref().filter(|_| is_file && template.extent == Extent::Segment);
    let path = path.filter(|path| !paths::is_url(path)).map(|path| {
        match paths::is_relative(path) && !path.starts_with("../") {
            true => path,
            false => path.rsplit('/').next().unwrap_or(path),
        }
    });
    match (path.and_then(audio_stem), template.channel) {
        (Some(stem), Some(channel)) => format!("{stem}-{channel}"),
        (Some(stem), None) => stem.to_owned(),
        (None, _) => template.id.as_deref().unwrap_or_default().to_owned(),
    }
}

/// Whether a field still holds for other times than its row's. Lists and arrays may be frames from the row's start.
fn outlasts_a_cut(name: &str, value: &Value<'_>) -> bool {
    let is_array = match value {
        Value::Json(json) => json.starts_with('['),
        Value::Text(text) => [".npy", ".ark"].iter().any(|ending| archive_of(text).ends_with(ending)),
    };
    !is_array && ![WHOLE_FILE, WORDS, "original_text", "normalized_text"].contains(&name)
}

/// The word times of the table's `rows` that lie within the window, from its start.
fn words(table: &Table, mut rows: Vec<usize>, window: &Window<'_>) -> Option<Value<'static>> {
    let (field, mut all) = (table.custom.get(WORDS)?, Vec::new());
    rows.dedup();
    for at in rows {
        let shift = Cue::of_row(table, at, true).start - window.start;
        for mut word in serde_json::from_str::<Vec<serde_json::Value>>(field.value(at)?.as_str()).ok()? {
            let start = nanos(word.get("offset")?.as_f64()?.max(0.0)) + shift;
            let end = start + nanos(word.get("duration")?.as_f64()?.max(0.0));
            word["offset"] = seconds(start).into();
            all.extend((start >= 0 && end <= window.end - window.start + ROUNDING).then_some(word));
        }
    }
    Some(Value::Json(serde_json::Value::from(all).to_string().into()))
}
