//! Lhotse cuts: one for each utterance, with one supervision that fills it.

use std::io::Write;

use voxmill_base::{Result, Samples};

use crate::formats::jsonl::object::{self, Object};
use crate::formats::writer::{Writer, cannot_hold, require_file};
use crate::manifest::probe::Span;
use crate::tally::Tally;
use crate::{FaultKind, Probe, Row, Value, paths};

/// What Lhotse must be told of a row and its recording.
#[derive(Clone, Copy)]
struct Shape {
    rate: u32,
    channels: u16,
    recording_len: u64,
    start: u64,
    len: u64,
}

pub fn write(writer: Writer<'_>, out: &mut (dyn Write + Send)) -> Result<()> {
    let (manifest, mut tally) = (&writer.manifest, Tally::default());
    let mut shapes = vec![None; manifest.len()];
    manifest.measure(Probe::All, writer.context, |row, span| {
        let stated = manifest.table.times(manifest.at(row));
        shapes[row] = Some(match (span, stated.sample_rate.zip(stated.num_samples)) {
            (Ok(span), _) => {
                let Span { info, start, len } = span.in_sndfile_samples();
                Shape {
                    rate: info.sample_rate,
                    channels: info.channels,
                    recording_len: info.num_samples.0,
                    start,
                    len,
                }
            }
            (Err(fault), Some((rate, len)))
                if fault.kind != FaultKind::WrongLength && !manifest.may_be_opus(row) =>
            {
                tally.count(
                    "recordings that could not be opened, described as the manifest has them",
                    manifest.id(row),
                );
                let start = stated.start.unwrap_or(0);
                Shape {
                    rate,
                    channels: stated.channel.unwrap_or(0) + 1,
                    recording_len: start + len,
                    start,
                    len,
                }
            }
            (Err(fault), _) => return Err(fault.error),
        });
        Ok(())
    })?;
    tally.report(writer.context);
    writer.each_row(out, |number, row, out, _| {
        if row.audio.as_deref().and_then(paths::command).is_none() {
            require_file(&row, "Lhotse")?;
        }
        write_cut(
            &row,
            shapes[number].ok_or_else(|| cannot_hold("Lhotse", "an utterance without audio"))?,
            out,
        );
        Ok(())
    })
}

fn write_cut(row: &Row<'_>, shape: Shape, out: &mut Vec<u8>) {
    let seconds = |samples| Value::seconds(Samples(samples).to_seconds(shape.rate).0);
    let all_channels = Value::Json(format!("{:?}", (0..shape.channels).collect::<Vec<_>>()).into());
    let single = row.channel.or((shape.channels == 1).then_some(0));
    let channel = single.map_or(all_channels.clone(), Value::number);
    let id = Value::Text(row.id.clone().unwrap_or_default());
    let recording_id = row.get("recording_id").map_or(id.clone(), |id| Value::Text(id.into_text()));

    let mut cut = Object::begin(out);
    cut.put("id", &id);
    cut.put("start", &seconds(shape.start));
    cut.put("duration", &seconds(shape.len));
    cut.put("channel", &channel);
    in_list(cut.key("supervisions"), |supervision| {
        supervision.put("id", &id);
        supervision.put("recording_id", &recording_id);
        supervision.put("start", &Value::seconds(0.0));
        supervision.put("duration", &seconds(shape.len));
        supervision.put("channel", &channel);
        describe(row, supervision);
    });
    let mut recording = Object::begin(cut.key("recording"));
    recording.put("id", &recording_id);
    in_list(recording.key("sources"), |source| {
        let audio = row.audio.as_deref().unwrap_or_default();
        let kind = if paths::is_url(audio) { "url" } else { "file" };
        let (kind, place) = paths::command(audio).map_or((kind, audio), |line| ("command", line));
        object::write(source.key("type"), kind);
        source.put("channels", &all_channels);
        object::write(source.key("source"), place);
    });
    object::write(recording.key("sampling_rate"), &shape.rate);
    object::write(recording.key("num_samples"), &shape.recording_len);
    recording.put("duration", &seconds(shape.recording_len));
    recording.put("channel_ids", &all_channels);
    recording.end();
    object::write(cut.key("type"), if single.is_some() { "MonoCut" } else { "MultiCut" });
    cut.end();
    out.push(b'\n');
}

fn describe(row: &Row<'_>, supervision: &mut Object<'_>) {
    // Lhotse's own alignments are an object of lists; any other is a custom field.
    let is_own = |name: &str, value: &Value<'_>| match name {
        "alignment" => matches!(value, Value::Json(json) if json.starts_with('{') && json.ends_with("]}")),
        _ => ["text", "language", "speaker", "gender"].contains(&name),
    };
    let is_custom = |name: &str| {
        ["split", "features"].contains(&name)
            || name != "recording_id" && !crate::STANDARD_FIELDS.contains(&name)
    };
    let (own, other): (Vec<_>, Vec<_>) = row.fields().partition(|(name, value)| is_own(name, value));
    own.iter().for_each(|(name, value)| supervision.put(name, value));
    if other.iter().any(|(name, _)| is_custom(name)) {
        let mut custom = Object::begin(supervision.key("custom"));
        other.iter().filter(|(name, _)| is_custom(name)).for_each(|(name, value)| custom.put(name, value));
        custom.end();
    }
}

/// Writes a list of one object.
fn in_list(out: &mut Vec<u8>, fill: impl FnOnce(&mut Object<'_>)) {
    out.push(b'[');
    let mut object = Object::begin(out);
    fill(&mut object);
    object.end();
    out.push(b']');
}
