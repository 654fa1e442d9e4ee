//! From a stretch of a Lhotse recording to a row's `audio` or, if it is not just a part of one file, to
//! its `tracks`. No file is opened.

use std::borrow::Cow;

use serde::Serialize;
use smallvec::SmallVec;
use voxmill_audio::{MAX_SAMPLE_RATE, OVERRUN_TOLERANCE};
use voxmill_base::{Error, Result};

use super::items::{self, Recording, Source, TIME_TOLERANCE, cannot_represent};
use super::times::{at_speed, count, seconds};
use crate::fields::sndfile;
use crate::manifest::tracks::transforms::{Transform, require_valid};
use crate::table::to_samples;
use crate::{Extent, Row, TRACKS, Value};

/// Some channels of a recording, for a time in seconds.
#[derive(Clone, Copy)]
pub struct Stretch<'a> {
    pub channels: &'a [u16],
    pub start: f64,
    pub duration: f64,
}

/// A file, and the one channel to read if it has several and not all are wanted together.
type Input<'a> = (&'a Source<'a>, Option<u16>);

/// Where a track goes in its row, by the names of voxmill's manifest.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Placing<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snr_db: Option<f64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub snr_reference: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub mute: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to_channel: Option<u16>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub transforms: &'a [Transform],
}

#[derive(Serialize)]
struct Track<'a> {
    audio: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    byte_offset: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    byte_length: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sample_rate: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    start: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    num_samples: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    duration: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    channel: Option<u16>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    whole_file: bool,
    #[serde(flatten)]
    placing: Placing<'a>,
}

/// The field `tracks` while it is being written: its objects, each followed by a comma.
#[derive(Default)]
pub struct TrackList(Vec<u8>);

impl TrackList {
    /// Adds a track with the audio and the times of `file`.
    pub fn push(&mut self, file: &Row<'_>, placing: Placing<'_>) {
        let Row {
            byte_offset, byte_length, sample_rate, start, num_samples, offset, duration, channel, ..
        } = *file;
        let whole_file = start.is_none() && offset.is_none() && (num_samples.is_some() || duration.is_some());
        let track = Track {
            audio: file.audio.as_deref(),
            byte_offset,
            byte_length,
            sample_rate,
            start,
            num_samples,
            offset,
            duration,
            channel,
            whole_file,
            placing,
        };
        self.0.reserve(256);
        serde_json::to_writer(&mut self.0, &track).expect("plain values can be written to memory");
        self.0.push(b',');
    }

    /// Puts the tracks in `row`, after any that it has.
    pub fn add_to(self, row: &mut Row<'_>) {
        let mut list = String::from_utf8(self.0).expect("JSON is text");
        list.pop();
        list.insert(0, '[');
        list.push(']');
        add_tracks(row, Value::Json(list.into()));
    }

    /// A row that is the sum of the tracks.
    pub fn into_row(self, id: &str, duration: f64, rate: u32) -> Result<Row<'_>> {
        require_valid_times(0.0, duration, rate)?;
        let (sample_rate, num_samples) = (Some(rate), Some(count(duration, rate)));
        let mut row = Row { id: Some(id.into()), sample_rate, num_samples, ..Row::default() };
        self.add_to(&mut row);
        Ok(row)
    }
}

/// Puts a JSON list of tracks in `row`, after any that it has.
pub fn add_tracks<'a>(row: &mut Row<'a>, list: Value<'a>) {
    let Some((_, own)) = row.custom.iter_mut().find(|(name, _)| name == TRACKS) else {
        return row.keep(TRACKS, list);
    };
    let items =
        [&*own, &list].map(|list| list.as_str().strip_prefix('[').and_then(|rest| rest.strip_suffix(']')));
    let items: Vec<&str> = items.into_iter().flatten().filter(|items| !items.is_empty()).collect();
    *own = Value::Json(format!("[{}]", items.join(",")).into());
}

fn require_valid_times(start: f64, duration: f64, rate: u32) -> Result<()> {
    if (1..=MAX_SAMPLE_RATE).contains(&rate) && start >= -TIME_TOLERANCE && duration >= 0.0 {
        return to_samples(start.max(0.0) + duration, rate).map(drop);
    }
    let error = Error::malformed(format!("starts at {start} s and lasts {duration} s, at {rate} Hz"));
    Err(error.with_remedy("correct the record"))
}

