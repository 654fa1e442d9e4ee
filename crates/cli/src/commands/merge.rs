use std::path::PathBuf;

use voxmill::corpus::Manifest;
use voxmill::{Context, Result};

use super::convert::Transfer;

/// Join several sources into one manifest
#[derive(clap::Args)]
#[command(after_help = "Example:\n  voxmill merge corpora/LibriSpeech extra.csv merged.jsonl")]
pub struct Args {
    /// Corpus folders, manifest files, Kaldi data directories or datasets
    #[arg(required = true, num_args = 2..)]
    sources: Vec<PathBuf>,
    /// Put each source's number before its ids, for sources that share ids
    #[arg(long, alias = "prefix_ids")]
    prefix_ids: bool,
    #[command(flatten)]
    transfer: Transfer,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let parts = self.sources.iter().map(|source| self.transfer.read(source, context));
        let merged = Manifest::merge(&parts.collect::<Result<Vec<_>>>()?, self.prefix_ids, context)?;
        self.transfer.write(&merged, context)
    }
}
