//! Features that were computed earlier: the matrices that a Kaldi directory's `feats.scp` points to.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rayon::prelude::*;
use serde_json::{Map, Value};
use voxmill_base::{Context, Error, Result, ResultExt, atomic};
use voxmill_corpus::{Axes, Manifest};
use voxmill_formats::kaldi::Position;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::frames::FrameSteps;
use super::{AudioOptions, Output, Stream, augment};
use crate::run::timed;
use crate::source::{Skips, Source, without_faults};
use crate::tokens::hex;
use crate::{Example, FeaturesDescription, Fill, Hooks, Layout};

/// Frame shifts are counted in microseconds.
const TICKS_PER_SECOND: u32 = 1_000_000;
/// How many matrices stand for the contents of all in a checkpoint.
const SAMPLED_MATRICES: usize = 64;
/// In a checkpoint, the hash of those.
const CONTENTS: &str = "stored_features";

/// A file's size, and the time of its last change.
type Stamp = (u64, SystemTime);

fn stamp(path: &Path) -> Result<Stamp> {
    path.metadata().and_then(|file| Ok((file.len(), file.modified()?))).in_file(path)
}

/// Where a row's stored features are.
fn position(manifest: &Manifest, row: usize) -> Result<Position> {
    let missing =
        || Error::malformed("has no stored features").with_remedy("`voxmill features` computes them");
    Position::parse(&manifest.features(row)?.ok_or_else(missing)?)
}

/// What one source's archives held when the loader was made.
pub struct Archives {
    frames: Vec<u32>,
    /// Values a frame; `None` if no row has a frame.
    dim: Option<usize>,
    shift_ticks: u64,
    /// Beside the first archive, if voxmill wrote that.
    description: Option<FeaturesDescription>,
    stamps: HashMap<PathBuf, Stamp>,
}

impl Archives {
    /// Reads each matrix's header. Returns the rows that have one too.
    pub fn open(manifest: &Manifest, mut skips: Skips<'_>, context: &Context) -> Result<(Manifest, Self)> {
        context.begin("reading feature headers", Some(manifest.len() as u64));
        let header = |row| {
            let position = context.advance(1).and_then(|()| position(manifest, row))?;
            Ok((position.shape()?, position.path))
        };
        let rows = (0..manifest.len()).into_par_iter();
        let headers: Vec<Result<_>> = context
            .install(|| rows.map(|row| header(row).map_err(|error| manifest.locate(row, error))).collect());
        let faults =
            headers.iter().enumerate().filter_map(|(row, header)| Some((row, header.as_ref().err()?)));
        let valid = without_faults(manifest, faults, &mut skips)?;
        let (mut frames, mut dim, mut stamps) = (Vec::with_capacity(valid.len()), None, HashMap::new());
        for (row, ((rows, columns), path)) in headers.into_iter().flatten().enumerate() {
            if rows > 0 {
                require_dim(columns, *dim.get_or_insert(columns))
                    .map_err(|error| valid.locate(row, error))?;
            }
            frames.push(u32::try_from(rows).unwrap_or(u32::MAX));
            if let std::collections::hash_map::Entry::Vacant(archive) = stamps.entry(path) {
                let stamp = stamp(archive.key())?;
                archive.insert(stamp);
            }
        }
        let description = FeaturesDescription::read(atomic::folder_of(&position(&valid, 0)?.path));
        let described = description.as_ref().map(|description| description.features.frame_seconds());
        let shift =
            described.map_or_else(|| valid.frame_shift(0), Ok).map_err(|error| valid.locate(0, error))?;
        let shift_ticks = (shift * f64::from(TICKS_PER_SECOND)).round() as u64;
        Ok((valid, Self { frames, dim, shift_ticks, description, stamps }))
    }

    /// The row's length, and the rate at which that is counted.
    pub fn length(&self, row: usize) -> (u64, u32) {
        (u64::from(self.frames[row]) * self.shift_ticks, TICKS_PER_SECOND)
    }

    /// The row's length as version 1 of the plan counted it, at 10 ms a frame.
    pub fn length_in_first_plan(&self, row: usize) -> (u64, u32) {
        (self.frames[row].into(), 100)
    }

    fn padding(&self) -> f32 {
        self.description.as_ref().map_or(0.0, |description| description.features.padding_value as f32)
    }

