//! The Hugging Face Hub: the small files of a pretrained model, and the URLs of datasets, which are
//! read like those of any store.

use std::io;
use std::path::{Path, PathBuf};

use voxmill_base::{Error, ErrorKind, Result, ResultExt};

use crate::remote;

/// Whether `path` is a URL on the Hub: `hf://datasets/OWNER/NAME[@REVISION][/PATH]`.
pub fn is_hub(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().starts_with(b"hf://")
}

/// A URL on the Hub with the commit that its revision is now, so that what it names cannot change.
/// Any other path is returned as it is.
pub fn pinned(path: &Path) -> Result<PathBuf> {
    if !is_hub(path) {
        return Ok(path.to_owned());
    }
    remote::Object::at(path).and_then(|object| object.pinned()).map(PathBuf::from).in_file(path)
}

/// The local path of `file`, such as `config.json`, or `None` if the checkpoint has no such file.
///
/// `model` is a folder, or else a name on the Hub: `OWNER/NAME` or `OWNER/NAME@REVISION`. The Hub's
/// files are kept in the cache of `huggingface_hub`, under that library's variables. A process gets
/// all of a checkpoint's files from one commit, and from the cache if the Hub cannot be reached.
pub fn checkpoint_file(model: &str, file: &str) -> Result<Option<PathBuf>> {
    let folder = Path::new(model);
    if folder.is_dir() {
        let path = folder.join(file);
        return Ok(path.try_exists().in_file(&path)?.then_some(path));
    }
    let (name, revision) = model.split_once('@').unwrap_or((model, "main"));
    let found = if folder.exists() {
        Err(Error::usage("this is a file, not a checkpoint")
            .with_remedy("give the folder that holds config.json"))
    } else if is_repository_name(name) && revision.split('/').all(is_plain_part) {
        remote::checkpoint_file(name, revision, file)
    } else {
        Err(Error::new(ErrorKind::Io(io::ErrorKind::NotFound), "there is no such folder")
            .with_remedy("give a checkpoint's folder, or its name on the Hub, such as openai/whisper-small"))
    };
    found.map_err(|error| error.in_file(model).never_skipped())
}

/// Whether `name` has the form `OWNER/NAME`.
pub(crate) fn is_repository_name(name: &str) -> bool {
    let is_word = |word: &str| {
        word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
            && is_plain_part(word)
            && !word.starts_with(['.', '-'])
    };
    name.split_once('/').is_some_and(|(owner, name)| is_word(owner) && is_word(name))
}

/// Whether `part` can be one part of a path in the cache, and stay inside it.
pub(crate) fn is_plain_part(part: &str) -> bool {
    let forbidden: &[char] = if cfg!(windows) { &['/', '\0', '\\', ':'] } else { &['/', '\0'] };
    !matches!(part, "" | "." | "..") && !part.contains(forbidden)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_read_as_it_is_and_a_mistyped_one_is_named() {
        let folder = tempfile::tempdir().unwrap();
        let (model, config) = (folder.path().to_str().unwrap(), folder.path().join("config.json"));
        std::fs::write(&config, "{}").unwrap();
        assert_eq!(checkpoint_file(model, "config.json").unwrap(), Some(config.clone()));
        assert_eq!(checkpoint_file(model, "vocab.json").unwrap(), None);
        for mistyped in [&format!("{model}-2"), "./whisper", "../whisper", "whisper", "a/b/c", "a/b@../c"] {
            assert_eq!(
                checkpoint_file(mistyped, "config.json").unwrap_err().message(),
                "there is no such folder"
            );
        }
        assert!(
            checkpoint_file(config.to_str().unwrap(), "config.json")
                .unwrap_err()
                .message()
                .contains("a file")
        );
    }
}
