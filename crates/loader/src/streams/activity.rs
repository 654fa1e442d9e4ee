//! Who speaks in each frame, from the row's segments.

use serde_json::{Map, Value};
use voxmill_base::{Error, Result};
use voxmill_corpus::{Axes, SEGMENTS};

use super::{ActivityOptions, Needs, Output, Stream};
use crate::source::Source;
use crate::{Example, Fill, Layout, Short};

const MAX_RATE: f64 = 48_000.0;
const MAX_SPEAKERS: usize = 1024;
/// Times this close are equal. Sums of seconds are off by far less, and a sample lasts longer.
const ROUNDING_SECONDS: f64 = 1e-9;

pub struct Activity(ActivityOptions);

impl Activity {
    pub fn new(options: &ActivityOptions, sources: &[Source]) -> Result<Self> {
        let ActivityOptions { rate, speakers } = *options;
        if !(rate > 0.0 && rate <= MAX_RATE) {
            return Err(Error::usage(format!("rate is {rate}, and must be above 0 and up to {MAX_RATE}")));
        }
        if !(1..=MAX_SPEAKERS).contains(&speakers) {
            return Err(Error::usage(format!(
                "speakers is {speakers}, and must be from 1 to {MAX_SPEAKERS}"
            )));
        }
        for Source { manifest, .. } in sources {
            if !manifest.has_field(SEGMENTS) && !manifest.has_field("speaker") {
                return Err(unannotated().in_file(manifest.source()));
            }
        }
        Ok(Self(options.clone()))
    }

    /// How many frames have their middle before `seconds`.
    fn frames_before(&self, seconds: f64) -> usize {
        ((seconds - ROUNDING_SECONDS) * self.0.rate - 0.5).ceil() as usize
    }

    /// The frames that the example has in a batch, with the silence that pads a crop.
    fn frames(&self, example: &Example<'_>) -> usize {
        let padded = example.crop().filter(|_| example.short() == Short::Pad);
        self.frames_before(padded.unwrap_or_else(|| example.seconds()))
    }
}

/// Such a row would count as speech from end to end.
fn unannotated() -> Error {
    Error::lookup("has neither segments nor a speaker, so nothing says who speaks when")
        .with_remedy("give each row its segments, or an empty list of them if nobody speaks")
}

impl Stream for Activity {
    fn layouts(&self) -> Vec<Layout> {
        vec![Layout { fill: Fill::Byte(0), ..Layout::integers(Axes::Matrix(self.0.speakers)) }]
    }

    fn needs(&self) -> Needs {
        Needs { joins_on: Some(Vec::new()), ..Needs::default() }
    }

    fn len(&self, example: &Example<'_>) -> Option<usize> {
        Some(self.frames(example))
    }

    fn write(&self, example: &Example<'_>, _: &mut [f32], out: &mut Output<'_>) -> Result<()> {
        let mut segments = example.segments();
        segments.retain(|segment| segment.duration > ROUNDING_SECONDS);
        segments.sort_by(|a, b| a.offset.total_cmp(&b.offset));
        let mut speakers = Vec::new();
        let column_of = |speaker| {
            speakers.iter().position(|known| *known == speaker).unwrap_or_else(|| {
                speakers.push(speaker);
                speakers.len() - 1
            })
        };
        let columns: Vec<usize> =
            segments.iter().map(|segment| segment.speaker.as_deref()).map(column_of).collect();
        if speakers.contains(&None) && example.field(SEGMENTS).is_none() {
            return Err(unannotated());
        }
        if speakers.contains(&None) && speakers.len() > 1 {
            return Err(Error::malformed("some of its segments have a speaker, and others have none")
                .with_remedy("name the speaker of each"));
        }
        let width = self.0.speakers;
        if speakers.len() > width {
            let (count, start) = (speakers.len(), example.span().start_seconds());
            let message = format!(
                "{count} speakers are heard in the {:.2} s from {start:.2} s, and speakers is {width}",
                example.seconds()
            );
            return Err(Error::limit(message).with_remedy("raise speakers, or take shorter crops or windows"));
        }
        let (slot, heard) = (&mut out.slots[0], self.frames_before(example.seconds()));
        let row = slot.bytes(self.frames(example))?;
        row.fill(0);
        for (segment, column) in segments.iter().zip(columns) {
            let end = self.frames_before(segment.offset + segment.duration).min(heard);
            (self.frames_before(segment.offset)..end).for_each(|frame| row[frame * width + column] = 1);
        }
        slot.set_len(heard);
        Ok(())
    }

    fn identity(&self) -> Map<String, Value> {
        crate::run::settings(&self.0, [])
    }
}
