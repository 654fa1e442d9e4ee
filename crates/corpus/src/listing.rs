//! What is in a corpus's folders.

use std::fs;
use std::path::Path;

use rayon::prelude::*;
use voxmill_base::{Context, Error, Result, ResultExt};
use voxmill_store::files::{self, Entries};
use voxmill_store::is_remote;

use crate::Dataset;
use crate::file_names::{audio_stem, is_about_corpus};
use crate::tally::Tally;

const MAX_FOLDER_DEPTH: usize = 32;
const TABLE_EXTENSIONS: [&str; 5] = ["csv", "tsv", "json", "jsonl", "parquet"];

/// The names in one folder, sorted, without hidden ones.
#[derive(Default)]
pub struct Listing {
    /// The way to the folder from the corpus's own: empty, or ending in `/`.
    pub prefix: String,
    pub files: Vec<String>,
    pub folders: Vec<String>,
}

/// Whether a file or a folder of this name is no part of a corpus.
pub fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || name == "__MACOSX"
}

impl Listing {
    pub fn of(root: &Path, prefix: &str) -> Result<Self> {
        let folder = root.join(prefix);
        let mut listing = Self { prefix: prefix.to_owned(), ..Self::default() };
        if is_remote(root) {
            let Entries { mut files, mut folders } = files::entries(&folder)?;
            [&mut files, &mut folders].into_iter().for_each(|names| names.retain(|name| !is_hidden(name)));
            return Ok(Self { files, folders, ..listing });
        }
        for entry in fs::read_dir(&folder).in_file(&folder)? {
            let entry = entry.in_file(&folder)?;
            let odd = |_| {
                Error::unsupported("the name is not UTF-8").with_remedy("rename it").in_file(entry.path())
            };
            let name = entry.file_name().into_string().map_err(odd)?;
            let kind = entry.file_type().in_file(&folder)?;
            if is_hidden(&name) {
                continue;
            }
            // A link that is named like audio is taken for it, which saves asking about each.
            if kind.is_dir() || kind.is_symlink() && audio_stem(&name).is_none() && entry.path().is_dir() {
                let loops =
                    kind.is_symlink() && folder.canonicalize()?.starts_with(entry.path().canonicalize()?);
                listing.folders.extend((!loops).then_some(name));
            } else {
                listing.files.push(name);
            }
        }
        listing.files.sort_unstable();
        listing.folders.sort_unstable();
        Ok(listing)
    }

    /// The folder `prefix` and all below it but prepared datasets, in order, listed in parallel.
    pub fn walk(root: &Path, prefix: &str, context: &Context) -> Result<Vec<Self>> {
        context.install(|| Self::walk_from(root, prefix, 0, context))
    }

    fn walk_from(root: &Path, prefix: &str, depth: usize, context: &Context) -> Result<Vec<Self>> {
        context.check()?;
        if depth > MAX_FOLDER_DEPTH {
            let error = Error::limit(format!("folders nest over {MAX_FOLDER_DEPTH} deep"));
            return Err(error.with_remedy("look for links that form a loop").in_file(root.join(prefix)));
        }
        let own = Self::of(root, prefix)?;
        if own.has(Dataset::DESCRIPTION) {
            return Ok(Vec::new());
        }
        let below = own
            .folders
            .par_iter()
            .map(|name| Self::walk_from(root, &format!("{prefix}{name}/"), depth + 1, context));
        let below = below.collect::<Result<Vec<_>>>()?;
        Ok([own].into_iter().chain(below.into_iter().flatten()).collect())
    }

    /// Whether a file whose name has one of `endings` lies at most `depth` folders below `folder`.
    pub fn finds(folder: &Path, endings: &[&str], depth: usize) -> bool {
        let Ok(listing) = Self::of(folder, "") else { return false };
        endings.iter().any(|ending| listing.ending_in(ending).next().is_some())
            || depth > 0
                && listing
                    .folders
                    .iter()
                    .take(16)
                    .any(|name| Self::finds(&folder.join(name), endings, depth - 1))
    }

    /// The way to one of this folder's files from the corpus's own folder.
    pub fn path(&self, file: &str) -> String {
        [&self.prefix, file].concat()
    }

    pub fn has(&self, file: &str) -> bool {
        self.files.binary_search_by(|name| name.as_str().cmp(file)).is_ok()
    }

    pub fn has_audio(&self) -> bool {
        self.files.iter().any(|name| audio_stem(name).is_some())
    }

    pub fn audio_paths(&self) -> impl Iterator<Item = String> {
        self.files.iter().filter(|name| audio_stem(name).is_some()).map(|name| self.path(name))
    }

    /// Counts the files that the layout has not dealt with.
    pub fn report_others(&self, is_dealt_with: impl Fn(&str) -> bool, tally: &mut Tally) {
        for name in self.files.iter().filter(|name| !is_dealt_with(name) && !is_about_corpus(name)) {
            let extension = name.trim_end_matches(".gz").rsplit('.').next().unwrap_or_default();
            let reason = if TABLE_EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(extension)) {
                "tables left out; to use the transcripts in one, name it as the source"
            } else {
                "files left out for not being named like audio that voxmill reads"
            };
            tally.count(reason, &self.path(name));
        }
    }

    pub fn ending_in(&self, ending: &str) -> impl Iterator<Item = &String> {
        self.files.iter().filter(move |name| name.ends_with(ending))
    }

    /// The name of the folder `up` levels above this one; 0 is its own.
    pub fn ancestor<'a>(&'a self, root: &'a Path, up: usize) -> Option<&'a str> {
        let above = root.iter().rev().filter_map(|name| name.to_str());
        self.prefix.split_terminator('/').rev().chain(above).nth(up)
    }
}
