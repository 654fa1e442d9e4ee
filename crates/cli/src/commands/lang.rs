use std::path::PathBuf;

use voxmill::corpus::ReadOptions;
use voxmill::jobs::lang::{self, LangOptions, Units};
use voxmill::lang::{BpeOptions, PhoneOptions};
use voxmill::{Context, Result};

use crate::flags::Flags;
use crate::output::Format;

/// Fill a lang directory: symbol tables, lexicons, and L graphs for k2 and OpenFst
#[derive(clap::Args)]
#[command(after_help = "Example:\n  voxmill lang phone lang --lexicon cmudict.dict")]
pub struct Args {
    #[command(subcommand)]
    unit: Unit,
}

#[derive(clap::Args)]
struct Shared {
    /// The lang directory
    dir: PathBuf,
    #[command(flatten)]
    options: Flags<LangOptions>,
    #[command(flatten)]
    format: Format,
    #[command(flatten, next_help_heading = "Reading the input")]
    read: Flags<ReadOptions>,
}

#[derive(clap::Subcommand)]
enum Unit {
    /// Make a lang directory of phones from a pronunciation dictionary
    #[command(after_help = "Example:\n  voxmill lang phone data/lang_phone --lexicon cmudict.dict \\\n    \
            --lexicon-case upper")]
    Phone {
        /// The dictionary [default: DIR/lexiconp.txt or DIR/lexicon.txt]
        #[arg(long, value_name = "FILE")]
        lexicon: Option<PathBuf>,
        #[command(flatten)]
        options: Flags<PhoneOptions>,
        #[command(flatten)]
        shared: Shared,
    },
    /// Make a lang directory of pieces from a SentencePiece model, and DIR/words.txt or else the transcripts' words
    #[command(after_help = "Example:\n  voxmill lang bpe data/lang_bpe_500")]
    Bpe {
        /// The model [default: DIR/bpe.model]
        #[arg(long, value_name = "FILE")]
        tokenizer: Option<PathBuf>,
        #[command(flatten)]
        options: Flags<BpeOptions>,
        #[command(flatten)]
        shared: Shared,
    },
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let (shared, source, units) = match self.unit {
            Unit::Phone { shared, lexicon, options } => (shared, lexicon, Units::Phone(options.0)),
            Unit::Bpe { shared, tokenizer, options } => (shared, tokenizer, Units::Bpe(options.0)),
        };
        shared.format.print(&lang::build(
            &shared.dir,
            source.as_deref(),
            &units,
            &shared.options.0,
            &shared.read.0,
            context,
        )?)
    }
}
