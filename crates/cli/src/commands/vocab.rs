use voxmill::text::{self, VocabOptions};
use voxmill::{Context, Result};

use crate::flags::Flags;
use crate::output;

/// Build a PaddleSpeech vocabulary of characters, words or SentencePiece pieces
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  voxmill vocab --manifest-paths train.jsonl dev.jsonl --unit-type char \\\n    \
        --vocab-path vocab.txt"
)]
pub struct Args {
    #[command(flatten)]
    options: Flags<VocabOptions>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        output::print(&self.options.0)?;
        text::build_vocab(&self.options.0, context).map(drop)
    }
}
