//! Fills a batch's inputs, each utterance straight into its row.

use voxmill_base::{Error, Result};
use voxmill_dsp::{Cmvn, Resampler};
use voxmill_store::{Fetcher, is_remote};

use super::lengths::FULL_SPEED;
use super::source::stored_features;
use super::{Features, Normalizer, Speech, augment};
use crate::buffer::Pages;
use crate::plan::{Draws, Item, Purpose};
use crate::run::{ReadAhead, Stages, timed};
use crate::waveforms::convert;
use crate::{Buffer, Clip, Waveforms};

/// One thread's scratch space.
pub struct Scratch {
    waveforms: Waveforms,
    /// Of the next batch's audio, if that was asked for ahead of time.
    fetcher: Option<Fetcher>,
    respeeded: Pages,
    augmentation: augment::Scratch,
}

/// One utterance in its row.
#[derive(Clone, Copy)]
pub struct Filled {
    /// The frames or samples that were written.
    pub written: usize,
    /// Those among them that are not the extractor's padding.
    pub len: usize,
    /// The audio that went in.
    pub seconds: f64,
}

impl Speech {
    pub(super) fn scratch(&self) -> Result<Scratch> {
        Ok(Scratch {
            waveforms: Waveforms::new(self.timing.sample_rate, self.options.quality)?,
            fetcher: None,
            respeeded: Pages::default(),
            augmentation: self.augmenter.scratch(self.timing.sample_rate)?,
        })
    }

    /// How to ask for audio ahead of time, if any source begins with some that is remote.
    pub(super) fn read_ahead(&self) -> Option<ReadAhead<Self>> {
        let mut firsts = self.sources.iter().filter_map(|source| source.manifest.location(0).ok());
        let wanted =
            self.options.features != Features::Stored && firsts.any(|first| is_remote(&first.name()));
        wanted.then_some(ReadAhead::<Self> {
            begin: |speech: &Self, items| {
                let location =
                    |item: &Item| speech.sources[item.source as usize].manifest.location(item.row as usize);
                // A row with no location is reported when its batch is made.
                items.iter().map(location).collect::<Result<Vec<_>>>().ok().map(Fetcher::new)
            },
            hand_over: |(scratch, _), fetcher| scratch.fetcher = fetcher,
        })
    }

    /// The frames or samples that the manifest promises.
    fn planned_len(&self, item: Item, draws: &Draws) -> usize {
        let (source, row) = (&self.sources[item.source as usize], item.row as usize);
        let samples = self.timing.len(source, row, self.timing.speed(item, draws)) as usize;
        let computed = self.extractor.as_ref().map_or(samples, |extractor| extractor.num_frames(samples));
        source.stored_frames.get(row).map_or(computed, |&frames| frames as usize)
    }

    /// A buffer with a row for each item, the values per row, and what became of each item.
    /// What is not [`Filled::written`] holds arbitrary values.
    pub(super) fn fill(
        &self,
        scratch: &mut Scratch,
        items: &[Item],
        draws: &Draws,
        seconds: &mut Stages,
    ) -> Result<(Buffer, usize, Vec<Result<Filled>>)> {
        let stride = items.iter().map(|&item| self.planned_len(item, draws)).max().unwrap_or(0)
            * self.dim.unwrap_or(1);
        let (mut buffer, mut filled) =
            (self.pool.take(items.len() * stride)?, Vec::with_capacity(items.len()));
        if self.options.features == Features::Stored {
            for (index, &item) in items.iter().enumerate() {
                filled.push(self.copy_stored(item, draws, &mut buffer[index * stride..][..stride], seconds));
            }
            return Ok((buffer, stride, filled));
        }
        let clips = items.iter().map(|&item| self.clip(item, draws)).collect::<Result<Vec<_>>>()?;
        let Scratch { waveforms, fetcher, respeeded, augmentation } = scratch;
        waveforms.for_each_fetched(&clips, fetcher.take(), |index, samples| {
            let (item, row) = (items[index], &mut buffer[index * stride..][..stride]);
            filled.push(samples.and_then(|samples| {
                let heard = samples.len() as f64 / f64::from(self.timing.sample_rate);
                let speeds = (self.timing.speed(item, draws), FULL_SPEED);
                let samples = timed(&mut seconds.resample, || {
                    convert(samples, speeds, self.options.quality, respeeded)
                })?;
                let len = self.timing.crop.map_or(samples.len(), |crop| samples.len().min(crop as usize));
                let samples = &mut samples[..len];
                timed(&mut seconds.augment, || {
                    self.augmenter.apply(augmentation, samples, |why| draws.of(item, why))
                })?;
                let (written, len) = timed(&mut seconds.features, || self.write(samples, item, draws, row))?;
                timed(&mut seconds.augment, || {
                    self.finish(Filled { written, len, seconds: heard }, item, draws, row)
                })
            }));
            Ok(())
        })?;
        waveforms.report(seconds);
        Ok((buffer, stride, filled))
    }

