use std::path::PathBuf;

use voxmill::corpus::SplitOptions;
use voxmill::{Context, Result};

use super::convert::Transfer;
use crate::flags::Flags;

/// Deal utterances into splits, and write one manifest with their names
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  voxmill split all.csv all.jsonl --share train=0.9 --share dev=0.1 \\\n    \
        --speaker-disjoint"
)]
pub struct Args {
    /// A corpus folder, a manifest file, a Kaldi data directory or a dataset
    source: PathBuf,
    #[command(flatten)]
    options: Flags<SplitOptions>,
    #[command(flatten)]
    transfer: Transfer,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let manifest = self.transfer.read(&self.source, context)?;
        self.transfer.write(&manifest.assign_splits(&self.options.0, context)?, context)
    }
}
