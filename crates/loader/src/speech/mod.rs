//! Batches of speech: opens a [`Loader`]'s sources and streams, and puts them together.

mod balance;
mod identity;
mod joining;
mod lengths;
mod locality;
mod make;
mod needed;
mod options;
mod pretrained;
mod setup;
mod trim;

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;
use voxmill_base::spelling::{option, option_name};
use voxmill_base::{Context, Error, Result};
use voxmill_corpus::{AnySource, Axes, MAIN_ROLE, Manifest, ReadOptions, TRACKS};
use xxhash_rust::xxh3::xxh3_64;

use self::joining::Joiner;
pub use self::options::{Hooks, LoaderOptions, OnError, Transform};
use self::pretrained::ModelLabels;
use self::setup::{INPUTS, TOKENS, Wanted};
use self::trim::Trim;
use crate::buffer::Pool;
use crate::plan::{Draws, Item, Mix, Recipe, Size, WINDOW};
use crate::reads::{self, Reads};
use crate::selection::SplitChoice;
use crate::source::{Role, Source};
use crate::streams::require_field;
use crate::timing::{Period, Timing};
use crate::{
    Batcher, Epochs, Example, Features, Layout, Model, Needs, SOUND_SUFFIX, Short, Skip, Stream,
    StreamChannels, StreamOptions,
};

/// Shuffled, bucketed and padded batches of speech.
pub type Loader = Epochs<Speech>;

/// Everything that batches of speech are made from.
pub struct Speech {
    options: LoaderOptions,
    sources: Vec<Source>,
    streams: Vec<Named>,
    classes: IndexMap<String, Vec<Value>>,
    model: Option<Model>,
    joiner: Option<Joiner>,
    timing: Timing,
    reads: Reads,
    /// The length at the clock's rate that some stream pads every row to, and takes none over.
    fixed_len: Option<u64>,
    /// A fingerprint of which rows have which value of the balanced field.
    balanced_rows: Option<u64>,
    /// A fingerprint of which rows share a compressed block, if the plan follows that.
    pools: Option<u64>,
}

/// A stream, with what the loader keeps for it.
struct Named {
    name: String,
    stream: Arc<dyn Stream>,
    needs: Needs,
    /// Each with the memory of its earlier batches.
    layouts: Vec<(Layout, Pool)>,
    /// Its audio among [`Speech::reads`].
    feed: Option<usize>,
    /// What its draws are forked by. `inputs` and `tokens` have the example's own.
    key: Option<u64>,
}

impl Named {
    fn new(name: String, stream: Arc<dyn Stream>, reads: &mut Reads) -> Self {
        let needs = stream.needs();
        Self {
            layouts: stream.layouts().into_iter().map(|layout| (layout, Pool::default())).collect(),
            feed: needs.audio.as_ref().map(|need| reads.add(need)),
            key: (name != INPUTS && name != TOKENS).then(|| xxh3_64(name.as_bytes())),
            name,
            stream,
            needs,
        }
    }

    /// Adds the last of its arrays, if it has audio; see [`Hooks::keeps_sound`].
    fn keep_sound(&mut self) {
        let Some(need) = &self.needs.audio else { return };
        let planes = (need.channels == StreamChannels::All).then_some(need.channel_count);
        self.layouts
            .push((Layout { planes, suffix: SOUND_SUFFIX, ..Layout::floats(Axes::List) }, Pool::default()));
    }
}

impl Loader {
    /// A loader for one source, read with the default options.
    pub fn open(source: impl Into<AnySource>, options: &LoaderOptions, context: &Context) -> Result<Self> {
        let read = ReadOptions { needed: options.needed(&Hooks::default()), ..ReadOptions::default() };
        let manifest = Manifest::read(source, &read, context)?;
        Self::new(vec![manifest], options, Hooks::default(), context)
    }

