//! A Hugging Face dataset's Parquet or Arrow files, on a disk or in a store.
//!
//! | What says which files to read | As in |
//! |---|---|
//! | `state.json`, `dataset_dict.json` | what `save_to_disk` writes |
//! | the [card's](super::dataset_card) `configs` | what `push_to_hub` writes |
//! | `CONFIG/SPLIT/0000.parquet` | the Hub's own conversions |
//! | the names alone | `data/train-00000-of-00002.parquet` |

use std::collections::BTreeSet;
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use voxmill_base::{Context, Error, Result, ResultExt};
use voxmill_store::{files, is_remote};

use super::dataset_card::{self, CARD, Card, Member};
use super::metadata::{METADATA, report_unlisted};
use super::{Layout, is_wanted};
use crate::SourceKind;
use crate::builder::Builder;
use crate::fields::{RowMaker, USUAL};
use crate::file_names::audio_stem;
use crate::formats::tables::{self, Shard};
use crate::listing::Listing;
use crate::manifest::{no_such_split, several_splits};
use crate::paths::{Roots, matches_pattern};
use crate::split_names::{keyword, splits_of};

const EXTENSION: &str = ".parquet";
const SAVED_DATASET: &str = "state.json";
const SAVED_SPLITS: &str = "dataset_dict.json";
/// How many directories down the files are looked for, and how many subdirectories of each.
const DEPTH: usize = 4;
const BREADTH: usize = 16;

pub const LAYOUT: Layout = Layout { kind: SourceKind::Parquet, is_at, read };

fn is_at(folder: &Path) -> bool {
    let mut listings = Vec::new();
    look_into(folder, "", 0, &mut listings);
    // The card may name files at any depth.
    if Card::read(folder).is_ok_and(|card| card.has_configs()) {
        listings = Listing::walk(folder, "", &Context::default()).unwrap_or(listings);
    }
    // Reading reports a malformed card.
    is_among(folder, &paths_in(&listings)).unwrap_or(true)
}

/// Whether `folder`, which has the files `paths`, is such a dataset. Tables that lie beside audio
/// files only describe them, unless the card says that they are the data.
pub fn is_among(folder: &Path, paths: &[String]) -> Result<bool> {
    let has = |name: &str| paths.iter().any(|path| path == name);
    let is_shard = |path: &&String| {
        tables::is_named(path) && !METADATA.iter().any(|name| Path::new(path).ends_with(name))
    };
    let shards: Vec<String> = paths.iter().filter(is_shard).cloned().collect();
    Ok(has(SAVED_SPLITS)
        || has(SAVED_DATASET) && shards.iter().any(|path| tables::is_arrow(path.as_ref()))
        || shards.iter().any(|path| path.ends_with(EXTENSION))
            && !paths.iter().any(|path| audio_stem(path).is_some())
        || !shards.is_empty() && has(CARD) && Card::read(folder)?.names_any(&shards)?)
}

/// Below the first level, only the directories of splits are followed.
fn look_into(folder: &Path, prefix: &str, depth: usize, listings: &mut Vec<Listing>) {
    let Ok(listing) = Listing::of(folder, prefix) else { return };
    if !listing.has_audio() {
        let is_followed = |inner: &String| depth == 0 || depth < DEPTH && keyword(inner).is_some();
        for inner in
            listing.folders.iter().map(|name| listing.path(name) + "/").filter(is_followed).take(BREADTH)
        {
            if listings.last().is_some_and(Listing::has_audio) {
                return;
            }
            look_into(folder, &inner, depth + 1, listings);
        }
    }
    listings.push(listing);
}

fn paths_in(listings: &[Listing]) -> Vec<String> {
    listings.iter().flat_map(|listing| listing.files.iter().map(|name| listing.path(name))).collect()
}

/// The paths of the files at any depth below `url`, in the order of [`Listing::walk`].
pub fn remote_paths(url: &Path, depth: usize) -> Result<Vec<String>> {
    let files::Entries { files: mut paths, folders } = files::entries(url)?;
    paths.retain(|name| !name.starts_with('.'));
    for name in folders.iter().filter(|name| !name.starts_with('.') && depth < 2 * DEPTH) {
        paths.extend(remote_paths(&url.join(name), depth + 1)?.iter().map(|path| format!("{name}/{path}")));
    }
    Ok(paths)
}

