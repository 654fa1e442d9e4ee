//! Lists the audio in WebDataset, WeNet and NeMo tars, which stays where it is.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use voxmill_base::atomic::folder_of;
use voxmill_base::{Context, Result, ResultExt};
use voxmill_store::{files, hub};

use super::nemo::{self, SHARDED_MANIFESTS};
use super::{PACK_SCRATCH, Read, choice, webdataset};
use crate::builder::Builder;
use crate::file_names::{audio_stem, name_of};
use crate::layouts::dataset_card::{CARD, Card, Member, refuse_config};
use crate::layouts::hugging_face::keep_wanted;
use crate::listing::Listing;
use crate::manifest::Origin;
use crate::paths::Roots;
use crate::split_names::splits_of;
use crate::{Dataset, Manifest, ReadOptions, SourceKind, shar};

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

pub fn is_tar(name: &str) -> bool {
    name.ends_with(".tar") && !name.starts_with('.')
}

pub fn is_sharded_manifest(path: &Path) -> bool {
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

/// What a source stands for.
#[derive(Clone, Copy)]
pub enum Parts<'a> {
    /// Tars, folders of them or NeMo's manifests, whose paths may name splits.
    Named(&'a [PathBuf]),
    /// The tars of a list, which are one set wherever they lie.
    Listed(&'a [PathBuf]),
}

pub fn read(
    source: &Path,
    parts: Parts<'_>,
    options: &ReadOptions,
    context: &Context,
    collect_faults: bool,
) -> Result<Read> {
    let (Parts::Named(asked) | Parts::Listed(asked)) = parts;
    let (folder, groups) = choice::groups(asked, options, context)?;
    if groups.iter().any(|group| shar::is_in(&group.listing)) {
        let wanted = |group: choice::Group| match group.is_partial {
            true => shar::shards_of(&group.tars, group.listing),
            false => group.listing,
        };
        let listings: Vec<Listing> = groups.into_iter().map(wanted).collect();
        return shar::read(source, &folder, &listings, options, context, collect_faults);
    }
    context.begin("reading tars", None);
    let roots = Roots::only(if folder.as_os_str().is_empty() { Path::new(".") } else { &folder })?;
    let mut builder = Builder::new(options, context, collect_faults);
    let paths: Vec<String> = groups.iter().flat_map(|group| group.tars.clone()).collect();
    let mut members = with_splits(source, &folder, &paths, options).in_file(source)?;
    if let Parts::Listed(_) = parts {
        members.iter_mut().for_each(|(_, split)| *split = None);
    }
    // Listing a tar there downloads it.
    if hub::is_hub(source) && groups.iter().all(|group| group.manifests.is_empty()) {
        keep_wanted(&folder, &mut members, |tar| webdataset::names_splits(tar, options, context), &builder)?;
    }
    let mut splits: HashMap<&str, Vec<Option<&str>>> = HashMap::default();
    for (path, split) in &members {
        let known = splits.entry(path).or_default();
        known.extend((!known.contains(&split.as_deref())).then_some(split.as_deref()));
    }
    for group in &groups {
        let in_splits = group.tars.iter().filter_map(|path| Some((path, splits.get(path.as_str())?)));
        let tars: Vec<Tar<'_>> =
            in_splits.flat_map(|(path, splits)| splits.iter().map(|&split| Tar { path, split })).collect();
        match &group.manifests[..] {
            [] => {
                builder.extend(tars.iter().map(Ok), |tar, builder| webdataset::read(&folder, tar, builder))?
            }
            _ if tars.is_empty() => {}
            manifests => {
                let is_partial = group.is_partial || tars.len() < group.tars.len();
                nemo::read(&folder, manifests, &tars, is_partial, &roots, &mut builder)?;
            }
        }
    }
    // Ids are made of members' names, which none of these formats keeps unique across shards.
    (builder.may_rename, builder.rows_may_repeat, builder.ids_are_given) = (true, true, false);
    let listings = groups.iter().map(|group| &group.listing);
    let beside =
        listings.flat_map(|listing| listing.files.iter().map(|name| folder.join(listing.path(name))));
    let inputs =
        [source.to_owned()].into_iter().chain(beside).chain(std::mem::take(&mut builder.inputs)).collect();
    let (table, rows, faults) = builder.finish()?;
    let origin = Origin::new(SourceKind::Tars, inputs, roots, &ReadOptions::default());
    Ok((Manifest::new(table, rows, Arc::new(origin)), faults))
}

/// Of the tars at `paths`, those that the folder's dataset card chooses, with its splits; or else all,
/// with the splits that their paths name.
fn with_splits<'a>(
    source: &Path,
    folder: &Path,
    paths: &'a [String],
    options: &ReadOptions,
) -> Result<Vec<Member<'a>>> {
    let has_card = source == folder && files::list(folder)?.iter().any(|name| name == CARD);
    if has_card && let Some(config) = Card::read(folder)?.config(paths, options)? {
        return Ok(config.members);
    }
    refuse_config(options)?;
    let splits = splits_of(paths, options).into_iter().map(|split| split.map(str::to_owned));
    Ok(paths.iter().map(String::as_str).zip(splits).collect())
}
