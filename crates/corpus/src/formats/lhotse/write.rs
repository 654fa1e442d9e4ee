//! Lhotse cuts, one for each row. Its segments are the supervisions, or else one fills the cut. A row of
//! tracks is a cut with transforms if it is one sound from its start to its end, and otherwise a mixed cut.

mod labels;
mod sound;

use std::io::Write;

use voxmill_base::Result;

use self::labels::Labels;
use self::sound::{File, Shape, Sound};
use super::times::seconds;
use crate::formats::jsonl::object::{self, Object};
use crate::formats::writer::{Writer, cannot_hold};
use crate::manifest::probe::Span;
use crate::tally::Tally;
use crate::{FaultKind, MAIN_ROLE, Manifest, Probe, Row, TrackLevel, Value, remove_main_tracks};

pub fn write(mut writer: Writer<'_>, out: &mut (dyn Write + Send)) -> Result<()> {
    let context = writer.context;
    writer.manifest = writer.manifest.measure_mixes(Probe::Missing, context, |_, fault| Err(fault.error))?;
    let manifest = &writer.manifest;
    let tracks = manifest.tracks(MAIN_ROLE, true, context)?;
    if let Some((_, fault)) = tracks.faults().first() {
        return Err(fault.error.clone());
    }
    let (of_rows, of_tracks) = (shapes(manifest, &writer)?, shapes(tracks.recordings(), &writer)?);
    let segments = manifest.segments(context)?;
    writer.each_row(out, |number, mut row, out, _| {
        let has_segments = segments.listed(number).is_some();
        if manifest.is_mix(number) {
            let (rate, len) = (manifest.sample_rates()[number], manifest.num_samples()[number]);
            let sounds = Sound::of_tracks(&tracks, number, &of_tracks, (rate, len))?;
            remove_main_tracks(&mut row)?;
            let labels = Labels::of(&row, has_segments, seconds(len, rate))?.unless_blank();
            write_mix(&row, &labels, &sounds, (rate, len), out);
        } else {
            let sound = Sound::plain(File::of(&row, of_rows[number])?);
            let labels = Labels::of(&row, has_segments, sound.seconds())?;
            write_whole(&row, &labels, &sound, out);
        }
        out.push(b'\n');
        Ok(())
    })
}

/// What Lhotse must be told of each row that has a recording.
fn shapes(manifest: &Manifest, writer: &Writer<'_>) -> Result<Vec<Option<Shape>>> {
    let (mut shapes, mut tally) = (vec![None; manifest.len()], Tally::default());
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
    Ok(shapes)
}

fn refuse(what: &str) -> voxmill_base::Error {
    cannot_hold("Lhotse", what)
}

fn id_of<'a>(row: &'a Row<'_>) -> &'a str {
    row.id.as_deref().unwrap_or_default()
}

/// The cut of a row that is all of one sound.
fn write_whole(row: &Row<'_>, labels: &Labels<'_>, sound: &Sound, out: &mut Vec<u8>) {
    let recording_id = row.get("recording_id");
    let recording_id = recording_id.as_ref().map_or(id_of(row), Value::as_str);
    let shift = if row.audio.is_some() { 0.0 } else { sound.start_seconds() };
    sound.write_cut(id_of(row), recording_id, out, |cut| {
        labels.write_supervisions(|_| true, sound, (recording_id, shift), cut);
        labels.write_custom(cut);
    });
}

fn write_mix(
    row: &Row<'_>,
    labels: &Labels<'_>,
    sounds: &[Sound],
    (rate, len): (u32, u64),
    out: &mut Vec<u8>,
) {
    let (id, heard) = (id_of(row), || (0..sounds.len()).filter(|&number| !sounds[number].is_muted));
    match sounds {
        [] => return write_padding(id, len, rate, out),
        [only] if (only.at, only.len, only.is_muted) == (0, len, false) => {
            return write_whole(row, labels, only, out);
        }
        _ => {}
    }
    // A supervision goes on the sound that is most like it in time.
    let home = |(start, end): (f64, f64)| {
        let distance = |&number: &usize| {
            let at = seconds(sounds[number].at, rate);
            let ends = at + sounds[number].seconds();
            ((at - start).max(0.0) + (end - ends).max(0.0), (start - at).abs() + (ends - end).abs())
        };
        heard().min_by(|a, b| distance(a).partial_cmp(&distance(b)).unwrap_or(std::cmp::Ordering::Equal))
    };
    let mut cut = Object::begin(out);
    object::write(cut.key("id"), id);
    let list = cut.key("tracks");
    list.push(b'[');
    for (number, sound) in sounds.iter().enumerate() {
        list.extend((number > 0).then_some(b','));
        let (mut track, own_id) = (Object::begin(list), format!("{id}-{number}"));
        let shift = sound.start_seconds() - seconds(sound.at, rate);
        sound.write_cut(&own_id, &own_id, track.key("cut"), |cut| {
            labels.write_supervisions(|times| home(times) == Some(number), sound, (&own_id, shift), cut);
            if heard().next() == Some(number) {
                labels.write_custom(cut);
            }
        });
        object::write(track.key("type"), sound.kind());
        track.put("offset", &Value::seconds(seconds(sound.at, rate)));
        match sound.level {
            TrackLevel::Own => {}
            TrackLevel::Reference => object::write(track.key("is_snr_reference"), &true),
            TrackLevel::Below(decibels) => object::write(track.key("snr"), &decibels),
        }
        if sound.is_muted {
            object::write(track.key("mute"), &true);
        }
        track.end();
    }
    let end = heard().map(|number| sounds[number].at + sounds[number].len).max().unwrap_or(0);
    if end < len {
        list.push(b',');
        let mut track = Object::begin(list);
        write_padding(&format!("{id}-padding"), len - end, rate, track.key("cut"));
        object::write(track.key("type"), "PaddingCut");
        track.put("offset", &Value::seconds(seconds(end, rate)));
        track.end();
    }
    list.push(b']');
    object::write(cut.key("type"), "MixedCut");
    cut.end();
}

fn write_padding(id: &str, len: u64, rate: u32, out: &mut Vec<u8>) {
    let mut cut = Object::begin(out);
    object::write(cut.key("id"), id);
    cut.put("duration", &Value::seconds(seconds(len, rate)));
    object::write(cut.key("sampling_rate"), &rate);
    // What Lhotse pads features with: ln 1e-10.
    object::write(cut.key("feat_value"), &(-10.0 * std::f64::consts::LN_10));
    object::write(cut.key("num_samples"), &len);
    object::write(cut.key("type"), "PaddingCut");
    cut.end();
}

/// Writes a list with an object for each of `items`.
fn write_list<T>(
    out: &mut Vec<u8>,
    items: impl Iterator<Item = T>,
    mut fill: impl FnMut(T, &mut Object<'_>),
) {
    out.push(b'[');
    for (number, item) in items.enumerate() {
        out.extend((number > 0).then_some(b','));
        let mut object = Object::begin(out);
        fill(item, &mut object);
        object.end();
    }
    out.push(b']');
}
