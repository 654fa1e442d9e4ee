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
    /// Write a page that shows the first batch, with its audio, features and tokens, to this file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Replace a page of other content
    #[arg(long, requires = "html")]
    overwrite: bool,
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
        let manifests: Vec<_> = manifests.collect::<Result<_>>()?;
        let open = |hooks, context| -> Result<Loader> {
            let mut loader = Loader::new(manifests.clone(), &self.options.0, hooks, context)?;
            loader.place(self.placement.0);
            Ok(loader)
        };
        let mut loader = open(Hooks::default(), context)?;
        if let Some(page) = &self.html {
            manifests.iter().try_for_each(|manifest| manifest.refuse_input(page))?;
            // A loader of its own, so that the one that is timed does no extra work. That one gave the notes.
            let quiet = Context::new(Some(1))?;
            let mut listening = open(Hooks { keeps_sound: true, ..Hooks::default() }, &quiet)?;
            jobs::show_first_batch(&mut listening, page, self.overwrite, context)?;
        }
        self.format.print(&jobs::epoch(&mut loader, self.epochs, context)?)
    }
}