    /// A loader that mixes `manifests`. It fails now if any utterance could not fit a batch.
    pub fn new(
        manifests: Vec<Manifest>,
        options: &LoaderOptions,
        hooks: Hooks,
        context: &Context,
    ) -> Result<Self> {
        options.validate()?;
        let model = options.open_model()?;
        let mut wanted = options.wanted_streams(&hooks, model.as_ref())?;
        let roles = roles(&wanted, &hooks);
        let (mut sources, mut skipped) = open_sources(manifests, &wanted, &roles, options, context)?;
        let labels = match &model {
            Some(model) => {
                options.model_labels(model, &hooks, (&mut sources, &roles, &mut skipped), context)?
            }
            None => ModelLabels::default(),
        };
        wanted.extend(labels.ctc);
        let mut opened = options.open_streams(&wanted, &mut sources, context)?;
        if let Some(whisper) = labels.whisper {
            sources
                .iter_mut()
                .zip(whisper.labels())
                .for_each(|(source, labels)| source.labels = labels.clone());
            opened.streams.push((crate::model::LABELS.into(), Arc::new(whisper)));
        }
        let mut reads = Reads::new(&roles);
        let streams = opened.streams.into_iter().chain(hooks.own_streams);
        let mut streams: Vec<_> =
            streams.map(|(name, stream)| Named::new(name, stream, &mut reads)).collect();
        if hooks.keeps_sound {
            streams.iter_mut().for_each(Named::keep_sound);
        }
        require_distinct_names(&streams)?;
        let run = locality::run_length(&sources);
        let timing = Timing { whole_segments: labels.whole_segments, ..timing(options, &streams, run)? };
        let (mut budget, fixed_len) =
            (options.budget(timing.clock), lengths::fixed_len(&streams, timing.clock));
        let lens = sources.iter().map(|source| source.manifest.len() as u64).collect();
        let (mix, balanced_rows) = match &options.balance {
            Some(field) => {
                balance::mix(field, options.balance_power, &sources).map(|(mix, rows)| (mix, Some(rows)))?
            }
            None => (Mix::new(lens, options.weights.as_deref())?, None),
        };
        let mix = if options.shuffle { locality::in_pools(mix, &mut sources, context)? } else { mix };
        let speech = Speech {
            pools: mix.pools_identity(),
            options: options.clone(),
            joiner: Joiner::new(options, &streams, (timing.clock, fixed_len), &budget)?,
            fixed_len,
            model,
            classes: opened.classes,
            balanced_rows,
            sources,
            streams,
            timing,
            reads,
        };
        if let Some(most) = options.max_tokens
            && !speech.streams.iter().any(|named| named.needs.counts_as_tokens)
        {
            return Err(Error::usage(format!(
                "{} is {most}, and there are no tokens",
                option_name("max_tokens")
            ))
            .with_remedy(format!("pass {}", option("tokenizer"))));
        }
        let joining = speech.joiner.as_ref().map(|joiner| joiner.limits);
        if options.max_tokens.is_some() || joining.is_some_and(|limits| limits.most.tokens < u32::MAX) {
            speech.count_tokens(context)?;
        }
        let mut largest =
            joining.map_or(Size::default(), |limits| limits.size_of_row([limits.most].into_iter()));
        for source in 0..speech.sources.len() {
            largest = largest.max(speech.check_lengths(source, &budget, context)?);
        }
        if speech.fixed_len.is_some() || options.short != Short::Keep {
            // All rows take one length, so a budget of time is a batch size.
            budget.items = budget.capacity(Size { tokens: 0, ..largest });
        }
        let [slowest, fastest] = speech.timing.speed_range();
        let recipe = Recipe {
            mix,
            budget,
            joining,
            largest,
            sizes_vary: slowest != fastest,
            seed: options.seed,
            shuffle: options.shuffle,
            drop_last: options.drop_last,
            run,
            window: WINDOW,
        };
        let read_ahead = speech.read_ahead();
        Self::from_parts(speech, recipe, options.max_skips, context)
            .reading_ahead(read_ahead)
            .having_skipped(skipped)
    }

    /// Its streams, with their names.
    pub fn streams(&self) -> impl Iterator<Item = (&str, &dyn Stream)> {
        self.batcher().streams.iter().map(|named| (named.name.as_str(), &*named.stream))
    }

    /// The classes of each stream that has some, in the order of their ids.
    pub fn classes(&self) -> &IndexMap<String, Vec<Value>> {
        &self.batcher().classes
    }
}

impl Speech {
    #[inline]
    fn example<'a>(&'a self, item: Item, draws: &'a Draws) -> Example<'a> {
        let (source, speed) = (&self.sources[item.source as usize], self.timing.speed(item, draws));
        Example { source, timing: &self.timing, draws, item, speed, rest: &[] }
    }
}

fn is_stored(wanted: &Wanted) -> bool {
    matches!(&wanted.options, StreamOptions::Audio(audio) if audio.features == Features::Stored)
}

