//! Bars and histograms, as plain boxes that follow the width of the page.

use maud::{Markup, html};

use crate::jobs::stats::{Distribution, Share};
use crate::jobs::wording::{brief, counted, duration, grouped};

/// About how many labels an axis has.
const TICKS: usize = 8;

fn percent(value: f64, of: f64) -> String {
    format!("{:.1}%", if of > 0.0 { 100.0 * value / of } else { 0.0 })
}

pub fn bar(value: f64, of: f64, class: &str) -> Markup {
    html! { div class=(class) style={ "width:" (percent(value, of)) } {} }
}

/// A table with a bar of hours in each row. Nothing if there are no rows.
pub fn shares(title: &str, rows: &[(String, Share)], with_speakers: bool) -> Markup {
    let most = rows.iter().map(|(_, share)| share.hours).fold(0.0, f64::max);
    let with_speakers = with_speakers && rows.iter().any(|(_, share)| share.speakers > 0);
    html! {
        @if !rows.is_empty() {
            div.card {
                h3 { (title) }
                table.dense[!with_speakers] {
                    tr { th {} th.number { "Audio" } th {} th.number { "Utterances" } @if with_speakers { th.number { "Speakers" } } }
                    @for (name, share) in rows {
                        tr {
                            td.name title=(name) { (name) }
                            td.number { @if share.hours > 0.0 { (duration(share.hours)) } @else { "–" } }
                            td.wide { (bar(share.hours, most, "bar")) }
                            td.number { (grouped(share.utterances)) }
                            @if with_speakers { td.number { (grouped(share.speakers)) } }
                        }
                    }
                }
            }
        }
    }
}

/// `noun` is what the bins count. Nothing without a distribution.
pub fn histogram(title: &str, noun: &str, spread: &Option<Distribution>) -> Markup {
    let Some(spread) = spread else { return html! {} };
    let (bins, edge) = (&spread.bins, |bin: usize| bin as f64 * spread.bin_width);
    let most = bins.iter().copied().max().unwrap_or(0);
    let step = [1, 2, 5].into_iter().find(|step| bins.len() <= step * TICKS).unwrap_or(10);
    let range = |bin: usize| {
        let end = if bin + 1 == bins.len() { spread.max.max(edge(bin + 1)) } else { edge(bin + 1) };
        format!("{} to {}", brief(edge(bin)), brief(end))
    };
    let figures = [
        ("min", spread.min),
        ("median", spread.median),
        ("mean", spread.mean),
        ("99%", spread.p99),
        ("max", spread.max),
    ];
    html! {
        div.card {
            h3 { (title) }
            div.histogram role="img" aria-label={ "Histogram: " (title) } {
                span { (counted(most, noun)) }
                @for (bin, count) in bins.iter().enumerate() {
                    div title={ (range(bin)) ": " (counted(*count, noun)) } {
                        @if *count > 0 { i style={ "height:" (percent(*count as f64, most as f64)) } {} }
                    }
                }
            }
            div.axis {
                @for bin in (0..bins.len()).step_by(step) {
                    span style={ "left:" (percent(bin as f64, bins.len() as f64)) } { (brief(edge(bin))) }
                }
            }
            p.figures { @for (name, value) in figures { span { (name) " " b { (brief(value)) } } } }
        }
    }
}
