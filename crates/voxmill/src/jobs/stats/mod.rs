//! Hours, speakers and distributions of a source, without decoding it.

mod distribution;
mod text;
mod transcripts;

use std::collections::BTreeMap;
use std::path::PathBuf;

use foldhash::{HashMap, HashSet};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_base::{Context, Result, inputs, output};
use voxmill_corpus::{AnySource, Manifest, Probe, ReadOptions};
use voxmill_labels::{Labels, Request};
use voxmill_loader::Padding;
use voxmill_text::Normalization;

pub use self::distribution::Distribution;
pub use self::transcripts::Transcripts;
use super::headers::Headers;
use super::report::Report;
use super::wording::counted;

/// The values of `max_duration` that padding is worked out for.
const BUDGETS: [u32; 6] = [50, 100, 200, 400, 800, 1600];
/// How many speakers are listed.
const LISTED_SPEAKERS: usize = 20;

/// The options that are `stats`'s own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StatsOptions {
    /// A SentencePiece model, token table, tokenizer.json or checkpoint's folder to count tokens with [default: a dataset's own]
    pub tokenizer: Option<PathBuf>,
    /// Read every header, to count channels and rates also where lengths are stated
    pub headers: bool,
    /// Write a report, with charts and clips to listen to, to this file
    pub html: Option<PathBuf>,
    /// Replace a report of other content
    pub overwrite: bool,
}

/// All that [`stats`] takes.
#[derive(Clone, Debug, Default)]
pub struct StatsSettings {
    /// The job's own options.
    pub options: StatsOptions,
    /// How the source is read.
    pub read: ReadOptions,
    /// What is done to transcripts first. If it is nothing, a dataset's own is used.
    pub normalization: Normalization,
}

/// How much a source, a split or a speaker has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Share {
    /// Rows.
    pub utterances: usize,
    /// Of those whose length is known.
    pub hours: f64,
    /// Distinct speakers.
    pub speakers: usize,
}

impl Share {
    fn of_row(seconds: f32) -> Self {
        Self {
            utterances: 1,
            hours: if seconds.is_finite() { f64::from(seconds) / 3600.0 } else { 0.0 },
            speakers: 0,
        }
    }

    fn add(&mut self, other: Self) {
        self.utterances += other.utterances;
        self.hours += other.hours;
        self.speakers += other.speakers;
    }
}

/// The figures of a source.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct CorpusStats {
    /// All rows.
    #[serde(flatten)]
    pub all: Share,
    /// Rows whose length neither the source nor a header gives.
    pub unmeasured: usize,
    /// By name.
    pub splits: BTreeMap<String, Share>,
    /// By the field `language`, as it is written. Rows without one are left out.
    pub languages: BTreeMap<String, Share>,
    /// The speakers with the most audio, most first.
    pub top_speakers: Vec<(String, Share)>,
    /// Utterances at each rate, where it is known.
    pub sample_rates: BTreeMap<u32, usize>,
    /// Utterances by the channels in their recordings, where a header was read.
    pub channels: BTreeMap<u16, usize>,
    /// The lengths of utterances.
    pub seconds: Option<Distribution>,
    /// The minutes of audio that each speaker has.
    pub minutes_per_speaker: Option<Distribution>,
    /// Their transcripts.
    pub transcripts: Transcripts,
    /// What the loader's batches would be like, over all rows.
    pub padding: Vec<Padding>,
}

impl CorpusStats {
    /// The languages, those with the most audio first.
    pub(super) fn commonest_languages(&self) -> Vec<(String, Share)> {
        let mut languages: Vec<_> = self.languages.clone().into_iter().collect();
        languages.sort_by(|a, b| b.1.hours.total_cmp(&a.1.hours));
        languages
    }

    /// Headers are read for the rows that `probe` says. Of the transcripts, at most
    /// `max_transcripts` are read.
    pub(super) fn of(
        manifest: &Manifest,
        labels: &Labels,
        max_transcripts: usize,
        probe: Probe,
        context: &Context,
    ) -> Result<Self> {
        let Measured { seconds, sample_rates, channels } = measure(manifest, probe, context)?;
        let transcripts = Transcripts::of(manifest, &seconds, labels, max_transcripts, context)?;
        let known: Vec<f32> = seconds.iter().copied().filter(|seconds| seconds.is_finite()).collect();
        let unmeasured = seconds.len() - known.len();
        let ((all, splits, mut speakers), (padding, lengths)) = context.install(|| {
            rayon::join(
                || shares(manifest, &seconds),
                || (Padding::of(&known, &BUDGETS), Distribution::of(known, 0.01)),
            )
        });
        speakers.sort_unstable_by(|a, b| b.1.hours.total_cmp(&a.1.hours).then(a.0.cmp(b.0)));
        let minutes = speakers.iter().map(|(_, share)| (share.hours * 60.0) as f32).collect();
        let top_speakers =
            speakers.iter().take(LISTED_SPEAKERS).map(|&(name, share)| (name.to_owned(), share));
        Ok(Self {
            all,
            unmeasured,
            splits,
            languages: languages(manifest, &seconds),
            top_speakers: top_speakers.collect(),
            sample_rates,
            channels,
            minutes_per_speaker: Distribution::of(minutes, 0.01).filter(|_| lengths.is_some()),
            seconds: lengths,
            transcripts,
            padding,
        })
    }
}

