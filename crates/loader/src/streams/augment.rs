//! Draws and applies the changes to a waveform that keep its length.

use std::path::PathBuf;

use serde_json::Value;
use voxmill_base::random::Rng;
use voxmill_base::spelling::Mention;
use voxmill_base::{Context, Error, Result, option_name};
use voxmill_corpus::{AnySource, Manifest, ReadOptions};
use voxmill_dsp::augment::{Reverberator, add_noise, apply_gain, normalize_waveform};

use super::AudioOptions;
use crate::tokens::hex;
use crate::{Excerpt, Hooks, RowAudio, Transform, Waveforms};

// The keys of the draws. Checkpoints resume with the same draws, so they are fixed.
const REVERB: u64 = 5;
const NOISE: u64 = 6;
const GAIN: u64 = 7;
const TRANSFORM: u64 = 8;

/// Noises or impulse responses to draw from. Every recording is as likely, whichever source it is in.
#[derive(Default)]
struct Pool {
    sources: Vec<RowAudio>,
    /// For each source, the rows that it and those before it have.
    ends: Vec<usize>,
    /// The fingerprint of each whole source, whichever splits are drawn from.
    fingerprints: Vec<Value>,
}

pub struct Augmenter {
    responses: Pool,
    noises: Pool,
    transform: Option<Transform>,
    options: AudioOptions,
    sample_rate: u32,
}

/// One thread's scratch space.
pub struct Scratch {
    waveforms: Waveforms,
    reverberator: Reverberator,
}

impl Pool {
    fn open(paths: &[PathBuf], given: &[Manifest], context: &Context) -> Result<Self> {
        let mut pool = Self::default();
        for source in AnySource::grouped(paths.iter().map(Into::into).collect()) {
            pool.add(&Manifest::read(source, &ReadOptions::default(), context)?, context)?;
        }
        given.iter().try_for_each(|source| pool.add(source, context))?;
        Ok(pool)
    }

    /// Of a source with several splits, only those for training are drawn from.
    fn add(&mut self, source: &Manifest, context: &Context) -> Result<()> {
        let all = source.probe(context)?;
        let rows = all.training_rows().map_err(|error| {
            error
                .with_remedy("give a manifest of the split to draw from, as `voxmill filter` writes")
                .in_file(all.source())
        })?;
        let rows = rows.with_random_access(context)?;
        if rows.is_empty() {
            return Err(Error::malformed("holds no recordings").in_file(all.source()));
        }
        if let left_out @ 1.. = all.len() - rows.len() {
            let source = all.source().display();
            context.note(format!("{source}: recordings left out of augmentation, for being in splits that are not for training: {left_out}"));
        }
        self.ends.push(self.ends.last().unwrap_or(&0) + rows.len());
        self.sources.push(RowAudio::new(&rows, context)?);
        self.fingerprints.push(hex(all.fingerprint()));
        Ok(())
    }

    /// With the given chance, one of the rows.
    fn pick(&self, chance: f64, rng: &mut Rng) -> Option<(&RowAudio, usize)> {
        let rows = *self.ends.last().filter(|_| rng.unit() < chance)?;
        let drawn = rng.below(rows as u64) as usize;
        let source = self.ends.partition_point(|&end| end <= drawn);
        Some((&self.sources[source], drawn + self.sources[source].manifest().len() - self.ends[source]))
    }

    /// What stands for it in a checkpoint.
    fn identity(&self) -> Option<Value> {
        match &self.fingerprints[..] {
            [] => None,
            [only] => Some(only.clone()),
            all => Some(all.into()),
        }
    }
}

fn between([low, high]: [f64; 2], rng: &mut Rng) -> f64 {
    low + (high - low) * rng.unit()
}

/// The first option that changes a waveform in a way that only suits one channel of real audio.
pub fn first_beyond_gain(options: &AudioOptions, hooks: &Hooks) -> Option<Mention<'static>> {
    let given = [
        (option_name("noise"), !(options.noise.is_empty() && hooks.noise.is_empty())),
        (option_name("reverb"), !(options.reverb.is_empty() && hooks.reverb.is_empty())),
        (option_name("transform"), hooks.transform.is_some()),
    ];
    given.into_iter().find_map(|(name, is_given)| is_given.then_some(name))
}

