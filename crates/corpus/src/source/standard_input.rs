//! A manifest on standard input. Readers look at a file's start twice, so it is saved first.

use std::io::{self, Cursor, IsTerminal, Read as _};
use std::sync::{Mutex, PoisonError};

use voxmill_base::{Context, Error, Result, ResultExt};

use super::{Read, archive, copied};
use crate::ReadOptions;

/// Stands for the file in messages.
pub const NAME: &str = "<stdin>";

/// What has been taken from standard input to recognise it, and is not yet read.
static HEAD: Mutex<Vec<u8>> = Mutex::new(Vec::new());

/// Whether a tar is coming, compressed or not.
pub fn is_archive() -> Result<bool> {
    if io::stdin().is_terminal() {
        return Err(
            Error::usage("- is standard input, which is a terminal").with_remedy("pipe a manifest in")
        );
    }
    let mut head = HEAD.lock().unwrap_or_else(PoisonError::into_inner);
    let missing = archive::HEAD_BYTES.saturating_sub(head.len() as u64);
    io::stdin().take(missing).read_to_end(&mut head).in_file(NAME)?;
    Ok(archive::starts_one(&head))
}

/// All of standard input.
pub fn stream() -> impl io::Read + Send {
    Cursor::new(std::mem::take(&mut *HEAD.lock().unwrap_or_else(PoisonError::into_inner))).chain(io::stdin())
}

/// Relative paths start at the working directory, unless the options say otherwise.
pub fn read(options: &ReadOptions, context: &Context, collect_faults: bool) -> Result<Read> {
    if is_archive()? {
        return Err(archive::only_for_pack().in_file(NAME));
    }
    let folder = tempfile::tempdir().in_file(std::env::temp_dir())?;
    let path = folder.path().join("stdin");
    let mut file = std::fs::File::create(&path).in_file(&path)?;
    if io::copy(&mut stream(), &mut file).in_file(&path)? == 0 {
        let error = Error::malformed("standard input is empty");
        return Err(error.with_remedy("see that the command before this one wrote rows"));
    }
    let audio_root = Some(options.audio_root.clone().unwrap_or_else(|| ".".into()));
    copied::read(
        &path,
        NAME.as_ref(),
        &ReadOptions { audio_root, ..options.clone() },
        context,
        collect_faults,
    )
}
