use std::path::PathBuf;

use voxmill::corpus::ReadOptions;
use voxmill::jobs::check::Rules;
use voxmill::jobs::{self, PrepareOptions, PrepareSettings};
use voxmill::lang::PhoneOptions;
use voxmill::text::Normalization;
use voxmill::{Context, Result};

use crate::flags::Flags;
use crate::output::Format;

/// Turn a corpus into a dataset for the loader: manifest, tokenizer and report
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  voxmill prepare corpora/LibriSpeech data\n  \
    voxmill prepare train.jsonl characters --unit char --case lower --skip-bad")]
pub struct Args {
    /// A corpus folder, a manifest file or a Kaldi data directory
    source: PathBuf,
    /// The dataset's folder
    out: PathBuf,
    #[command(flatten)]
    options: Flags<PrepareOptions>,
    #[command(flatten)]
    format: Format,
    #[command(flatten, next_help_heading = "Reading the source")]
    read: Flags<ReadOptions>,
    #[command(flatten, next_help_heading = "Normalising transcripts")]
    normalization: Flags<Normalization>,
    #[command(flatten, next_help_heading = "With --lexicon")]
    phones: Flags<PhoneOptions>,
    #[command(flatten, next_help_heading = "With --verify or --skip-bad")]
    rules: Flags<Rules>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let settings = PrepareSettings {
            options: self.options.0,
            read: self.read.0,
            normalization: self.normalization.0,
            phones: self.phones.0,
            rules: self.rules.0,
        };
        self.format.print(&jobs::prepare(&self.source, &self.out, &settings, context)?)
    }
}
