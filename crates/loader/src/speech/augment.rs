//! Draws and applies the changes to a waveform that keep its length.

use std::path::Path;

use voxmill_base::random::Rng;
use voxmill_base::{Context, Error, Result};
use voxmill_corpus::{Manifest, ReadOptions};
use voxmill_dsp::augment::{Reverberator, add_noise, apply_gain};

use super::{LoaderOptions, Transform};
use crate::plan::Purpose;
use crate::{Clip, Waveforms};

pub struct Augmenter {
    pub responses: Option<Manifest>,
    pub noises: Option<Manifest>,
    pub transform: Option<Transform>,
    options: LoaderOptions,
}

/// One thread's scratch space.
pub struct Scratch {
    waveforms: Waveforms,
    reverberator: Reverberator,
}

fn read_sounds(source: &Path, context: &Context) -> Result<Manifest> {
    let manifest = Manifest::read(source, &ReadOptions::default(), context)?.probe(context)?;
    if manifest.is_empty() {
        return Err(Error::malformed("holds no recordings").in_file(source));
    }
    Ok(manifest)
}

fn between([low, high]: [f64; 2], rng: &mut Rng) -> f64 {
    low + (high - low) * rng.unit()
}

/// With the given chance, one of the rows of `sounds`.
fn pick<'a>(sounds: &'a Option<Manifest>, chance: f64, rng: &mut Rng) -> Option<(&'a Manifest, usize)> {
    let sounds = sounds.as_ref().filter(|_| rng.unit() < chance)?;
    Some((sounds, rng.below(sounds.len() as u64) as usize))
}

impl Augmenter {
    pub fn new(options: &LoaderOptions, transform: Option<Transform>, context: &Context) -> Result<Self> {
        let read = |source: &Option<_>| {
            Option::as_deref(source).map(|source| read_sounds(source, context)).transpose()
        };
        Ok(Self {
            responses: read(&options.reverb)?,
            noises: read(&options.noise)?,
            transform,
            options: options.clone(),
        })
    }

    pub fn scratch(&self, sample_rate: u32) -> Result<Scratch> {
        Ok(Scratch {
            waveforms: Waveforms::new(sample_rate, self.options.quality)?,
            reverberator: Reverberator::default(),
        })
    }

    /// Reverberation, noise, gain, then the user's transform.
    pub fn apply(
        &self,
        scratch: &mut Scratch,
        samples: &mut [f32],
        draw: impl Fn(Purpose) -> Rng,
    ) -> Result<()> {
        let (options, Scratch { waveforms, reverberator }) = (&self.options, scratch);
        let (len, rate) = (samples.len(), waveforms.sample_rate());
        let mut with_sound = |(sounds, row): (&Manifest, usize),
                              shape: &mut dyn FnMut(Clip) -> Clip,
                              work: &mut dyn FnMut(&[f32])| {
            let done = Clip::of_row(sounds, row).and_then(|clip| {
                waveforms.for_each(&[shape(clip)], |_, sound| sound.map(|sound| work(sound)))
            });
            // Flattened, so that the utterance being augmented can be named as well.
            done.map_err(|error| {
                Error::new(error.kind(), format!("augmenting with {}", sounds.locate(row, error)))
            })
        };
        if let Some(response) = pick(&self.responses, options.reverb_probability, &mut draw(Purpose::Reverb))
        {
            // The mean of several microphones is the response of none.
            with_sound(response, &mut Clip::unmixed, &mut |response| reverberator.apply(samples, response))?;
        }
        let mut rng = draw(Purpose::Noise);
        if let Some(noise) = pick(&self.noises, options.noise_probability, &mut rng) {
            let snr_db = between(options.noise_snr_db, &mut rng);
            let mut shape = |clip: Clip| clip.part(len, rate, |bound| rng.below(bound));
            with_sound(noise, &mut shape, &mut |noise| add_noise(samples, noise, snr_db))?;
        }
        if let Some(range) = options.gain_db {
            apply_gain(samples, between(range, &mut draw(Purpose::Gain)));
        }
        if let Some(transform) = &self.transform {
            transform(samples, draw(Purpose::Transform).bits())?;
            if !samples.iter().fold(true, |finite, sample| finite & sample.is_finite()) {
                return Err(Error::malformed("the transform gave NaN or infinite samples"));
            }
        }
        Ok(())
    }
}
