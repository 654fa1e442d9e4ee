use std::path::PathBuf;

use voxmill::corpus::{Manifest, ReadOptions};
use voxmill::jobs::parts::Share;
use voxmill::jobs::{PackJob, PackOptions};
use voxmill::{Context, Result};

use crate::flags::Flags;
use crate::output::Format;

/// Write a dataset as indexed tar shards, in a folder or an object store
#[derive(clap::Args)]
#[command(after_help = "Example:\n  voxmill pack data packed --shard-size 1GB")]
pub struct Args {
    /// A dataset, a corpus folder, a manifest file or a Kaldi data directory
    source: PathBuf,
    /// A folder, or an s3://, gs:// or az:// URL
    dest: PathBuf,
    #[command(flatten)]
    options: Flags<PackOptions>,
    #[command(flatten)]
    format: Format,
    #[command(flatten, next_help_heading = "In a job array")]
    share: Flags<Share>,
    #[command(flatten, next_help_heading = "Reading the source")]
    read: Flags<ReadOptions>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let plan = || {
            let manifest = Manifest::read(&self.source, &self.read.0, context)?;
            PackJob::plan(&manifest, &self.dest, &self.options.0, context)
        };
        self.format.print(&self.share.0.run(context, plan)?)
    }
}