struct Measured {
    /// Each row's duration; NaN where unknown.
    seconds: Vec<f32>,
    sample_rates: BTreeMap<u32, usize>,
    channels: BTreeMap<u16, usize>,
}

/// How often each value occurs. Zero stands for unknown.
fn count_known<T: Copy + Ord + Default>(values: &[T]) -> BTreeMap<T, usize> {
    let mut counts = BTreeMap::new();
    for run in values.chunk_by(|a, b| a == b).filter(|run| run[0] != T::default()) {
        *counts.entry(run[0]).or_default() += run.len();
    }
    counts
}

fn measure(manifest: &Manifest, probe: Probe, context: &Context) -> Result<Measured> {
    let length = |manifest: &Manifest, row| manifest.seconds(row).map_or(f32::NAN, |seconds| seconds as f32);
    let mut seconds: Vec<f32> = (0..manifest.len()).map(|row| length(manifest, row)).collect();
    let mut rates = manifest.sample_rates().to_vec();
    let unknown: Vec<u32> = (0..manifest.len() as u32)
        .filter(|row| probe != Probe::Missing || seconds[*row as usize].is_nan())
        .collect();
    let mut channel_counts = BTreeMap::new();
    if !unknown.is_empty() {
        let (Headers { manifest: probed, rows, channels }, faults) =
            Headers::read(manifest, unknown, probe, context)?;
        channel_counts = count_known(&channels);
        for (index, row) in rows.into_iter().enumerate() {
            (seconds[row as usize], rates[row as usize]) =
                (length(&probed, index), probed.sample_rates()[index]);
        }
        if let Some((_, first)) = faults.first() {
            let count = counted(faults.len(), "utterance");
            let what = match probe {
                Probe::Missing => format!("the hours leave out {count} of unknown length"),
                _ => format!("the channel counts leave out {count} with a faulty header"),
            };
            context.note(format!("{what}; the first is {}", first.error));
        }
    }
    Ok(Measured { seconds, sample_rates: count_known(&rates), channels: channel_counts })
}

/// The share of the whole, of each split and of each speaker.
fn shares<'a>(
    manifest: &'a Manifest,
    seconds: &[f32],
) -> (Share, BTreeMap<String, Share>, Vec<(&'a str, Share)>) {
    let mut cells: HashMap<(Option<&str>, u16), Share> = HashMap::default();
    for (row, (code, seconds)) in manifest.split_codes().iter().zip(seconds).enumerate() {
        cells.entry((manifest.speaker(row), *code)).or_default().add(Share::of_row(*seconds));
    }
    // Sorted, so that sums are the same on every run.
    let mut cells: Vec<_> = cells.into_iter().collect();
    cells.sort_unstable_by_key(|(key, _)| *key);
    let (names, mut all) = (manifest.split_names(), Share::default());
    let (mut splits, mut speakers) = (vec![all; names.len()], Vec::new());
    for cells in cells.chunk_by(|a, b| a.0.0 == b.0.0) {
        let speaker = cells[0].0.0;
        let mut total = Share { speakers: speaker.is_some().into(), ..Share::default() };
        for &((_, code), share) in cells {
            total.add(share);
            if let Some(split) = splits.get_mut(usize::from(code)) {
                split.add(Share { speakers: total.speakers, ..share });
            }
        }
        all.add(total);
        speakers.extend(speaker.map(|name| (name, total)));
    }
    let splits = names.into_iter().map(str::to_owned).zip(splits);
    (all, splits.filter(|(_, share)| share.utterances > 0).collect(), speakers)
}

fn languages(manifest: &Manifest, seconds: &[f32]) -> BTreeMap<String, Share> {
    if !manifest.has_field("language") {
        return BTreeMap::new();
    }
    let mut found: HashMap<String, (Share, HashSet<&str>)> = HashMap::default();
    for (row, &seconds) in seconds.iter().enumerate() {
        let value = manifest.field(row, "language").filter(|value| !value.is_null());
        let Some(language) = value.as_ref().map(|value| value.as_str()).filter(|it| !it.is_empty()) else {
            continue;
        };
        let (share, speakers) = match found.get_mut(language) {
            Some(entry) => entry,
            None => found.entry(language.to_owned()).or_default(),
        };
        share.add(Share::of_row(seconds));
        speakers.extend(manifest.speaker(row));
    }
    found
        .into_iter()
        .map(|(name, (share, speakers))| (name, Share { speakers: speakers.len(), ..share }))
        .collect()
}

/// Describes `source`, and writes the report if it is asked for.
pub fn stats(
    source: impl Into<AnySource>,
    settings: &StatsSettings,
    context: &Context,
) -> Result<CorpusStats> {
    let StatsOptions { tokenizer, headers, html, overwrite } = &settings.options;
    let manifest = Manifest::read(source, &settings.read, context)?;
    let labels =
        Request::for_tokenizer(tokenizer.as_deref(), &settings.normalization)?.resolve(Some(&manifest))?;
    if let Some(path) = html {
        manifest.refuse_input(path)?;
        inputs::keep_apart(path, labels.path())?;
    }
    let probe = if *headers { Probe::All } else { Probe::Missing };
    let stats = CorpusStats::of(&manifest, &labels, usize::MAX, probe, context)?;
    if let Some(path) = html {
        let report = Report { manifest: &manifest, stats: &stats, checked: None, with_clips: true };
        output::write(path, report.page(context)?, *overwrite, context)?;
    }
    Ok(stats)
}
