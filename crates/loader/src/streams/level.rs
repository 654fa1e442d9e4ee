//! Brings a waveform to a loudness or to a peak.

use std::sync::OnceLock;

use serde_json::json;
use voxmill_base::{Error, Result, option, option_name};
use voxmill_dsp::augment::apply_gain;
use voxmill_dsp::{LoudnessMeter, gain_to_peak};
use xxhash_rust::xxh3::xxh3_64;

use super::{AudioNeed, AudioOptions, LevelOf, StreamChannels};
use crate::source::Source;
use crate::{Example, Waveforms};

/// The gains in decibels that one example's streams have found so far, each by its [`Level::key`].
pub type Gains = Vec<(u64, f64)>;

#[derive(Clone, Copy)]
enum Target {
    LoudnessLufs(f64),
    PeakDb(f64),
}

pub struct Level {
    target: Target,
    need: AudioNeed,
    /// Equal for streams that bring the same audio to the same level, at whatever rates.
    key: u64,
    /// `[source][row]`: the gain of each whole row that has been heard. Empty if crops are measured.
    of_rows: Vec<Vec<OnceLock<f32>>>,
}

/// One thread's scratch space. Each part is made on first use.
#[derive(Default)]
pub struct Scratch {
    meter: Option<LoudnessMeter>,
    waveforms: Option<Waveforms>,
}

fn get_or_make<T>(kept: &mut Option<T>, make: impl FnOnce() -> Result<T>) -> Result<&mut T> {
    Ok(match kept {
        Some(value) => value,
        None => kept.insert(make()?),
    })
}

impl Target {
    fn of(options: &AudioOptions) -> Result<Option<Self>> {
        let within = |name, value: f64, lowest: f64| match (lowest..=0.0).contains(&value) {
            true => Ok(value),
            false => Err(Error::usage(format!(
                "{} is {value}, and must be between {lowest} and 0",
                option_name(name)
            ))),
        };
        match (options.loudness_lufs, options.peak_db) {
            (None, None) if options.level_of == LevelOf::Crop => Ok(None),
            (None, None) => Err(Error::usage(format!("{} does nothing alone", option_name("level_of")))
                .with_remedy(format!("pass {} or {}", option("loudness_lufs"), option("peak_db")))),
            (Some(lufs), None) => Ok(Some(Self::LoudnessLufs(within("loudness_lufs", lufs, -60.0)?))),
            (None, Some(decibels)) => Ok(Some(Self::PeakDb(within("peak_db", decibels, -90.0)?))),
            (Some(lufs), Some(decibels)) => {
                let (loudness, peak) = (option("loudness_lufs").set(lufs), option("peak_db").set(decibels));
                Err(Error::usage(format!("{loudness} and {peak} both set the level"))
                    .with_remedy("pass only one"))
            }
        }
    }
}

impl Level {
    /// `None` if the options ask for no level.
    pub fn new(options: &AudioOptions, need: &AudioNeed, sources: &[Source]) -> Result<Option<Self>> {
        let Some(target) = Target::of(options)? else { return Ok(None) };
        let AudioOptions { field, aligned, channels, loudness_lufs, peak_db, level_of, trim_db, .. } =
            options;
        let same_audio = json!([field, aligned, channels, trim_db.filter(|_| !aligned)]);
        let key = xxh3_64(json!([same_audio, loudness_lufs, peak_db, level_of]).to_string().as_bytes());
        let mut of_rows = Vec::new();
        for source in sources.iter().filter(|_| *aligned && *level_of == LevelOf::Row) {
            let given = option("level_of").set(level_of);
            if *channels == StreamChannels::All {
                return Err(Error::usage(format!("{given} takes one channel, and channels is \"all\""))
                    .with_remedy("leave it out"));
            }
            of_rows.push(vec![OnceLock::new(); source.manifest.len()]);
        }
        Ok(Some(Self { target, need: need.clone(), key, of_rows }))
    }

    /// Gives all channels of `audio` one gain. They start `stride` apart, and each is `len` samples
    /// and then silence.
    pub fn apply(
        &self,
        example: &Example<'_>,
        audio: &mut [f32],
        (stride, len): (usize, usize),
        scratch: &mut Scratch,
        gains: &mut Gains,
    ) -> Result<()> {
        let decibels = match gains.iter().find(|(key, _)| *key == self.key) {
            Some(&(_, decibels)) => decibels,
            None if !self.of_rows.is_empty() && example.crop().is_some() => {
                self.gain_of_row(example, scratch)?
            }
            None => self.gain(audio, (stride, len), &mut scratch.meter)?,
        };
        gains.push((self.key, decibels));
        apply_gain(audio, decibels);
        Ok(())
    }

    fn gain(
        &self,
        audio: &[f32],
        (stride, len): (usize, usize),
        meter: &mut Option<LoudnessMeter>,
    ) -> Result<f64> {
        match self.target {
            Target::PeakDb(peak_db) => Ok(gain_to_peak(audio, peak_db)),
            Target::LoudnessLufs(lufs) => {
                let channels = audio.chunks_exact(stride.max(1)).map(|channel| &channel[..len]);
                Ok(get_or_make(meter, || LoudnessMeter::new(self.need.sample_rate))?.gain_to(channels, lufs))
            }
        }
    }

    /// Decodes all of the example's row, the first time that a crop of it is heard.
    fn gain_of_row(&self, example: &Example<'_>, Scratch { meter, waveforms }: &mut Scratch) -> Result<f64> {
        let known = &self.of_rows[example.source()][example.row()];
        if let Some(&decibels) = known.get() {
            return Ok(decibels.into());
        }
        let rows = example.source.audio(&self.need.field);
        let mut decibels = 0.0;
        get_or_make(waveforms, || Waveforms::new(self.need.sample_rate, self.need.quality))?.for_each(
            &rows,
            &[rows.whole_on(example.row(), self.need.channels)],
            |_, audio| {
                let audio = audio?;
                decibels = self.gain(audio, (audio.len(), audio.len()), meter)? as f32;
                Ok(())
            },
        )?;
        Ok(f64::from(*known.get_or_init(|| decibels)))
    }
}
