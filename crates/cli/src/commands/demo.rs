use std::path::PathBuf;

use voxmill::{Context, Result, jobs};

use crate::output::Format;

/// Prepare a small built-in corpus, run an epoch, and show the result
#[derive(clap::Args)]
#[command(after_help = "Example:\n  voxmill demo")]
pub struct Args {
    /// Where to put the corpus and the dataset
    #[arg(default_value = "voxmill-demo")]
    dir: PathBuf,
    /// Replace files of other content
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        self.format.print(&jobs::demo(&self.dir, self.overwrite, context)?)
    }
}
