use std::path::PathBuf;

use voxmill::lang::{self, BpeOptions, PhoneOptions, WordCounts};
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
    /// Text without ids, whose unknown words are reported [default: DIR/transcript_words.txt, if present]
    #[arg(long, value_name = "FILE")]
    transcripts: Option<PathBuf>,
    /// Replace a different words.txt or lexicon.txt
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Unit {
    /// From a pronunciation dictionary
    #[command(after_help = "Example:\n  voxmill lang phone data/lang_phone --lexicon cmudict.dict \\\n    \
            --lexicon-case upper")]
    Phone {
        #[command(flatten)]
        shared: Shared,
        /// The dictionary [default: DIR/lexiconp.txt or DIR/lexicon.txt]
        #[arg(long, value_name = "FILE")]
        lexicon: Option<PathBuf>,
        #[command(flatten)]
        options: Flags<PhoneOptions>,
    },
    /// From a SentencePiece model, and DIR/words.txt or else the transcripts' words
    #[command(after_help = "Example:\n  voxmill lang bpe data/lang_bpe_500")]
    Bpe {
        #[command(flatten)]
        shared: Shared,
        /// The model [default: DIR/bpe.model]
        #[arg(long, value_name = "FILE")]
        tokenizer: Option<PathBuf>,
        #[command(flatten)]
        options: Flags<BpeOptions>,
    },
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let (Unit::Phone { shared, .. } | Unit::Bpe { shared, .. }) = &self.unit;
        let own = Some(shared.dir.join("transcript_words.txt")).filter(|path| path.exists());
        let transcripts = shared.transcripts.clone().or(own);
        let counts =
            transcripts.map_or(Ok(WordCounts::default()), |path| lang::count_file_words(path, context))?;
        let report = match &self.unit {
            Unit::Phone { lexicon, options, .. } => lang::build_phone(
                &shared.dir,
                lexicon.as_deref(),
                &counts,
                &options.0,
                shared.overwrite,
                context,
            ),
            Unit::Bpe { tokenizer, options, .. } => lang::build_bpe(
                &shared.dir,
                tokenizer.as_deref(),
                &counts,
                &options.0,
                shared.overwrite,
                context,
            ),
        };
        shared.format.print(&report?)
    }
}
