//! Probes or converts many audio files at once.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_audio::{AudioInfo, FileFormat, ReadOptions, probe};
use voxmill_base::atomic::{self, AtomicFile};
use voxmill_base::inputs::Inputs;
use voxmill_base::{Context, Error, Result, ResultExt, option, output};
use voxmill_store::disk;

/// How converted files are written.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ConvertOptions {
    /// The format of files written into a folder: flac (the default) or wav
    pub codec: Option<String>,
    /// Replace files of other content
    pub overwrite: bool,
}

/// What [`probe`] gives for each file.
pub fn probe_files(files: &[PathBuf], context: &Context) -> Result<Vec<Result<AudioInfo>>> {
    context.begin("reading headers", Some(files.len() as u64));
    let each = |file: &PathBuf| context.advance(1).map(|()| probe(&file.as_path().into()));
    disk::map(files, context, each)
}

/// Converts `files` into the folder `dest`, or one file to the file `dest`, and returns the errors
/// of those that failed. Clashing names are refused before anything is written. A file that is
/// there already is converted again and compared, so an interrupted job can be run again.
pub fn convert_files(
    files: &[PathBuf],
    dest: &Path,
    reading: &ReadOptions,
    options: &ConvertOptions,
    context: &Context,
) -> Result<Vec<Error>> {
    atomic::require_local(dest)?;
    let targets = targets(files, dest, options.codec.as_deref())?;
    let (inputs, mut sources) = (Inputs::new(files), HashMap::new());
    for (file, target) in files.iter().zip(&targets) {
        if let Some(other) = sources.insert(target, file) {
            let message = format!("both {} and {} would be written here", other.display(), file.display());
            return Err(Error::usage(message)
                .with_remedy("convert them into different folders")
                .in_file(target));
        }
        inputs.refuse(target)?;
    }
    targets.iter().take(1).for_each(|target| output::sweep(atomic::folder_of(target)));
    context.begin("converting", Some(files.len() as u64));
    let convert = |(file, target): (&PathBuf, &PathBuf)| {
        let written = convert_file(file, target, reading, options.overwrite, context);
        context.advance(1).map(|()| written.err()).transpose()
    };
    context.install(|| files.par_iter().zip(&targets).filter_map(convert).collect())
}

fn convert_file(
    source: &Path,
    target: &Path,
    reading: &ReadOptions,
    overwrite: bool,
    context: &Context,
) -> Result<()> {
    let (format, mut file) = (FileFormat::from_path(target)?, AtomicFile::create(target)?);
    let clipped = format.convert(&source.into(), reading, &mut file, context).in_file(target)?;
    output::publish_unsynced(vec![file], overwrite, context)?;
    if clipped > 0 {
        context.note(format!("{}: {clipped} samples were clipped", target.display()));
    }
    Ok(())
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
        return Err(Error::usage(format!(
            "{} and the file's extension disagree",
            option("codec").set(codec)
        ))
        .in_file(dest));
    }
    Ok(vec![dest.to_owned()])
}
