//! Lists the audio in WebDataset, WeNet and NeMo tars, which stays where it is.

use std::path::Path;
use std::sync::Arc;

use voxmill_base::atomic::folder_of;
use voxmill_base::{Context, Error, Result};
use voxmill_store::{files, is_remote};

use super::nemo::{self, SHARDED_MANIFESTS};
use super::{PACK_SCRATCH, Read, webdataset};
use crate::builder::Builder;
use crate::file_names::audio_stem;
use crate::listing::Listing;
use crate::manifest::Origin;
use crate::paths::Roots;
use crate::split_names::splits_of;
use crate::{Dataset, Manifest, ReadOptions, SourceKind};

/// How deep, and in how many subfolders of each, tars are looked for when a folder is recognised.
const SEARCH_DEPTH: usize = 3;
const SEARCH_WIDTH: usize = 16;

/// One tar of a source.
pub struct Tar<'a> {
    /// From the source's folder.
    pub path: &'a str,
    /// The split that this path names.
    pub split: Option<&'a str>,
}

fn is_tar(name: &str) -> bool {
    name.ends_with(".tar") && !name.starts_with('.')
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn is_sharded_manifest(path: &Path) -> bool {
    let name = name_of(path);
    name_of(folder_of(path)) == SHARDED_MANIFESTS && name.ends_with(".json") && nemo::shard_of(name).is_some()
}

/// Whether `path` names a tar, or NeMo's manifests of some.
pub fn is_named(path: &Path) -> bool {
    let name = name_of(path);
    is_tar(name) || nemo::version_of(name).is_some() || name == SHARDED_MANIFESTS || is_sharded_manifest(path)
}

/// A folder counts if it has tars and nothing else that could hold the audio.
pub fn is_at(source: &Path, given: Option<SourceKind>) -> bool {
    match given {
        Some(kind) => kind == SourceKind::Tars,
        None if !source.is_dir() => is_named(source),
        None => name_of(source) == SHARDED_MANIFESTS || has_only_tars(source, 0) == Some(true),
    }
}

/// Whether there are tars in or below `folder`; `None` if something there is another kind of source.
fn has_only_tars(folder: &Path, depth: usize) -> Option<bool> {
    if Dataset::is_at(folder) || folder.join(PACK_SCRATCH).exists() {
        return (depth > 0).then_some(false);
    }
    let Listing { files, folders, .. } = Listing::of(folder, "").ok()?;
    let mut has_tars = files.iter().any(|name| is_tar(name));
    // Where the tars lie in subfolders, tables are likely to hold their transcripts.
    let tables: &[&str] =
        if depth == 0 && has_tars { &[".scp"] } else { &[".scp", ".parquet", ".tsv", ".csv"] };
    let is_other = |name: &String| audio_stem(name).is_some() || tables.iter().any(|end| name.ends_with(end));
    if files.iter().any(is_other) || depth == SEARCH_DEPTH && !folders.is_empty() {
        return None;
    }
    for name in folders.iter().take(SEARCH_WIDTH) {
        has_tars |= has_only_tars(&folder.join(name), depth + 1)?;
    }
    Some(has_tars)
}

/// What a source's path asks for.
struct Choice<'a> {
    /// Where the paths of tars and manifests start.
    folder: &'a Path,
    /// The one tar to read.
    tar: Option<String>,
    /// The one NeMo manifest to read.
    manifest: Option<String>,
}

impl<'a> Choice<'a> {
    fn of(source: &'a Path) -> Self {
        let (name, above) = (name_of(source), folder_of(source));
        let (folder, tar, manifest) = if name == SHARDED_MANIFESTS {
            (above, None, None)
        } else if source.is_dir() || !is_named(source) && !source.is_file() {
            (source, None, None)
        } else if is_sharded_manifest(source) {
            let tar = nemo::shard_of(name).map(|shard| format!("audio_{shard}.tar"));
            (folder_of(above), tar, Some(format!("{SHARDED_MANIFESTS}/{name}")))
        } else if nemo::version_of(name).is_some() {
            (above, None, Some(name.to_owned()))
        } else {
            (above, Some(name.to_owned()), None)
        };
        Self { folder, tar, manifest }
    }

