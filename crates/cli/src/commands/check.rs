use std::path::{Path, PathBuf};

use voxmill::corpus::{ReadOptions, WriteOptions};
use voxmill::jobs::check::{CheckOptions, CheckSettings, Rules, check_from, load_parts, save_part};
use voxmill::text::Normalization;
use voxmill::{Context, Result};

use crate::flags::Flags;
use crate::output::{Format, diagnostic};

/// Decode a whole corpus and list every fault, grouped by cause
#[derive(clap::Args)]
#[command(after_help = "The exit status is 1 if any fault is an error.\n\n\
                        Example:\n  voxmill check train.jsonl --clean sound.jsonl --html report.html")]
pub struct Args {
    /// A corpus folder, a manifest file, a Kaldi data directory or a dataset
    source: PathBuf,
    #[command(flatten)]
    options: Flags<CheckOptions>,
    #[command(flatten)]
    write: Flags<WriteOptions>,
    #[command(flatten)]
    format: Format,
    /// Check only part I of N, written I/N and counted from 1
    #[arg(long, help_heading = "In a job array", value_name = "I/N", requires = "parts_dir")]
    part: Option<String>,
    /// Join the parts, once all have run
    #[arg(long, help_heading = "In a job array", requires = "parts_dir", conflicts_with = "part")]
    finish: bool,
    /// The folder where the parts leave their findings
    #[arg(long, help_heading = "In a job array", value_name = "DIR")]
    parts_dir: Option<PathBuf>,
    #[command(flatten, next_help_heading = "What counts as a fault")]
    rules: Flags<Rules>,
    #[command(flatten, next_help_heading = "Reading the source")]
    read: Flags<ReadOptions>,
    #[command(flatten, next_help_heading = "Normalising transcripts")]
    normalization: Flags<Normalization>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let settings = CheckSettings {
            options: self.options.0,
            rules: self.rules.0,
            read: self.read.0,
            write: self.write.0,
            normalization: self.normalization.0,
        };
        if let Some((which, folder)) = self.part.zip(self.parts_dir.as_ref()) {
            let rows = save_part(&self.source, &settings, &which, folder, context)?;
            diagnostic(format!("checked {rows} utterances; once every part has run, run it with --finish"));
            return Ok(());
        }
        let parts = self.parts_dir.as_deref().filter(|_| self.finish).map(load_parts).transpose()?;
        let (findings, clean) =
            (check_from(&self.source, &settings, parts, context)?, settings.options.clean.as_deref());
        let printed = if clean == Some(Path::new("-")) {
            context.note(findings.to_string());
            Ok(())
        } else {
            self.format.print(&findings)
        };
        let remedy = if clean.is_some() {
            "--clean leaves them out"
        } else {
            "mend them, or write the rest with --clean"
        };
        // The verdict comes first, so that a closed pipe does not hide it.
        findings.verdict().map_err(|error| error.with_remedy(remedy).in_file(&self.source)).and(printed)
    }
}
