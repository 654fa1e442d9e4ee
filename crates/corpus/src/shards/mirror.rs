//! Reads a remote dataset or manifest through a local copy of all but its audio. Parquet and Arrow
//! files are read where they are.

mod copies;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use voxmill_base::{Context, Error, Result, ResultExt, atomic};
use voxmill_store::{Bytes, files, hub, is_remote};

pub use self::copies::LocalCopy;
use super::{Read, index};
use crate::formats::tables;
use crate::layouts::hugging_face;
use crate::manifest::Origin;
use crate::paths::Roots;
use crate::{Dataset, Description, ReadOptions, SourceKind, hash_file, source};

const MANIFEST_ENDINGS: [&str; 4] = [".jsonl", ".json", ".csv", ".tsv"];

/// `None` if `url` is neither a dataset nor a manifest.
pub fn read(
    url: &Path,
    options: &ReadOptions,
    context: &Context,
    collect_faults: bool,
) -> Result<Option<Read>> {
    if index::is_named(url) {
        return Ok(None);
    }
    let url = if url.ends_with(Dataset::DESCRIPTION) { atomic::folder_of(url) } else { url };
    let name = url.to_string_lossy().to_lowercase();
    let in_place = |root: &Path| {
        let audio_root = Some(options.audio_root.as_deref().unwrap_or(root).to_owned());
        let options = ReadOptions { audio_root, ..options.clone() };
        source::read_as(SourceKind::Parquet, url, &options, context, collect_faults).map(Some)
    };
    let (copy, root) = if tables::is_named(url) {
        return in_place(atomic::folder_of(url));
    } else if MANIFEST_ENDINGS.iter().any(|end| name.trim_end_matches(".gz").ends_with(end)) {
        (download(url, context)?, atomic::folder_of(url))
    } else if let Some(description) = description_at(url)? {
        (of_dataset(url, &description, context)?, url)
    } else if options.from.is_none_or(|kind| kind == SourceKind::Parquet) && has_tables(url)? {
        return in_place(url);
    } else if name.starts_with("http") && files::entries(url)?.is_empty() {
        return Err(Error::lookup("there is no dataset here, and the server lists no files")
            .with_remedy("for a folder of tars, turn on its index page or WebDAV; or name each tar")
            .in_file(url));
    } else {
        return Ok(None);
    };
    let audio_root = options.audio_root.as_deref().unwrap_or(root);
    let options = ReadOptions { audio_root: Some(audio_root.to_owned()), ..options.clone() };
    let (mut manifest, faults) = source::read_path(&copy.path, &options, context, collect_faults)?;
    let origin = Origin::new(manifest.kind(), vec![url.to_owned()], Roots::only(audio_root)?, &options);
    manifest.origin = Arc::new(Origin { dataset: manifest.dataset().cloned(), ..origin });
    copy.keep_for(&manifest.origin);
    Ok(Some((manifest, faults)))
}

/// The bytes of the description of the dataset at `url`, if one is there.
fn description_at(url: &Path) -> Result<Option<Bytes>> {
    // The Hub counts requests, and the listing is needed anyway.
    if hub::is_hub(url) && !files::list(url)?.iter().any(|name| name == Dataset::DESCRIPTION) {
        return Ok(None);
    }
    files::if_present(files::read(&url.join(Dataset::DESCRIPTION)))
}

/// Whether the folder at `url` is a Hugging Face dataset. Tables beside tars only describe them.
fn has_tables(url: &Path) -> Result<bool> {
    let paths = hugging_face::remote_paths(url, 0)?;
    Ok(!paths.iter().any(|path| !path.contains('/') && index::is_named(path.as_ref()))
        && hugging_face::is_among(url, &paths)?)
}

/// A local file with the contents of `path`, which may be that itself.
pub fn of_file(path: &Path, context: &Context) -> Result<PathBuf> {
    if !is_remote(path) {
        return Ok(path.to_owned());
    }
    Ok(download(path, context)?.path)
}

fn download(url: &Path, context: &Context) -> Result<LocalCopy> {
    let name = Path::new(url.file_name().unwrap_or_default());
    let fill = |folder: &Path| files::download(url, &folder.join(name), context);
    LocalCopy::of(url, files::version(url)?.as_bytes(), name, context, fill)
}

fn of_dataset(url: &Path, description: &[u8], context: &Context) -> Result<LocalCopy> {
    LocalCopy::of(url, description, Dataset::DESCRIPTION.as_ref(), context, |folder| {
        let parsed = serde_json::from_slice::<Description>(description).map_err(Error::malformed);
        let checked = parsed.and_then(|parsed| parsed.check_names().map(|()| parsed.files));
        for (name, hash) in checked.in_file(url.join(Dataset::DESCRIPTION))? {
            let (remote, local) = (url.join(&name), folder.join(&name));
            files::download(&remote, &local, context)?;
            if hash_file(&local)? != hash {
                return Err(Error::malformed("is not what voxmill.json says was written")
                    .with_remedy("upload it again; to use an edited manifest, name that file as the source")
                    .in_file(remote));
            }
        }
        atomic::write(folder.join(Dataset::DESCRIPTION), description)
    })
}