    /// The row's matrix, unless its archive has changed since the loader was made.
    fn read(&self, manifest: &Manifest, row: usize) -> Result<Vec<f32>> {
        let position = position(manifest, row)?;
        let read = position.read_matrix();
        // Looked at after the read, so that a change during it is seen too.
        if stamp(&position.path).is_ok_and(|now| self.stamps.get(&position.path) != Some(&now)) {
            let error = Error::malformed("changed since the loader was made").never_skipped();
            return Err(error
                .with_remedy("make the loader again, to read what it holds now")
                .in_file(&position.path));
        }
        let values = read?.into_values();
        if values.len() != self.frames[row] as usize * self.dim.unwrap_or(0) {
            return Err(Error::malformed("changed since the loader was made").in_file(&position.path));
        }
        if !values.iter().fold(true, |finite, value| finite & value.is_finite()) {
            return Err(Error::malformed("the features hold NaN or infinity").in_file(&position.path));
        }
        Ok(values)
    }

    /// Tells these features from others of the same shapes, wherever they are moved. A matrix that
    /// cannot be read is left for its batch to report.
    fn hash_contents(&self, manifest: &Manifest, seed: u64) -> u64 {
        let recorded =
            self.description.as_ref().and_then(|description| description.content_fingerprint.as_ref());
        let rows = (0..manifest.len()).step_by(manifest.len().div_ceil(SAMPLED_MATRICES));
        let matrices = rows.filter_map(|row| self.read(manifest, row).ok());
        let start = seed ^ recorded.map_or(0, |hash| xxh3_64(hash.as_bytes()));
        matrices.fold(start, |hash, values| xxh3_64_with_seed(bytemuck::cast_slice(&values), hash))
    }
}

fn require_dim(dim: usize, earlier: usize) -> Result<()> {
    if dim == earlier {
        return Ok(());
    }
    let message = format!("has {dim} values a frame, but earlier utterances have {earlier}");
    Err(Error::malformed(message).with_remedy("compute all features alike"))
}

fn archives(source: &Source) -> &Archives {
    source.archives.as_ref().expect("a loader of stored features opens the archives of every source")
}

pub struct Stored {
    options: AudioOptions,
    layout: Layout,
    steps: FrameSteps,
    contents: u64,
}

impl Stored {
    pub fn new(options: &AudioOptions, hooks: &Hooks, sources: &[Source]) -> Result<Self> {
        if let Some(name) = augment::first_for_waveforms(options, hooks) {
            return Err(Error::usage(format!("{name} needs audio, not stored features")));
        }
        let options =
            AudioOptions { sample_rate: Some(options.extraction()?.sample_rate), ..options.clone() };
        let (first, mut dim, mut contents) = (archives(&sources[0]), None, 0);
        for source in sources {
            if let Some(own) = archives(source).dim {
                require_dim(own, *dim.get_or_insert(own)).in_file(source.manifest.source())?;
            }
            contents = archives(source).hash_contents(&source.manifest, contents);
        }
        let (dim, features) =
            (dim.unwrap_or(1), first.description.as_ref().map(|description| &description.features));
        let layout = Layout { fill: Fill::Float(first.padding()), ..Layout::floats(Axes::Matrix(dim)) };
        Ok(Self { steps: FrameSteps::new(&options, dim, features)?, options, layout, contents })
    }
}

impl Stream for Stored {
    fn layouts(&self) -> Vec<Layout> {
        vec![self.layout.clone()]
    }

    fn len(&self, example: &Example<'_>) -> Option<usize> {
        Some(archives(example.source).frames[example.row()] as usize)
    }

    fn write(&self, example: &Example<'_>, _: &mut [f32], out: &mut Output<'_>) -> Result<()> {
        let (archives, seconds) = (archives(example.source), &mut out.stats.seconds);
        let values = timed(&mut seconds.read, || archives.read(example.manifest(), example.row()))?;
        let frames = archives.frames[example.row()] as usize;
        let row = out.slots[0].floats(frames)?;
        row.copy_from_slice(&values);
        timed(&mut seconds.augment, || self.steps.apply(row, frames, &out.rng));
        Ok(())
    }

    fn identity(&self) -> Map<String, Value> {
        let own =
            [("field", None), ("channels", None), ("aligned", None), (CONTENTS, Some(hex(self.contents)))];
        self.options.settings(own.into_iter().chain(self.steps.identity()))
    }

    /// The first release's checkpoints say nothing of the contents.
    fn migrate(&self, saved: &mut Map<String, Value>) -> Result<()> {
        saved.entry(CONTENTS).or_insert(hex(self.contents));
        self.steps.migrate(saved);
        Ok(())
    }
}
