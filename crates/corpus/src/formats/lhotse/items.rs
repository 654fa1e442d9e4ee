//! Lhotse's records, and the rows that they stand for.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use smallvec::SmallVec;
use voxmill_audio::{MAX_SAMPLE_RATE, OVERRUN_TOLERANCE};
use voxmill_base::{Error, Result};

use crate::fields::sndfile;
use crate::json::{self, Text};
use crate::table::to_samples;
use crate::{Extent, Row, Value};

type Channels = SmallVec<[u16; 4]>;

/// Times this close, in seconds, are the same: Lhotse rounds them to samples as it cuts.
pub const TIME_TOLERANCE: f64 = 1e-3;

#[derive(Deserialize)]
pub struct Cut<'a> {
    #[serde(borrow)]
    pub id: Cow<'a, str>,
    #[serde(borrow, rename = "type")]
    kind: Option<Text<'a>>,
    #[serde(default)]
    pub start: f64,
    duration: Option<f64>,
    #[serde(borrow)]
    channel: Option<&'a RawValue>,
    #[serde(borrow, default)]
    pub supervisions: SmallVec<[Supervision<'a>; 1]>,
    #[serde(borrow)]
    recording: Option<Recording<'a>>,
    pub features: Option<IgnoredAny>,
    #[serde(borrow)]
    custom: Option<&'a RawValue>,
}

#[derive(Deserialize)]
pub struct Supervision<'a> {
    #[serde(borrow)]
    pub id: Cow<'a, str>,
    #[serde(borrow)]
    pub recording_id: Cow<'a, str>,
    pub start: f64,
    pub duration: f64,
    #[serde(borrow)]
    channel: Option<&'a RawValue>,
    #[serde(borrow)]
    text: Option<Text<'a>>,
    #[serde(borrow)]
    language: Option<Text<'a>>,
    #[serde(borrow)]
    speaker: Option<&'a RawValue>,
    #[serde(borrow)]
    gender: Option<&'a RawValue>,
    #[serde(borrow)]
    alignment: Option<&'a RawValue>,
    #[serde(borrow)]
    custom: Option<&'a RawValue>,
}

#[derive(Deserialize)]
pub struct Recording<'a> {
    #[serde(borrow)]
    pub id: Cow<'a, str>,
    #[serde(borrow)]
    sources: SmallVec<[Source<'a>; 1]>,
    sampling_rate: u32,
    num_samples: u64,
    transforms: Option<Vec<Transform>>,
}

#[derive(Deserialize)]
struct Transform {
    name: String,
}

#[derive(Deserialize)]
struct Source<'a> {
    #[serde(borrow, rename = "type")]
    kind: Cow<'a, str>,
    channels: Channels,
    #[serde(borrow)]
    source: Cow<'a, str>,
}

fn cannot_represent(what: String) -> Error {
    Error::unsupported(format!("{what}, which voxmill cannot represent"))
        .with_remedy("have Lhotse write its audio to a file (CutSet.save_audios)")
}

/// A channel, or a list of them.
fn channels(raw: Option<&RawValue>) -> Result<Option<Channels>> {
    let parse = |raw: &RawValue| match raw.get().parse() {
        Ok(one) => Ok(Channels::from_slice(&[one])),
        Err(_) => {
            serde_json::from_str(raw.get()).map_err(|_| Error::malformed(format!("{raw} is not a channel")))
        }
    };
    raw.map(parse).transpose()
}

fn keep_custom<'a>(row: &mut Row<'a>, custom: Option<&'a RawValue>) -> Result<()> {
    for (name, value) in custom.map(|custom| json::object(custom.get())).transpose()?.into_iter().flatten() {
        match (&*name, value) {
            ("split", Value::Text(split)) => row.split = Some(split),
            ("features", Value::Text(features)) => row.features = Some(features),
            (_, value) => row.keep(name, value),
        }
    }
    Ok(())
}

impl<'a> Cut<'a> {
    pub fn recording(&self) -> Result<&Recording<'a>> {
        match (self.kind.as_ref().map_or("Cut", |kind| &kind.0), &self.recording) {
            ("Cut" | "MonoCut" | "MultiCut", Some(recording)) => Ok(recording),
            ("Cut" | "MonoCut" | "MultiCut", None) => {
                Err(Error::unsupported("a Lhotse cut with features but no recording")
                    .with_remedy("use cuts that still have their recordings"))
            }
            (kind, _) => Err(cannot_represent(format!("a Lhotse {kind}"))),
        }
    }

    pub fn is_filled_by(&self, supervision: &Supervision<'_>) -> bool {
        supervision.start.abs() < TIME_TOLERANCE
            && self.duration.is_some_and(|own| (own - supervision.duration).abs() < TIME_TOLERANCE)
    }

    pub fn contains(&self, supervision: &Supervision<'_>) -> bool {
        let end = supervision.start + supervision.duration;
        supervision.start > -TIME_TOLERANCE && self.duration.is_none_or(|own| end < own + TIME_TOLERANCE)
    }

    /// The supervision's channels among the cut's. If it names none of them, all of the cut's: a mono
    /// cut is its own channel, whichever the supervision was made on.
    pub fn channels_of(&self, supervision: &Supervision<'_>) -> Result<Channels> {
        let Some(own) = channels(self.channel)? else { return supervision.channels() };
        if own.len() == 1 {
            return Ok(own);
        }
        let mut spoken = channels(supervision.channel)?.unwrap_or_default();
        spoken.retain(|channel| own.contains(channel));
        Ok(if spoken.is_empty() { own } else { spoken })
    }

    pub fn row<'b>(
        &'b self,
        recording: &'b Recording<'a>,
        supervision: Option<&'b Supervision<'a>>,
    ) -> Result<Row<'b>> {
        let duration = || self.duration.ok_or_else(|| Error::malformed("the cut has no duration"));
        let mut row = match supervision {
            None => recording.row(
                &self.id,
                channels(self.channel)?.as_deref().unwrap_or(&[0]),
                self.start,
                duration()?,
            )?,
            Some(only) if self.supervisions.len() == 1 => {
                let (start, duration) =
                    if self.is_filled_by(only) { (0.0, duration()?) } else { (only.start, only.duration) };
                only.describe(recording.row(
                    &self.id,
                    &self.channels_of(only)?,
                    self.start + start,
                    duration,
                )?)?
            }
            Some(one) => one.describe(recording.row(
                &one.id,
                &self.channels_of(one)?,
                self.start + one.start,
                one.duration,
            )?)?,
        };
        keep_custom(&mut row, self.custom)?;
        Ok(row)
    }
}

