use std::path::{Path, PathBuf};

use voxmill::corpus::{Manifest, ReadOptions, WriteOptions};
use voxmill::jobs::Totals;
use voxmill::text::Normalization;
use voxmill::{Context, Result};

use crate::flags::Flags;
use crate::output::Format;

/// Write any source as a manifest in any format
#[derive(clap::Args)]
#[command(after_help = "Example:\n  voxmill convert data/train cuts_train.jsonl.gz --to lhotse")]
pub struct Args {
    /// A corpus folder, a manifest file, a Kaldi data directory or a dataset
    source: PathBuf,
    #[command(flatten)]
    transfer: Transfer,
    #[command(flatten, next_help_heading = "Normalising transcripts")]
    normalization: Flags<Normalization>,
}

/// What the commands that turn manifests into a manifest share.
#[derive(clap::Args)]
pub struct Transfer {
    /// The manifest to write; - is standard output, and a name that ends in .gz is compressed
    dest: PathBuf,
    #[command(flatten)]
    write: Flags<WriteOptions>,
    #[command(flatten)]
    format: Format,
    #[command(flatten, next_help_heading = "Reading the source")]
    read: Flags<ReadOptions>,
}

impl Transfer {
    pub fn read(&self, source: &Path, context: &Context) -> Result<Manifest> {
        Manifest::read(source, &self.read.0, context)
    }

    pub fn write(&self, manifest: &Manifest, context: &Context) -> Result<()> {
        manifest.write(&self.dest, &self.write.0, context)?;
        if self.dest == Path::new("-") { Ok(()) } else { self.format.print(&Totals::of(manifest)) }
    }
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let (mut manifest, normalization) =
            (self.transfer.read(&self.source, context)?, self.normalization.0);
        if !normalization.is_identity() {
            manifest = manifest.map_texts(|text| normalization.apply(text), context)?;
        }
        self.transfer.write(&manifest, context)
    }
}
