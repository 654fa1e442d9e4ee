//! Which tars, and which of NeMo's manifests, some paths ask for.

use std::io;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use voxmill_base::atomic::folder_of;
use voxmill_base::{Context, Error, ErrorKind, Result, option};
use voxmill_store::{files, hub, is_remote};

use super::index::{is_named, is_sharded_manifest, is_tar};
use super::nemo::{self, SHARDED_MANIFESTS};
use super::{PACK_CLAIM, PACK_SCRATCH};
use crate::file_names::name_of;
use crate::listing::Listing;
use crate::{Dataset, ReadOptions, paths};

/// The tars of one folder. Paths start at the folder that all groups share.
pub struct Group {
    pub tars: Vec<String>,
    /// NeMo's; none if the tars are not.
    pub manifests: Vec<String>,
    /// Whether the folder may have other tars, whose rows are not wanted.
    pub is_partial: bool,
    /// All that is known to be in the folder.
    pub listing: Listing,
}

/// What is asked for in one folder.
struct Choice<'a> {
    /// Where the paths of tars and manifests start.
    folder: &'a Path,
    /// Whether the folder itself is named, so that its subfolders count.
    is_whole: bool,
    /// With none, all that there are.
    tars: Vec<String>,
    /// With none, those that are found.
    manifests: Vec<String>,
}

/// The folder that holds all of `parts`, and their tars. It is empty if some are in another store.
pub fn groups(parts: &[PathBuf], options: &ReadOptions, context: &Context) -> Result<(PathBuf, Vec<Group>)> {
    let mut choices: IndexMap<_, Choice<'_>> = IndexMap::new();
    for part in parts {
        let new = Choice::of(part);
        // Each folder is listed, and its manifest read, once for all of its tars.
        match choices.entry((new.folder, new.tars.is_empty().then_some(part), new.manifests.is_empty())) {
            indexmap::map::Entry::Occupied(mut known) => {
                known.get_mut().tars.extend(new.tars);
                known.get_mut().manifests.extend(new.manifests);
            }
            indexmap::map::Entry::Vacant(place) => drop(place.insert(new)),
        }
    }
    let folders = match choices.values().collect::<Vec<_>>()[..] {
        [only] => vec![only.folder.to_owned()],
        _ => choices.values().map(|choice| absolute(choice.folder)).collect::<Result<_>>()?,
    };
    let holds_all = |above: &&Path| {
        folders.iter().all(|folder| folder.starts_with(above) && is_remote(folder) == is_remote(above))
    };
    let shared = folders.first().and_then(|first| first.ancestors().find(holds_all)).unwrap_or(Path::new(""));
    let mut groups = Vec::new();
    for (choice, folder) in choices.values().zip(&folders) {
        let way = if shared.as_os_str().is_empty() {
            folder
        } else {
            folder.strip_prefix(shared).unwrap_or(folder)
        };
        let way = paths::to_text(way.join(""))?;
        let before = groups.len();
        for listing in choice.listings(options, context)? {
            let from_shared =
                |names: &[String]| names.iter().map(|name| way.clone() + &listing.path(name)).collect();
            let tars = choice.tars(&listing);
            if !tars.is_empty() {
                groups.push(Group {
                    tars: from_shared(&tars),
                    manifests: from_shared(&choice.manifests(&listing)?),
                    is_partial: !choice.tars.is_empty(),
                    listing: Listing { prefix: way.clone() + &listing.prefix, ..listing },
                });
            }
        }
        if groups.len() == before {
            let error = Error::lookup("there is no dataset here, and no uncompressed tars");
            return Err(error
                .with_remedy("name a packed dataset, a manifest or a folder of tars")
                .in_file(choice.folder));
        }
    }
    Ok((shared.to_owned(), groups))
}