impl<'a> Supervision<'a> {
    fn channels(&self) -> Result<Channels> {
        Ok(channels(self.channel)?.unwrap_or_else(|| Channels::from_slice(&[0])))
    }

    pub fn text(&self) -> Option<&str> {
        self.text.as_ref().map(|text| &*text.0)
    }

    /// The row of a supervision that is in no cut.
    pub fn row<'b>(&'b self, recording: &'b Recording<'_>) -> Result<Row<'b>> {
        self.describe(recording.row(&self.id, &self.channels()?, self.start, self.duration)?)
    }

    fn describe<'b>(&'b self, mut row: Row<'b>) -> Result<Row<'b>> {
        row.text = self.text().map(Cow::Borrowed);
        row.language = self.language.as_ref().map(|language| Cow::Borrowed(&*language.0));
        row.speaker =
            self.speaker.map(|speaker| json::value(speaker.get())).transpose()?.map(Value::into_text);
        for (name, raw) in [("gender", self.gender), ("alignment", self.alignment)] {
            if let Some(raw) = raw {
                row.keep(name, json::value(raw.get())?);
            }
        }
        keep_custom(&mut row, self.custom)?;
        Ok(row)
    }
}

impl Recording<'_> {
    /// All of the recording: a row for each of its files.
    pub fn whole_rows(&self) -> impl Iterator<Item = Result<Row<'_>>> {
        self.sources.iter().map(|source| {
            let seconds = self.num_samples as f64 / f64::from(self.sampling_rate);
            let mut row = self
                .row(&self.id, &source.channels, 0.0, seconds)
                .map_err(|error| error.for_utterance(&self.id))?;
            if let (Some(channel), 2..) = (source.channels.first(), self.sources.len()) {
                row.id = Some(format!("{}-{channel}", self.id).into());
            }
            Ok(row)
        })
    }

    fn row<'b>(&'b self, id: &'b str, channels: &[u16], start: f64, duration: f64) -> Result<Row<'b>> {
        if let Some(transform) = self.transforms.iter().flatten().next() {
            return Err(cannot_represent(format!(
                "a recording with the Lhotse transform {}",
                transform.name
            )));
        }
        let rate = self.sampling_rate;
        if !(1..=MAX_SAMPLE_RATE).contains(&rate) || start < -TIME_TOLERANCE || duration < 0.0 {
            let error = Error::malformed(format!("starts at {start} s and lasts {duration} s, at {rate} Hz"));
            return Err(error.with_remedy("correct the record"));
        }
        let mut row = Row { id: Some(id.into()), ..Row::default() };
        self.pick_source(channels, &mut row)?;
        let (first, len) = (to_samples(start.max(0.0), rate)?, to_samples(duration, rate)?);
        let available = self.num_samples.saturating_sub(first);
        if available == 0 || len.saturating_sub(available) > to_samples(OVERRUN_TOLERANCE.0, rate)? {
            // Left in seconds, so that probing compares it with the audio and reports it.
            (row.offset, row.duration) = (Some(start.max(0.0)), Some(duration));
        } else {
            (row.sample_rate, row.num_samples) = (Some(rate), Some(len.min(available)));
            row.start = (first > 0 || len < available).then_some(first);
            row.extent = Extent::Whole;
            if row.audio.as_deref().is_some_and(sndfile::is_ogg) {
                sndfile::defer_counts(&mut row, false);
            }
        }
        if self.id != id {
            row.keep("recording_id", Value::Text(Cow::Borrowed(&self.id)));
        }
        Ok(row)
    }

    fn pick_source<'b>(&'b self, channels: &[u16], row: &mut Row<'b>) -> Result<()> {
        let holds = |source: &&Source<'_>| channels.iter().all(|channel| source.channels.contains(channel));
        let source = self
            .sources
            .iter()
            .find(holds)
            .filter(|source| channels.len() == 1 || channels.len() == source.channels.len());
        let source = source.ok_or_else(|| {
            cannot_represent(format!("channels {channels:?} are not one channel or all of one file"))
        })?;
        if channels.len() < source.channels.len() {
            row.channel =
                source.channels.iter().position(|channel| *channel == channels[0]).map(|at| at as u16);
        }
        row.audio = Some(match &*source.kind {
            "file" | "url" => Cow::Borrowed(&*source.source),
            "command" => format!("{} |", source.source.trim()).into(),
            kind => return Err(cannot_represent(format!("a Lhotse audio source of type {kind:?}"))),
        });
        Ok(())
    }
}
