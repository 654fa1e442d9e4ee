//! Rows of a bounded length, made of a recording's rows without touching its audio.
//!
//! | Part | Its job |
//! |---|---|
//! | `timeline` | puts what is known of one recording in order of time |
//! | `joined` | windows that start and end with rows |
//! | `stepped` | windows at fixed places |
//! | `row` | makes a window's row |

mod joined;
mod row;
mod stepped;
mod timeline;

use std::sync::Arc;

use foldhash::HashMap;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_base::{Context, Error, Result, option, option_name};

use self::timeline::{Cue, Nanos, Timeline, nanos};
use crate::builder::Builder;
use crate::{Extent, Manifest, Probe, ReadOptions, Segments};

const ROWS_PER_PART: usize = 4096;
const SHORTEST_SECONDS: f64 = 0.01;

/// How to make windows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WindowOptions {
    /// The most that a window lasts
    pub seconds: f64,
    /// Start a window every this many seconds, and clip segments to it [default: start and end with rows]
    pub step: Option<f64>,
    /// Without a step, the longest gap between two rows that a window spans, in seconds
    pub max_gap: f64,
}

impl Default for WindowOptions {
    fn default() -> Self {
        Self { seconds: 30.0, step: None, max_gap: 5.0 }
    }
}

/// What a window holds, before it is a row.
struct Window<'a> {
    start: Nanos,
    end: Nanos,
    /// The table's row that it takes its audio, split and language from.
    template: usize,
    /// Its segments, in order, each with whether it keeps its text.
    heard: Vec<(&'a Cue<'a>, bool)>,
    text: Option<String>,
    previous_text: Option<String>,
}

/// What every recording's windows are made from.
struct Maker<'a> {
    manifest: &'a Manifest,
    options: &'a WindowOptions,
    segments: Segments,
    /// Each recording's length, by the table's row, where windows lie at fixed places.
    lengths: HashMap<usize, Nanos>,
}

/// A row of the table, in its recording.
#[derive(Clone, Copy)]
struct Entry {
    recording: u32,
    at: u32,
    /// Its place in the manifest, unless it is not selected.
    row: Option<u32>,
}

impl Manifest {
    /// Rows of at most `options.seconds`, with the fields `segments`, `text` and `previous_text`.
    ///
    /// Without a step, neighbouring rows of a recording are joined, and each is whole in one window.
    /// With one, windows lie at fixed places, and a segment that is clipped loses its text. Headers are
    /// read only for lengths that the rows do not state.
    pub fn windows(&self, options: &WindowOptions, context: &Context) -> Result<Self> {
        for (name, value, least) in [
            ("seconds", options.seconds, SHORTEST_SECONDS),
            ("step", options.step.unwrap_or(options.seconds), SHORTEST_SECONDS),
            ("max_gap", options.max_gap, 0.0),
        ] {
            if value.is_nan() || value < least {
                return Err(Error::usage(format!(
                    "{} is {value}, and must be {least} or more",
                    option_name(name)
                )));
            }
        }
        let segments = self.segments(context)?;
        let (manifest, lengths) = self.with_window_times(options, &segments, context)?;
        let entries = manifest.by_recording(context)?;
        let maker = Maker { manifest: &manifest, options, segments, lengths };
        let read = ReadOptions::default();
        let mut builder = Builder::new(&read, context, false);
        let mut rest = &entries[..];
        let parts = std::iter::from_fn(|| {
            let last = rest.get(ROWS_PER_PART).or(rest.last())?.recording;
            rest.split_off(..rest.partition_point(|entry| entry.recording <= last)).map(Ok)
        });
        context.begin("making windows", None);
        builder.extend(parts, |part, builder| {
            part.chunk_by(|a, b| a.recording == b.recording)
                .try_for_each(|entries| maker.push(entries, builder))
        })?;
        (builder.may_rename, builder.rows_may_repeat, builder.ids_are_given) = (true, true, false);
        Ok(Self::new(builder.finish()?.0, None, Arc::clone(&self.origin)))
    }

    /// The same rows, each with its times in seconds, and the lengths of the recordings that need one.
    fn with_window_times(
        &self,
        options: &WindowOptions,
        segments: &Segments,
        context: &Context,
    ) -> Result<(Self, HashMap<usize, Nanos>)> {
        let needs_header = |row: &u32| {
            let (row, times) = (*row as usize, self.table.times(self.at(*row as usize)));
            times.seconds().is_none()
                || times.start.is_some() && times.sample_rate.is_none()
                || options.step.is_some()
                    && times.extent != Extent::Whole
                    && !self.is_stretch(row, segments, true)
        };
        let picked = self.select(
            context.install(|| (0..self.len() as u32).into_par_iter().filter(needs_header).collect()),
        );
        let mut lengths = HashMap::default();
        let (probed, faults) = picked.probe_with_headers(Probe::All, context, |row, info| {
            lengths.insert(picked.at(row), nanos(info.duration().0));
        })?;
        match faults.into_iter().next() {
            Some(fault) => Err(fault.error),
            None => Ok((Self { rows: self.rows.clone(), derived: Arc::default(), ..probed }, lengths)),
        }
    }

