//! What is in a corpus's folders.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use voxmill_base::{Context, Error, Result, ResultExt};
use voxmill_store::files::{self, Entries};
use voxmill_store::{disk, is_remote};

use crate::Dataset;
use crate::file_names::{audio_stem, is_about_corpus};
use crate::tally::Tally;

const MAX_FOLDER_DEPTH: usize = 32;
/// Folders are listed this many at a time, the deepest first, so that links that form a loop are found early.
const FOLDERS_PER_ROUND: usize = 2048;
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
        let mut entries = disk::timed(|| fs::read_dir(&folder)).in_file(&folder)?;
        for entry in disk::timed(|| entries.next()).into_iter().chain(entries) {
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
        let list = |(prefix, depth): &(String, usize)| {
            context.check()?;
            if *depth > MAX_FOLDER_DEPTH {
                let error = Error::limit(format!("folders nest over {MAX_FOLDER_DEPTH} deep"));
                return Err(error.with_remedy("look for links that form a loop").in_file(root.join(prefix)));
            }
            Self::of(root, prefix)
        };
        let (mut all, mut unlisted) = (Vec::new(), vec![(prefix.to_owned(), 0)]);
        while !unlisted.is_empty() {
            let round = unlisted.split_off(unlisted.len().saturating_sub(FOLDERS_PER_ROUND));
            for (own, (_, depth)) in disk::map(&round, context, list)?.into_iter().zip(&round) {
                if !own.has(Dataset::DESCRIPTION) {
                    unlisted.extend(own.folders.iter().map(|name| (own.path(name) + "/", depth + 1)));
                    all.push(own);
                }
            }
        }
        all.sort_by(|a, b| a.prefix.split_terminator('/').cmp(b.prefix.split_terminator('/')));
        Ok(all)
    }

    /// Whether a file whose name has one of `endings` lies at most `depth` folders below `folder`.
    pub fn finds(folder: &Path, endings: &[&str], depth: usize) -> bool {
        let found = AtomicBool::new(false);
        Self::search(folder, endings, depth, &found);
        found.into_inner()
    }

    fn search(folder: &Path, endings: &[&str], depth: usize, found: &AtomicBool) {
        const FOLDERS_TRIED: usize = 16;
        if found.load(Relaxed) {
            return;
        }
        let Ok(listing) = Self::of(folder, "") else { return };
        if endings.iter().any(|ending| listing.ending_in(ending).next().is_some()) {
            found.store(true, Relaxed);
        } else if depth > 0 {
            disk::for_each_here(listing.folders.len().min(FOLDERS_TRIED), |at| {
                Self::search(&folder.join(&listing.folders[at]), endings, depth - 1, found);
                !found.load(Relaxed)
            });
        }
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
