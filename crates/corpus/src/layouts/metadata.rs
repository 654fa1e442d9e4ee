//! The tables that describe a folder of audio: audiofolder's `metadata.*`, and those that FLEURS,
//! OpenSLR and Common Voice's Spontaneous Speech publish.

use std::path::Path;
use std::sync::OnceLock;

use foldhash::{HashMap, HashSet};
use voxmill_base::Result;
use voxmill_base::text_file::TextReader;

use crate::Row;
use crate::builder::Builder;
use crate::fields::{RowMaker, USUAL};
use crate::file_names::audio_stem;
use crate::formats::keyed::cells;
use crate::formats::{delimited, jsonl, list, tables};
use crate::listing::Listing;
use crate::paths::{self, Roots};

/// The names of metadata files. If a directory has several, the first in this list is read.
pub const METADATA: [&str; 4] = ["metadata.csv", "metadata.tsv", "metadata.jsonl", "metadata.parquet"];

/// The files in one directory that list its utterances. A table of any other name may be a subset,
/// or the output of an earlier command.
pub fn tables<'a>(folder: &Path, listing: &'a Listing) -> Vec<&'a str> {
    if let Some(name) = METADATA.into_iter().find(|name| listing.has(name)) {
        return vec![name];
    }
    let starts_like_fleurs = |name: &str| {
        let block = TextReader::open(folder.join(listing.path(name)), None).ok()?.next()?.ok()?;
        block.lines().next().map(|(_, line)| list::is_fleurs(&cells(line, b'\t')))
    };
    let is_known = |name: &&str| {
        name.starts_with("ss-corpus-")
            || list::is_openslr(name)
            || ["train.tsv", "dev.tsv", "test.tsv"].contains(name) && starts_like_fleurs(name) == Some(true)
    };
    listing.ending_in(".tsv").map(String::as_str).filter(is_known).collect()
}

/// Reads the `tables` of each of `listings`, and counts the audio that none of them lists.
pub fn read(
    folder: &Path,
    listings: &[Listing],
    tables: &[Vec<&str>],
    roots: &Roots,
    builder: &mut Builder<'_>,
) -> Result<()> {
    let files: Vec<String> = listings.iter().flat_map(Listing::audio_paths).collect();
    let present: HashSet<&str> = files.iter().map(String::as_str).collect();
    for (listing, names) in listings.iter().zip(tables).filter(|(_, names)| !names.is_empty()) {
        let finder = Finder { listing, roots, files: &files, present: &present, by_name: OnceLock::new() };
        let own_roots = Roots::only(&roots.folder.join(&listing.prefix))?;
        let maker = RowMaker { dialect: &USUAL, options: builder.options, roots: &own_roots };
        for name in names {
            let (path, adjust) = (folder.join(listing.path(name)), |row: &mut Row<'_>| finder.place(row));
            match name.rsplit('.').next() {
                Some("jsonl") => jsonl::read(&path, maker, builder, adjust),
                Some("parquet") => tables::read(&path, maker, builder, adjust),
                _ => delimited::read(&path, maker, builder, adjust),
            }?;
        }
    }
    report_unlisted(&files, roots, builder);
    Ok(())
}

/// Counts the audio `files` that no row names.
pub fn report_unlisted(files: &[String], roots: &Roots, builder: &mut Builder<'_>) {
    let table = &builder.table;
    let listed: HashSet<_> =
        (0..table.len).filter_map(|row| roots.resolve(table.audio.text(row)?).ok()).collect();
    for path in files.iter().filter(|path| !listed.contains(&roots.folder.join(path))) {
        builder.tally.count("audio files left out for not being in the metadata", path);
    }
}

/// Finds the audio that the tables of one directory name.
struct Finder<'a> {
    listing: &'a Listing,
    roots: &'a Roots,
    files: &'a [String],
    present: &'a HashSet<&'a str>,
    /// The audio below the directory by its name and by its stem; `None` where several files have that.
    by_name: OnceLock<HashMap<&'a str, Option<&'a str>>>,
}

impl Finder<'_> {
    /// Makes the row's path start at the source's own folder.
    fn place(&self, row: &mut Row<'_>) {
        let Some(audio) = row.audio.as_mut().filter(|audio| paths::is_relative(audio)) else { return };
        let name = audio.trim_start_matches("./");
        let path = self.listing.path(name);
        let other =
            (!self.present.contains(&*path)).then(|| self.below(name).or_else(|| self.as_stored(&path)));
        *audio = other.flatten().unwrap_or(path).into();
    }

    /// The one file called `name` in a subdirectory. Where there is audio beside the table, a name
    /// that is not among it is a missing file, and a namesake elsewhere is other audio.
    fn below(&self, name: &str) -> Option<String> {
        let index = self.by_name.get_or_init(|| {
            let (mut index, is_searched) = (HashMap::default(), !self.listing.has_audio());
            for path in self.files.iter().filter(|path| is_searched && path.starts_with(&self.listing.prefix))
            {
                let name = path.rsplit('/').next().unwrap_or(path);
                for key in [name].into_iter().chain(audio_stem(name)) {
                    index.entry(key).and_modify(|only| *only = None).or_insert(Some(path.as_str()));
                }
            }
            index
        });
        index.get(name)?.map(str::to_owned)
    }

    /// `path` as the disk spells it.
    fn as_stored(&self, path: &str) -> Option<String> {
        let completed = self.roots.with_extension(path);
        let real = self.roots.resolve(completed.as_deref().unwrap_or(path)).ok()?;
        let stored = real.strip_prefix(&self.roots.folder).ok().and_then(Path::to_str);
        stored.map(str::to_owned).or(completed)
    }
}