pub fn unknown_transform(owner: &str, transform: &items::Transform<'_>) -> Error {
    cannot_represent(format!("a {owner} with the Lhotse transform {}", transform.name))
}

/// Says which file holds a row's audio.
fn locate<'a>((source, channel): Input<'a>, row: &mut Row<'a>) -> Result<()> {
    (row.channel, (row.byte_offset, row.byte_length)) = (channel, source.member.unzip());
    row.audio = Some(match &*source.kind {
        "file" | "url" => Cow::Borrowed(&*source.source),
        "command" => format!("{} |", source.source.trim()).into(),
        "shar" if source.member.is_some() => Cow::Borrowed(&*source.source),
        "shar" => {
            return Err(Error::lookup("this cut is from Lhotse Shar, and the tar with its audio is missing")
                .with_remedy("keep cuts.NUMBER.jsonl.gz beside recording.NUMBER.tar, with those names"));
        }
        kind => return Err(cannot_represent(format!("a Lhotse audio source of type {kind:?}"))),
    });
    if row.audio.as_deref().is_some_and(sndfile::is_ogg) {
        sndfile::defer_counts(row, false);
    }
    Ok(())
}

impl<'a> Recording<'a> {
    /// All of the recording: a row for each of its files.
    pub fn whole_rows(&self) -> impl Iterator<Item = Result<Row<'_>>> {
        self.sources.iter().map(|source| {
            let duration = seconds(self.num_samples, self.sampling_rate);
            let mut row = self
                .row(&self.id, Stretch { channels: &source.channels, start: 0.0, duration })
                .map_err(|error| error.for_utterance(&self.id))?;
            if let (Some(channel), 2..) = (source.channels.first(), self.sources.len()) {
                row.id = Some(format!("{}-{channel}", self.id).into());
            }
            Ok(row)
        })
    }

    pub fn row<'b>(&'b self, id: &'b str, stretch: Stretch<'_>) -> Result<Row<'b>> {
        let inputs = self.inputs(stretch.channels, false)?;
        let mut row = match (&inputs[..], self.transforms.as_deref().unwrap_or_default()) {
            ([input], []) => {
                let mut row = self.times(stretch)?;
                row.id = Some(id.into());
                locate(*input, &mut row).map(|()| row)?
            }
            _ => {
                let mut tracks = TrackList::default();
                self.push_tracks(&inputs, stretch, Placing::default(), &mut tracks)?;
                tracks.into_row(id, stretch.duration, self.sampling_rate)?
            }
        };
        if self.id != id {
            row.keep("recording_id", Value::Text(Cow::Borrowed(&self.id)));
        }
        Ok(row)
    }

    /// Adds the stretch to a mix, with a track for each channel.
    pub fn add_to_mix(
        &self,
        stretch: Stretch<'_>,
        placing: Placing<'_>,
        tracks: &mut TrackList,
    ) -> Result<()> {
        self.push_tracks(&self.inputs(stretch.channels, true)?, stretch, placing, tracks)
    }

    fn push_tracks(
        &self,
        inputs: &[Input<'_>],
        stretch: Stretch<'_>,
        placing: Placing<'_>,
        tracks: &mut TrackList,
    ) -> Result<()> {
        let transforms = self.own_transforms()?;
        let times = if transforms.is_empty() { self.times(stretch) } else { self.source_times(stretch) }?;
        for (number, input) in inputs.iter().enumerate() {
            let mut file = times.clone();
            locate(*input, &mut file)?;
            let to_channel = (inputs.len() > 1).then_some(number as u16);
            tracks.push(&file, Placing { to_channel, transforms: &transforms, ..placing });
        }
        Ok(())
    }

    /// What to read for `channels`, in Lhotse's order, which is that of the sources. All of one file is
    /// one input, unless its channels are wanted `apart`.
    fn inputs(&self, channels: &[u16], apart: bool) -> Result<SmallVec<[Input<'_>; 1]>> {
        let mut inputs = SmallVec::<[Input<'_>; 1]>::new();
        for source in &self.sources {
            let wanted = source.channels.iter().enumerate().filter(|(_, channel)| channels.contains(channel));
            let wanted =
                wanted.map(|(place, _)| (source, (source.channels.len() > 1).then_some(place as u16)));
            if !apart && wanted.clone().count() == channels.len() && channels.len() == source.channels.len() {
                return Ok(SmallVec::from_buf([(source, None)]));
            }
            inputs.extend(wanted);
        }
        if inputs.len() != channels.len() || inputs.is_empty() {
            return Err(Error::malformed(format!("its recording has no channels {channels:?}"))
                .with_remedy("correct the record"));
        }
        Ok(inputs)
    }

    fn own_transforms(&self) -> Result<SmallVec<[Transform; 4]>> {
        let convert = |transform: &items::Transform<'_>| {
            let arguments = &transform.kwargs;
            let own = match &*transform.name {
                "Speed" => arguments.factor.map(Transform::Speed),
                "Volume" => arguments.factor.map(Transform::Volume),
                "Resample" => arguments
                    .source_sampling_rate
                    .and(arguments.target_sampling_rate)
                    .map(Transform::SampleRate),
                _ => return Err(unknown_transform("recording", transform)),
            };
            own.ok_or_else(|| Error::malformed(format!("its transform {} lacks an argument", transform.name)))
        };
        let transforms: SmallVec<_> = self.transforms.iter().flatten().map(convert).collect::<Result<_>>()?;
        require_valid(&transforms).map(|()| transforms)
    }

    /// The times of a stretch of a recording that has no transforms.
    fn times(&self, Stretch { start, duration, .. }: Stretch<'_>) -> Result<Row<'static>> {
        let (rate, mut row) = (self.sampling_rate, Row::default());
        require_valid_times(start, duration, rate)?;
        let (first, len) = (count(start.max(0.0), rate), count(duration, rate));
        let available = self.num_samples.saturating_sub(first);
        if available == 0 || len.saturating_sub(available) > count(OVERRUN_TOLERANCE.0, rate) {
            // Left in seconds, so that probing compares it with the audio and reports it.
            (row.offset, row.duration) = (Some(start.max(0.0)), Some(duration));
        } else {
            (row.sample_rate, row.num_samples) = (Some(rate), Some(len.min(available)));
            row.start = (first > 0 || len < available).then_some(first);
            row.extent = Extent::Whole;
        }
        Ok(row)
    }

    /// The samples of the file that Lhotse reads for a stretch, before it transforms them.
    fn source_times(&self, Stretch { start, duration, .. }: Stretch<'_>) -> Result<Row<'static>> {
        let (last_rate, transforms) = (self.sampling_rate, self.transforms.as_deref().unwrap_or_default());
        let source_rate = |transform: &items::Transform<'_>| transform.kwargs.source_sampling_rate;
        let rate = transforms.iter().find_map(source_rate).unwrap_or(last_rate);
        [last_rate, rate].into_iter().try_for_each(|rate| require_valid_times(start, duration, rate))?;
        let undo = |time: f64, transform: &items::Transform<'_>| match (
            source_rate(transform),
            transform.kwargs.factor,
        ) {
            (Some(rate), _) => seconds(count(time, rate), rate),
            (_, Some(factor)) if transform.name == "Speed" => {
                seconds(at_speed(count(time, last_rate), 1.0 / factor), last_rate)
            }
            _ => time,
        };
        let in_file = |time: f64| count(transforms.iter().rev().fold(time.max(0.0), undo), rate);
        let first = in_file(start);
        // Lhotse reads a whole cut to the file's end, which rounding has hidden to within a few samples.
        let is_whole = (duration - seconds(self.num_samples, last_rate)).abs() <= TIME_TOLERANCE;
        let spare = if is_whole { count(TIME_TOLERANCE, rate) } else { 0 };
        let (sample_rate, num_samples) = (Some(rate), Some(in_file(duration) + spare));
        Ok(Row {
            sample_rate,
            num_samples,
            start: (first > 0 || !is_whole).then_some(first),
            ..Row::default()
        })
    }
}
