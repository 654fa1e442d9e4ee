//! Turns named fields into a row, whichever way their values are spelt.

pub mod bounds;
mod dialect;
pub mod kaldi;
pub mod sndfile;

use std::borrow::Cow;

use voxmill_audio::MAX_SAMPLE_RATE;
use voxmill_base::{Error, Result, option};

pub(crate) use self::dialect::{Dialect, JOINED, JSON_LINES, NEMO, PADDLE, Role, USUAL, VOXMILL};
use crate::paths::{self, Roots};
use crate::{Extent, ReadOptions, Row, Value, json};

/// Makes rows of one file's records.
#[derive(Clone, Copy)]
pub(crate) struct RowMaker<'a> {
    pub dialect: &'static Dialect,
    pub options: &'a ReadOptions,
    pub roots: &'a Roots,
}

impl RowMaker<'_> {
    pub fn row<'a>(
        &self,
        fields: impl Iterator<Item = (Option<Role>, Cow<'a, str>, Value<'a>)>,
    ) -> Result<Row<'a>> {
        let columns = &self.options.columns;
        let counts_samples =
            !columns.is_empty() && (columns.contains_key("start") || columns.contains_key("stop"));
        let mut draft = Draft { typed: self.dialect.typed, counts_samples, ..Draft::default() };
        draft.row.extent = self.dialect.extent;
        let mut outcome = Ok(());
        for (role, name, value) in fields {
            match role {
                Some(_) if value.is_null() => {}
                // The rest is still read, for the id.
                Some(role) => outcome = outcome.and(draft.set(role, name, value)),
                None => draft.row.keep(name, value),
            }
        }
        let outcome = outcome.and_then(|()| draft.close_segment()).and_then(|()| self.expand(&mut draft.row));
        let is_own = [&VOXMILL, &JSON_LINES].into_iter().any(|own| std::ptr::eq(self.dialect, own));
        if !is_own && draft.row.audio.as_deref().is_some_and(sndfile::is_ogg) {
            sndfile::defer_counts(&mut draft.row, draft.stop.is_some());
        }
        match (outcome, &draft.row.id) {
            (Ok(()), _) => Ok(draft.row),
            (Err(error), Some(id)) => Err(error.for_utterance(id)),
            (Err(error), None) => Err(error),
        }
    }

    pub fn expand(&self, row: &mut Row<'_>) -> Result<()> {
        let is_file = |path: &str| self.roots.resolve(path).is_ok_and(|path| path.exists());
        for field in [&mut row.audio, &mut row.features] {
            *field =
                field.take().map(|path| paths::expand(path, &self.options.variables, is_file)).transpose()?;
        }
        Ok(())
    }
}

#[derive(Default)]
struct Draft<'a> {
    row: Row<'a>,
    stop: Option<u64>,
    end: Option<f64>,
    blank_start: bool,
    typed: bool,
    /// Whether `start` and `stop` are known to be in samples, however few.
    counts_samples: bool,
}

impl<'a> Draft<'a> {
    #[inline]
    fn set(&mut self, role: Role, name: Cow<'a, str>, value: Value<'a>) -> Result<()> {
        let (row, typed, spelt) = (&mut self.row, self.typed, value.as_str());
        let nested = matches!(&value, Value::Json(json) if json.starts_with(['[', '{']));
        let wrong =
            |expected: &str| Error::malformed(format!("{name} is {:?}, not {expected}", shorten(spelt)));
        let count = || count(spelt).ok_or_else(|| wrong("a whole number of 0 or more"));
        let samples = || count().map_err(|error| error.with_remedy(samples_remedy()));
        let seconds = || seconds(spelt).ok_or_else(|| wrong("a number of seconds, 0 or more"));
        match role {
            Role::Audio if nested => return self.set_nested_audio(spelt),
            Role::Features | Role::Speaker | Role::Language | Role::Split if nested => row.keep(name, value),
            // Under this name there is also a list of timed words, or a count.
            Role::Text if name == "words" && matches!(value, Value::Json(_)) => row.keep(name, value),
            Role::Id | Role::Text if nested => return Err(wrong("a string")),
            Role::Text => row.text = Some(value.into_text()),
            Role::Start | Role::Offset if spelt.trim().is_empty() => self.blank_start = true,
            _ if spelt.trim().is_empty() => {}
            Role::Id => row.id = Some(value.into_text()),
            Role::Audio if matches!(value, Value::Json(_)) && !typed => return Err(wrong("a path")),
            Role::Audio => row.audio = Some(value.into_text()),
            Role::Speaker => row.speaker = Some(value.into_text()),
            Role::Language => row.language = Some(value.into_text()),
            Role::Split => row.split = Some(value.into_text()),
            Role::Features => row.features = Some(value.into_text()),
            Role::SampleRate => {
                let rate = count().ok().filter(|rate| (1..=MAX_SAMPLE_RATE.into()).contains(rate));
                row.sample_rate = Some(
                    rate.ok_or_else(|| wrong(&format!("a rate from 1 to {MAX_SAMPLE_RATE} Hz")))? as u32,
                );
            }
            Role::NumSamples => row.num_samples = Some(samples()?),
            Role::Start => row.start = Some(samples()?),
            Role::Stop => self.stop = Some(samples()?),
            Role::Duration => row.duration = Some(seconds()?),
            Role::Offset => row.offset = Some(seconds()?),
            Role::End => self.end = Some(seconds()?),
            Role::ByteOffset => row.byte_offset = Some(count()?),
            Role::ByteLength => row.byte_length = Some(count()?),
            Role::WholeFile if spelt.eq_ignore_ascii_case("true") => row.extent = Extent::Whole,
            Role::WholeFile if spelt.eq_ignore_ascii_case("false") => {}
            Role::WholeFile => return Err(wrong("true or false")),
            Role::Channel => {
                let side = ["A", "B"].iter().position(|side| *side == spelt).map(|side| side as u64);
                let channel = side.or(count().ok()).filter(|channel| *channel < u16::MAX.into());
                row.channel = Some(channel.ok_or_else(|| wrong("a channel number, from 0"))? as u16);
            }
            Role::Shape => {
                let mut sizes = spelt.trim_matches(['[', ']']).split(',');
                row.duration = Some(sizes.next().and_then(self::seconds).ok_or_else(|| wrong("[seconds]"))?);
                if let Some(size) = sizes.next() {
                    row.keep("feat_dim", Value::number(size));
                }
            }
        }
        Ok(())
    }

