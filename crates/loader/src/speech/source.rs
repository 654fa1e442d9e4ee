//! One source of a loader: its rows, and the lengths that planning needs.

use std::borrow::Cow;
use std::sync::OnceLock;

use rayon::prelude::*;
use voxmill_base::{Context, Error, Result};
use voxmill_corpus::{Buffer, Manifest, Probe};
use voxmill_formats::kaldi::Position;
use voxmill_labels::Labels;

use crate::Skip;

pub struct Source {
    pub manifest: Manifest,
    /// Set by the loader once it has all its sources.
    pub labels: Labels,
    /// Each row's frames, if features are stored.
    pub stored_frames: Vec<u32>,
    /// Each row's tokens, as `u32`s.
    token_counts: OnceLock<Buffer>,
}

impl Source {
    /// A source of audio. Lengths that the manifest lacks are read from the files. Rows for
    /// which that fails go to `skipped`, if it is given.
    pub fn of_audio(manifest: &Manifest, skipped: Option<&mut Vec<Skip>>, context: &Context) -> Result<Self> {
        let Some(skipped) = skipped else { return Ok(Self::new(manifest.probe(context)?, Vec::new())) };
        let (sound, faults) = manifest.probe_with_faults(Probe::Missing, context)?;
        if let Some(fault) = faults.first().filter(|_| sound.is_empty()) {
            return Err(fault.error.clone());
        }
        skipped.extend(faults.iter().map(|fault| Skip::from(&fault.error)));
        Ok(Self::new(sound, Vec::new()))
    }

    /// A source of stored features. They must all have `dim` columns; the first sets it if unset.
    pub fn of_stored_features(
        manifest: Manifest,
        dim: &mut Option<usize>,
        context: &Context,
    ) -> Result<Self> {
        context.begin("reading feature headers", Some(manifest.len() as u64));
        let shape = |row| context.advance(1).and_then(|()| stored_features(&manifest, row)?.shape());
        let shapes: Vec<_> = context.install(|| (0..manifest.len()).into_par_iter().map(shape).collect());
        let mut frames = Vec::with_capacity(shapes.len());
        for (row, shape) in shapes.into_iter().enumerate() {
            let (rows, columns) = shape.map_err(|error| manifest.locate(row, error))?;
            if rows > 0 && *dim.get_or_insert(columns) != columns {
                let message =
                    format!("has {columns} values a frame, but earlier utterances have {}", dim.unwrap_or(0));
                return Err(
                    manifest.locate(row, Error::malformed(message).with_remedy("compute all features alike"))
                );
            }
            frames.push(u32::try_from(rows).unwrap_or(u32::MAX));
        }
        Ok(Self::new(manifest, frames))
    }

    fn new(manifest: Manifest, stored_frames: Vec<u32>) -> Self {
        Self { manifest, labels: Labels::default(), stored_frames, token_counts: OnceLock::new() }
    }

    /// The transcript as it is encoded.
    pub fn text(&self, row: usize) -> Option<Cow<'_, str>> {
        self.manifest.text(row).map(|text| self.labels.normalize(text))
    }

    /// As [`Source::text`], where there must be one.
    pub fn transcript(&self, row: usize) -> Result<Cow<'_, str>> {
        self.text(row).ok_or_else(|| {
            Error::malformed("has no transcript")
                .with_remedy("add one, leave the utterance out, or load with --tokens=false")
        })
    }

    /// 0 until [`Source::count_tokens`].
    #[inline]
    pub fn token_count(&self, row: usize) -> u32 {
        self.token_counts.get().map_or(0, |counts| counts.typed_data()[row])
    }

    /// Counts each row's tokens. A prepared dataset keeps the counts, unless the tokenizer is the
    /// user's function.
    pub fn count_tokens(&self, context: &Context) -> Result<()> {
        if self.token_counts.get().is_some() || self.labels.units().is_none() {
            return Ok(());
        }
        let count_all = || -> Result<Vec<u32>> {
            context.begin("counting tokens", Some(self.manifest.len() as u64));
            let rows = (0..self.manifest.len()).into_par_iter().with_min_len(1024);
            let counts = rows.map_init(
                || (self.labels.encoder().expect("there are units"), Vec::new()),
                |(encoder, ids), row| {
                    ids.clear();
                    // A row with no transcript fails, or is skipped, when its batch is made.
                    let encoded = self.text(row).map_or(Ok(0), |text| encoder.encode(&text, None, ids));
                    encoded.map_err(|error| self.manifest.locate(row, error))?;
                    context.advance(1).map(|()| ids.len() as u32)
                },
            );
            context.install(|| counts.collect())
        };
        let counts = match self.labels.fingerprint() {
            None => Buffer::from_vec(count_all()?),
            Some(fingerprint) => {
                let name = format!("token-counts-2-{fingerprint:016x}");
                self.manifest
                    .cache(&name, context, |file| Ok(file.write_all(bytemuck::cast_slice(&count_all()?))?))?
            }
        };
        self.token_counts.get_or_init(|| counts);
        Ok(())
    }
}

/// Where a row's stored features are.
pub fn stored_features(manifest: &Manifest, row: usize) -> Result<Position> {
    let missing =
        || Error::malformed("has no stored features").with_remedy("`voxmill features` computes them");
    Position::parse(&manifest.features(row)?.ok_or_else(missing)?)
}
