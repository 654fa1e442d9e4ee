//! Probes or converts many audio files at once.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_audio::{AudioInfo, FileFormat, ReadOptions, probe, read, write};
use voxmill_base::inputs::Inputs;
use voxmill_base::{Context, Error, Result};

/// How converted files are written.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ConvertOptions {
    /// The format of files written into a folder: flac (the default) or wav
    pub codec: Option<String>,
    /// Replace files that exist
    pub overwrite: bool,
}

/// What [`probe`] gives for each file.
pub fn probe_files(files: &[PathBuf], context: &Context) -> Result<Vec<Result<AudioInfo>>> {
    context.begin("reading headers", Some(files.len() as u64));
    let each = |file: &PathBuf| context.advance(1).map(|()| probe(&file.as_path().into()));
    context.install(|| files.par_iter().map(each).collect())
}

/// Converts `files` into the folder `dest`, or one file to the file `dest`, and returns the errors
/// of those that failed. Clashing names are refused before anything is written.
pub fn convert_files(
    files: &[PathBuf],
    dest: &Path,
    reading: &ReadOptions,
    options: &ConvertOptions,
    context: &Context,
) -> Result<Vec<Error>> {
    let targets = targets(files, dest, options.codec.as_deref())?;
    let (inputs, mut sources) = (Inputs::new(files), HashMap::new());
    for (file, target) in files.iter().zip(&targets) {
        let refuse =
            |message: &str, remedy: &str| Err(Error::usage(message).with_remedy(remedy).in_file(target));
        if let Some(other) = sources.insert(target, file) {
            let message = format!("both {} and {} would be written here", other.display(), file.display());
            return refuse(&message, "convert them into different folders");
        }
        inputs.refuse(target)?;
        if target.exists() && !options.overwrite {
            return refuse("the file exists", "pass --overwrite to replace it");
        }
    }
    context.begin("converting", Some(files.len() as u64));
    let convert = |(file, target): (&PathBuf, &PathBuf)| {
        let written = read(&file.as_path().into(), reading).and_then(|audio| {
            let clipped = audio.samples.iter().filter(|sample| sample.abs() > 1.0).count();
            if clipped > 0 {
                context.note(format!("{}: {clipped} samples were clipped", target.display()));
            }
            write(target, &audio.samples, audio.channels, audio.sample_rate)
        });
        context.advance(1).map(|()| written.err()).transpose()
    };
    context.install(|| files.par_iter().zip(&targets).filter_map(convert).collect())
}

fn targets(files: &[PathBuf], dest: &Path, codec: Option<&str>) -> Result<Vec<PathBuf>> {
    let format = codec.map(FileFormat::from_extension).transpose()?;
    if dest.is_dir() || dest.extension().is_none() || dest.to_string_lossy().ends_with('/') {
        let target = |file: &PathBuf| {
            dest.join(file.file_name().unwrap_or_default()).with_extension(codec.unwrap_or("flac"))
        };
        return Ok(files.iter().map(target).collect());
    }
    if files.len() > 1 {
        return Err(Error::usage("several files cannot be written to one")
            .with_remedy("name a folder last")
            .in_file(dest));
    }
    let named = FileFormat::from_path(dest)?;
    if format.is_some_and(|format| format != named) {
        return Err(Error::usage("--codec and the file's extension disagree").in_file(dest));
    }
    Ok(vec![dest.to_owned()])
}
