//! The audio of one cut that is not mixed: a row's file, or the tracks that are the channels of one sound.

use serde_json::json;
use voxmill_audio::OVERRUN_TOLERANCE;
use voxmill_base::Result;

use super::super::times::{at_speed, count, seconds};
use super::{refuse, write_list};
use crate::formats::jsonl::object::{self, Object};
use crate::formats::writer::require_file;
use crate::manifest::tracks::transforms::Transform;
use crate::{Row, TrackLevel, TrackPlacement, Tracks, Value, paths};

/// A track that rounding has left within this many samples of its row's end reaches that end.
const ROUNDING: u64 = 2;

/// What Lhotse must be told of a row and its recording.
#[derive(Clone, Copy)]
pub struct Shape {
    pub rate: u32,
    pub channels: u16,
    pub recording_len: u64,
    pub start: u64,
    pub len: u64,
}

/// What a row or a track reads.
pub struct File {
    audio: String,
    channel: Option<u16>,
    shape: Shape,
}

impl File {
    pub fn of(row: &Row<'_>, shape: Option<Shape>) -> Result<Self> {
        if row.audio.as_deref().and_then(paths::command).is_none() {
            require_file(row, "Lhotse")?;
        }
        let (audio, shape) =
            row.audio.as_deref().zip(shape).ok_or_else(|| refuse("an utterance without audio"))?;
        Ok(Self { audio: audio.to_owned(), channel: row.channel, shape })
    }
}

/// Its counts are of samples after its transforms.
pub struct Sound {
    /// Each file, with its number of channels. Lhotse numbers those through all files.
    sources: Vec<(String, u16)>,
    channels: Vec<u16>,
    transforms: Vec<serde_json::Value>,
    rate: u32,
    recording_len: u64,
    start: u64,
    pub len: u64,
    /// Where it starts in its row.
    pub at: u64,
    pub level: TrackLevel,
    pub is_muted: bool,
}

impl Sound {
    pub fn plain(File { audio, channel, shape }: File) -> Self {
        let Shape { rate, channels, recording_len, start, len } = shape;
        Self {
            sources: vec![(audio, channels)],
            channels: channel.map_or_else(|| (0..channels).collect(), |only| vec![only]),
            transforms: Vec::new(),
            rate,
            recording_len,
            start,
            len,
            at: 0,
            level: TrackLevel::Own,
            is_muted: false,
        }
    }

    /// The sounds of a row of `len` samples at `rate`. `shapes` are those of all tracks.
    pub fn of_tracks(
        tracks: &Tracks,
        row: usize,
        shapes: &[Option<Shape>],
        (rate, len): (u32, u64),
    ) -> Result<Vec<Self>> {
        let (all, mut sounds): (Vec<usize>, _) = (tracks.of(row).collect(), Vec::new());
        for group in all.chunk_by(|&track, _| tracks.placement(track).continues) {
            let placement = tracks.placement(group[0]);
            if placement.is_muted && placement.level != TrackLevel::Reference {
                continue;
            }
            let file =
                |&track: &usize| File::of(&tracks.recordings().rebased_row(track, None)?, shapes[track]);
            let mut sound = Self::plain(file(&group[0])?);
            for track in &group[1..] {
                let other = tracks.placement(*track);
                if (other.gain, other.speed, &other.transforms)
                    != (placement.gain, placement.speed, &placement.transforms)
                {
                    return Err(refuse("channels that are changed in different ways"));
                }
                sound.add_channel(file(track)?)?;
            }
            if placement.to_channel.is_some()
                && tracks.channel_count(row) != Some(sound.channels.len() as u16)
            {
                return Err(refuse("a sound on only some channels of a mix"));
            }
            sound.place(placement, rate);
            let room = len.saturating_sub(sound.at);
            if sound.level != TrackLevel::Own
                && !sound.is_muted
                && sound.len > room + count(OVERRUN_TOLERANCE.0, rate)
            {
                return Err(refuse("a ratio that is measured on more of a track than is heard"));
            }
            let slack = if sound.transforms.is_empty() { 0 } else { ROUNDING };
            if !sound.is_muted && sound.len + slack >= room {
                sound.len = room;
            }
            sounds.extend((sound.len > 0).then_some(sound));
        }
        Ok(sounds)
    }

