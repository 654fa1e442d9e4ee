use std::io;
use std::path::PathBuf;

use voxmill::base::output::publish;
use voxmill::base::text_file::TextReader;
use voxmill::corpus::ReadOptions;
use voxmill::jobs::tokenizer::InputOptions;
use voxmill::text::{DecodeOptions, EncodeOptions, Tokenizer, TrainOptions};
use voxmill::{Context, Result, jobs};

use crate::flags::Flags;
use crate::output;

/// Train a SentencePiece model, or encode and decode with one
#[derive(clap::Args)]
#[command(after_help = "Example:\n  voxmill tokenizer encode --model bpe.model < text")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Train a model, and write PREFIX.model and PREFIX.vocab
    #[command(
        after_help = "Example:\n  voxmill tokenizer train --input text.gz --model-prefix bpe500 \\\n    \
            --model-type bpe --vocab-size 500"
    )]
    Train(Box<Train>),
    /// Turn each line of text into a line of tokens
    #[command(
        after_help = "Example:\n  voxmill tokenizer encode --model bpe.model --output-format id < text"
    )]
    Encode {
        #[command(flatten)]
        filter: Filter,
        #[command(flatten)]
        options: Flags<EncodeOptions>,
    },
    /// Turn each line of tokens into a line of text
    #[command(after_help = "Example:\n  voxmill tokenizer decode --model bpe.model --input-format id < ids")]
    Decode {
        #[command(flatten)]
        filter: Filter,
        #[command(flatten)]
        options: Flags<DecodeOptions>,
    },
}

#[derive(clap::Args)]
struct Train {
    /// Text files with a sentence on each line (gzip too), or sources with transcripts
    #[arg(long, required = true, num_args = 1.., value_delimiter = ',', value_name = "FILE")]
    input: Vec<PathBuf>,
    /// Where to write the model
    #[arg(long, alias = "model_prefix", value_name = "PREFIX")]
    model_prefix: PathBuf,
    /// Replace files of other content
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    options: Flags<TrainOptions>,
    #[command(flatten, next_help_heading = "Reading the input")]
    inputs: Flags<InputOptions>,
    #[command(flatten)]
    read: Flags<ReadOptions>,
}

#[derive(clap::Args)]
struct Filter {
    /// A .model file, or a token table of characters or words
    #[arg(long, value_name = "FILE")]
    model: PathBuf,
    /// A token table that gives the model's pieces their ids
    #[arg(long, value_name = "FILE")]
    table: Option<PathBuf>,
    /// The file to read [default: standard input]
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// Its encoding, if not UTF-8 or UTF-16 with a byte order mark
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
}

impl Filter {
    fn open(&self) -> Result<(Tokenizer, TextReader)> {
        let tokenizer = Tokenizer::load_with_table(&self.model, self.table.as_deref())?;
        let reader = match &self.input {
            Some(path) => TextReader::open(path, self.encoding.as_deref()),
            None => TextReader::new(io::stdin(), "standard input", self.encoding.as_deref()),
        };
        Ok((tokenizer, reader?))
    }
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        match self.action {
            Action::Train(train) => train.run(context),
            Action::Encode { filter, options } => {
                let (tokenizer, text) = filter.open()?;
                tokenizer.encode_lines(text, &options.0, &mut io::stdout(), context)
            }
            Action::Decode { filter, options } => {
                let (tokenizer, tokens) = filter.open()?;
                tokenizer.decode_lines(tokens, &options.0, &mut io::stdout(), context)
            }
        }
    }
}

impl Train {
    fn run(self, context: &Context) -> Result<()> {
        let tokenizer =
            jobs::tokenizer::train(&self.input, &self.inputs.0, &self.read.0, &self.options.0, context)?;
        publish(tokenizer.files_with_vocab(&self.model_prefix, &self.input)?, self.overwrite, context)?;
        let (size, prefix) = (tokenizer.vocab_size(), self.model_prefix.display());
        output::print(format_args!("wrote {size} pieces to {prefix}.model and {prefix}.vocab"))
    }
}
