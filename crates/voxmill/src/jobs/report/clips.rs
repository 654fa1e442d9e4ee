//! A few utterances to look at and listen to. They are the only audio that a report decodes.

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{Markup, html};
use rayon::prelude::*;
use voxmill_audio::FileFormat;
use voxmill_base::{Context, Result, Samples};
use voxmill_corpus::Manifest;
use voxmill_dsp::Quality;
use voxmill_loader::{Excerpt, RowAudio, Waveforms};

use super::{Report, spectrogram};
use crate::jobs::check::Kind;
use crate::jobs::wording::brief;

const SAMPLE_RATE: u32 = 16_000;
/// How much of an utterance is played.
const MAX_SECONDS: u64 = 10;
const MAX_CHARACTERS: usize = 600;
/// The faults that the ear can judge. The first utterance with each is played.
const AUDIBLE: [Kind; 4] = [Kind::Silence, Kind::Clipping, Kind::SpeakingRate, Kind::OddRate];

struct Pick<'a> {
    manifest: &'a Manifest,
    row: usize,
    reason: &'static str,
    flagged: bool,
}

pub fn section(report: &Report<'_>, context: &Context) -> Result<Markup> {
    if !report.with_clips {
        return Ok(html! {
            p.note { "This page holds no audio. " code { "voxmill stats --html FILE" } " writes one with clips." }
        });
    }
    let picks = picks(report);
    // A clip that does not decode is a matter for `check`.
    let cards: Vec<_> =
        context.install(|| picks.par_iter().filter_map(|pick| card(pick, context).ok()).collect());
    context.check()?;
    Ok(html! {
        @if !cards.is_empty() {
            section #clips {
                h2 { "Clips" }
                p.note { "In mono at 16 kHz, with the 80-bin filterbank that a model would see." }
                div.grid { @for card in &cards { (card) } }
            }
        }
    })
}

fn picks<'a>(report: &Report<'a>) -> Vec<Pick<'a>> {
    let (manifest, len) = (report.manifest, report.manifest.len());
    let mut picks: Vec<Pick<'_>> = Vec::new();
    let mut add = |manifest: &'a Manifest, row: usize, reason, flagged| {
        if row < manifest.len() && !picks.iter().any(|pick| pick.manifest.id(pick.row) == manifest.id(row)) {
            picks.push(Pick { manifest, row, reason, flagged });
        }
    };
    if let Some((findings, checked)) = report.checked {
        for fault in findings.groups().map(|group| &group[0]).filter(|fault| AUDIBLE.contains(&fault.kind)) {
            fault.row.into_iter().for_each(|row| add(checked, row as usize, fault.kind.title(), true));
        }
    }
    let lengths = (0..len).filter_map(|row| Some((manifest.seconds(row)?, row)));
    let extremes = lengths.fold(None, |extremes: Option<[(f64, usize); 2]>, next| {
        let [least, most] = extremes.unwrap_or([next; 2]);
        Some([if next.0 < least.0 { next } else { least }, if next.0 > most.0 { next } else { most }])
    });
    for ((_, row), reason) in extremes.into_iter().flatten().zip(["Shortest", "Longest"]) {
        add(manifest, row, reason, false);
    }
    [len / 3, 2 * len / 3].into_iter().for_each(|row| add(manifest, row, "Example", false));
    picks
}

pub fn player(mono: &[f32], rate: u32) -> Result<Markup> {
    let flac = BASE64_STANDARD.encode(voxmill_audio::encode(FileFormat::Flac, mono, 1, rate)?);
    Ok(html! { audio controls preload="metadata" src={ "data:audio/flac;base64," (flac) } {} })
}

pub fn picture(png: &[u8], description: &str) -> Markup {
    html! { img alt=(description) src={ "data:image/png;base64," (BASE64_STANDARD.encode(png)) }; }
}

pub fn transcript(text: &str, max_characters: usize) -> Markup {
    let shown = text.char_indices().nth(max_characters).map_or(text, |(end, _)| &text[..end]);
    html! { p.transcript dir="auto" { (shown) @if shown.len() < text.len() { "…" } } }
}

fn card(pick: &Pick<'_>, context: &Context) -> Result<Markup> {
    let one = pick.manifest.select(vec![pick.row as u32]).probe(context)?;
    let (rate, whole) = (one.sample_rates()[0], one.num_samples()[0]);
    let len = whole.min(MAX_SECONDS * u64::from(rate.min(voxmill_audio::MAX_SAMPLE_RATE)));
    let first_part = Excerpt { row: 0, start: 0, len, channel: None };
    let samples =
        Waveforms::new(SAMPLE_RATE, Quality::default())?.read(&RowAudio::new(&one, context)?, first_part)?;
    Ok(html! {
        figure.card {
            figcaption { span.badge.warning[pick.flagged] { (pick.reason) } b { (one.id(0)) } }
            @if let Some(png) = spectrogram::png(&samples)? { (picture(&png, "Spectrogram")) }
            (player(&samples, SAMPLE_RATE)?)
            (transcript(one.text(0).unwrap_or_default(), MAX_CHARACTERS))
            small {
                @if len < whole { "The first " (MAX_SECONDS) " s of " }
                (brief(Samples(whole).to_seconds(rate).0)) " s · " (rate) " Hz"
                @if let Some(speaker) = one.speaker(0) { " · speaker " (speaker) }
                @if let Some(split) = one.split(0) { " · " (split) }
            }
        }
    })
}
