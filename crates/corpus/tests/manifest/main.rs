//! The manifest and its readers, through the crate's public interface.

mod arrow;
mod formats;
mod layouts;
mod operations;
mod sources;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value as Json};
use tempfile::TempDir;
use voxmill_base::Context;
use voxmill_corpus::{Manifest, ReadOptions, Value};

const RATE: u32 = 8000;

/// A WAV file of `len` samples that are not silent.
fn wav(len: u32) -> Vec<u8> {
    let words = |words: &[u32]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<u8>>();
    let format = words(&[16, 0x0001_0001, RATE, 2 * RATE, 0x0010_0002]);
    let samples = (0..2 * len).map(|at| at as u8).collect();
    [
        b"RIFF".into(),
        words(&[36 + 2 * len]),
        b"WAVEfmt ".into(),
        format,
        b"data".into(),
        words(&[2 * len]),
        samples,
    ]
    .concat()
}

/// A temporary directory to put a corpus in.
struct Corpus(TempDir);

impl Corpus {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    fn put(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// Writes `rows`, a JSON array, as JSON Lines, and reads them.
    fn manifest(&self, name: &str, rows: &Json) -> Manifest {
        let lines: Vec<String> = rows.as_array().unwrap().iter().map(Json::to_string).collect();
        read(&self.put(name, lines.join("\n")))
    }
}

fn read(source: &Path) -> Manifest {
    Manifest::read(source, &ReadOptions::default(), &Context::default()).unwrap()
}

/// Every field of every row, with absolute paths.
fn rows(manifest: &Manifest) -> Vec<Map<String, Json>> {
    let plain = |(name, value): (&str, Value<'_>)| match value {
        Value::Text(text) => (name.to_owned(), text.into()),
        Value::Json(json) => (name.to_owned(), serde_json::from_str(&json).unwrap()),
    };
    (0..manifest.len())
        .map(|row| manifest.rebased_row(row, None).unwrap().fields().map(plain).collect())
        .collect()
}

/// A JSON array of each row's value of `field`.
fn column(manifest: &Manifest, field: &str) -> Json {
    rows(manifest).iter().map(|row| row.get(field).cloned().unwrap_or_default()).collect()
}