/// A link keeps its own name, which may be that of a split.
fn absolute(folder: &Path) -> Result<PathBuf> {
    match folder.file_name() {
        Some(name) if !is_remote(folder) => Ok(paths::real(folder_of(folder))?.join(name)),
        _ => paths::real(folder),
    }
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
        Self {
            folder,
            is_whole: folder == source,
            tars: Vec::from_iter(tar),
            manifests: Vec::from_iter(manifest),
        }
    }

    /// The folders to read.
    fn listings(&self, options: &ReadOptions, context: &Context) -> Result<Vec<Listing>> {
        let folder = self.folder;
        let files = match is_remote(folder) {
            true if !self.tars.is_empty() => self.beside_remote_tars()?,
            false if self.is_whole && !Dataset::is_at(folder) => {
                let mut listings = Listing::walk(folder, "", context)?;
                listings.retain(|listing| !folder.join(&listing.prefix).join(PACK_SCRATCH).exists());
                return Ok(listings);
            }
            _ => files::list(folder)?,
        };
        // In a bucket, what lies below a folder of tars may be any amount of other things.
        if self.is_whole
            && is_remote(folder)
            && (hub::is_hub(folder) || !files.iter().any(|name| is_tar(name)))
        {
            return remote_subfolders(folder, options, context);
        }
        Ok(vec![Listing { files, ..Listing::default() }])
    }

    /// The tars and, if they are named like NeMo's, what is beside them. A store may serve a tar and
    /// yet not list its folder.
    fn beside_remote_tars(&self) -> Result<Vec<String>> {
        files::use_store(self.folder)?;
        let mut files = self.tars.clone();
        if !self.manifests.is_empty() || !self.tars.iter().any(|name| nemo::is_tar(name)) {
            return Ok(files);
        }
        let is_denied = |error: &Error| error.kind() == ErrorKind::Io(io::ErrorKind::PermissionDenied);
        match files::list(self.folder) {
            Ok(listed) if !listed.is_empty() => return Ok(listed),
            Err(error) if !is_denied(&error) => return Err(error),
            _ => {}
        }
        match files::if_present(files::size(&self.folder.join(nemo::MANIFEST))) {
            Err(error) if !is_denied(&error) => return Err(error),
            found => files.extend(found.ok().flatten().map(|_| nemo::MANIFEST.to_owned())),
        }
        Ok(files)
    }

    /// The names of the wanted tars in one folder.
    fn tars(&self, listing: &Listing) -> Vec<String> {
        match &self.tars[..] {
            [] => listing.files.iter().filter(|name| is_tar(name)).cloned().collect(),
            named => named.to_vec(),
        }
    }

    /// The paths, from one folder, of the NeMo manifests for its tars.
    fn manifests(&self, listing: &Listing) -> Result<Vec<String>> {
        if !self.manifests.is_empty() {
            return Ok(self.manifests.clone());
        }
        match nemo::manifests(&self.folder.join(&listing.prefix), &listing.files) {
            Err(error)
                if error.kind() == ErrorKind::Io(io::ErrorKind::PermissionDenied)
                    && !self.tars.is_empty() =>
            {
                Ok(Vec::new())
            }
            found => found,
        }
    }
}

/// The folders with tars at and below the URL `folder`, but for unfinished datasets.
fn remote_subfolders(folder: &Path, options: &ReadOptions, context: &Context) -> Result<Vec<Listing>> {
    let has_tars = |listing: &Listing| listing.files.iter().any(|name| is_tar(name));
    let listings = Listing::walk(folder, "", context)?;
    let mut paths = listings.iter().flat_map(|listing| listing.files.iter().map(|name| listing.path(name)));
    let table = paths.find(|path| [".scp", ".parquet", ".tsv", ".csv"].iter().any(|end| path.ends_with(end)));
    if let Some(table) =
        table.filter(|_| options.from.is_none() && !has_tars(&listings[0]) && listings.iter().any(has_tars))
    {
        let error =
            Error::unsupported(format!("the transcripts of these tars may be in tables, such as {table}"));
        let remedy = format!(
            "pass {} to read the tars alone, and {} to add a table",
            option("from").set("tars"),
            option("join")
        );
        return Err(error.with_remedy(remedy).in_file(folder));
    }
    let mut finished = Vec::new();
    for listing in listings.into_iter().filter(has_tars) {
        if files::size(&folder.join(&listing.prefix).join(PACK_SCRATCH).join(PACK_CLAIM)).is_err() {
            finished.push(listing);
        }
    }
    Ok(finished)
}
