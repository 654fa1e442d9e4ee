//! Checks a range of rows, knowing nothing of the others.

use std::ops::Range;
use std::sync::Mutex;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use voxmill_base::{Context, Error, ErrorKind, Result, Samples};
use voxmill_corpus::{Manifest, Probe};
use voxmill_dsp::{Levels, Resampler};
use voxmill_formats::kaldi::Position;
use voxmill_loader::RowAudio;
use voxmill_store::{Location, disk};
use xxhash_rust::xxh3::xxh3_64;

use super::meter::Meter;
use super::transcript::{Length, Reader};
use super::{Checker, Fault, Kind};
use crate::jobs::headers::Headers;
use crate::jobs::labels::Unknowns;

/// The most rows, and about the most samples, that a thread takes at a time.
const TASK_ROWS: usize = 256;
const TASK_SAMPLES: u64 = 1 << 23;
/// Each task begins with a wait for its first file, so on a slow disk tasks are this much larger.
const SLOW_DISK_FACTOR: usize = 4;

/// What a range of rows has to tell the finishing step. It serialises, to cross machines.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub(super) version: u32,
    /// The fingerprint of the whole manifest and the settings.
    pub(super) fingerprint: u64,
    pub(super) rows: Range<usize>,
    pub(super) faults: Vec<Fault>,
    pub(super) summaries: Vec<AudioSummary>,
    pub(super) unknown_characters: Unknowns,
    pub(super) unknown_words: Unknowns,
}

/// An utterance that decoded.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct AudioSummary {
    pub row: u32,
    pub sample_rate: u32,
    /// How many are mixed to mono.
    #[serde(default)]
    pub channels: u16,
    pub start: u64,
    pub len: u64,
    /// A hash of the file's name and the channel; `None` for embedded audio and for a mix.
    pub recording: Option<u64>,
    /// A hash of the samples; `None` for silence, which is alike by nature.
    pub samples: Option<u64>,
}

impl Part {
    /// The version of the serialised form.
    pub const VERSION: u32 = 2;

    /// Adds the findings of later rows.
    pub(super) fn append(&mut self, later: Self) {
        self.faults.extend(later.faults);
        self.summaries.extend(later.summaries);
        self.unknown_characters.append(later.unknown_characters);
        self.unknown_words.append(later.unknown_words);
    }
}

impl Checker {
    /// Reads and decodes `rows`, on all threads.
    pub fn part(&self, rows: Range<usize>, context: &Context) -> Result<Part> {
        Ok(self.examine(rows, context)?.0)
    }

    pub(super) fn examine(&self, rows: Range<usize>, context: &Context) -> Result<(Part, Headers)> {
        if rows.start > rows.end || rows.end > self.manifest.len() {
            return Err(Error::usage(format!("rows {rows:?} are not within 0..{}", self.manifest.len())));
        }
        let all = (rows.start as u32..rows.end as u32).collect();
        let (headers, unopened) = Headers::read(&self.manifest, all, Probe::All, context)?;
        let mut part =
            Part { version: Part::VERSION, fingerprint: self.fingerprint, rows, ..Part::default() };
        context.begin("decoding", Some(headers.rows.len() as u64));
        let meters: Vec<_> = (0..context.threads()).map(|_| Mutex::new(Meter::default())).collect();
        let audio = RowAudio::new(&headers.manifest, context)?;
        let run = |task| {
            let meter = &meters[rayon::current_thread_index().unwrap_or(0)];
            self.run(&headers, &audio, task, &mut meter.lock().expect("a panic would have spread"), context)
        };
        let done: Result<Vec<_>> =
            context.install(|| tasks(&headers.manifest).into_par_iter().with_max_len(1).map(run).collect());
        done?.into_iter().for_each(|later| part.append(later));
        let mut reader = Reader::new(self);
        for (row, fault) in unopened {
            context.check()?;
            self.report(&mut part.faults, row as usize, fault.kind.into(), &fault.error);
            reader.read(row as usize, None, &mut part);
        }
        self.examine_parts(&headers, &mut part, context)?;
        Ok((part, headers))
    }

    /// Looks at the rows' second recordings and segments. Their audio is not decoded.
    fn examine_parts(&self, headers: &Headers, part: &mut Part, context: &Context) -> Result<()> {
        let probed = &headers.manifest;
        for (index, fault) in probed.faults_of_tracks(context)? {
            let kind = if probed.is_mix(index) { fault.kind.into() } else { Kind::BadPart };
            self.report(&mut part.faults, headers.rows[index] as usize, kind, &fault.error);
        }
        for (index, error) in probed.segments(context)?.misplaced() {
            self.report(&mut part.faults, headers.rows[index] as usize, Kind::BadPart, &error);
        }
        Ok(())
    }

