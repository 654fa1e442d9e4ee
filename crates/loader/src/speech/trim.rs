//! Cuts the silence off each row when the loader is made.
//!
//! Trimming changes a row's timeline, so it is done to the manifest and not to one stream's audio.
//! Budgets, crops, offsets, segments and the other streams then see an ordinary, shorter row.

use std::ops::Range;

use rayon::prelude::*;
use voxmill_base::{Context, Error, Result, option, option_name};
use voxmill_dsp::without_silence;

use super::LoaderOptions;
use super::setup::Wanted;
use crate::source::{Role, Skips, Source, without_faults};
use crate::timing::{converted, gcd};
use crate::{AudioOptions, Features, StreamOptions, Waveforms};

/// This many rows are decoded together, so that short ones fill the lanes.
const ROWS_PER_TASK: usize = 32;

/// The stream whose audio says where each row's silence ends.
pub struct Trim<'a> {
    audio: &'a AudioOptions,
    decibels: f64,
    sample_rate: u32,
}

impl<'a> Trim<'a> {
    /// `None` if no stream on the rows' timeline is trimmed.
    pub fn of_streams(wanted: &'a [Wanted], options: &LoaderOptions) -> Result<Option<Self>> {
        let mut trimmed = wanted.iter().filter_map(|Wanted { name, options, .. }| match options {
            StreamOptions::Audio(audio) if audio.aligned && audio.features != Features::Stored => {
                Some((name, audio, audio.trim_db?))
            }
            _ => None,
        });
        let Some((name, audio, decibels)) = trimmed.next() else { return Ok(None) };
        audio.check_trim()?;
        let differs = |other: &AudioOptions| {
            (&other.field, other.channels, other.trim_db) != (&audio.field, audio.channels, audio.trim_db)
        };
        if let Some((other, ..)) = trimmed.find(|(_, other, _)| differs(other)) {
            let error =
                Error::usage(format!("the streams {name:?} and {other:?} would be trimmed differently"));
            return Err(error
                .with_remedy(format!("give {} to one, and the others follow it", option_name("trim_db"))));
        }
        let has_frames = |wanted: &Wanted| matches!(&wanted.options, StreamOptions::Values(values) if values.rate.is_some());
        if options.alignments.is_some() || wanted.iter().any(has_frames) {
            let error = Error::usage(format!(
                "{} would move the audio away from frames that were computed earlier",
                option("trim_db").set(decibels)
            ));
            return Err(error.with_remedy("leave it out"));
        }
        Ok(Some(Self { audio, decibels, sample_rate: audio.extraction()?.sample_rate }))
    }

    /// `source`, which was opened with `roles`, without its rows' silence.
    pub fn apply(
        &self,
        source: &Source,
        roles: &[Role],
        mut skips: Skips<'_>,
        context: &Context,
    ) -> Result<Source> {
        let manifest = &source.manifest;
        source.refuse_tracks(option_name("trim_db"))?;
        context.begin("finding silence", Some(manifest.len() as u64));
        let task = |waveforms: &mut Result<Waveforms>, first: usize| {
            let rows = first..manifest.len().min(first + ROWS_PER_TASK);
            self.find(source, rows, waveforms.as_mut().map_err(|error| error.clone())?, context)
        };
        let firsts = (0..manifest.len()).into_par_iter().step_by(ROWS_PER_TASK);
        let new = || Waveforms::new(self.sample_rate, self.audio.quality);
        let tasks: Vec<_> = context.install(|| firsts.map_init(new, task).collect::<Result<_>>())?;
        let found = || tasks.iter().flatten();
        let faults = found().enumerate().filter_map(|(row, part)| Some((row, part.as_ref().err()?)));
        let valid = without_faults(manifest, faults, &mut skips)?;
        let parts: Vec<Range<u64>> = found().flatten().cloned().collect();
        Source::of_audio(&valid.narrowed(&parts, context)?, roles, skips, context)
    }

    /// What to keep of each of `rows`, or its fault.
    fn find(
        &self,
        source: &Source,
        rows: Range<usize>,
        waveforms: &mut Waveforms,
        context: &Context,
    ) -> Result<Vec<Result<Range<u64>>>> {
        let all = source.audio(&self.audio.field);
        let excerpts: Vec<_> = rows.clone().map(|row| all.whole_on(row, self.audio.channels)).collect();
        let mut parts = Vec::with_capacity(rows.len());
        waveforms.for_each(&all, &excerpts, |index, audio| {
            let row = rows.start + index;
            let part =
                audio.map(|audio| self.in_own_samples(source, row, without_silence(audio, self.decibels)));
            parts.push(part.map_err(|error| source.manifest.locate(row, error)));
            context.advance(1)
        })?;
        Ok(parts)
    }

    /// `part`, which is at the stream's rate, at the row's own. It starts on a sample of each of the
    /// row's recordings, so that they stay aligned.
    fn in_own_samples(&self, source: &Source, row: usize, part: Range<usize>) -> Range<u64> {
        let (len, rate) = source.length(row);
        let shared_rate = source.aligned_rates(row).map(u128::from).fold(rate.into(), gcd) as u64;
        let [start, end] =
            [part.start, part.end].map(|at| converted(at as u64, self.sample_rate, rate).min(len));
        start - start % (u64::from(rate) / shared_rate)..end
    }
}
