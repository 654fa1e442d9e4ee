use std::path::PathBuf;

use voxmill::corpus::{Manifest, ReadOptions};
use voxmill::dsp::FeatureOptions;
use voxmill::jobs::features::{FeatureJob, StoreOptions, default_features};
use voxmill::jobs::parts::Share;
use voxmill::{Context, Result};

use crate::flags::{Flags, OptionalFlags};
use crate::output::Format;

/// Store features in Kaldi archives, with CMVN statistics
#[derive(clap::Args)]
#[command(after_help = "Example:\n  voxmill features data data/fbank --compress")]
pub struct Args {
    /// A corpus folder, a manifest file, a Kaldi data directory or a dataset
    source: PathBuf,
    /// The folder for feats.scp, its archives and the statistics
    out: PathBuf,
    #[command(flatten)]
    store: Flags<StoreOptions>,
    #[command(flatten)]
    format: Format,
    #[command(flatten, next_help_heading = "Features")]
    features: OptionalFlags<FeatureOptions>,
    #[command(flatten, next_help_heading = "In a job array")]
    share: Flags<Share>,
    #[command(flatten, next_help_heading = "Reading the source")]
    read: Flags<ReadOptions>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let manifest = Manifest::read(&self.source, &self.read.0, context)?;
        let features = self.features.0.map_or_else(|| default_features(&manifest), Ok)?;
        let plan = || FeatureJob::plan(&manifest, &self.out, &features, &self.store.0, context);
        self.format.print(&self.share.0.run(context, plan)?)
    }
}