    /// Whether the row is a timeline of its own, and not a cue in its recording's. With a step, so is a row
    /// that says nothing but which audio to read.
    fn is_stretch(&self, row: usize, segments: &Segments, has_step: bool) -> bool {
        segments.listed(row).is_some() || has_step && self.text(row).is_none() && self.speaker(row).is_none()
    }

    /// The rows in order of their recordings' first appearance, with the recordings' unselected rows.
    fn by_recording(&self, context: &Context) -> Result<Vec<Entry>> {
        let (mut numbers, mut last) = (HashMap::default(), None);
        let mut entries = Vec::with_capacity(self.len());
        let mut is_selected = vec![false; self.table.len];
        for row in 0..self.len() as u32 {
            let at = self.at(row as usize);
            let recording = match (self.recording(at), last) {
                (Some(key), Some((known, number))) if key == known => number,
                (Some(key), _) => last.insert((key, *numbers.entry(key).or_insert(row))).1,
                (None, _) => row,
            };
            is_selected[at] = true;
            entries.push(Entry { recording, at: at as u32, row: Some(row) });
        }
        context.check()?;
        let others = (0..self.table.len).filter(|at| !is_selected[*at]);
        entries.extend(others.filter_map(|at| {
            Some(Entry { recording: *numbers.get(&self.recording(at)?)?, at: at as u32, row: None })
        }));
        context.install(|| entries.par_sort_by_key(|entry| entry.recording));
        Ok(entries)
    }
}

impl Maker<'_> {
    /// Adds the windows of one recording.
    fn push(&self, entries: &[Entry], builder: &mut Builder<'_>) -> Result<()> {
        let (manifest, has_step) = (self.manifest, self.options.step.is_some());
        let mut cues = Vec::with_capacity(entries.len());
        for entry in entries {
            let (at, row) = (entry.at as usize, entry.row.map(|row| row as usize));
            let cue = Cue::of_row(&manifest.table, at, row.is_some());
            let has_audio = manifest.recording(at).is_some();
            let Some(row) =
                row.filter(|row| !has_audio || manifest.is_stretch(*row, &self.segments, has_step))
            else {
                cues.push(cue);
                continue;
            };
            let listed: Vec<_> = self.segments.listed(row).into_iter().flatten().collect();
            if self.fits(cue.start, cue.end) && (!has_audio || !has_step || !listed.is_empty()) {
                let (file, line) = manifest.table.place(at);
                builder.push(file, line.unwrap_or(0), Ok(manifest.row(row)))?;
            } else if !has_audio {
                let error = Error::unsupported("is too long for a window, and has no one recording to cut");
                return Err(manifest.locate(row, error.with_remedy(self.filter_remedy())));
            } else if !has_step
                && (listed.is_empty() || cue.text.is_some() && listed.iter().all(|part| part.text.is_none()))
            {
                return Err(self.too_long(&cue));
            } else {
                self.push_timeline(&Timeline::of_segments(&cue, &listed), builder)?;
            }
            cues.push(Cue { is_own: false, ..cue });
        }
        let length = entries.iter().find_map(|entry| self.lengths.get(&(entry.at as usize)).copied());
        Timeline::of_channels(&manifest.table, cues, length)
            .iter()
            .try_for_each(|timeline| self.push_timeline(timeline, builder))
    }

    fn push_timeline(&self, timeline: &Timeline<'_>, builder: &mut Builder<'_>) -> Result<()> {
        let mut push = |window: &Window<'_>| {
            let (file, line) = self.manifest.table.place(window.template);
            if self.options.step.is_none()
                && window.heard.iter().any(|(cue, is_kept)| cue.text.is_some() && !is_kept)
            {
                let reason =
                    "windows that hear part of another's speech, since overlapping rows do not fit in one";
                builder.tally.count(reason, window.heard[0].0.id);
            }
            builder.context.check()?;
            builder.push(file, line.unwrap_or(0), row::of_window(&self.manifest.table, timeline, window))
        };
        match self.options.step {
            Some(step) => stepped::windows(timeline, nanos(self.options.seconds), nanos(step), push),
            None => joined::windows(timeline, self)?.iter().try_for_each(&mut push),
        }
    }

    fn fits(&self, start: Nanos, end: Nanos) -> bool {
        end - start <= nanos(self.options.seconds) + timeline::ROUNDING
    }

    fn filter_remedy(&self) -> String {
        format!(
            "leave such rows out first, by filtering with {}",
            option("max_duration").set(self.options.seconds)
        )
    }

    fn too_long(&self, cue: &Cue<'_>) -> Error {
        let (lasts, most) = (timeline::seconds(cue.end - cue.start), self.options.seconds);
        let error = Error::usage(format!("lasts {lasts:.3} s, so no window of {most} s holds it whole"));
        let remedy = format!("{}, or cut them with {}", self.filter_remedy(), option("step"));
        self.manifest.table.locate(cue.at, error.with_remedy(remedy).for_utterance(cue.id))
    }
}
