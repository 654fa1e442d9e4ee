//! Audio files, named one by one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashSet;
use voxmill_base::{Context, Error, Result, ResultExt, atomic};
use voxmill_store::is_remote;

use super::Read;
use crate::builder::Builder;
use crate::file_names::audio_stem;
use crate::layouts::annotations::{AnnotationFile, Annotations};
use crate::layouts::sidecar::read_transcript;
use crate::listing::Listing;
use crate::manifest::Origin;
use crate::paths::{self, Roots};
use crate::{Manifest, ReadOptions, Row, SourceKind, StoredLabels};

/// Whether `path` is named like an audio file, and is no directory.
pub fn is_audio_file(path: &Path) -> bool {
    path.to_str().and_then(audio_stem).is_some() && !path.is_dir()
}

/// A row for each file, as in the directory that holds them all: its id is its path from there,
/// and a transcript beside it is read. A file with subtitles or annotations beside it has a row for each cue.
pub fn read(
    files: &[PathBuf],
    options: &ReadOptions,
    context: &Context,
    collect_faults: bool,
) -> Result<Read> {
    let is_supervised = super::supervisions::named(options).is_some();
    // A column is a TextGrid's tier.
    let takes: &[&str] =
        if is_supervised { &["encoding", "columns", "supervisions"] } else { &["encoding", "columns"] };
    options.refuse_for("audio files", takes)?;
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
    let inner = |place: &PathBuf| paths::to_text(place.strip_prefix(folder).unwrap_or(place).to_owned());
    let audio = places.iter().map(inner).collect::<Result<Vec<_>>>()?;
    let transcript = |place: &PathBuf| {
        let named =
            [place.with_added_extension("txt"), place.with_extension("txt"), place.with_extension("lab")];
        named.into_iter().find(|path| !is_supervised && path.is_file())
    };
    let transcripts: Vec<Option<PathBuf>> = places.iter().map(transcript).collect();
    let beside =
        if is_supervised || is_remote(folder) { Vec::new() } else { annotation_files(folder, &audio) };
    let recordings = audio.iter().cloned().zip(transcripts.iter().map(Option::is_some));
    let annotations = Annotations::beside(beside, recordings, &mut builder)?;
    if annotations.is_empty() && !is_supervised {
        options.refuse_for("audio files", &["encoding"])?;
    }
    for (at, (place, transcript)) in places.iter().zip(transcripts).enumerate() {
        context.check()?;
        if files.len() == 1 && !is_remote(place) {
            place.metadata().in_file(&source)?;
        }
        let audio = Some(audio[at].as_str().into());
        if annotations.cover(at) {
            annotations.push_rows(at, Row { audio, ..Row::default() }, &mut builder)?;
            continue;
        }
        let text = transcript.as_deref().map(|path| read_transcript(path, &builder)).transpose();
        let row = text.map(|text| Row { audio, text: text.map(Into::into), ..Row::default() });
        builder.push(&source, if files.len() == 1 { 0 } else { at as u64 + 1 }, row)?;
        inputs.extend(transcript);
    }
    builder.may_rename = true;
    let (table, rows, faults) = builder.finish()?;
    inputs.extend(table.files.iter().map(|(_, file)| file.clone()));
    let origin = Origin::new(SourceKind::Folder, inputs, Roots::only(folder)?, options);
    let origin = Origin { merged_labels: Some(StoredLabels::default()), ..origin };
    Ok((Manifest::new(table, rows, Arc::new(origin)), faults))
}

/// The annotation files that lie beside `audio`, whose paths start at `folder`, and are named after it.
fn annotation_files(folder: &Path, audio: &[String]) -> Vec<AnnotationFile> {
    let mut names = BTreeMap::<&str, HashSet<&str>>::new();
    for path in audio {
        let (directory, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        names.entry(directory).or_default().extend([name].into_iter().chain(audio_stem(name)));
    }
    let beside = |(directory, names): (&str, HashSet<&str>)| {
        // A directory that is not there is reported with its audio.
        let mut files = AnnotationFile::among(folder, &Listing::of(folder, directory).unwrap_or_default());
        files.retain(|file| file.audio_names().any(|name| names.contains(name)));
        files
    };
    names.into_iter().flat_map(beside).collect()
}

/// A link keeps its own name, which is what a cache such as Hugging Face's tells files by.
fn absolute(start: &Path, file: &Path) -> Result<PathBuf> {
    if is_remote(file) {
        return Ok(file.to_owned());
    }
    let file = start.join(file);
    Ok(paths::real(atomic::folder_of(&file))?.join(file.file_name().unwrap_or_default()))
}
