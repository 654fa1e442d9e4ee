use std::path::{Path, PathBuf};

use voxmill::corpus::{ReadOptions, WriteOptions};
use voxmill::jobs::check::{CheckJob, CheckOptions, CheckSettings, Rules};
use voxmill::jobs::parts::{Outcome, Share};
use voxmill::text::Normalization;
use voxmill::{Context, Error, Result};

use crate::flags::Flags;
use crate::output::Format;

/// Decode a whole corpus and list every fault, grouped by cause
#[derive(clap::Args)]
#[command(after_help = "The exit status is 1 if any fault is an error.\n\n\
                        Example:\n  voxmill check train.jsonl --clean valid.jsonl --html report.html")]
pub struct Args {
    /// A corpus folder, a manifest file, a Kaldi data directory or a dataset
    source: PathBuf,
    #[command(flatten)]
    options: Flags<CheckOptions>,
    #[command(flatten)]
    write: Flags<WriteOptions>,
    #[command(flatten)]
    format: Format,
    #[command(flatten, next_help_heading = "In a job array")]
    share: Flags<Share>,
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
        let (share, clean) = (self.share.0, settings.options.clean.as_deref());
        if (share.part.is_some() || share.finish) && settings.options.parts_dir.is_none() {
            return Err(Error::usage(
                "--part and --finish need --parts-dir, where the parts leave their findings",
            ));
        }
        let findings = match share.run(context, || CheckJob::plan(&self.source, &settings, context))? {
            Outcome::Whole(findings) => findings,
            part => return self.format.print(&part),
        };
        let printed = if clean == Some(Path::new("-")) {
            context.note(findings.to_string());
            Ok(())
        } else {
            self.format.print(&findings)
        };
        let remedy = if clean.is_some() {
            "--clean leaves them out"
        } else {
            "fix them, or write the rest with --clean"
        };
        // The verdict comes first, so that a closed pipe does not hide it.
        findings.verdict().map_err(|error| error.with_remedy(remedy).in_file(&self.source)).and(printed)
    }
}
