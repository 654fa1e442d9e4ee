//! Puts inputs on disk, for the readers that take a path.

use std::fs;
use std::path::PathBuf;

use voxmill_base::Context;

/// Parts the files of one input. Each is its name, a line end, and its contents.
const SEPARATOR: u8 = 0x1c;

pub fn context() -> Context {
    Context::new(Some(1)).unwrap()
}

/// This process's folder, emptied.
pub fn folder() -> PathBuf {
    let folder = std::env::temp_dir().join(format!("voxmill-fuzz-{}", std::process::id()));
    if folder.exists() {
        fs::remove_dir_all(&folder).unwrap();
    }
    fs::create_dir(&folder).unwrap();
    folder
}

pub fn write(path: PathBuf, contents: &[u8]) -> PathBuf {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, contents).unwrap();
    path
}

/// The files of `input` that have one of `names`.
pub fn files<'a>(mut input: &'a [u8], names: &[&'static str]) -> Vec<(&'static str, &'a [u8])> {
    let mut files = Vec::new();
    while !input.is_empty() {
        let len = input.windows(4).position(|mark| mark == [SEPARATOR; 4]).unwrap_or(input.len());
        let contents = |name: &str| input[..len].strip_prefix(name.as_bytes())?.strip_prefix(b"\n");
        files.extend(names.iter().find_map(|name| Some((*name, contents(name)?))));
        input = input.get(len + 4..).unwrap_or_default();
    }
    files
}
