//! NeMo's tarred datasets: `audio_N.tar`, and manifests whose rows name the members.
//!
//! A shard holds each file once, and its later rows in that shard are called `NAME-sub1.wav` and so
//! on. After shuffling, a file's segments lie in several shards, each with a copy of the file. With
//! `--force_codec`, a member has another extension than its rows say.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use smallvec::SmallVec;
use voxmill_base::{Error, Result, ResultExt};
use voxmill_store::files;

use super::index::Tar;
use super::members::{Member, members};
use super::mirror;
use crate::Row;
use crate::builder::Builder;
use crate::fields::sndfile;
use crate::fields::{NEMO, RowMaker};
use crate::file_names::audio_stem;
use crate::formats::nemo;
use crate::paths::Roots;

/// The directory beside the tars that has a manifest for each.
pub const SHARDED_MANIFESTS: &str = "sharded_manifests";

/// The first manifest of all shards.
pub const MANIFEST: &str = "tarred_audio_manifest.json";

/// Whether `name` is like `audio_7.tar`.
pub fn is_tar(name: &str) -> bool {
    name.starts_with("audio_") && shard_of(name).is_some()
}

/// The version of a manifest of all shards. Each version adds shards to the one before.
pub fn version_of(name: &str) -> Option<u64> {
    match name.strip_prefix("tarred_audio_manifest")?.strip_suffix(".json")? {
        "" => Some(0),
        rest => rest.strip_prefix("_version_")?.parse().ok(),
    }
}

/// The `N` of `audio_N.tar` or `manifest_N.json`.
pub fn shard_of(name: &str) -> Option<u64> {
    stem(name).rsplit_once('_')?.1.parse().ok()
}

fn stem(name: &str) -> &str {
    name.rsplit_once('.').map_or(name, |(stem, _)| stem)
}

/// The manifests, from `directory`, of the tars among its `files`; none if they are not NeMo's.
pub fn manifests(directory: &Path, files: &[String]) -> Result<Vec<String>> {
    if let Some((_, latest)) = files.iter().filter_map(|name| Some((version_of(name)?, name))).max() {
        return Ok(vec![latest.clone()]);
    }
    if !files.iter().any(|name| name.starts_with("audio_")) {
        return Ok(Vec::new());
    }
    let mut sharded = files::list(&directory.join(SHARDED_MANIFESTS))?;
    sharded.retain(|name| name.ends_with(".json") && !name.starts_with('.') && shard_of(name).is_some());
    sharded.sort_by_key(|name| shard_of(name));
    Ok(sharded.iter().map(|name| format!("{SHARDED_MANIFESTS}/{name}")).collect())
}

/// An audio member, and whether any row has named it.
struct Entry<'a> {
    tar: &'a Tar<'a>,
    shard: Option<u64>,
    member: &'a Member,
    is_listed: AtomicBool,
}

/// The members of all tars, by their names without extensions.
struct Index<'a>(HashMap<&'a str, SmallVec<[&'a Entry<'a>; 1]>>);

impl<'a> Index<'a> {
    /// The member for a row of `shard` whose audio is `name`.
    fn find(&self, name: &str, shard: Option<u64>) -> Result<Option<&'a Entry<'a>>> {
        let whole = stem(name).rsplit_once("-sub").filter(|(_, number)| number.parse::<u32>().is_ok());
        let Some(named) = self.0.get(stem(name)).or_else(|| self.0.get(whole?.0)) else { return Ok(None) };
        let extension = &name[stem(name).len()..];
        let rank = |entry: &Entry<'_>| {
            (shard.is_some() && entry.shard != shard, !entry.member.name.ends_with(extension))
        };
        let Some(best) = named.iter().copied().min_by_key(|entry| rank(entry)) else { return Ok(None) };
        let rivals =
            named.iter().filter(|entry| entry.tar.path == best.tar.path && rank(entry) == rank(best));
        if rivals.count() > 1 {
            let error =
                Error::malformed(format!("{} has several members that could be {name}", best.tar.path));
            return Err(
                error.with_remedy("make the tars again, of files whose names differ before the extension")
            );
        }
        Ok(Some(best))
    }
}

/// Adds the rows of `manifests`. With `is_partial`, those of other tars than `tars` are not wanted.
pub fn read(
    folder: &Path,
    manifests: &[String],
    tars: &[Tar<'_>],
    is_partial: bool,
    roots: &Roots,
    builder: &mut Builder<'_>,
) -> Result<()> {
    let context = builder.context;
    let list = |tar: &Tar<'_>| members(&folder.join(tar.path), context).in_file(folder.join(tar.path));
    let listings: Vec<_> = context.install(|| tars.par_iter().map(list).collect::<Result<_>>())?;
    let entries: Vec<Entry<'_>> = (tars.iter().zip(&listings))
        .flat_map(|(tar, members)| {
            let shard = shard_of(tar.path);
            members.iter().map(move |member| Entry { tar, shard, member, is_listed: AtomicBool::new(false) })
        })
        .collect();
    let mut index = Index(HashMap::default());
    entries.iter().for_each(|entry| index.0.entry(stem(&entry.member.name)).or_default().push(entry));

    let wanted: HashSet<u64> = tars.iter().filter_map(|tar| shard_of(tar.path)).collect();
    let maker = RowMaker { dialect: &NEMO, options: builder.options, roots };
    for manifest in manifests {
        let own_shard = shard_of(manifest).filter(|_| manifest.contains(SHARDED_MANIFESTS));
        let place = |row: &mut Row<'_>| {
            let Some(name) = row.audio.clone() else { return Ok(true) };
            let shard = own_shard.or_else(|| row.get("shard_id")?.as_str().parse().ok());
            if is_partial && shard.is_some_and(|shard| !wanted.contains(&shard)) {
                return Ok(false);
            }
            // A name that no tar has stays a path, for probing to report.
            let Some(entry) = index.find(&name, shard)? else { return Ok(!is_partial || shard.is_some()) };
            entry.is_listed.store(true, Ordering::Relaxed);
            row.id.get_or_insert_with(|| stem(&name).to_owned().into());
            row.split = row.split.take().or(entry.tar.split.map(|split| split.to_owned().into()));
            if sndfile::is_ogg(&entry.member.name) {
                sndfile::defer_counts(row, false);
            }
            entry.member.place(entry.tar.path, row);
            Ok(true)
        };
        builder.inputs.push(folder.join(manifest));
        nemo::read(&mirror::of_file(&folder.join(manifest), context)?, maker, builder, place)?;
    }
    for entry in entries.iter().filter(|entry| !entry.is_listed.load(Ordering::Relaxed)) {
        if audio_stem(&entry.member.name).is_some() {
            let name = format!("{}/{}", entry.tar.path, entry.member.name);
            builder.tally.count("audio in tars left out for not being in the manifest", &name);
        }
    }
    Ok(())
}
