//! Cuts that are one row, whatever their supervisions: those become its `segments`.
//!
//! A mixed or padded cut was made to be heard whole. A window in Shar has no audio for the rest of a
//! supervision that it cuts. And a cut that voxmill wrote from a row with segments says that it is one.

use std::borrow::Cow;

use serde::Deserialize;
use voxmill_audio::OVERRUN_TOLERANCE;
use voxmill_base::{Error, Result, join_transcripts};

use super::audio::{Placing, Stretch, TrackList, unknown_transform};
use super::copies::Fit;
use super::items::{Cut, Kind, MixTrack, Supervision, TIME_TOLERANCE, cannot_represent};
use super::labels::WHOLE_CUT;
use super::times::{count, seconds};
use crate::fields::between;
use crate::formats::jsonl::object::Object;
use crate::tally::Tally;
use crate::{Row, SEGMENTS, Value, json};

/// The value of [`WHOLE_CUT`].
#[derive(Deserialize)]
struct Mark {
    id: String,
    text: Option<String>,
    speaker: Option<String>,
    language: Option<String>,
}

/// A cut of one recording, in a mix.
struct Sound<'a, 'json> {
    cut: &'a Cut<'json>,
    placing: Placing<'static>,
}

/// A supervision on the timeline of a row.
struct Spoken<'a> {
    supervision: &'a Supervision<'a>,
    /// The second of the row at which it starts, which may be negative.
    start: f64,
    /// What its alignment is shifted by.
    shift: f64,
    /// Whether some of it is not in the audio, so that its text is not what is heard.
    is_cut_off: bool,
}

impl<'a> Cut<'a> {
    /// Whether a cut of one recording is a single row.
    pub fn is_one_row(&self) -> bool {
        let is_cut_off =
            |(supervision, fit)| fit != Fit::Neighbour && !self.contains(supervision, TIME_TOLERANCE);
        self.supervisions.is_empty()
            || self.mark(&self.id).is_some()
            || self.is_in_shar() && self.supervisions.iter().zip(Fit::all(self)).any(is_cut_off)
    }

    fn mark(&self, id: &str) -> Option<Mark> {
        let custom = self.custom.map(|custom| custom.get()).filter(|custom| custom.contains(WHOLE_CUT))?;
        let (_, mark) = json::object(custom).ok()?.into_iter().find(|(name, _)| name == WHOLE_CUT)?;
        serde_json::from_str(mark.as_str()).ok().filter(|mark: &Mark| mark.id == id)
    }

