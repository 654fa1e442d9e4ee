use clap::CommandFactory;
use voxmill::{Context, Result};

use crate::{Cli, output};

/// Print a shell completion script
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(voxmill completions bash)")]
pub struct Args {
    /// The shell to complete for
    shell: clap_complete::Shell,
}

impl Args {
    pub fn run(self, _: &Context) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "voxmill", &mut script);
        output::print(String::from_utf8_lossy(&script))
    }
}
