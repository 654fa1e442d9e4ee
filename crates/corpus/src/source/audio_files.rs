//! Audio files, named one by one.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use voxmill_base::{Context, Error, Result, ResultExt, atomic};
use voxmill_store::is_remote;

use super::Read;
use crate::builder::Builder;
use crate::file_names::audio_stem;
use crate::layouts::sidecar::read_transcript;
use crate::manifest::Origin;
use crate::paths::{self, Roots};
use crate::{Manifest, ReadOptions, Row, SourceKind, StoredLabels};

/// Whether `path` is named like an audio file, and is no directory.
pub fn is_audio_file(path: &Path) -> bool {
    path.to_str().and_then(audio_stem).is_some() && !path.is_dir()
}

/// A row for each file, as in the directory that holds them all: its id is its path from there,
/// and a transcript beside it is read.
pub fn read(
    files: &[PathBuf],
    options: &ReadOptions,
    context: &Context,
    collect_faults: bool,
) -> Result<Read> {
    options.refuse_for("audio files", &["encoding"])?;
    if let Some(other) = files.iter().find(|file| !is_audio_file(file)) {
        let error =
            Error::usage("a list that is one source holds only audio files, and this is not named like one");
        return Err(error.with_remedy("read each source as a Manifest, and merge them").in_file(other));
    }
    let start = options.audio_root.as_deref().unwrap_or(Path::new(""));
    let places = files.iter().map(|file| absolute(start, file)).collect::<Result<Vec<_>>>()?;
    let mut folder =
        atomic::folder_of(places.first().ok_or_else(|| Error::usage("the list of files is empty"))?);
    while let Some(parent) = folder.parent().filter(|_| !places.iter().all(|place| place.starts_with(folder)))
    {
        folder = parent;
    }
    let source = if let [only] = files { only.clone() } else { "<audio files>".into() };
    let (mut builder, mut inputs) = (Builder::new(options, context, collect_faults), vec![source.clone()]);
    for (number, place) in (1..).zip(&places) {
        context.check()?;
        if files.len() == 1 && !is_remote(place) {
            place.metadata().in_file(&source)?;
        }
        let named =
            [place.with_added_extension("txt"), place.with_extension("txt"), place.with_extension("lab")];
        let transcript = named.into_iter().find(|path| path.is_file());
        let text = transcript.as_deref().map(|path| read_transcript(path, &builder)).transpose();
        let audio = Some(paths::to_text(place.strip_prefix(folder).unwrap_or(place).to_owned())?.into());
        let row = text.map(|text| Row { audio, text: text.map(Into::into), ..Row::default() });
        builder.push(&source, if files.len() == 1 { 0 } else { number }, row)?;
        inputs.extend(transcript);
    }
    builder.may_rename = true;
    let (table, rows, faults) = builder.finish()?;
    let origin = Origin::new(SourceKind::Folder, inputs, Roots::only(folder)?, options);
    let origin = Origin { merged_labels: Some(StoredLabels::default()), ..origin };
    Ok((Manifest::new(table, rows, Arc::new(origin)), faults))
}

/// A link keeps its own name, which is what a cache such as Hugging Face's tells files by.
fn absolute(start: &Path, file: &Path) -> Result<PathBuf> {
    if is_remote(file) {
        return Ok(file.to_owned());
    }
    let file = start.join(file);
    Ok(paths::real(atomic::folder_of(&file))?.join(file.file_name().unwrap_or_default()))
}
