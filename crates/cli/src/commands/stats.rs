use std::path::PathBuf;

use voxmill::corpus::ReadOptions;
use voxmill::jobs::stats::{StatsOptions, StatsSettings, stats};
use voxmill::text::Normalization;
use voxmill::{Context, Result};

use crate::flags::Flags;
use crate::output::Format;

/// Show a corpus's hours, speakers, distributions and padding
#[derive(clap::Args)]
#[command(after_help = "Example:\n  voxmill stats corpora/LibriSpeech --html figures.html")]
pub struct Args {
    /// A corpus folder, a manifest file, a Kaldi data directory or a dataset
    source: PathBuf,
    #[command(flatten)]
    options: Flags<StatsOptions>,
    #[command(flatten)]
    format: Format,
    #[command(flatten, next_help_heading = "Reading the source")]
    read: Flags<ReadOptions>,
    #[command(flatten, next_help_heading = "Normalising transcripts")]
    normalization: Flags<Normalization>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let settings =
            StatsSettings { options: self.options.0, read: self.read.0, normalization: self.normalization.0 };
        self.format.print(&stats(&self.source, &settings, context)?)
    }
}