    fn stretch<'b>(&self, channels: &'b [u16]) -> Result<Stretch<'b>> {
        Ok(Stretch { channels, start: self.start, duration: self.duration()? })
    }

    /// Its supervisions, for a row in which it starts at the second `at`. `has_neighbours` keeps those
    /// that only reach into a cut which is trimmed to another.
    fn spoken(&self, at: f64, shift: f64, has_neighbours: bool) -> impl Iterator<Item = Spoken<'_>> {
        let all = self.supervisions.iter().zip(Fit::all(self));
        all.filter(move |(_, fit)| has_neighbours || *fit != Fit::Neighbour).map(move |(supervision, _)| {
            Spoken {
                supervision,
                start: at + supervision.start,
                shift,
                is_cut_off: !has_neighbours && !self.contains(supervision, OVERRUN_TOLERANCE.0),
            }
        })
    }

    /// The row that is all of the cut.
    pub fn whole_row(&self, tally: &mut Tally) -> Result<Row<'_>> {
        match self.kind()? {
            Kind::Mixed => self.mixed_row(tally),
            Kind::Padding => {
                let mut row = TrackList::default().into_row(
                    &self.id,
                    self.duration()?,
                    self.sampling_rate.unwrap_or(0),
                )?;
                self.describe(&mut row).map(|()| row)
            }
            Kind::Data => {
                let mut row = self.recording()?.row(&self.id, self.stretch(&self.channels()?)?)?;
                let (mark, shift) =
                    (self.mark(&self.id), if row.audio.is_some() { 0.0 } else { -self.start });
                label(&mut row, self.spoken(0.0, shift, mark.is_some()).collect(), mark, tally)?;
                self.describe(&mut row).map(|()| row)
            }
        }
    }

    fn mixed_row(&self, tally: &mut Tally) -> Result<Row<'_>> {
        let (rate, mut sounds) = (self.mixed_rate()?, Vec::new());
        let len = self.add_sounds(0, rate, &mut sounds)?;
        let first = sounds.iter().find(|sound| !sound.placing.mute).map_or(self, |sound| sound.cut);
        let (mut tracks, mut spoken, mark) = (TrackList::default(), Vec::new(), first.mark(&self.id));
        for Sound { cut, placing } in sounds {
            cut.recording()?.add_to_mix(cut.stretch(&cut.channels()?)?, placing, &mut tracks)?;
            let at = placing.at.unwrap_or(0.0);
            spoken.extend(cut.spoken(at, at - cut.start, mark.is_some()).filter(|_| !placing.mute));
        }
        let mut row = tracks.into_row(&self.id, len, rate)?;
        label(&mut row, spoken, mark, tally)?;
        first.describe(&mut row).map(|()| row)
    }

    /// Lhotse mixes only cuts of one rate.
    fn mixed_rate(&self) -> Result<u32> {
        match (self.tracks.first(), self.sampling_rate) {
            (Some(first), _) => first.cut.mixed_rate(),
            (None, Some(rate)) => Ok(rate),
            (None, None) => self.recording().map(|recording| recording.sampling_rate),
        }
    }

    /// Adds the sounds of a mixed cut that starts at its row's sample `first`, and returns its duration.
    fn add_sounds<'b>(&'b self, first: u64, rate: u32, sounds: &mut Vec<Sound<'b, 'a>>) -> Result<f64> {
        if let Some(transform) = self.transforms.iter().flatten().next() {
            return Err(unknown_transform("mixed cut", transform));
        }
        let nested =
            || cannot_represent("a Lhotse MixedCut inside another, whose ratios depend on both".into());
        let (all_muted, reference) = (self.tracks.iter().all(|track| track.mute), self.reference()?);
        let listed = self.tracks.iter().map(|track| (track, track.mute && !all_muted));
        let mut duration = 0.0f64;
        for (track, mute) in listed.chain(self.snr_reference.as_deref().map(|track| (track, true))) {
            let snr_reference = reference.is_some_and(|reference| std::ptr::eq(reference, track));
            let snr_db = track.snr.filter(|_| reference.is_some());
            if track.offset < 0.0 {
                return Err(Error::malformed(format!("a track's offset is {}", track.offset)));
            } else if mute && !snr_reference {
                continue;
            }
            let start = first.saturating_add(count(track.offset, rate));
            let lasts = match track.kind()? {
                Kind::Mixed if snr_reference || snr_db.is_some() => return Err(nested()),
                Kind::Mixed => track.cut.add_sounds(start, rate, sounds)?,
                Kind::Padding => track.cut.duration()?,
                // A row has one reference.
                Kind::Data if snr_reference && sounds.iter().any(|sound| sound.placing.snr_reference) => {
                    return Err(nested());
                }
                Kind::Data => {
                    let at = (start > 0).then(|| seconds(start, rate));
                    let placing = Placing { at, snr_db, snr_reference, mute, ..Placing::default() };
                    sounds.push(Sound { cut: &track.cut, placing });
                    track.cut.duration()?
                }
            };
            duration = if mute { duration } else { duration.max(track.offset + lasts) };
        }
        Ok(duration)
    }

    /// The track whose power the ratios of a mixed cut count from; `None` if nothing is scaled.
    fn reference(&self) -> Result<Option<&MixTrack<'a>>> {
        if self.tracks.iter().all(|track| track.snr.is_none()) {
            return Ok(None);
        }
        let is_padding = |track: &MixTrack<'_>| track.kind().is_ok_and(|kind| kind == Kind::Padding);
        let named = self.tracks.iter().find(|track| track.is_snr_reference).or(self.snr_reference.as_deref());
        let usual = || self.tracks.iter().find(|track| track.snr.is_none() && !is_padding(track));
        match named.or_else(usual).filter(|track| track.snr.is_none()) {
            // Against silence, Lhotse leaves the tracks as they are.
            Some(track) => Ok(Some(track).filter(|track| !is_padding(track))),
            None => Err(Error::malformed(
                "the mixed cut has no track without an snr, for the others to count from",
            )),
        }
    }
}

