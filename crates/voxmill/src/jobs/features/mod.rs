//! Stores features in Kaldi archives, with their CMVN statistics.
//!
//! A [`FeatureJob`] is cut into parts that depend only on the data and the options. Each writes
//! its own archive and summary, in any order and on any machine that shares the folder. Finishing
//! joins the summaries, and publishes `feats.scp` last.

mod finish;
mod folder;
mod part;

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_base::{Context, Error, Result, ResultExt, atomic, option};
use voxmill_corpus::{Manifest, Probe};
use voxmill_dsp::{Extractor, FeatureOptions, Quality, Resampler};
use voxmill_formats::kaldi::check_key;
use voxmill_loader::{RowAudio, recipe_features};

use super::parts::{Divisible, Done, Portion, Step, run_whole};
use super::workspace::Workspace;

/// An utterance and its matrix are in memory whole, so it may have this many samples, at its own
/// rate and at the features': 4.6 hours at 16 kHz.
const MAX_SAMPLES: u64 = 1 << 28;
/// A corpus is cut into this many parts, within the bounds of [`PART_SECONDS`].
const PARTS: f64 = 64.0;
const PART_SECONDS: (f64, f64) = (120.0, 7200.0);

/// How features are stored.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StoreOptions {
    /// Store a byte per value, in Kaldi's lossy form
    pub compress: bool,
    /// The resampling filter, for audio at other rates
    pub quality: Quality,
    /// Leave out utterances whose audio cannot be read, and report them
    pub skip_bad: bool,
    /// Replace files of other content
    pub overwrite: bool,
}

/// What was stored.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Stored {
    /// Lines of `feats.scp`.
    pub utterances: usize,
    /// Utterances left out.
    pub skipped: usize,
    /// Frames in all.
    pub frames: u64,
    /// Values per frame.
    pub dim: usize,
    /// The frames behind the global statistics.
    pub cmvn_frames: u64,
}

impl fmt::Display for Stored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} utterances, {} frames of {} values", self.utterances, self.frames, self.dim)?;
        if self.skipped > 0 { write!(f, "; {} skipped", self.skipped) } else { Ok(()) }
    }
}

/// The plan for one folder of features.
pub struct FeatureJob {
    /// Probed, and sorted by id.
    manifest: Manifest,
    audio: RowAudio,
    unreadable: Vec<String>,
    out: PathBuf,
    extractor: Extractor,
    options: StoreOptions,
    parts: Vec<Range<usize>>,
    /// Whether the global statistics come only from splits whose names start with `train`.
    train_only: bool,
    has_speakers: bool,
    /// Set when the job begins.
    workspace: Option<Workspace>,
}

impl FeatureJob {
    /// Checks the utterances and cuts them into parts. It writes nothing.
    pub fn plan(
        manifest: &Manifest,
        out: &Path,
        features: &FeatureOptions,
        options: &StoreOptions,
        context: &Context,
    ) -> Result<Self> {
        atomic::require_local(out)?;
        let extractor = Extractor::new(features)?;
        let (manifest, faults) = match options.skip_bad {
            true => manifest.probe_with_faults(Probe::Missing, context)?,
            false => (manifest.probe(context)?, Vec::new()),
        };
        if manifest.is_empty() {
            return Err(Error::malformed("holds no utterances that can be read").in_file(manifest.source()));
        }
        for row in 0..manifest.len() {
            let mut keys = [manifest.id(row)].into_iter().chain(manifest.speaker(row));
            let checked =
                keys.try_for_each(check_key).and_then(|()| check_length(&manifest, row, &extractor));
            checked.map_err(|error| manifest.locate(row, error))?;
        }
        let mut order: Vec<u32> = (0..manifest.len() as u32).collect();
        order.sort_by_key(|&row| manifest.id(row as usize));
        let manifest = manifest.select(order).with_random_access(context)?;

        let seconds = |row| manifest.seconds(row).unwrap_or(0.0);
        let total: f64 = (0..manifest.len()).map(seconds).sum();
        let target = (total / PARTS).clamp(PART_SECONDS.0, PART_SECONDS.1);
        let (mut parts, mut start, mut filled) = (Vec::new(), 0, 0.0);
        for row in 0..manifest.len() {
            filled += seconds(row);
            if filled >= target || row + 1 == manifest.len() {
                parts.push(start..row + 1);
                (start, filled) = (row + 1, 0.0);
            }
        }
        let train_only = (0..manifest.len()).any(|row| manifest.in_training_split(row) == Some(true));
        let has_speakers = manifest.has_field("speaker");
        let unreadable = faults.iter().map(|fault| fault.error.to_string()).collect();
        let out = std::path::absolute(out).in_file(out)?;
        Ok(Self {
            audio: RowAudio::new(&manifest, context)?,
            manifest,
            unreadable,
            out,
            extractor,
            options: options.clone(),
            parts,
            train_only,
            has_speakers,
            workspace: None,
        })
    }

    fn workspace(&self) -> &Workspace {
        self.workspace.as_ref().expect("a job begins first")
    }
}

fn archive_name(part: usize) -> String {
    format!("feats.{}.ark", part + 1)
}

fn check_length(probed: &Manifest, row: usize, extractor: &Extractor) -> Result<()> {
    let (len, rate) = (probed.num_samples()[row], probed.sample_rates()[row]);
    // A row without audio has no rate, and is reported when it is read.
    if rate == 0
        || len.max(Resampler::converted_len(len, rate, extractor.options().sample_rate)) <= MAX_SAMPLES
    {
        return Ok(());
    }
    let limit = MAX_SAMPLES / u64::from(rate.max(extractor.options().sample_rate));
    Err(Error::limit(format!(
        "lasts {} s, past the limit of {limit} s for one matrix",
        len / u64::from(rate)
    ))
    .with_remedy(format!("cut it into segments, or filter it out with {}", option("max_duration"))))
}

/// The features to store if no option of theirs is given: those that Lhotse stored for the same cuts, or
/// else the usual ones.
pub fn default_features(manifest: &Manifest) -> Result<FeatureOptions> {
    let remedy = format!("choose the features, as with {}", option("preset").set("lhotse"));
    Ok(recipe_features([manifest], &remedy)?.unwrap_or_default())
}

/// Runs a whole [`FeatureJob`] on this machine's threads.
pub fn store_features(
    manifest: &Manifest,
    out: &Path,
    features: &FeatureOptions,
    options: &StoreOptions,
    context: &Context,
) -> Result<Stored> {
    run_whole(FeatureJob::plan(manifest, out, features, options, context)?, context)
}

impl Divisible for FeatureJob {
    type Report = Stored;

    fn tasks(&self) -> usize {
        self.parts.len()
    }

    fn begin(&mut self, step: Step, context: &Context) -> Result<()> {
        self.workspace = Some(self.claim(step, context)?);
        context.begin("computing features", (step == Step::Whole).then_some(self.manifest.len() as u64));
        Ok(())
    }

    fn run(&mut self, portion: Portion, context: &Context) -> Result<Done> {
        portion.run_each(self.tasks(), context, |task| self.run_part(task, context))
    }

    fn finish(&mut self, _: &[String], context: &Context) -> Result<Stored> {
        self.join(context)
    }
}
