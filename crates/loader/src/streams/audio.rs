//! A recording's waveform, or features of it.

use serde_json::{Map, Value, json};
use voxmill_base::{Context, Error, Result, option, option_name};
use voxmill_corpus::{Axes, MAIN_ROLE};
use voxmill_dsp::{Extractor, without_silence};

use super::augment::{self, Augmenter};
use super::frames::FrameSteps;
use super::level::{self, Level};
use super::{AudioNeed, AudioOptions, Features, Needs, Output, Stream, StreamChannels};
use crate::run::timed;
use crate::source::Source;
use crate::timing::{Period, Short};
use crate::{Example, Fill, Hooks, Layout};

/// The key of the dither's draws. Checkpoints resume with the same draws, so it is fixed.
const DITHER: u64 = 9;

pub struct Audio {
    options: AudioOptions,
    need: AudioNeed,
    level: Option<Level>,
    augmenter: Augmenter,
    /// `None` for a waveform.
    features: Option<(Extractor, FrameSteps)>,
    /// Whether a row of features is `[bin][frame]`, as Whisper takes it.
    bins_first: bool,
}

/// One thread's scratch space.
struct Scratch {
    augmentation: augment::Scratch,
    level: level::Scratch,
    /// A row that is padded or repeated to fill the crop.
    lengthened: Vec<f32>,
    /// A row of features, before its bins are put first.
    frames: Vec<f32>,
}

/// How many channels the first recording of the stream has.
fn count_channels(options: &AudioOptions, source: &Source) -> Result<usize> {
    let tracks = source.tracks.iter().find(|(role, _)| role.field == options.field).map(|(_, tracks)| tracks);
    if let Some(count) = tracks.and_then(|tracks| tracks.channel_count(0)) {
        return Ok(count.into());
    }
    let location = match tracks.and_then(|tracks| Some((tracks, tracks.of(0).next()?))) {
        Some((tracks, first)) => tracks.recordings().location(first),
        None => source.manifest.location(0),
    };
    let info = location.and_then(|location| voxmill_audio::probe(&location));
    info.map(|info| info.channels.into()).map_err(|error| source.manifest.locate(0, error))
}

impl Audio {
    pub fn new(options: &AudioOptions, hooks: &Hooks, sources: &[Source], context: &Context) -> Result<Self> {
        let options = &options.following_recipe(sources, context)?;
        let extraction = options.extraction()?;
        options.check_trim()?;
        let extractor =
            (options.features != Features::Waveform).then(|| Extractor::new(&extraction)).transpose()?;
        if extractor.is_none()
            && (options.spec_augment || options.spec_augment_options.is_some() || options.cmvn.is_some())
        {
            let name = if options.cmvn.is_some() { option_name("cmvn") } else { option_name("spec_augment") };
            return Err(Error::usage(format!("{name} needs frames of features, not the waveform"))
                .with_remedy(format!("pass {}", option("features").set("fbank"))));
        }
        let for_one_channel = augment::first_beyond_gain(options, hooks)
            .or(extractor.as_ref().map(|_| option_name("features")));
        let channel_count = match (options.channels, for_one_channel) {
            (StreamChannels::All, None) => count_channels(options, &sources[0])?,
            (StreamChannels::All, Some(name)) => {
                let error = Error::usage(format!("{name} takes one channel, and channels is \"all\""));
                return Err(error.with_remedy("give each channel a stream, with its number as channels"));
            }
            _ => 1,
        };
        let need = AudioNeed {
            field: options.field.clone(),
            aligned: options.aligned,
            sample_rate: extraction.sample_rate,
            channels: options.channels,
            channel_count,
            quality: options.quality,
            fixed_samples: extractor.as_ref().and_then(Extractor::padded_samples).map(|len| len as u64),
            fewest_samples: extractor
                .as_ref()
                .and_then(|extractor| (1..).find(|&len| extractor.num_audio_frames(len) > 0))
                .unwrap_or(0) as u64,
        };
        let with_steps = |extractor: Extractor| {
            FrameSteps::new(options, extractor.dim(), Some(extractor.options()))
                .map(|steps| (extractor, steps))
        };
        Ok(Self {
            options: options.clone(),
            features: extractor.map(with_steps).transpose()?,
            level: Level::new(options, &need, sources)?,
            augmenter: Augmenter::new(options, hooks, need.sample_rate, context)?,
            need,
            bins_first: false,
        })
    }

    /// For features of a fixed length, with no normalisation.
    pub fn with_bins_first(self, bins_first: bool) -> Self {
        Self { bins_first, ..self }
    }

    fn extractor(&self) -> Option<&Extractor> {
        self.features.as_ref().map(|(extractor, _)| extractor)
    }

    /// The samples that a row of `own` samples has in the batch, and how many of them are data.
    fn lengths(&self, example: &Example<'_>, own: usize) -> (usize, usize) {
        match example.short() {
            Short::Keep => (own, own),
            _ if !self.need.aligned => (own, own),
            short => {
                let all = example.num_samples(self.need.sample_rate) as usize;
                (all, if short == Short::Repeat && own > 0 { all } else { own })
            }
        }
    }
}

impl Stream for Audio {
    fn layouts(&self) -> Vec<Layout> {
        let planes = (self.need.channels == StreamChannels::All).then_some(self.need.channel_count);
        vec![match self.extractor() {
            None => Layout { planes, ..Layout::floats(Axes::List) },
            Some(extractor) if self.bins_first => {
                Layout { planes: Some(extractor.dim()), ..Layout::floats(Axes::List) }
            }
            Some(extractor) => Layout {
                fill: Fill::Float(extractor.padding()),
                ..Layout::floats(Axes::Matrix(extractor.dim()))
            },
        }]
    }

