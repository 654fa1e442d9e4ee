use std::path::PathBuf;

use voxmill::corpus::ReadOptions;
use voxmill::jobs::parts::Share;
use voxmill::jobs::{PackOptions, pack_source};
use voxmill::{Context, Result};

use crate::flags::Flags;
use crate::output::Format;

/// Write a dataset as indexed tar shards, in a folder or an object store
#[derive(clap::Args)]
#[command(after_help = "Example:\n  voxmill pack data packed --shard-size 1GB")]
pub struct Args {
    /// A dataset, a corpus folder, a manifest file, a Kaldi data directory or a corpus's .tar.gz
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
        let options = (&self.options.0, &self.read.0);
        self.format.print(&pack_source(&self.source.into(), &self.dest, options, &self.share.0, context)?)
    }
}
