//! What `prepare` finds out about its source: faults before it writes, and the report after.

use std::path::Path;

use voxmill_base::{Context, Result, atomic, option};
use voxmill_corpus::{Manifest, Probe};
use voxmill_labels::Labels;
use voxmill_text::Tokenizer;

use super::PrepareSettings;
use crate::jobs::check::{Checker, Findings};
use crate::jobs::labels::summarise;
use crate::jobs::report::Report;
use crate::jobs::stats::CorpusStats;
use crate::jobs::wording::counted;

pub const REPORT: &str = "report.html";
/// The report reads this many transcripts, so that its cost hardly grows with the corpus.
const SAMPLE: usize = 4000;

/// The outcome of `--verify`.
pub struct Verified {
    pub findings: Findings,
    /// The rows that the faults name.
    checked: Manifest,
}

impl Verified {
    /// What was found, without the remedies, which the command and Python word differently.
    pub fn summary(&self) -> String {
        let text = self.findings.to_string();
        text.split_inclusive('\n').filter(|line| !line.starts_with("  remedy: ")).collect()
    }
}

/// Decodes every row of `manifest`, and returns the valid ones. Any error in the data is a
/// failure, unless `--skip-bad` was given.
pub fn verify(
    manifest: Manifest,
    unread: Vec<voxmill_corpus::RowFault>,
    tokenizer: Option<Tokenizer>,
    settings: &PrepareSettings,
    context: &Context,
) -> Result<(Manifest, Option<Verified>)> {
    let labels = Labels::new(tokenizer, settings.normalization.clone());
    let (findings, valid) = Checker::with(&manifest, &settings.rules, labels, None)?.all(unread, context)?;
    if !findings.faults.is_empty() {
        context.note(findings.to_string());
    }
    if let Err(error) = findings.verdict() {
        let error = error.in_file(manifest.source());
        if valid.is_empty() {
            return Err(error.with_remedy("fix them: no utterance is valid"));
        } else if !settings.options.skip_bad {
            return Err(error
                .with_remedy(format!("fix them, or leave them out with {}", option("skip_bad").set(true))));
        }
        context.note(format!(
            "left out {} with errors",
            counted(findings.utterances - valid.len(), "utterance")
        ));
    }
    Ok((valid, Some(Verified { findings, checked: manifest })))
}

/// Writes the report into `folder`, and notes characters that the tokenizer lacks.
pub fn report(
    manifest: &Manifest,
    tokenizer: Option<Tokenizer>,
    verified: Option<&Verified>,
    settings: &PrepareSettings,
    folder: &Path,
    context: &Context,
) -> Result<()> {
    let labels = Labels::new(tokenizer, settings.normalization.clone());
    let stats = CorpusStats::of(manifest, &labels, SAMPLE, Probe::Missing, context)?;
    if let unknowns @ [_, ..] = &stats.transcripts.unknown_characters[..] {
        let scope = if stats.transcripts.sampled { "in a sample of the transcripts, " } else { "" };
        context.note(format!(
            "{scope}the tokenizer lacks {}; `voxmill check` lists them all",
            summarise(unknowns)
        ));
    }
    let checked = verified.map(|verified| (&verified.findings, &verified.checked));
    // Nobody asked for this page, and the dataset may be open to people who may not hear its audio.
    let report = Report { manifest, stats: &stats, checked, with_clips: false };
    atomic::write(folder.join(REPORT), report.page(context)?)
}
