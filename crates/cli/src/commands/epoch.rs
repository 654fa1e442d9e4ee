use std::path::PathBuf;

use voxmill::corpus::{Manifest, ReadOptions};
use voxmill::loader::{Hooks, Loader, LoaderOptions, Placement};
use voxmill::{Context, Result, jobs};

use crate::flags::Flags;
use crate::output::Format;

/// Run the loader with no model, and report its rate, padding and time per stage
#[derive(clap::Args)]
#[command(after_help = "Example:\n  voxmill epoch data --split 'train*' --speed 0.9,1,1.1 --spec-augment")]
pub struct Args {
    /// A dataset, a corpus or a manifest; several are mixed
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<PathBuf>,
    /// How many epochs to run
    #[arg(long, default_value_t = 1, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    epochs: u64,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    options: Flags<LoaderOptions>,
    #[command(flatten)]
    placement: Flags<Placement>,
    #[command(flatten, next_help_heading = "Reading the source")]
    read: Flags<ReadOptions>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let read = ReadOptions { needed: self.options.0.needed(&Hooks::default()), ..self.read.0 };
        let manifests = self.sources.iter().map(|source| Manifest::read(source, &read, context));
        let mut loader =
            Loader::new(manifests.collect::<Result<_>>()?, &self.options.0, Hooks::default(), context)?;
        loader.place(self.placement.0);
        self.format.print(&jobs::epoch(&mut loader, self.epochs, context)?)
    }
}
