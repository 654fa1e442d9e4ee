use std::path::PathBuf;

use voxmill::jobs::kaldi::{self, CopyOptions, PhonesOptions};
use voxmill::{Context, Result};

use crate::flags::Flags;

/// Convert Kaldi alignments and features, without Kaldi
#[derive(clap::Args)]
#[command(after_help = "Example:\n  voxmill kaldi copy-feats --compress scp:feats.scp ark:small.ark")]
pub struct Args {
    #[command(subcommand)]
    tool: Tool,
}

#[derive(clap::Args)]
struct Tables {
    /// The table to read: ark:FILE or scp:FILE, gzipped or not; - is stdin
    #[arg(value_name = "IN")]
    input: String,
    /// The table to write: ark:FILE, ark,t:FILE or ark,scp:FILE,FILE; - is stdout
    #[arg(value_name = "OUT")]
    output: String,
    /// Replace files of other content
    #[arg(long)]
    overwrite: bool,
}

impl Tables {
    fn given(&self) -> kaldi::Tables<'_> {
        kaldi::Tables { input: &self.input, output: &self.output, overwrite: self.overwrite }
    }
}

#[derive(clap::Subcommand)]
enum Tool {
    /// Map each frame's transition id to its pdf
    #[command(
        after_help = "Example:\n  voxmill kaldi ali-to-pdf exp/final.mdl 'ark:exp/ali.*.gz' ark:pdf.ark"
    )]
    AliToPdf {
        /// The model that made the alignments
        model: PathBuf,
        #[command(flatten)]
        tables: Tables,
    },
    /// Map transition ids to phones
    #[command(after_help = "Example:\n  voxmill kaldi ali-to-phones --ctm-output exp/final.mdl \\\n    \
            ark:exp/ali.1.gz phones.ctm")]
    AliToPhones {
        /// The model that made the alignments
        model: PathBuf,
        #[command(flatten)]
        tables: Tables,
        #[command(flatten)]
        options: Flags<PhonesOptions>,
    },
    /// Copy feature matrices from one form to another
    #[command(after_help = "Example:\n  voxmill kaldi copy-feats scp:feats.scp ark,t:-")]
    CopyFeats {
        #[command(flatten)]
        tables: Tables,
        #[command(flatten)]
        options: Flags<CopyOptions>,
    },
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let count = match self.tool {
            Tool::AliToPdf { model, tables } => kaldi::ali_to_pdf(&model, tables.given(), context),
            Tool::AliToPhones { model, tables, options } => {
                kaldi::ali_to_phones(&model, tables.given(), &options.0, context)
            }
            Tool::CopyFeats { tables, options } => kaldi::copy_feats(tables.given(), &options.0, context),
        }?;
        context.note(format!("wrote {count} entries"));
        Ok(())
    }
}