    fn needs(&self) -> Needs {
        let hop =
            self.extractor().filter(|_| self.need.aligned).map(|extractor| extractor.frame_shift() as u64);
        let frame = hop.map(|hop| Period::of_samples(hop, self.need.sample_rate.into()));
        let joins_on = (self.need.aligned && self.need.channel_count == 1).then(Vec::new);
        Needs { audio: Some(self.need.clone()), frame, joins_on, ..Needs::default() }
    }

    fn len(&self, example: &Example<'_>) -> Option<usize> {
        let samples = self.need.aligned.then(|| example.num_samples(self.need.sample_rate) as usize)?;
        Some(self.extractor().map_or(samples, |extractor| extractor.num_frames(samples)))
    }

    fn write(&self, example: &Example<'_>, audio: &mut [f32], out: &mut Output<'_>) -> Result<()> {
        let make = || {
            Ok(Scratch {
                augmentation: self.augmenter.scratch()?,
                level: level::Scratch::default(),
                lengthened: Vec::new(),
                frames: Vec::new(),
            })
        };
        let (scratch, seconds, slot) =
            (out.scratch.get_or_make(make)?, &mut out.stats.seconds, &mut out.slots[0]);
        // A recording on the row's timeline was trimmed when the loader was made.
        let audio = match self.options.trim_db.filter(|_| !self.need.aligned) {
            Some(decibels) => {
                let kept = without_silence(audio, decibels);
                &mut audio[kept]
            }
            None => audio,
        };
        let own = audio.len() / self.need.channel_count;
        let (all, real) = self.lengths(example, own);
        let audio = if all > own {
            scratch.lengthened.clear();
            for channel in 0..self.need.channel_count {
                scratch.lengthened.extend(audio[channel * own..][..own].iter().cycle().take(real));
                scratch.lengthened.resize((channel + 1) * all, 0.0);
            }
            &mut scratch.lengthened
        } else {
            audio
        };
        timed(&mut seconds.augment, || {
            if let Some(level) = &self.level {
                level.apply(example, audio, (all, real), &mut scratch.level, out.gains)?;
            }
            let mut channels = audio.chunks_exact_mut(all.max(1));
            channels.try_for_each(|channel| {
                self.augmenter.apply(&mut scratch.augmentation, &mut channel[..real], &out.rng)
            })
        })?;
        if let Some(sound) = &mut out.sound {
            sound.floats(all)?.copy_from_slice(audio);
            sound.set_len(real);
        }
        let Some((extractor, steps)) = &self.features else {
            timed(&mut seconds.features, || slot.floats(all).map(|row| row.copy_from_slice(audio)))?;
            slot.set_len(real);
            return Ok(());
        };
        let (row, len) = (slot.floats(extractor.num_frames(all))?, extractor.num_audio_frames(real));
        if self.bins_first {
            let (frames, rng) = (&mut scratch.frames, out.rng.fork(DITHER));
            frames.resize(row.len(), 0.0);
            let (computed, silence) =
                timed(&mut seconds.features, || extractor.extract_until_silence(audio, frames, &rng))?;
            let frames = &mut frames[..computed * extractor.dim()];
            timed(&mut seconds.augment, || steps.apply(frames, len, &out.rng));
            timed(&mut seconds.features, || extractor.transpose(frames, silence, row));
            slot.set_len(len);
            return Ok(());
        }
        // The silence that fills a crop must not count in an utterance's own statistics.
        let audio = if extractor.options().normalize_bins { &audio[..real] } else { &audio[..] };
        let (computed, padding) = row.split_at_mut(extractor.num_frames(audio.len()) * extractor.dim());
        timed(&mut seconds.features, || extractor.extract_into(audio, computed, &out.rng.fork(DITHER)))?;
        padding.fill(extractor.padding());
        timed(&mut seconds.augment, || steps.apply(row, len, &out.rng));
        slot.set_len(len);
        Ok(())
    }

    fn identity(&self) -> Map<String, Value> {
        let AudioOptions { field, channels, aligned, .. } = &self.options;
        let extraction = self.extractor().map(Extractor::options);
        let own = [
            ("field", (field != MAIN_ROLE).then(|| json!(field))),
            ("channels", (*channels != StreamChannels::Mean).then(|| json!(channels))),
            ("aligned", (!aligned).then_some(false.into())),
            ("features", Some(extraction.map_or(json!(Features::Waveform), |options| json!(options.kind)))),
            ("feature_options", extraction.map(|options| json!(options))),
            ("sample_rate", Some(self.need.sample_rate.into())),
        ];
        let steps = self.features.iter().flat_map(|(_, steps)| steps.identity());
        self.options.settings(own.into_iter().chain(self.augmenter.identity()).chain(steps))
    }

    fn migrate(&self, saved: &mut Map<String, Value>) -> Result<()> {
        let Some((extractor, steps)) = &self.features else { return Ok(()) };
        steps.migrate(saved);
        if let Some(saved) = saved.get_mut("feature_options") {
            let changes = extractor.options().changes_since(saved)?;
            *saved = json!(extractor.options());
            changes.into_iter().for_each(|change| saved[change.name] = change.saved);
        }
        Ok(())
    }
}