/// Gives a row its text, speaker and language, and its segments unless it is just one.
fn label<'a>(
    row: &mut Row<'a>,
    mut spoken: Vec<Spoken<'a>>,
    mark: Option<Mark>,
    tally: &mut Tally,
) -> Result<()> {
    let lasts = row.seconds().unwrap_or(0.0);
    spoken.retain(|one| mark.is_some() || one.start < lasts && one.start + one.supervision.duration >= 0.0);
    spoken.sort_by(|a, b| a.start.total_cmp(&b.start));
    let mut segments = Vec::with_capacity(spoken.len());
    for one in &spoken {
        let mut segment = Row::default();
        one.supervision.describe(&mut segment, one.shift)?;
        segment.text.take_if(|_| one.is_cut_off);
        segments.push(segment);
    }
    let fills = |one: &Spoken<'_>| {
        one.start.abs() < TIME_TOLERANCE && (one.supervision.duration - lasts).abs() < TIME_TOLERANCE
    };
    match (&spoken[..], mark) {
        (_, Some(Mark { text, speaker, language, .. })) => {
            [row.text, row.speaker, row.language] =
                [text, speaker, language].map(|label| label.map(Cow::Owned));
        }
        ([], None) => return Ok(()),
        ([only], None) => {
            only.supervision.describe(row, only.shift)?;
            if fills(only) && !only.is_cut_off {
                return Ok(());
            }
            // Its other fields are now the row's.
            segments[0].custom.clear();
        }
        (_, None) => {
            let shared = |label: for<'r> fn(&'r Row<'a>) -> &'r Option<Cow<'a, str>>| {
                label(&segments[0])
                    .clone()
                    .filter(|_| segments.iter().all(|one| label(one) == label(&segments[0])))
            };
            (row.speaker, row.language) = (shared(|one| &one.speaker), shared(|one| &one.language));
            row.split = shared(|one| &one.split);
            let mut texts = segments.iter().filter_map(|one| one.text.as_deref()).peekable();
            row.text = texts.peek().is_some().then(|| join_transcripts(texts).into());
        }
    }
    if spoken.iter().any(|one| one.is_cut_off && one.supervision.text().is_some()) {
        row.text = None;
        tally.count(
            "cuts left without a transcript, since they hold only a part of a supervision",
            row.id.as_deref().unwrap_or_default(),
        );
    }
    row.keep(SEGMENTS, list(&spoken, &segments, lasts));
    Ok(())
}

/// The field `segments` of a row that `lasts` so many seconds.
fn list(spoken: &[Spoken<'_>], labels: &[Row<'_>], lasts: f64) -> Value<'static> {
    let mut out = vec![b'['];
    for (number, (one, labels)) in spoken.iter().zip(labels).enumerate() {
        out.extend((number > 0).then_some(b','));
        let (start, end) = (one.start.max(0.0), (one.start + one.supervision.duration).min(lasts));
        let mut segment = Object::begin(&mut out);
        segment.put("id", &Value::Text(Cow::Borrowed(&one.supervision.id)));
        segment.put("offset", &Value::seconds(between(0.0, start).unwrap_or(0.0)));
        segment.put("duration", &Value::seconds(between(start, end).unwrap_or(0.0)));
        labels.fields().for_each(|(name, value)| segment.put(name, &value));
        segment.end();
    }
    out.push(b']');
    Value::Json(String::from_utf8(out).expect("JSON is text").into())
}
