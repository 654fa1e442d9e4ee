//! Batches of speech: what a [`Loader`] is built from.

mod augment;
mod batch;
mod inputs;
mod lengths;
mod normalizer;
mod options;
mod source;

use std::collections::HashMap;
use std::path::Path;

use serde_json::{Map, Value};
use voxmill_base::{Context, Error, Result, ResultExt};
use voxmill_corpus::{Manifest, ReadOptions};
use voxmill_dsp::Extractor;
use voxmill_dsp::augment::SpecAugment;
use voxmill_formats::kaldi::read_alignments;
use voxmill_labels::{Labels, Request, Units, sample_texts};
use voxmill_text::Tokenizer;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use self::augment::Augmenter;
pub use self::batch::Batch;
use self::lengths::Timing;
pub use self::normalizer::FEATURES_DESCRIPTION;
use self::normalizer::Normalizer;
pub use self::options::{Features, Hooks, LoaderOptions, OnError, Transform};
use self::source::Source;
use crate::Epochs;
use crate::buffer::Pool;
use crate::plan::{Mix, Recipe, WINDOW};
use crate::selection::SplitChoice;
use crate::tokens::hex;

/// Shuffled, bucketed and padded batches of speech.
pub type Loader = Epochs<Speech>;

/// Everything that batches of speech are made from.
pub struct Speech {
    options: LoaderOptions,
    sources: Vec<Source>,
    timing: Timing,
    extractor: Option<Extractor>,
    /// Values per frame; `None` for waveforms.
    dim: Option<usize>,
    augmenter: Augmenter,
    normalizer: Option<Normalizer>,
    spec_augment: Option<SpecAugment>,
    bos_eos: Option<(i32, i32)>,
    alignments: Option<Alignments>,
    pool: Pool,
}

struct Alignments {
    labels: HashMap<String, Vec<i32>>,
    fingerprint: u64,
}

impl Loader {
    /// A loader for one source, read with the default options.
    pub fn open(source: impl AsRef<Path>, options: &LoaderOptions, context: &Context) -> Result<Self> {
        Self::new(
            vec![Manifest::read(source, &ReadOptions::default(), context)?],
            options,
            Hooks::default(),
            context,
        )
    }

    /// A loader that mixes `manifests`. It fails now if any utterance could not fit a batch.
    pub fn new(
        manifests: Vec<Manifest>,
        options: &LoaderOptions,
        hooks: Hooks,
        context: &Context,
    ) -> Result<Self> {
        options.validate(&hooks)?;
        if manifests.is_empty() {
            return Err(Error::usage("give at least one source"));
        }
        let computed = matches!(options.features, Features::Fbank | Features::Mfcc);
        let extractor = computed.then(|| Extractor::new(&options.extraction())).transpose()?;
        let mut dim = extractor.as_ref().map(Extractor::dim);
        let mut splits = SplitChoice::new(&options.split, manifests.len());
        let (mut sources, mut skipped, skips) = (Vec::new(), Vec::new(), options.on_error == OnError::Skip);
        for manifest in manifests {
            let manifest = splits.select(manifest, context)?;
            if let Some(name) = options.fields.iter().find(|name| !manifest.has_field(name)) {
                let error = Error::lookup(format!("has no field {name:?}")).in_file(manifest.source());
                return Err(error.with_remedy(format!(
                    "it has {}",
                    manifest.field_names().collect::<Vec<_>>().join(", ")
                )));
            }
            sources.push(match options.features {
                Features::Stored => Source::of_stored_features(manifest, &mut dim, context)?,
                _ => Source::of_audio(&manifest, skips.then_some(&mut skipped), context)?,
            });
        }
        let labels = label_request(options, &hooks, &sources)?
            .resolve_all(sources.iter().map(|source| Some(&source.manifest)))?;
        for (source, labels) in sources.iter_mut().zip(labels) {
            labels.require_mostly_known(sample_texts(&source.manifest)).in_file(source.manifest.source())?;
            source.labels = labels;
        }
        if sources[0].labels.units().is_none() && (options.max_tokens.is_some() || options.bos_eos) {
            return Err(Error::usage("max_tokens and bos_eos need tokens").with_remedy("pass --tokenizer"));
        }
        let bos_eos = options.bos_eos.then(|| sources[0].labels.bos_eos(options.bos_id, options.eos_id));
        let mut speech = Speech {
            options: options.clone(),
            timing: Timing::new(options, extractor.as_ref()),
            augmenter: Augmenter::new(options, hooks.transform, context)?,
            normalizer: options
                .cmvn
                .as_deref()
                .map(|cmvn| Normalizer::new(cmvn, options, extractor.as_ref(), dim))
                .transpose()?,
            spec_augment: options
                .spec_augment
                .then(|| options.spec_augment_options.clone().unwrap_or_default()),
            bos_eos: bos_eos.transpose()?,
            alignments: options.alignments.as_deref().map(|table| alignments(table, context)).transpose()?,
            pool: Pool::default(),
            dim: if options.features == Features::Stored { dim.or(Some(1)) } else { dim },
            sources,
            extractor,
        };
        if options.max_tokens.is_some() {
            crate::Batcher::count_tokens(&speech, context)?;
        }
        let budget = speech.timing.budget(options);
        speech.sources.iter().try_for_each(|source| speech.check_lengths(source, &budget, context))?;
        let lens = speech.sources.iter().map(|source| source.manifest.len() as u64).collect();
        let mix = Mix::new(lens, options.weights.as_deref())?;
        let run = speech.sources.iter().map(|source| run_length(&source.manifest)).min().unwrap_or(1);
        speech.timing.keep_runs_together(run);
        let recipe =
            Recipe { mix, budget, seed: options.seed, shuffle: options.shuffle, run, window: WINDOW };
        let read_ahead = speech.read_ahead();
        Self::from_parts(speech, recipe, options.max_skips, context)
            .reading_ahead(read_ahead)
            .having_skipped(skipped)
    }
}

