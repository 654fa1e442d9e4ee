//! The `voxmill` command, as a library so that the Python package can install it too.
//!
//! It only translates: flags into options, results into text, errors into an exit status.

mod commands;
mod flags;
mod output;
mod progress;

use std::ffi::OsString;
use std::io;

use clap::Parser;
use voxmill::{Context, ErrorKind};

/// From a raw speech corpus to training batches.
#[derive(Parser)]
#[command(name = "voxmill", bin_name = "voxmill", version, max_term_width = 100)]
#[command(after_help = "Examples:\n  voxmill demo\n  voxmill prepare corpora/LibriSpeech data\n  \
    voxmill epoch data --split 'train*'")]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
    /// Worker threads [default: one per core]
    #[arg(long, global = true, value_name = "N", aliases = ["num_threads", "num-threads"])]
    #[arg(display_order = 900)]
    threads: Option<usize>,
}

/// Runs a command line, program name first, and returns its exit status: 0 done, 1 bad data or a
/// failed job, 2 bad usage.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let arguments: Vec<OsString> = arguments.into_iter().collect();
    let has_controls = |argument: &OsString| argument.to_string_lossy().contains(char::is_control);
    let cli = match Cli::try_parse_from(&arguments) {
        Ok(cli) => cli,
        // clap would repeat such an argument, a file's name perhaps, as it is.
        Err(error) if error.use_stderr() && arguments.iter().any(has_controls) => {
            output::diagnostic(error.render());
            return error.exit_code() as u8;
        }
        Err(error) => {
            // A closed pipe is the only way to fail here, and it ends quietly.
            let _ = error.print();
            return error.exit_code() as u8;
        }
    };
    let outcome = Context::new(cli.threads)
        .and_then(|context| progress::show(&context, |context| cli.command.run(context)));
    match outcome {
        Ok(()) => 0,
        Err(error) if error.kind() == ErrorKind::Io(io::ErrorKind::BrokenPipe) => 0,
        Err(error) => {
            output::diagnostic(format_args!("error: {error}"));
            if error.kind() == ErrorKind::Usage { 2 } else { 1 }
        }
    }
}
