//! A prepared dataset: a folder with `voxmill.json`, `manifest.jsonl` and the caches made from it.

pub(crate) mod cache;
pub mod file_cache;
mod index;
mod labels;
mod staging;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use arrow_buffer::Buffer;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use voxmill_base::output::Folder;
use voxmill_base::{Context, Error, Result, ResultExt, text_file};
use xxhash_rust::xxh3::Xxh3;

use self::index::Index;
pub use self::labels::StoredLabels;
pub use self::staging::Staging;
use crate::manifest::Origin;
use crate::paths::{self, Roots};
use crate::{Extent, Fault, Manifest, Probe, ReadOptions, SourceKind, source};

/// What `voxmill.json` holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Description {
    /// The version of the dataset's format.
    pub version: u32,
    /// Where the dataset was written. If it is moved without its audio, paths still start there.
    pub location: PathBuf,
    /// What is done to transcripts before they are encoded.
    pub normalization: Value,
    /// Whether each row with no start was known to be all of its file. An edit of the manifest voids this.
    pub whole_files: bool,
    /// The resolved options of the job.
    pub options: Value,
    /// A hash of everything that the files were made from.
    pub inputs: String,
    /// Each file that the job wrote, with its hash then.
    pub files: BTreeMap<String, String>,
}

impl Description {
    /// Files are moved, removed and downloaded by these names, so none may lead out of the folder.
    pub(crate) fn check_names(&self) -> Result<()> {
        let leaves =
            |name: &&String| !Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
        match self.files.keys().find(leaves) {
            Some(name) => Err(Error::malformed(format!("lists {name:?}, which is outside the dataset"))),
            None => Ok(()),
        }
    }
}

/// A prepared dataset's folder.
#[derive(Clone, Debug)]
pub struct Dataset {
    folder: PathBuf,
    description: Description,
}

impl Dataset {
    /// The version of the format that this release reads and writes.
    pub const VERSION: u32 = 1;
    /// The file whose presence makes a folder a complete dataset.
    pub const DESCRIPTION: &str = "voxmill.json";
    /// The utterances.
    pub const MANIFEST: &str = "manifest.jsonl";
    /// The SentencePiece model.
    pub const TOKENIZER: &str = "tokenizer.model";
    /// Each token with its id.
    pub const TOKENS: &str = "tokens.txt";
    /// The lang directory.
    pub const LANG: &str = "lang";

    /// Whether `folder` is a dataset, finished or not.
    pub fn is_at(folder: &Path) -> bool {
        folder.join(Self::DESCRIPTION).exists() || staging::is_begun(folder)
    }

    /// Reads `voxmill.json`.
    pub fn open(folder: &Path, context: &Context) -> Result<Self> {
        Folder::finish_interrupted(folder, context)?;
        let path = folder.join(Self::DESCRIPTION);
        if !path.exists() && staging::is_begun(folder) {
            let error = Error::malformed("the dataset is unfinished");
            return Err(error.with_remedy("run voxmill prepare again").in_file(folder));
        }
        Ok(Self { folder: folder.to_owned(), description: read_description(&path)? })
    }

    /// The folder, as it was named.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// What `voxmill.json` says.
    pub fn description(&self) -> &Description {
        &self.description
    }

    fn cache_folders(&self) -> Result<Vec<PathBuf>> {
        Ok(cache::folders(&paths::real(&self.folder)?))
    }
}

fn read_description(path: &Path) -> Result<Description> {
    let damaged = |error| Error::malformed(error).with_remedy("prepare the dataset again").in_file(path);
    let json: Value = serde_json::from_str(&text_file::read(path, None)?).map_err(damaged)?;
    if json["version"] != Dataset::VERSION {
        let message = format!("format version {}; this release reads {}", json["version"], Dataset::VERSION);
        return Err(Error::unsupported(message).with_remedy("upgrade voxmill").in_file(path));
    }
    let description = Description::deserialize(json).map_err(damaged)?;
    description.check_names().in_file(path).map(|()| description)
}

/// The hash of a file's bytes, as [`Description::files`] has it.
pub fn hash_file(path: &Path) -> Result<String> {
    let mut file = BufReader::with_capacity(1 << 18, File::open(path).in_file(path)?);
    let mut hasher = Xxh3::new();
    while let bytes @ [_, ..] = file.fill_buf().in_file(path)? {
        hasher.update(bytes);
        let len = bytes.len();
        file.consume(len);
    }
    Ok(format!("{:032x}", hasher.digest128()))
}