/// The first option that changes a waveform at all.
pub fn first_for_waveforms(options: &AudioOptions, hooks: &Hooks) -> Option<Mention<'static>> {
    let given = [
        (option_name("trim_db"), options.trim_db.is_some()),
        (option_name("loudness_lufs"), options.loudness_lufs.is_some()),
        (option_name("peak_db"), options.peak_db.is_some()),
        (option_name("gain_db"), options.gain_db.is_some()),
        (option_name("normalize_waveform"), options.normalize_waveform),
    ];
    first_beyond_gain(options, hooks)
        .or(given.into_iter().find_map(|(name, is_given)| is_given.then_some(name)))
}

impl Augmenter {
    pub fn new(options: &AudioOptions, hooks: &Hooks, sample_rate: u32, context: &Context) -> Result<Self> {
        for (name, chance) in [
            (option_name("noise_probability"), options.noise_probability),
            (option_name("reverb_probability"), options.reverb_probability),
        ] {
            if !(0.0..=1.0).contains(&chance) {
                return Err(Error::usage(format!("{name} is {chance}, and must be between 0 and 1")));
            }
        }
        for (name, range) in [
            (option_name("noise_snr_db"), Some(options.noise_snr_db)),
            (option_name("gain_db"), options.gain_db),
        ] {
            if let Some([low, high]) =
                range.filter(|&[low, high]| !(-200.0 <= low && low <= high && high <= 200.0))
            {
                return Err(Error::usage(format!("{name} is {low}, {high}"))
                    .with_remedy("give a low and a high value, between -200 and 200"));
            }
        }
        Ok(Self {
            responses: Pool::open(&options.reverb, &hooks.reverb, context)?,
            noises: Pool::open(&options.noise, &hooks.noise, context)?,
            transform: hooks.transform.clone(),
            options: options.clone(),
            sample_rate,
        })
    }

    pub fn scratch(&self) -> Result<Scratch> {
        Ok(Scratch {
            waveforms: Waveforms::new(self.sample_rate, self.options.quality)?,
            reverberator: Reverberator::default(),
        })
    }

    /// What stands in a checkpoint for the options that name files or functions.
    pub fn identity(&self) -> [(&'static str, Option<Value>); 3] {
        let transform = self.transform.as_ref().map(|_| "a function".into());
        [("noise", self.noises.identity()), ("reverb", self.responses.identity()), ("transform", transform)]
    }

    /// Reverberation, noise, gain, the user's transform, then normalisation.
    pub fn apply(&self, scratch: &mut Scratch, samples: &mut [f32], draws: &Rng) -> Result<()> {
        let (options, Scratch { waveforms, reverberator }, len) = (&self.options, scratch, samples.len());
        let mut with_row = |pool: &RowAudio, excerpt: Excerpt, work: &mut dyn FnMut(&[f32])| {
            let done = waveforms.for_each(pool, &[excerpt], |_, audio| audio.map(|audio| work(audio)));
            // Flattened, so that the utterance being augmented can be named as well.
            done.map_err(|error| {
                let flat = Error::new(
                    error.kind(),
                    format!("augmenting with {}", pool.manifest().locate(excerpt.row, error.clone())),
                );
                if error.is_skippable() { flat } else { flat.never_skipped() }
            })
        };
        if let Some((pool, row)) = self.responses.pick(options.reverb_probability, &mut draws.fork(REVERB)) {
            // The mean of several microphones is the response of none.
            with_row(pool, pool.one_channel(row), &mut |response| reverberator.apply(samples, response))?;
        }
        let mut rng = draws.fork(NOISE);
        if let Some((pool, row)) = self.noises.pick(options.noise_probability, &mut rng) {
            let snr_db = between(options.noise_snr_db, &mut rng);
            let part = pool.random_part(row, len, self.sample_rate, |bound| rng.below(bound));
            with_row(pool, part, &mut |noise| add_noise(samples, noise, snr_db))?;
        }
        if let Some(range) = options.gain_db {
            apply_gain(samples, between(range, &mut draws.fork(GAIN)));
        }
        if let Some(transform) = &self.transform {
            transform(samples, draws.fork(TRANSFORM).bits())?;
            if !samples.iter().fold(true, |finite, sample| finite & sample.is_finite()) {
                return Err(Error::malformed("the transform gave NaN or infinite samples"));
            }
        }
        if options.normalize_waveform {
            normalize_waveform(samples);
        }
        Ok(())
    }
}
