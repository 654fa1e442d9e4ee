//! Whatever a job takes its rows from.

use std::path::{Path, PathBuf};

use crate::Manifest;

/// A source of any form. Jobs take `impl Into<AnySource>`, so a path or a manifest will do.
#[derive(Clone, Debug)]
pub enum AnySource {
    /// A corpus, a manifest file, a dataset or one audio file. `-` is standard input.
    Path(PathBuf),
    /// Audio files, each of which is a row.
    AudioFiles(Vec<PathBuf>),
    /// Rows that are read already.
    Manifest(Manifest),
}

impl<P: AsRef<Path>> From<P> for AnySource {
    fn from(path: P) -> Self {
        Self::Path(path.as_ref().to_owned())
    }
}

impl From<Manifest> for AnySource {
    fn from(manifest: Manifest) -> Self {
        Self::Manifest(manifest)
    }
}

impl From<&Manifest> for AnySource {
    fn from(manifest: &Manifest) -> Self {
        Self::Manifest(manifest.clone())
    }
}

impl From<&AnySource> for AnySource {
    fn from(source: &Self) -> Self {
        source.clone()
    }
}

impl AnySource {
    /// The path, if that is what this is.
    pub fn path(&self) -> Option<&Path> {
        if let Self::Path(path) = self { Some(path) } else { None }
    }

    /// `sources` as a loader mixes them: several audio files are one source.
    pub fn grouped(sources: Vec<Self>) -> Vec<Self> {
        let audio = |source: &Self| {
            source.path().filter(|path| super::audio_files::is_audio_file(path)).map(Into::into)
        };
        match sources.iter().map(audio).collect::<Option<Vec<PathBuf>>>() {
            Some(files) if files.len() > 1 => vec![Self::AudioFiles(files)],
            _ => sources,
        }
    }
}
