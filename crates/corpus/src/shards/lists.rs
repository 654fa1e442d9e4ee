//! WeNet's lists of shards: the path or the URL of a tar on each line.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use voxmill_base::atomic::folder_of;
use voxmill_base::text_file::{self, lines, trim};
use voxmill_base::{Context, Error, Result, ResultExt, option};
use voxmill_store::is_remote;

use super::mirror;
use crate::paths::Roots;
use crate::source::archive;
use crate::{ReadOptions, SourceKind};

/// Room for the first line.
const HEAD_BYTES: u64 = 8 << 10;
/// A URL is not fetched just to see whether it is a list.
const REMOTE_ENDINGS: [&str; 3] = ["list", "lst", "txt"];

fn names_tar(line: &str) -> bool {
    line.ends_with(".tar") || archive::stem(line).is_some()
}

/// A table's row may end in the name of a tar, too.
fn starts_like_one(file: &Path) -> bool {
    let mut head = Vec::new();
    File::open(file).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head)).is_ok() && {
        let text = encoding_rs::UTF_8.decode(&head).0;
        let first = lines(&text).map(trim).find(|line| !line.is_empty());
        first.is_some_and(|line| names_tar(line) && !line.contains([',', '\t', '|', '\0']))
    }
}

/// The tars that `source` lists; `None` if it is no such list.
pub fn read(source: &Path, options: &ReadOptions, context: &Context) -> Result<Option<Vec<PathBuf>>> {
    let may_be_one = match is_remote(source) {
        true => {
            source.extension().is_some_and(|extension| REMOTE_ENDINGS.iter().any(|known| extension == *known))
        }
        false => source.is_file(),
    };
    if !may_be_one || options.from.is_some_and(|kind| kind != SourceKind::Tars) || !options.header.is_empty()
    {
        return Ok(None);
    }
    let file = mirror::of_file(source, context)?;
    if !starts_like_one(&file) {
        return Ok(None);
    }
    // WeNet starts paths at the working folder.
    let roots = match &options.audio_root {
        Some(root) => Roots::only(root)?,
        None if is_remote(source) => Roots::only(folder_of(source))?,
        None => Roots::only(folder_of(source))?.or_working_folder(),
    };
    let tar = |line: &str| {
        if !line.ends_with(".tar") {
            let error = Error::unsupported(format!("{line} is not an uncompressed tar"));
            return Err(error.with_remedy("list only .tar files; decompress those that are compressed"));
        }
        let path = roots.resolve(line.strip_prefix("file://").unwrap_or(line))?;
        if !is_remote(&path) && !path.is_file() {
            let error = Error::lookup(format!("there is no file {}", path.display()));
            return Err(error.with_remedy(format!("if paths start elsewhere, pass {}", option("audio_root"))));
        }
        Ok(path)
    };
    let text = text_file::read(&file, options.encoding.as_deref())?;
    let listed = (1..).zip(lines(&text).map(trim)).filter(|(_, line)| !line.is_empty());
    listed.map(|(number, line)| tar(line).at_line(number).in_file(source)).collect::<Result<_>>().map(Some)
}
