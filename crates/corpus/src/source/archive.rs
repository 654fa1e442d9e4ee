//! A corpus in a compressed tar, which can be read only once and in order.
//!
//! Its transcripts may come before, among or after its audio. So each recording is handed on as it
//! passes, the other files go to a [skeleton](super::skeleton), and the rows are read from that in the end.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use bzip2::bufread::MultiBzDecoder;
use flate2::bufread::MultiGzDecoder;
use voxmill_base::{Context, Error, Result, ResultExt, option_name};
use voxmill_store::{MAX_PIPED_BYTES, files, hub};

use super::skeleton::Skeleton;
use super::{AnySource, amend, copied, standard_input};
use crate::file_names::{audio_stem, is_about_corpus};
use crate::listing::is_hidden;
use crate::{Manifest, ReadOptions};

const ENDINGS: [&str; 5] = [".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tbz"];
/// Enough to recognise a tar. bzip2 gives nothing until it has a whole block.
pub const HEAD_BYTES: u64 = 1 << 20;
const BLOCK: u64 = 512;
/// AISHELL's archive holds one for each speaker.
const MAX_NESTING: usize = 2;

/// Takes a recording's path in the archive, and its bytes.
type OnAudio<'a> = &'a mut dyn FnMut(String, Bytes) -> Result<()>;

/// A `.tar.gz` or `.tar.bz2` of a corpus, on disk or at a URL; or any tar on standard input.
#[derive(Debug)]
pub struct Archive {
    /// `None` for standard input.
    path: Option<PathBuf>,
}

/// `name` without its ending, if that is one of a compressed tar.
pub fn stem(name: &str) -> Option<&str> {
    let lower = name.to_ascii_lowercase();
    ENDINGS.iter().find(|ending| lower.ends_with(**ending)).map(|ending| &name[..name.len() - ending.len()])
}

pub fn is_named(path: &Path) -> bool {
    path.to_str().and_then(stem).is_some() && !path.is_dir()
}

/// Whether `head` is the start of a tar, compressed or not.
pub fn starts_one(head: &[u8]) -> bool {
    let mut header = [0; BLOCK as usize];
    decompressed(head).and_then(|mut tar| tar.read_exact(&mut header)).is_ok()
        && header[257..].starts_with(b"ustar")
}

/// The error of any other command than `pack`.
pub fn only_for_pack() -> Error {
    Error::unsupported("this is an archive, which can be read only from start to end")
        .with_remedy("make it a dataset first, with `voxmill pack ARCHIVE DEST`; or unpack it")
}

fn decompressed<'a>(stream: impl io::Read + 'a) -> io::Result<Box<dyn io::Read + 'a>> {
    let mut stream = BufReader::with_capacity(1 << 18, stream);
    Ok(match stream.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(stream)),
        [b'B', b'Z', b'h', b'1'..=b'9', b'1', b'A', b'Y', ..] => Box::new(MultiBzDecoder::new(stream)),
        _ => Box::new(stream),
    })
}

impl Archive {
    /// `None` if `source` is anything else. Standard input is looked at, and nothing of it is lost.
    pub fn at(source: &AnySource) -> Result<Option<Self>> {
        match source.path() {
            Some(path) if path.as_os_str() == "-" => {
                Ok(standard_input::is_archive()?.then_some(Self { path: None }))
            }
            Some(path) if is_named(path) => Ok(Some(Self { path: Some(hub::pinned(path)?) })),
            _ => Ok(None),
        }
    }

    /// What messages call it. Its rows' paths start here.
    pub fn name(&self) -> &Path {
        self.path.as_deref().unwrap_or(standard_input::NAME.as_ref())
    }

    /// Text that changes when the archive does; `None` for standard input.
    pub fn version(&self) -> Result<Option<String>> {
        self.path.as_deref().map(files::version).transpose()
    }

    /// Hands each recording to `on_audio`, and returns the rows that the unpacked folder would give.
    /// Their audio cannot be opened: see [`Archive::member_of`].
    pub fn read(&self, options: &ReadOptions, context: &Context, on_audio: OnAudio<'_>) -> Result<Manifest> {
        if options.audio_root.is_some() {
            return Err(Error::usage(format!("{} does not apply to an archive", option_name("audio_root"))));
        }
        let scratch = tempfile::tempdir().in_file(std::env::temp_dir())?;
        // A folder's name can say which split it holds.
        let name = self.name().file_name().and_then(|name| stem(name.to_str()?));
        let root = scratch
            .path()
            .join(name.filter(|name| !name.starts_with('.') && !name.is_empty()).unwrap_or("corpus"));
        let stream: Box<dyn io::Read + Send> = match &self.path {
            Some(path) => files::stream(path)?,
            None => Box::new(standard_input::stream()),
        };
        let mut reader = Reader { skeleton: Skeleton::new(&root)?, on_audio, context };
        reader
            .read(&mut decompressed(stream).map_err(damaged).in_file(self.name())?, "", 0)
            .in_file(self.name())?;
        let (manifest, _) = copied::read(&root, self.name(), options, context, false)?;
        if manifest.dataset().is_some() {
            let error = Error::unsupported("this holds a dataset that voxmill prepared or packed");
            return Err(error.with_remedy("unpack it").in_file(self.name()));
        }
        amend::apply(manifest, options, context)
    }

