use std::path::PathBuf;

use voxmill::corpus::FilterOptions;
use voxmill::{Context, Result};

use super::convert::Transfer;
use crate::flags::Flags;

/// Keep the utterances that meet conditions on length, split or any field
#[derive(clap::Args)]
#[command(after_help = "Example:\n  voxmill filter data short.jsonl --max-duration 20 --where 'speaker=1*'")]
pub struct Args {
    /// A corpus folder, a manifest file, a Kaldi data directory or a dataset
    source: PathBuf,
    #[command(flatten)]
    options: Flags<FilterOptions>,
    #[command(flatten)]
    transfer: Transfer,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let manifest = self.transfer.read(&self.source, context)?;
        self.transfer.write(&manifest.filter(&self.options.0, context)?, context)
    }
}