    /// SpeechBrain's `{"file", "start", "stop"}`, or Hugging Face's `{"path"}`.
    fn set_nested_audio(&mut self, json: &str) -> Result<()> {
        let refuse = || {
            let error = Error::unsupported(format!("the audio is {}, not one file", shorten(json)));
            error.with_remedy("give one path, or an object with file, start and stop")
        };
        self.counts_samples = true;
        for (name, value) in json::object(json).map_err(|_| refuse())? {
            let role = match (&*name, &value) {
                (_, Value::Json(json)) if json == "null" => continue,
                ("file" | "path", Value::Text(_)) => Role::Audio,
                ("start", _) => Role::Start,
                ("stop", _) => Role::Stop,
                ("sampling_rate", _) => Role::SampleRate,
                _ => return Err(refuse()),
            };
            self.set(role, name.into_owned().into(), value.into_owned())?;
        }
        Ok(())
    }

    /// Turns an end into a length, which then rules over any stated duration.
    fn close_segment(&mut self) -> Result<()> {
        let row = &mut self.row;
        let backwards = |start: f64, end: f64| {
            Error::malformed(format!("ends at {end}, before its start at {start}"))
                .with_remedy("correct the times")
        };
        let (starts, ends) =
            (row.start.is_some() || row.offset.is_some(), self.stop.is_some() || self.end.is_some());
        if self.blank_start && ends && !starts {
            return Err(Error::malformed("has an end, but its start is blank")
                .with_remedy("fill it in, with 0 if need be"));
        }
        if let Some(stop) = self.stop {
            let start = *row.start.get_or_insert(0);
            let len = stop.checked_sub(start).ok_or_else(|| backwards(start as f64, stop as f64))?;
            let is_too_short =
                (1..FEWEST_SAMPLES).contains(&len) && row.duration.is_none_or(|seconds| seconds > 0.1);
            let is_duration =
                len > 0 && row.duration.is_some_and(|seconds| (seconds - len as f64).abs() < 0.5);
            if (is_too_short || is_duration) && !self.counts_samples {
                let message = format!("from start {start} to stop {stop} is not a likely number of samples");
                return Err(Error::malformed(message).with_remedy(format!(
                    "for seconds pass {}; for samples, {}",
                    option("columns").entry("offset", "start").entry("end", "stop"),
                    option("columns").entry("stop", "stop")
                )));
            }
            // SpeechBrain reads to the end of the file when the two are equal.
            (row.num_samples, row.duration) = ((len > 0).then_some(len), None);
        } else if let Some(end) = self.end {
            let start = *row.offset.get_or_insert(0.0);
            row.duration = Some(between(start, end).ok_or_else(|| backwards(start, end))?);
        } else if self.typed
            && !self.counts_samples
            && row.num_samples.is_none()
            && row.start.is_some_and(|start| start > 0 && (start < FEWEST_SAMPLES || row.duration.is_some()))
        {
            let error = Error::malformed("start could be in samples or in seconds");
            return Err(error.with_remedy(format!(
                "for seconds pass {}; for samples, {}",
                option("columns").entry("offset", "start"),
                option("columns").entry("start", "start")
            )));
        }
        Ok(())
    }
}

/// One usual frame of features. A start or a length below this is more likely to be in seconds.
pub(crate) const FEWEST_SAMPLES: u64 = 400;

fn samples_remedy() -> String {
    format!("it counts samples; times in seconds go in offset and duration (see {})", option("columns"))
}

/// The seconds from `start` to `end`, without the noise of the subtraction.
pub(crate) fn between(start: f64, end: f64) -> Option<f64> {
    (end >= start).then(|| ((end - start) * 1e9).round() / 1e9)
}

pub(crate) fn shorten(text: &str) -> Cow<'_, str> {
    text.char_indices().nth(60).map_or(text.into(), |(at, _)| format!("{}...", &text[..at]).into())
}

/// A whole number, which may end in `.0` or `.00`. `16.000` could be sixteen thousand.
#[inline]
fn count(text: &str) -> Option<u64> {
    let text = text.trim();
    let whole = [".0", ".00", ",0", ",00"].iter().find_map(|zeros| text.strip_suffix(zeros)).unwrap_or(text);
    whole.parse().ok().filter(|count| *count < 1 << 62)
}

/// Seconds, with a decimal point or a decimal comma.
#[inline]
pub(crate) fn seconds(text: &str) -> Option<f64> {
    let text = text.trim();
    let number = text.parse().or_else(|_| text.replacen(',', ".", 1).parse::<f64>());
    number.ok().filter(|seconds| (0.0..1e12).contains(seconds)).map(f64::abs)
}