    /// The folders to read. Subfolders count only on a disk, and when the folder itself is named.
    fn listings(&self, source: &Path, context: &Context) -> Result<Vec<Listing>> {
        let files = match &self.tar {
            // A plain web server can serve a tar, and yet not list its folder.
            Some(tar) if is_remote(source) => vec![tar.clone()],
            None if self.folder == source && !is_remote(source) && !Dataset::is_at(source) => {
                let mut listings = Listing::walk(source, "", context)?;
                listings.retain(|listing| !source.join(&listing.prefix).join(PACK_SCRATCH).exists());
                return Ok(listings);
            }
            _ => files::list(self.folder)?,
        };
        Ok(vec![Listing { files, ..Listing::default() }])
    }

    /// The paths of the wanted tars in one folder.
    fn tars(&self, listing: &Listing) -> Vec<String> {
        match &self.tar {
            Some(tar) => vec![tar.clone()],
            None => listing.files.iter().filter(|name| is_tar(name)).map(|name| listing.path(name)).collect(),
        }
    }

    /// The paths of the NeMo manifests for the tars in one folder.
    fn manifests(&self, listing: &Listing) -> Result<Vec<String>> {
        if let Some(manifest) = &self.manifest {
            return Ok(vec![manifest.clone()]);
        }
        if is_remote(self.folder) && self.tar.is_some() {
            return Ok(Vec::new());
        }
        let found = nemo::manifests(&self.folder.join(&listing.prefix), &listing.files)?;
        Ok(found.iter().map(|name| listing.path(name)).collect())
    }
}

pub fn read(source: &Path, options: &ReadOptions, context: &Context, collect_faults: bool) -> Result<Read> {
    let choice = Choice::of(source);
    let (folder, mut listings) = (choice.folder, choice.listings(source, context)?);
    listings.retain(|listing| !choice.tars(listing).is_empty());
    if listings.is_empty() {
        let error = Error::lookup("there is no dataset here, and no uncompressed tars");
        return Err(error
            .with_remedy("name a packed dataset, a manifest or a folder of tars")
            .in_file(source));
    }
    let is_shar = |name: &String| name.starts_with("cuts.") && name.contains(".jsonl");
    if listings.iter().any(|listing| listing.files.iter().any(is_shar)) {
        let error = Error::unsupported("this is Lhotse Shar, whose transcripts are not in its tars");
        return Err(error.with_remedy("name the cuts that it was made from").in_file(source));
    }
    context.begin("reading tars", None);
    let roots = Roots::only(folder)?;
    let mut builder = Builder::new(options, context, collect_faults);
    let paths: Vec<String> = listings.iter().flat_map(|listing| choice.tars(listing)).collect();
    let splits = splits_of(&paths, options);
    let mut all = paths.iter().zip(splits).map(|(path, split)| Tar { path, split });
    for listing in &listings {
        let tars: Vec<Tar<'_>> = all.by_ref().take(choice.tars(listing).len()).collect();
        match &choice.manifests(listing)?[..] {
            [] => {
                builder.extend(tars.iter().map(Ok), |tar, builder| webdataset::read(folder, tar, builder))?
            }
            manifests => nemo::read(folder, manifests, &tars, choice.tar.is_some(), &roots, &mut builder)?,
        }
    }
    // Ids are made of members' names, which none of these formats keeps unique across shards.
    (builder.may_rename, builder.rows_may_repeat, builder.ids_are_given) = (true, true, false);
    let beside =
        listings.iter().flat_map(|listing| listing.files.iter().map(|name| folder.join(listing.path(name))));
    let inputs =
        [source.to_owned()].into_iter().chain(beside).chain(std::mem::take(&mut builder.inputs)).collect();
    let (table, rows, faults) = builder.finish()?;
    let origin = Origin::new(SourceKind::Tars, inputs, roots, &ReadOptions::default());
    Ok((Manifest::new(table, rows, Arc::new(origin)), faults))
}
