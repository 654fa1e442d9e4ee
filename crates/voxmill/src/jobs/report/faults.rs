//! The faults, a fold for each cause.

use maud::{Markup, html};

use crate::jobs::check::{Fault, Findings, Severity, remedies};
use crate::jobs::labels::Unknown;
use crate::jobs::stats::Transcripts;
use crate::jobs::wording::{counted, duration, grouped};

/// How many faults of each kind, and how many unknown characters or words, are listed.
const LISTED: usize = 50;
/// Groups of errors start unfolded if they are no longer than this.
const UNFOLDED: usize = 5;

pub fn section(findings: Option<&Findings>, transcripts: &Transcripts) -> Markup {
    let listed = findings.is_some_and(|findings| !findings.unknown_characters.is_empty());
    html! {
        section #faults {
            h2 { "Faults" }
            @match findings {
                None => {
                    p.card.status {
                        "The audio has not been decoded. " code { "voxmill check" }
                        " finds damage, silence, clipping and audio that is in two splits."
                    }
                }
                Some(findings) => {
                    p.card.status.error[findings.errors > 0].good[findings.errors == 0] {
                        b {
                            @if findings.faults.is_empty() { "No faults" }
                            @else { (counted(findings.errors, "error")) " and " (counted(findings.warnings, "warning")) }
                        }
                        " in " (counted(findings.utterances, "utterance")) ", with " (duration(findings.decoded_hours)) " decoded."
                    }
                    @for faults in findings.groups() { (group(faults, findings.unknowns(faults[0].kind))) }
                }
            }
            @if !listed && !transcripts.unknown_characters.is_empty() {
                div.card.status.warning {
                    b { "The tokenizer lacks these characters" }
                    @if transcripts.sampled { ", in a sample of " (counted(transcripts.read, "transcript")) }
                    (unknowns(&transcripts.unknown_characters))
                }
            }
        }
    }
}

fn group(faults: &[Fault], lacking: &[Unknown]) -> Markup {
    let (Fault { kind, severity, .. }, listed) = (&faults[0], &faults[..faults.len().min(LISTED)]);
    html! {
        details.card data-kind=(kind.to_string()) open[*severity == Severity::Error && faults.len() <= UNFOLDED] {
            summary {
                span class={ "badge " (severity.to_string()) } { (severity.to_string()) }
                b { (kind.title()) } code { (kind.to_string()) }
                span.count { (grouped(faults.len())) }
            }
            (unknowns(lacking))
            ul.faults {
                @for fault in listed {
                    li { @if let Some(id) = &fault.id { b { (id) } " " } (fault.message) small { (fault.location) } }
                }
            }
            @if faults.len() > LISTED {
                p.note { "And " (grouped(faults.len() - LISTED)) " more, which " code { "voxmill check --json" } " lists." }
            }
            @for remedy in remedies(listed) { p.remedy { b { "Remedy: " } (remedy) } }
        }
    }
}

fn unknowns(unknowns: &[Unknown]) -> Markup {
    html! {
        @if !unknowns.is_empty() {
            p.chips {
                @for unknown in unknowns.iter().take(LISTED) {
                    span title={ "in " (unknown.ids.join(", ")) } {
                        b { (unknown.text.escape_debug().to_string().replace("\\'", "'")) } " " (grouped(unknown.count as usize))
                    }
                }
                @if unknowns.len() > LISTED { "and " (grouped(unknowns.len() - LISTED)) " more" }
            }
        }
    }
}
