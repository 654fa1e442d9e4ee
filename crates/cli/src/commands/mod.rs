//! A file per command, each with its `Args` and their `run`.

use voxmill::{Context, Result};

/// Declares each `module => Variant` once. The help is the doc comment of the module's `Args`.
macro_rules! commands {
    ($($module:ident => $variant:ident,)*) => {
        #[derive(clap::Subcommand)]
        pub enum Command {
            $($variant(Box<$module::Args>),)*
        }

        impl Command {
            pub fn run(self, context: &Context) -> Result<()> {
                match self {
                    $(Self::$variant(args) => args.run(context),)*
                }
            }
        }
    };
}

mod audio;
mod check;
mod completions;
mod convert;
mod demo;
mod epoch;
mod features;
mod filter;
mod kaldi;
mod lang;
mod merge;
mod pack;
mod prepare;
mod split;
mod stats;
mod tokenizer;
mod vocab;
mod windows;

commands! {
    demo => Demo,
    prepare => Prepare,
    epoch => Epoch,
    check => Check,
    stats => Stats,
    pack => Pack,
    convert => Convert,
    filter => Filter,
    split => Split,
    merge => Merge,
    windows => Windows,
    audio => Audio,
    features => Features,
    lang => Lang,
    kaldi => Kaldi,
    tokenizer => Tokenizer,
    vocab => Vocab,
    completions => Completions,
}