/// The recordings that the streams read.
fn roles(wanted: &[Wanted], hooks: &Hooks) -> Vec<Role> {
    let built_in =
        wanted.iter().filter(|wanted| !is_stored(wanted)).filter_map(|wanted| match &wanted.options {
            StreamOptions::Audio(audio) => Some((audio.field.as_str(), audio.aligned)),
            _ => None,
        });
    let own: Vec<_> = hooks.own_streams.iter().filter_map(|(_, stream)| stream.needs().audio).collect();
    reads::roles(built_in.chain(own.iter().map(|need| (need.field.as_str(), need.aligned))))
}

/// The rows to load from each manifest, and those that were skipped for lack of a length.
fn open_sources(
    manifests: Vec<Manifest>,
    wanted: &[Wanted],
    roles: &[Role],
    options: &LoaderOptions,
    context: &Context,
) -> Result<(Vec<Source>, Vec<Skip>)> {
    if manifests.is_empty() {
        return Err(Error::usage("give at least one source"));
    }
    let trim = Trim::of_streams(wanted, options)?;
    let reads_stored = wanted.iter().any(is_stored);
    if reads_stored {
        options.refuse_retiming(true, "needs audio, not stored features")?;
    }
    if reads_stored && !roles.is_empty() {
        return Err(Error::usage("stored features cannot be loaded beside audio")
            .with_remedy("give the field features to a Values stream, with its rate"));
    }
    let (mut splits, mut sources, mut skipped) =
        (SplitChoice::new(&options.split, manifests.len()), Vec::new(), Vec::new());
    for manifest in manifests {
        let (all_splits, manifest) = (manifest.clone(), splits.select(manifest, context)?);
        let others = roles
            .iter()
            .map(|role| &role.field)
            .filter(|field| *field != MAIN_ROLE && !manifest.has_field(TRACKS));
        // Every row has a place in its recording, and probing gives each a length.
        let shown = options.fields.iter().filter(|name| {
            !["offset", "start", "duration", "num_samples", "sample_rate"].contains(&name.as_str())
        });
        shown.chain(others).try_for_each(|name| require_field(&manifest, name))?;
        let mut skips = (options.on_error == OnError::Skip).then_some(&mut skipped);
        let source = match reads_stored {
            true => Source::of_stored_features(&manifest, skips.as_deref_mut(), context)?,
            false => Source::of_audio(&manifest, roles, skips.as_deref_mut(), context)?,
        };
        let source = match &trim {
            Some(trim) => trim.apply(&source, roles, skips, context)?,
            None => source,
        };
        sources.push(Source { all_splits, ..source });
    }
    Ok((sources, skipped))
}

fn timing(options: &LoaderOptions, streams: &[Named], run: u64) -> Result<Timing> {
    let audio = || streams.iter().filter_map(|named| named.needs.audio.as_ref());
    let mut rates: Vec<u32> = audio().filter(|need| need.aligned).map(|need| need.sample_rate).collect();
    if rates.is_empty() {
        rates.push(options.audio().extraction()?.sample_rate);
    }
    let is_timed = |named: &&Named| {
        named.needs.frame.is_some() || named.needs.audio.as_ref().is_some_and(|need| need.aligned)
    };
    let frames = streams.iter().filter_map(|named| named.needs.frame);
    Ok(Timing {
        clock: rates[0],
        rates,
        speeds: options.speeds(),
        rows_per_speed: Timing::rows_per_speed(run),
        crop: options.crop,
        short: options.short,
        whole_segments: None,
        // Features alone are computed from their crop, wherever it starts.
        grid: frames
            .reduce(Period::and)
            .filter(|_| audio().next().is_none() || streams.iter().filter(is_timed).count() > 1),
    })
}

/// Fails if two arrays of a batch would have one name.
fn require_distinct_names(streams: &[Named]) -> Result<()> {
    let mut names = HashSet::new();
    for Named { name, layouts, .. } in streams {
        let suffixes = layouts.iter().map(|(layout, _)| layout.suffix).chain(["_lengths"]);
        if let Some(taken) =
            suffixes.map(|suffix| format!("{name}{suffix}")).find(|array| !names.insert(array.clone()))
        {
            return Err(
                Error::usage(format!("two streams would both give {taken:?}")).with_remedy("rename one")
            );
        }
    }
    Ok(())
}