    /// `task` counts the rows of `headers`.
    fn run(
        &self,
        headers: &Headers,
        audio: &RowAudio,
        task: Range<usize>,
        meter: &mut Meter,
        context: &Context,
    ) -> Result<Part> {
        let (probed, mut part, mut reader) = (&headers.manifest, Part::default(), Reader::new(self));
        let levels = meter.measure(audio, task.clone(), context)?;
        for (index, levels) in task.clone().zip(levels) {
            let row = headers.rows[index] as usize;
            let length = match levels {
                Some(levels) => {
                    let (rate, len) = (probed.sample_rates()[index], probed.num_samples()[index]);
                    match levels {
                        Ok(levels) => {
                            self.listen((audio, index), row, headers.channels[index], &levels, &mut part)?
                        }
                        Err(error) if !error.is_skippable() => return Err(probed.locate(index, error)),
                        Err(error) => {
                            let is_nan = error.kind() == ErrorKind::NotFinite;
                            let kind = if is_nan { Kind::NanSamples } else { Kind::DamagedAudio };
                            self.report(&mut part.faults, row, kind, &error);
                        }
                    }
                    let converted = Resampler::converted_len(len, rate, self.extractor.options().sample_rate);
                    let frames = self.extractor.num_frames(converted as usize);
                    Some(Length { seconds: Samples(len).to_seconds(rate).0, frames })
                }
                None => stored_length(probed, index)
                    .map_err(|error| self.report(&mut part.faults, row, Kind::BadFeatures, &error))
                    .ok(),
            };
            reader.read(row, length, &mut part);
        }
        context.advance(task.len() as u64).map(|()| part)
    }

    /// Judges the levels of the row `index` of `audio`, which is `row` in the whole manifest.
    fn listen(
        &self,
        (audio, index): (&RowAudio, usize),
        row: usize,
        channels: u16,
        levels: &Levels,
        part: &mut Part,
    ) -> Result<()> {
        // A mix is named after its first track.
        let (probed, track) = (audio.manifest(), audio.tracks().of(index).next());
        let request = track
            .map_or_else(|| probed.request(index), |track| audio.tracks().recordings().request(track))?;
        let (name, len) = (request.location.name(), probed.num_samples()[index]);
        let mut report = |kind, message: String, remedy: &str| {
            let error = Error::malformed(message).with_remedy(remedy).in_file(&name);
            self.report(&mut part.faults, row, kind, &error);
        };
        let decibels = 20.0 * f64::from(levels.swing()).log10();
        let clipped = levels.at_full_scale() as f64 / len as f64;
        let silent = decibels < self.rules.silence_db;
        if silent {
            let message = if decibels.is_finite() {
                format!("its loudest sample is at {decibels:.0} dB")
            } else {
                "every sample is the same".to_owned()
            };
            report(Kind::Silence, message, "see to the channel and the gain, or leave it out");
        } else if levels.peak() > 2.0 {
            let message = format!("its samples reach {}, where full scale is 1", levels.peak());
            report(Kind::Clipping, message, "scale floats to between -1 and 1 before saving them");
        } else if clipped > self.rules.max_clipped {
            let message = format!("{:.2}% of its samples are at full scale", 100.0 * clipped);
            report(Kind::Clipping, message, "listen to it, and leave it out if it is distorted");
        }
        let is_embedded = matches!(request.location, Location::Memory { .. } | Location::Cell(_));
        part.summaries.push(AudioSummary {
            row: row as u32,
            sample_rate: probed.sample_rates()[index],
            channels: match (track, request.channel) {
                (Some(_), _) => audio.tracks().channel_count(index).unwrap_or(1),
                (None, channel) => channel.map_or(channels, |_| 1),
            },
            start: request.start.0,
            len,
            recording: (!is_embedded && track.is_none())
                .then(|| xxh3_64(format!("{name:?} {:?}", request.channel).as_bytes())),
            samples: (!silent).then(|| levels.hash()),
        });
        Ok(())
    }
}

fn tasks(probed: &Manifest) -> Vec<Range<usize>> {
    let (mut tasks, mut start, mut samples) = (Vec::new(), 0, 0u64);
    let factor = if disk::is_slow() { SLOW_DISK_FACTOR } else { 1 };
    let (most_rows, most_samples) = (factor * TASK_ROWS, factor as u64 * TASK_SAMPLES);
    for (index, len) in probed.num_samples().iter().enumerate() {
        samples = samples.saturating_add(*len);
        if samples >= most_samples || index + 1 - start == most_rows || index + 1 == probed.len() {
            tasks.push(start..index + 1);
            (start, samples) = (index + 1, 0);
        }
    }
    tasks
}

/// Reads a row's stored features.
fn stored_length(manifest: &Manifest, row: usize) -> Result<Length> {
    let position = manifest.features(row)?.ok_or_else(|| Error::lookup("has neither audio nor features"))?;
    let position = Position::parse(&position)?;
    let matrix = position.read_matrix()?;
    if !matrix.values().iter().all(|value| value.is_finite()) {
        let error = Error::malformed("the features hold NaN or infinity").with_remedy("compute them again");
        return Err(error.in_file(&position.path));
    }
    let frames = matrix.shape().0;
    Ok(Length { seconds: frames as f64 * manifest.frame_shift(row)?, frames })
}
