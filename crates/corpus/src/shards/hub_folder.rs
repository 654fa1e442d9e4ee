//! A folder of audio files on the Hub, read through a [skeleton](crate::source::skeleton) in the user's cache.

use std::fs;
use std::path::Path;

use voxmill_base::{Context, Result, ResultExt, atomic};
use voxmill_store::{Fetcher, Location, files};

use super::Read;
use super::mirror::LocalCopy;
use crate::ReadOptions;
use crate::file_names::audio_stem;
use crate::listing::Listing;
use crate::source::skeleton::Skeleton;
use crate::source::{archive, copied};

/// Files that hold no labels, and so are not fetched, though they are not audio.
#[rustfmt::skip]
const NOT_LABELS: [&str; 24] = [
    "zip", "7z", "rar", "tar", "xz", "zst", "npy", "npz", "pt", "pth", "ckpt", "safetensors", "bin", "h5", "pkl",
    "ark", "png", "jpg", "jpeg", "gif", "webp", "pdf", "avi", "wma",
];
/// Written when the skeleton beside it is whole.
const MARKER: &str = ".complete";

/// `url` is `given` at one commit, and `listings` are of its folders.
pub fn read(
    (given, url): (&Path, &Path),
    listings: &[Listing],
    options: &ReadOptions,
    context: &Context,
    collect_faults: bool,
) -> Result<Read> {
    // A folder's name can say which split it holds.
    let name = url.file_name().unwrap_or_default();
    let copy =
        LocalCopy::of(given, url.as_os_str().as_encoded_bytes(), MARKER.as_ref(), context, |folder| {
            fill(&mut Skeleton::new(&folder.join(name))?, url, listings, context)?;
            atomic::write(folder.join(MARKER), "")
        })?;
    copied::read(&copy.path.with_file_name(name), url, options, context, collect_faults)
}

fn may_hold_labels(path: &str) -> bool {
    let extension = path.rsplit_once('.').map_or("", |(_, extension)| extension);
    audio_stem(path).is_none()
        && archive::stem(path).is_none()
        && !NOT_LABELS.iter().any(|known| known.eq_ignore_ascii_case(extension))
}

fn fill(skeleton: &mut Skeleton, url: &Path, listings: &[Listing], context: &Context) -> Result<()> {
    let paths = listings.iter().flat_map(|listing| listing.files.iter().map(|name| listing.path(name)));
    let (labels, others): (Vec<String>, _) = paths.partition(|path| may_hold_labels(path));
    others.iter().try_for_each(|path| context.check().and_then(|()| skeleton.stand_in(path)))?;
    context.begin("fetching labels", Some(labels.len() as u64));
    let fetcher = Fetcher::new(labels.iter().map(|path| Location::File(url.join(path))));
    for (path, fetched) in labels.iter().zip(fetcher) {
        let place = skeleton.place(path)?;
        match fetched? {
            Location::Memory { bytes, .. } => fs::write(&place, bytes).in_file(&place)?,
            _ => files::download(&url.join(path), &place, context)?,
        }
        context.advance(1)?;
    }
    Ok(())
}
