use std::fmt;
use std::path::PathBuf;

use serde::Serialize;
use voxmill::audio::ReadOptions;
use voxmill::jobs::audio::{self, ConvertOptions};
use voxmill::{Context, Error, Result};

use crate::flags::Flags;
use crate::output::{self, Format};

/// Describe or convert audio files
#[derive(clap::Args)]
#[command(after_help = "Example:\n  voxmill audio info clips/*.mp3")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print each file's codec, rate, channels and exact length
    #[command(after_help = "Example:\n  voxmill audio info --json a.flac b.mp3")]
    Info {
        /// Audio files
        #[arg(required = true)]
        files: Vec<PathBuf>,
        #[command(flatten)]
        format: Format,
    },
    /// Write files as 16-bit WAV or FLAC
    #[command(after_help = "Examples:\n  voxmill audio convert a.mp3 a.wav\n  \
        voxmill audio convert clips/*.mp3 flac/ --sample-rate 16000 --mono")]
    Convert {
        /// Audio files
        #[arg(required = true)]
        files: Vec<PathBuf>,
        /// A .wav or .flac file for one input, or a folder
        dest: PathBuf,
        #[command(flatten)]
        read: Flags<ReadOptions>,
        #[command(flatten)]
        options: Flags<ConvertOptions>,
    },
}

#[derive(Serialize)]
struct Description {
    path: String,
    codec: &'static str,
    sample_rate: u32,
    channels: u16,
    num_samples: u64,
    duration: f64,
}

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, codec, sample_rate, channels, num_samples, duration } = self;
        write!(f, "{path}: {codec}, {sample_rate} Hz, {channels} ch, {num_samples} samples, {duration:.3} s")
    }
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let mut failures = Vec::new();
        match self.action {
            Action::Info { files, format } => {
                for (path, info) in files.iter().zip(audio::probe_files(&files, context)?) {
                    match info {
                        Ok(info) => format.print(&Description {
                            path: path.display().to_string(),
                            codec: info.codec,
                            sample_rate: info.sample_rate,
                            channels: info.channels,
                            num_samples: info.num_samples.0,
                            duration: info.duration().0,
                        })?,
                        Err(error) => failures.push(error),
                    }
                }
            }
            Action::Convert { files, dest, read, options } => {
                failures = audio::convert_files(&files, &dest, &read.0, &options.0, context)?;
            }
        }
        if failures.len() <= 1 {
            return failures.pop().map_or(Ok(()), Err);
        }
        failures.iter().for_each(|failure| output::diagnostic(format!("error: {failure}")));
        Err(Error::malformed(format!("{} files failed", failures.len())))
    }
}