pub(crate) fn read(
    folder: &Path,
    options: &ReadOptions,
    context: &Context,
    collect_faults: bool,
) -> Result<(Manifest, Vec<Fault>)> {
    let dataset = Dataset::open(folder, context)?;
    let path = folder.join(Dataset::MANIFEST);
    let place = |manifest: Manifest| place(manifest, &dataset, options, context);
    let parse = |collect_faults| {
        let (manifest, faults) = source::read_as(SourceKind::Jsonl, &path, options, context, collect_faults)?;
        Ok::<_, Error>((place(manifest)?, faults))
    };
    if !options.variables.is_empty() || !options.columns.is_empty() {
        return parse(collect_faults);
    }
    let folders = dataset.cache_folders()?;
    let build = |hash: &str| {
        // Rows added by hand get their lengths once. Faults are left for whoever needs the lengths.
        let mut manifest = parse(false)?.0.probe_where_possible(Probe::Missing, context)?.0;
        let Description { whole_files, files, .. } = &dataset.description;
        if *whole_files && files.get(Dataset::MANIFEST).is_some_and(|written| written == hash) {
            let table = Arc::make_mut(&mut manifest.table);
            for at in 0..table.len {
                if table.extent(at) == Extent::Prefix {
                    table.set_extent(at, Extent::Whole);
                }
            }
            table.freeze();
        }
        let (fingerprint, probed) = (manifest.fingerprint(), manifest.is_probed());
        Ok(Index { table: Arc::unwrap_or_clone(manifest.table), fingerprint, probed })
    };
    let Index { table, fingerprint, probed } =
        match index::open_or_build(&path, &folders, collect_faults, context, build) {
            Err(_) if collect_faults => return parse(true),
            opened => opened.in_file(&path)?,
        };
    let manifest = place(Manifest::new(table, None, origin(&dataset, Roots::default(), options)))?;
    manifest.derived.table_fingerprint.get_or_init(|| fingerprint);
    manifest.derived.probed.get_or_init(|| probed);
    Ok((manifest, Vec::new()))
}

fn origin(dataset: &Dataset, roots: Roots, options: &ReadOptions) -> Arc<Origin> {
    let mut inputs = vec![dataset.folder.clone()];
    let own = [Dataset::MANIFEST, Dataset::DESCRIPTION].into_iter();
    inputs.extend(
        own.chain(dataset.description.files.keys().map(String::as_str)).map(|name| dataset.folder.join(name)),
    );
    let (kind, allow_commands) = (SourceKind::Prepared, options.allow_commands);
    Arc::new(Origin {
        kind,
        inputs,
        roots,
        allow_commands,
        dataset: Some(dataset.clone()),
        merged_labels: None,
    })
}

/// Starts paths at the dataset's folder or, if it was moved away from its audio, at its old one.
fn place(
    mut manifest: Manifest,
    dataset: &Dataset,
    options: &ReadOptions,
    context: &Context,
) -> Result<Manifest> {
    let mut roots = Roots::only(options.audio_root.as_deref().unwrap_or(&dataset.folder))?;
    let old = &dataset.description.location;
    if options.audio_root.is_none()
        && *old != roots.folder
        && old.is_absolute()
        && let Some(first) = manifest.table.audio.text(0)
        && !roots.resolve(first)?.exists()
        && Roots::only(old)?.resolve(first)?.exists()
    {
        context.note(format!("the dataset was moved without its audio, so paths start at {}", old.display()));
        roots = Roots::only(old)?;
    }
    manifest.origin = origin(dataset, roots, options);
    Ok(manifest)
}

impl Manifest {
    /// The bytes that `build` writes, aligned to 64. For a prepared dataset they are written once,
    /// by one process, and mapped by all; otherwise they are built in memory.
    ///
    /// `name` is part of a file name, and must change with everything but the rows that the bytes
    /// depend on: their layout's version and a tokenizer's fingerprint, say.
    pub fn cache(
        &self,
        name: &str,
        context: &Context,
        build: impl Fn(&mut dyn Write) -> Result<()>,
    ) -> Result<Buffer> {
        let Some(dataset) = self.dataset() else {
            return cache::open_or_build(&[], name, context, |buffer, _| Some(buffer), &build);
        };
        let name = format!("cache-{:016x}-{:016x}-{name}", self.table_fingerprint(), self.fingerprint());
        cache::open_or_build(&dataset.cache_folders()?, &name, context, |buffer, _| Some(buffer), &build)
    }
}