    fn clip(&self, item: Item, draws: &Draws) -> Result<Clip> {
        let (manifest, row) = (&self.sources[item.source as usize].manifest, item.row as usize);
        let clip = Clip::of_row(manifest, row).map_err(|error| manifest.locate(row, error))?;
        let Some(crop) = self.timing.crop else { return Ok(clip) };
        let before_speed = Resampler::converted_len(crop, FULL_SPEED, self.timing.speed(item, draws));
        Ok(clip.part(before_speed as usize, self.timing.sample_rate, |bound| {
            draws.of(item, Purpose::Crop).below(bound)
        }))
    }

    fn write(&self, samples: &[f32], item: Item, draws: &Draws, row: &mut [f32]) -> Result<(usize, usize)> {
        let Some(extractor) = &self.extractor else {
            row[..samples.len()].copy_from_slice(samples);
            return Ok((samples.len(), samples.len()));
        };
        let frames = extractor.num_frames(samples.len());
        extractor.extract_into(
            samples,
            &mut row[..frames * extractor.dim()],
            &draws.of(item, Purpose::Dither),
        )?;
        Ok((frames, extractor.num_audio_frames(samples.len())))
    }

    fn copy_stored(
        &self,
        item: Item,
        draws: &Draws,
        row: &mut [f32],
        seconds: &mut Stages,
    ) -> Result<Filled> {
        let (source, frames) = (&self.sources[item.source as usize], self.planned_len(item, draws));
        let position = stored_features(&source.manifest, item.row as usize)?;
        let values = timed(&mut seconds.read, || position.read_matrix())?.into_values();
        if values.len() != frames * self.dim.unwrap_or(1) {
            return Err(Error::malformed("changed since the loader was made").in_file(&position.path));
        }
        if !values.iter().fold(true, |finite, value| finite & value.is_finite()) {
            return Err(Error::malformed("the features hold NaN or infinity").in_file(&position.path));
        }
        row[..values.len()].copy_from_slice(&values);
        let heard = self.timing.len(source, item.row as usize, FULL_SPEED) as f64
            / f64::from(self.timing.sample_rate);
        let filled = Filled { written: frames, len: frames, seconds: heard };
        timed(&mut seconds.augment, || self.finish(filled, item, draws, row))
    }

    /// Normalisation, then SpecAugment.
    fn finish(&self, filled: Filled, item: Item, draws: &Draws, row: &mut [f32]) -> Result<Filled> {
        let Some(dim) = self.dim else { return Ok(filled) };
        let (row, audible) = (&mut row[..filled.written * dim], ..filled.len * dim);
        match &self.normalizer {
            None => {}
            Some(Normalizer::Global(cmvn, _)) => cmvn.apply(row),
            Some(Normalizer::PerUtterance) if self.options.cmvn_variance => {
                Cmvn::of(&row[audible], dim).apply(row)
            }
            Some(Normalizer::PerUtterance) => Cmvn::of(&row[audible], dim).means_only().apply(row),
        }
        if let Some(settings) = &self.spec_augment {
            settings.apply(&mut row[audible], dim, draws.of(item, Purpose::SpecAugment));
        }
        Ok(filled)
    }
}
