//! Results go to stdout and diagnostics to stderr. Neither panics on a closed pipe, or passes on
//! the control characters of the data.

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;
use voxmill::Result;
use voxmill::base::printable;

use crate::progress;

/// The `--json` flag of a command that reports figures.
#[derive(clap::Args)]
pub struct Format {
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Format {
    pub fn print(&self, result: &(impl Serialize + Display)) -> Result<()> {
        if self.json { print(serde_json::to_string(result).map_err(io::Error::from)?) } else { print(result) }
    }
}

pub fn print(line: impl Display) -> Result<()> {
    progress::BAR.finish_and_clear();
    Ok(writeln!(io::stdout(), "{}", printable(&line.to_string()))?)
}

pub fn diagnostic(line: impl Display) {
    // There is nowhere left to report a failure to.
    let _ = writeln!(io::stderr(), "{}", printable(&line.to_string()));
}