/// How many neighbouring rows to keep together, so that they are one read: a minute of packed audio,
/// or less of a dataset so small that it would hardly be shuffled.
fn run_length(manifest: &Manifest) -> u64 {
    const RUN_SECONDS: f64 = 60.0;
    const FEWEST_RUNS: u64 = 64;
    const SAMPLED_ROWS: usize = 4096;
    if !manifest.is_packed() {
        return 1;
    }
    let sample = (0..manifest.len()).step_by(manifest.len().div_ceil(SAMPLED_ROWS));
    let seconds: f64 = sample.clone().filter_map(|row| manifest.seconds(row)).sum();
    ((RUN_SECONDS * sample.len() as f64 / seconds).round() as u64)
        .min(manifest.len() as u64 / FEWEST_RUNS)
        .max(1)
}

/// The units that were given, else the sources' own tokenizer, if there is text for it.
fn label_request(options: &LoaderOptions, hooks: &Hooks, sources: &[Source]) -> Result<Request> {
    let has_text =
        |source: &Source| (0..source.manifest.len()).any(|row| source.manifest.text(row).is_some());
    let units = match (&hooks.tokenizer, &options.tokenizer, &options.lexicon) {
        (Some(tokenizer), ..) => Some(Units::Tokenizer(tokenizer.clone())),
        (_, Some(path), _) => Some(Units::Tokenizer(Tokenizer::load(path)?)),
        (.., Some(lang)) => Some(Units::lexicon(lang)?),
        _ => hooks.encode.clone().map(Units::Function),
    };
    Ok(Request {
        units,
        ignore_stored_tokenizer: !options.tokens || options.crop.is_some() || !sources.iter().any(has_text),
        subword_sampling: options.subword_sampling,
        ..Request::default()
    })
}

fn alignments(table: &str, context: &Context) -> Result<Alignments> {
    let labels = read_alignments(table, context)?;
    let hashes =
        labels.iter().map(|(id, ids)| xxh3_64_with_seed(bytemuck::cast_slice(ids), xxh3_64(id.as_bytes())));
    // A sum, so that the table's order does not count.
    Ok(Alignments { fingerprint: hashes.fold(0, u64::wrapping_add), labels })
}

impl Speech {
    /// The first source's labels. All sources have the same units.
    fn labels(&self) -> &Labels {
        &self.sources[0].labels
    }

    /// The options, with fingerprints in place of paths so that data can move.
    fn describe(&self) -> Map<String, Value> {
        let options = LoaderOptions {
            feature_options: self.extractor.as_ref().map(|extractor| extractor.options().clone()),
            sample_rate: Some(self.timing.sample_rate),
            spec_augment_options: self.spec_augment.clone(),
            ..self.options.clone()
        };
        let sounds = |sounds: &Option<Manifest>| sounds.as_ref().map(|sounds| hex(sounds.fingerprint()));
        let data = self.sources.iter().map(|source| {
            format!(
                "{} utterances, {:016x}",
                source.manifest.len(),
                source.labels.hash_normalization(source.manifest.fingerprint())
            )
        });
        let cmvn = self.normalizer.as_ref().map(|normalizer| match normalizer {
            Normalizer::PerUtterance => "utterance".into(),
            Normalizer::Global(_, fingerprint) => hex(*fingerprint),
        });
        let replaced = [
            ("data", Some(data.collect())),
            ("tokenizer", self.labels().setting()),
            ("noise", sounds(&self.augmenter.noises)),
            ("reverb", sounds(&self.augmenter.responses)),
            ("cmvn", cmvn),
            ("transform", self.augmenter.transform.as_ref().map(|_| "a function".into())),
            ("alignments", self.alignments.as_ref().map(|alignments| hex(alignments.fingerprint))),
        ];
        // A run that a bad file stopped must be able to go on with on_error changed.
        let dropped = ["split", "lexicon", "fields", "bos_eos", "bos_id", "eos_id", "on_error", "max_skips"];
        crate::run::settings(&options, replaced.into_iter().chain(dropped.map(|name| (name, None))))
    }
}