    fn add_channel(&mut self, file: File) -> Result<()> {
        let other = Self::plain(file);
        if self.sources.last() != other.sources.last() {
            self.sources.extend(other.sources);
        }
        let first: u16 = self.sources.iter().rev().skip(1).map(|(_, channels)| channels).sum();
        self.channels.extend(other.channels.iter().map(|channel| first + channel));
        let is_alike = (self.rate, self.start) == (other.rate, other.start) && other.channels.len() == 1;
        if !is_alike || !self.channels.is_sorted_by(|a, b| a < b) {
            return Err(refuse("channels that differ in their times, or are out of their file's order"));
        }
        (self.len, self.recording_len) =
            (self.len.max(other.len), self.recording_len.max(other.recording_len));
        Ok(())
    }

    /// Applies all that a placement does, in a row at `rate`.
    fn place(&mut self, placement: &TrackPlacement, rate: u32) {
        let added = [
            Transform::SampleRate(rate),
            Transform::Speed(placement.speed),
            Transform::Volume(placement.gain.into()),
        ];
        for step in placement.transforms.steps().iter().chain(&added) {
            let counts = [&mut self.recording_len, &mut self.start, &mut self.len];
            let (name, arguments) = match *step {
                Transform::Speed(factor) if factor != 1.0 => {
                    counts.into_iter().for_each(|samples| *samples = at_speed(*samples, factor));
                    ("Speed", json!({"factor": factor}))
                }
                Transform::SampleRate(to) if to != self.rate => {
                    let from = std::mem::replace(&mut self.rate, to);
                    counts.into_iter().for_each(|samples| *samples = count(seconds(*samples, from), to));
                    ("Resample", json!({"source_sampling_rate": from, "target_sampling_rate": to}))
                }
                Transform::Volume(factor) if factor != 1.0 => ("Volume", json!({"factor": factor})),
                _ => continue,
            };
            self.transforms.push(json!({"name": name, "kwargs": arguments}));
        }
        (self.at, self.level, self.is_muted) =
            (count(placement.at, rate), placement.level, placement.is_muted);
    }

    pub fn seconds(&self) -> f64 {
        seconds(self.len, self.rate)
    }

    /// Where it starts in its recording.
    pub fn start_seconds(&self) -> f64 {
        seconds(self.start, self.rate)
    }

    /// Where it starts in its row.
    pub fn at_seconds(&self) -> f64 {
        seconds(self.at, self.rate)
    }

    pub fn kind(&self) -> &'static str {
        if self.channels.len() == 1 { "MonoCut" } else { "MultiCut" }
    }

    /// A number, or a list of them.
    pub fn channel(&self) -> Value<'static> {
        if let [only] = self.channels[..] {
            Value::number(only)
        } else {
            numbers(self.channels.iter().copied())
        }
    }

    /// Writes its cut, to which `label` adds the supervisions and any custom fields.
    pub fn write_cut(
        &self,
        id: &str,
        recording_id: &str,
        out: &mut Vec<u8>,
        label: impl FnOnce(&mut Object<'_>),
    ) {
        let mut cut = Object::begin(out);
        object::write(cut.key("id"), id);
        cut.put("start", &Value::seconds(self.start_seconds()));
        cut.put("duration", &Value::seconds(self.seconds()));
        cut.put("channel", &self.channel());
        label(&mut cut);
        let (mut recording, mut numbered) = (Object::begin(cut.key("recording")), 0);
        object::write(recording.key("id"), recording_id);
        write_list(recording.key("sources"), self.sources.iter(), |(audio, channels), source| {
            let kind = if paths::is_url(audio) { "url" } else { "file" };
            let (kind, place) = paths::command(audio).map_or((kind, &**audio), |line| ("command", line));
            object::write(source.key("type"), kind);
            source.put("channels", &numbers(numbered..numbered + channels));
            object::write(source.key("source"), place);
            numbered += channels;
        });
        object::write(recording.key("sampling_rate"), &self.rate);
        object::write(recording.key("num_samples"), &self.recording_len);
        recording.put("duration", &Value::seconds(seconds(self.recording_len, self.rate)));
        recording.put("channel_ids", &numbers(0..numbered));
        if !self.transforms.is_empty() {
            object::write(recording.key("transforms"), &self.transforms);
        }
        recording.end();
        object::write(cut.key("type"), self.kind());
        cut.end();
    }
}

fn numbers(numbers: impl Iterator<Item = u16>) -> Value<'static> {
    Value::Json(format!("{:?}", numbers.collect::<Vec<_>>()).into())
}