fn read(folder: &Path, roots: &Roots, builder: &mut Builder<'_>) -> Result<()> {
    let (options, context) = (builder.options, builder.context);
    let maker = RowMaker { dialect: &USUAL, options, roots };
    let listings = if is_remote(folder) { Vec::new() } else { Listing::walk(folder, "", context)? };
    let paths = if is_remote(folder) { remote_paths(folder, 0)? } else { paths_in(&listings) };
    let has = |name: &str| paths.iter().any(|path| path == name);
    let card = if has(CARD) { Card::read(folder)? } else { Card::none() };
    let table_paths: Vec<String> = paths.iter().filter(|path| tables::is_named(path)).cloned().collect();
    let parquet_paths: Vec<String> = paths.iter().filter(|path| path.ends_with(EXTENSION)).cloned().collect();
    let is_saved = has(SAVED_SPLITS)
        || has(SAVED_DATASET) && table_paths.iter().any(|path| tables::is_arrow(path.as_ref()));
    let (mut config, saved) =
        (options.config.clone(), is_saved.then(|| saved_files(folder, has(SAVED_SPLITS))).transpose()?);
    let mut members = if let Some(saved) = &saved {
        dataset_card::refuse_config(options)?;
        saved
            .iter()
            .map(|(path, split)| (path.as_str(), split.clone().filter(|_| !options.turns_off("split"))))
            .collect()
    } else if let Some(chosen) = card.config(&table_paths, options)? {
        for split in &chosen.missing_splits {
            builder.tally.count("splits that the dataset card names, with no files here", split);
        }
        config = Some(chosen.name);
        chosen.members
    } else {
        by_names(&parquet_paths, builder)?
    };
    builder.inputs.extend(members.iter().map(|(path, _)| folder.join(path)));
    let count = members.len();
    keep_wanted(folder, &mut members, |file| tables::has_split_column(file, maker, context), builder)?;
    let shards =
        members.iter().map(|(path, split)| Shard { path: folder.join(path), split: split.as_deref() });
    let class_names = card.class_names(config.as_deref());
    tables::read_all(&shards.collect::<Vec<_>>(), &class_names, maker, builder, |row| roots.complete(row))?;
    let audio: Vec<String> = listings.iter().flat_map(Listing::audio_paths).collect();
    if !audio.is_empty() && members.len() == count && config.is_none() {
        report_unlisted(&audio, roots, builder);
    }
    let is_known = |name: &str| {
        name.ends_with(EXTENSION)
            || audio_stem(name).is_some()
            || (is_saved || config.is_some())
                && (tables::is_named(name) || [SAVED_DATASET, SAVED_SPLITS].contains(&name))
    };
    listings.iter().for_each(|listing| listing.report_others(is_known, &mut builder.tally));
    Ok(())
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let malformed = |cause| Error::malformed(cause).with_remedy("save the dataset again").in_file(path);
    serde_json::from_slice(&files::read(path)?).map_err(malformed)
}

/// The files that `save_to_disk` wrote, each with its split. Others beside them are `map`'s caches.
///
/// A single dataset also records a split, but both halves of `train_test_split` keep that of their source.
fn saved_files(folder: &Path, has_splits: bool) -> Result<Vec<(String, Option<String>)>> {
    #[derive(Deserialize)]
    struct Splits {
        splits: Vec<Option<String>>,
    }
    #[derive(Deserialize)]
    struct State {
        #[serde(rename = "_data_files")]
        files: Vec<DataFile>,
    }
    #[derive(Deserialize)]
    struct DataFile {
        filename: String,
    }
    let splits =
        if has_splits { read_json::<Splits>(&folder.join(SAVED_SPLITS))?.splits } else { vec![None] };
    let mut all = Vec::new();
    for split in splits {
        let prefix = split.as_ref().map(|split| format!("{split}/")).unwrap_or_default();
        let state: State = read_json(&folder.join(format!("{prefix}{SAVED_DATASET}")))?;
        all.extend(state.files.into_iter().map(|file| (format!("{prefix}{}", file.filename), split.clone())));
    }
    let is_outside = |path: &str| path.split('/').any(|name| ["", ".."].contains(&name));
    match all.iter().find(|(path, _)| is_outside(path)) {
        Some((path, _)) => Err(Error::malformed(format!("names {path}, which is not in its directory"))
            .with_remedy("save the dataset again")),
        None => Ok(all),
    }
}

