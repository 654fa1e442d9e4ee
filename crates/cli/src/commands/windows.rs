use std::path::PathBuf;

use voxmill::corpus::WindowOptions;
use voxmill::{Context, Result};

use super::convert::Transfer;
use crate::flags::Flags;

/// Join or cut the rows of long recordings into windows, without touching the audio
#[derive(clap::Args)]
#[command(after_help = "Example:\n  voxmill windows data windows.jsonl --seconds 30 --step 15")]
pub struct Args {
    /// A corpus folder, a manifest file, an audio file or its subtitles
    source: PathBuf,
    #[command(flatten)]
    options: Flags<WindowOptions>,
    #[command(flatten)]
    transfer: Transfer,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let manifest = self.transfer.read(&self.source, context)?;
        self.transfer.write(&manifest.windows(&self.options.0, context)?, context)
    }
}