    /// The path in the archive of the audio of one of its rows.
    pub fn member_of(&self, manifest: &Manifest, row: usize) -> Result<String> {
        let inside = match manifest.location(row)? {
            voxmill_store::Location::File(path) => {
                path.strip_prefix(self.name()).ok().and_then(Path::to_str).map(plain)
            }
            _ => None,
        };
        inside.ok_or_else(|| {
            Error::unsupported("its audio is not a file in the archive").with_remedy("unpack the archive")
        })
    }
}

/// `path` without empty and `.` parts.
fn plain(path: &str) -> String {
    path.split('/').filter(|part| !matches!(*part, "" | ".")).collect::<Vec<_>>().join("/")
}

/// The libraries' own errors quote the bytes that they could not read.
fn damaged(error: io::Error) -> Error {
    match error.downcast::<Error>() {
        Ok(error) => error,
        Err(error) if error.raw_os_error().is_some() => error.into(),
        Err(_) => cut_short(),
    }
}

fn cut_short() -> Error {
    Error::malformed("the archive is damaged or cut short").with_remedy("fetch it again")
}

struct Counting<'a> {
    stream: &'a mut dyn io::Read,
    count: u64,
}

impl io::Read for Counting<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.stream.read(out).inspect(|read| self.count += *read as u64)
    }
}

struct Reader<'a, 'b> {
    skeleton: Skeleton,
    on_audio: OnAudio<'b>,
    context: &'a Context,
}

impl Reader<'_, '_> {
    /// Reads a tar whose files belong in the folder `prefix`.
    fn read(&mut self, stream: &mut dyn io::Read, prefix: &str, depth: usize) -> Result<()> {
        let mut tar = tar::Archive::new(Counting { stream, count: 0 });
        // Reading on past the end takes in archives that were joined, and verifies the checksum.
        tar.set_ignore_zeros(true);
        let mut end = 0;
        for entry in tar.entries().map_err(damaged)? {
            self.context.check()?;
            let mut entry = entry.map_err(damaged)?;
            end = entry.raw_file_position().saturating_add(entry.size());
            let (kind, bytes) = (entry.header().entry_type(), entry.path_bytes().into_owned());
            let odd = |_| {
                Error::unsupported("a file's name is not UTF-8")
                    .with_remedy("unpack the archive, and rename it")
            };
            let path = plain(&[prefix, &String::from_utf8(bytes).map_err(odd)?].join("/"));
            let (folder, name) = path.rsplit_once('/').unwrap_or(("", &path));
            if path.split('/').any(|part| part == ".." || cfg!(windows) && part.contains(['\\', ':'])) {
                return Err(Error::malformed(format!("{path:?} leads out of the archive")));
            } else if name.is_empty() || path.split('/').any(is_hidden) {
                continue;
            } else if (kind.is_hard_link() || kind.is_symlink() || kind.is_gnu_sparse())
                && !is_about_corpus(name)
            {
                return Err(Error::unsupported(format!("{path} is a link or a sparse file")).with_remedy(
                    "unpack the archive, or make it again with `tar --dereference --hard-dereference`",
                ));
            } else if !kind.is_file() {
                continue;
            }
            let size = entry.size();
            if audio_stem(name).is_some() {
                let bytes = whole(&mut entry, size, &path)?;
                self.skeleton.stand_in(&path)?;
                (self.on_audio)(path, bytes)?;
            } else if stem(name).is_some() || name.ends_with(".tar") {
                if depth == MAX_NESTING {
                    return Err(Error::limit(format!("archives nest over {MAX_NESTING} deep, at {path}")));
                }
                self.read(&mut decompressed(&mut entry).map_err(damaged)?, folder, depth + 1)?;
            } else {
                let place = self.skeleton.place(&path)?;
                io::copy(&mut entry, &mut File::create(&place).in_file(&place)?).map_err(damaged)?;
            }
        }
        // Only the empty block at the end tells a whole tar from one cut between two members.
        if tar.into_inner().count.saturating_sub(end) < BLOCK { Err(cut_short()) } else { Ok(()) }
    }
}

fn whole(member: &mut impl io::Read, size: u64, path: &str) -> Result<Bytes> {
    if size > MAX_PIPED_BYTES {
        return Err(Error::limit(format!("{path} is over {} GiB", MAX_PIPED_BYTES >> 30))
            .with_remedy("unpack the archive"));
    }
    // The size is only the header's word.
    let mut bytes = Vec::with_capacity(size.min(16 << 20) as usize);
    if (member.read_to_end(&mut bytes).map_err(damaged)? as u64) < size {
        return Err(cut_short());
    }
    Ok(bytes.into())
}