/// The configuration and the split of `CONFIG/SPLIT/0000.parquet`. The Hub calls a split that it
/// converted in part `partial-train`, and divides a large one into `train-part0` and so on.
fn as_converted(path: &str) -> Option<(&str, &str)> {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let (config, rest) = path.split_once('/')?;
    let (split, file) = rest.strip_prefix("partial/").unwrap_or(rest).split_once('/')?;
    let split = split.strip_prefix("partial-").unwrap_or(split);
    let split =
        split.rsplit_once("-part").filter(|(_, part)| is_number(part)).map_or(split, |(split, _)| split);
    file.strip_suffix(EXTENSION).filter(|stem| stem.len() == 4 && is_number(stem)).map(|_| (config, split))
}

/// The files of a dataset that has no list of them.
fn by_names<'a>(paths: &'a [String], builder: &Builder<'_>) -> Result<Vec<Member<'a>>> {
    let options = builder.options;
    let converted: Vec<(&str, &str)> =
        paths.iter().map(|path| as_converted(path)).collect::<Option<_>>().unwrap_or_default();
    // `train/en/0000.parquet` has the two the other way round.
    let is_converted = converted.iter().any(|(_, split)| keyword(split).is_some());
    let directories: BTreeSet<&str> = paths.iter().filter_map(|path| Some(path.split_once('/')?.0)).collect();
    let names: Vec<String> = directories.into_iter().map(str::to_owned).collect();
    let mut paths: Vec<&str> = paths.iter().map(String::as_str).collect();
    if names.is_empty() {
        dataset_card::refuse_config(options)?;
    } else if is_converted || options.config.is_some() {
        let prefix = format!("{}/", names[dataset_card::choose(&names, |_| false, options)?]);
        paths.retain(|path| path.starts_with(&prefix));
    }
    let members = paths.iter().zip(splits_of(&paths, options)).map(|(path, split)| {
        let own = as_converted(path).filter(|_| is_converted && !options.turns_off("split"));
        (*path, own.map(|(_, split)| split).or(split).map(str::to_owned))
    });
    Ok(members.collect())
}

/// Leaves out the files of the splits that nobody wants, so that they are never opened.
/// `names_splits` says whether the rows in a file name their own splits.
pub fn keep_wanted(
    folder: &Path,
    members: &mut Vec<Member<'_>>,
    names_splits: impl FnOnce(&Path) -> Result<bool>,
    builder: &Builder<'_>,
) -> Result<()> {
    let (given, needed) = (&builder.options.splits, builder.options.needed.splits.as_ref());
    let is_needed = |split: &str| {
        needed.is_none_or(|patterns| {
            patterns.is_empty() || patterns.iter().any(|pattern| matches_pattern(pattern, split))
        })
    };
    let is_kept = |(_, split): &Member<'_>| {
        split.as_ref().is_none_or(|split| is_wanted(split, builder) && is_needed(split))
    };
    let names: BTreeSet<&str> = members.iter().filter_map(|(_, split)| split.as_deref()).collect();
    if names.is_empty() || given.is_empty() && needed.is_none() {
        return Ok(());
    }
    // A column comes before the file's name, and then any file may have rows of any split.
    let (first, _) = members.iter().find(|member| is_kept(member)).unwrap_or(&members[0]);
    if names_splits(&folder.join(first))? {
        return Ok(());
    }
    // These errors would otherwise come only after a pass over all the audio.
    let mut names = Vec::from_iter(names);
    let mut patterns = given.iter().chain(needed.into_iter().flatten());
    if let Some(pattern) = patterns.find(|pattern| !names.iter().any(|name| matches_pattern(pattern, name))) {
        // Rows in no split may yet get one, from a default or a join.
        let is_sure = members.iter().all(|(_, split)| split.is_some());
        return if is_sure { Err(no_such_split(pattern, &names)).in_file(folder) } else { Ok(()) };
    }
    names.retain(|name| is_wanted(name, builder));
    if needed.is_some_and(Vec::is_empty) && names.len() > 1 {
        return Err(several_splits(&names));
    }
    members.retain(is_kept);
    Ok(())
}
