//! `report.html`: one page that needs no other file, runs no script, and is the same on every run.
//!
//! Everything that comes from the data goes through maud, which escapes it.

pub(super) mod batch;
mod charts;
mod clips;
mod faults;
mod spectrogram;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use voxmill_base::{Context, Result};
use voxmill_corpus::{Manifest, paths};

use super::check::Findings;
use super::stats::CorpusStats;
use super::wording::{brief, counted, duration, grouped};

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; media-src data:";

fn document(title: &str, body: &Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { (title) " – voxmill report" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body { main { (body) } }
        }
    };
    page.into_string()
}

/// What the page shows.
pub(super) struct Report<'a> {
    /// The rows that `stats` describes.
    pub manifest: &'a Manifest,
    pub stats: &'a CorpusStats,
    /// What a check found, and the manifest whose rows its faults name.
    pub checked: Option<(&'a Findings, &'a Manifest)>,
    /// Whether the page holds some of the audio, and its spectrograms.
    pub with_clips: bool,
}

impl Report<'_> {
    pub fn page(&self, context: &Context) -> Result<String> {
        let source = paths::real(self.manifest.source())?;
        let name = source.file_name().unwrap_or_default().to_string_lossy();
        let (stats, clips) = (self.stats, clips::section(self, context)?);
        let body = html! {
            header { p.brand { "voxmill corpus report" } h1 { (name) } }
            (self.headline())
            (faults::section(self.checked.map(|(findings, _)| findings), &stats.transcripts))
            (amounts(stats))
            (distributions(stats))
            (padding(stats))
            (clips)
        };
        context.check().map(|()| document(&name, &body))
    }

    fn headline(&self) -> Markup {
        let CorpusStats { all, seconds, sample_rates, transcripts, unmeasured, .. } = self.stats;
        let rates: Vec<_> = sample_rates.keys().map(|rate| brief(f64::from(*rate) / 1000.0)).collect();
        let rates = match &rates[..] {
            [] => None,
            [rate] => Some((format!("{rate} kHz"), "sample rate")),
            [first, .., last] => Some((format!("{first}–{last} kHz"), "sample rates")),
        };
        let channels: Vec<_> = self.stats.channels.keys().map(u16::to_string).collect();
        let tiles = [
            seconds.as_ref().map(|_| (duration(all.hours), "of audio")),
            Some((grouped(all.utterances), "utterances")),
            (all.speakers > 0).then(|| (grouped(all.speakers), "speakers")),
            seconds.as_ref().map(|seconds| (format!("{} s", brief(seconds.median)), "median length")),
            rates,
            (!channels.is_empty())
                .then(|| (channels.join(", "), if channels == ["1"] { "channel" } else { "channels" })),
            transcripts.vocab_size.map(|size| (grouped(size), "token vocabulary")),
        ];
        let left_out = self.checked.map_or(0, |(findings, _)| findings.utterances - findings.valid);
        html! {
            div.tiles { @for (value, label) in tiles.into_iter().flatten() { div.card { b { (value) } (label) } } }
            @if left_out > 0 { p.note { "All figures leave out " (counted(left_out, "utterance")) " with errors." } }
            @if *unmeasured > 0 { p.note { "Hours leave out " (counted(*unmeasured, "utterance")) " of unknown length." } }
        }
    }
}

fn amounts(stats: &CorpusStats) -> Markup {
    let splits: Vec<_> = stats.splits.iter().map(|(name, share)| (name.clone(), *share)).collect();
    let languages = stats.commonest_languages();
    let speakers = match stats.top_speakers.len() {
        listed if listed < stats.all.speakers => {
            format!("The {listed} largest of {}", counted(stats.all.speakers, "speaker"))
        }
        _ => "By speaker".to_owned(),
    };
    html! {
        @if !splits.is_empty() || !languages.is_empty() || stats.all.speakers > 0 {
            section #hours {
                h2 { "Hours" }
                div.grid {
                    @if !splits.is_empty() || !languages.is_empty() || stats.all.speakers > 1 {
                        div.stack {
                            (charts::shares("By split", &splits, true))
                            (charts::shares("By language", &languages, true))
                            (charts::histogram("Minutes per speaker", "speaker", &stats.minutes_per_speaker))
                        }
                    }
                    (charts::shares(&speakers, &stats.top_speakers, false))
                }
            }
        }
    }
}

fn distributions(stats: &CorpusStats) -> Markup {
    let transcripts = &stats.transcripts;
    html! {
        @if stats.seconds.is_some() || transcripts.read > 0 {
            section #lengths {
                h2 { "Lengths" }
                @if transcripts.sampled && transcripts.read > 0 {
                    p.note {
                        "Words, tokens and characters are those of a sample of " (counted(transcripts.read, "transcript"))
                        ". " code { "voxmill stats" } " reads them all."
                    }
                }
                div.grid {
                    (charts::histogram("Seconds per utterance", "utterance", &stats.seconds))
                    (charts::histogram("Tokens per utterance", "utterance", &transcripts.tokens))
                    (charts::histogram("Words per utterance", "utterance", &transcripts.words))
                    (charts::histogram("Characters per second", "utterance", &transcripts.characters_per_second))
                }
            }
        }
    }
}

fn padding(stats: &CorpusStats) -> Markup {
    let most = stats.padding.iter().map(|at| at.padding.max(at.padding_unsorted)).fold(0.0, f64::max);
    let cells = |share: f64, class: &str| {
        html! {
            td.number { (format!("{:.1}%", 100.0 * share)) }
            td.wide { (charts::bar(share, most, class)) }
        }
    };
    html! {
        @if !stats.padding.is_empty() {
            section #padding {
                h2 { "Padding against batch size" }
                p.note { "From the loader’s planner, over all splits together. Padding is the share of a batch that holds no audio." }
                div.card { table {
                    tr {
                        th { code { "max_duration" } } th.number { "Utterances a batch" }
                        th.number { "Padding" } th {} th.number { "If unsorted" } th {}
                    }
                    @for at in &stats.padding {
                        tr {
                            td { (at.max_duration) " s" } td.number { (brief(at.utterances_per_batch)) }
                            (cells(at.padding, "bar")) (cells(at.padding_unsorted, "bar faint"))
                        }
                    }
                } }
            }
        }
    }
}
