//! Lists the members of a tar without reading their audio.

use std::io::{self, Read as _, Seek, SeekFrom};
use std::path::Path;

use serde::{Deserialize, Serialize};
use voxmill_base::{Context, Error, Result, ResultExt};
use voxmill_dataset::cache_for_file;
use voxmill_store::{Blob, Location, files, hub, is_remote};

use super::write::BLOCK;
use crate::Row;
use crate::file_names::{FIELD_MEMBERS, audio_stem};

/// The largest transcript or JSON member that is read.
const MAX_LABEL_BYTES: u64 = 16 << 20;
/// The largest member that becomes a field.
const MAX_FIELD_BYTES: u64 = 64 << 10;
/// The largest audio that is measured during a scan. Of a larger one, reading only the header saves bytes.
const MAX_MEASURED_BYTES: u64 = REMOTE_WINDOW as u64;
/// How much is read at once: little from a disk, where audio can be skipped, and much from a store.
const LOCAL_WINDOW: usize = 4 << 10;
const REMOTE_WINDOW: usize = 8 << 20;

#[derive(Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    pub offset: u64,
    pub len: u64,
    /// The bytes of a `.txt`, a `.json`, or a small member of text among [`FIELD_MEMBERS`].
    pub label: Option<Vec<u8>>,
    /// The rate and the number of samples of audio that was measured as it went by.
    pub length: Option<(u32, u64)>,
}

impl Member {
    /// Says that the row's audio is this member of `tar`.
    pub fn place(&self, tar: &str, row: &mut Row<'_>) {
        row.audio = Some(tar.to_owned().into());
        (row.byte_offset, row.byte_length) = (Some(self.offset), Some(self.len));
    }
}

/// A blob as a stream, which keeps its buffer when it seeks.
struct Windowed {
    blob: Blob,
    position: u64,
    step: usize,
    window: (u64, Vec<u8>),
}

impl io::Read for Windowed {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if !(self.window.0..self.window.0 + self.window.1.len() as u64).contains(&self.position) {
            self.window = (self.position, self.blob.get(self.position, self.step)?.into_owned());
        }
        let read = (&self.window.1[(self.position - self.window.0) as usize..]).read(out)?;
        self.position += read as u64;
        Ok(read)
    }
}

impl Seek for Windowed {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::Current(step) => self.position.saturating_add_signed(step),
            SeekFrom::End(step) => self.blob.size()?.saturating_add_signed(step),
        };
        Ok(self.position)
    }
}

/// The files in a tar, in order, without hidden ones.
pub fn members(path: &Path, context: &Context) -> Result<Vec<Member>> {
    if !hub::is_hub(path) {
        return scan(path, false, context);
    }
    // Scanning downloads the tar. There its version is a hash, so one scan serves the machine for good.
    let version = files::version(path)? + "\n";
    let build = |out: &mut dyn io::Write| {
        let members = scan(path, true, context).in_file(path)?;
        out.write_all(version.as_bytes())?;
        Ok(serde_json::to_writer(out, &members).map_err(io::Error::from)?)
    };
    let cached = cache_for_file(path, "members-v1", version.as_bytes(), context, &build)?;
    serde_json::from_slice(&cached[version.len()..]).map_err(Error::malformed)
}

/// `measures` reads the audio too, which spares a request for each header later.
fn scan(path: &Path, measures: bool, context: &Context) -> Result<Vec<Member>> {
    let blob = Location::File(path.to_owned()).open()?;
    if blob.head().starts_with(b"\x1f\x8b") {
        let error = Error::unsupported("a compressed tar cannot be read in place");
        return Err(error.with_remedy("decompress it, or name it .tar.gz and give it to `voxmill pack`"));
    }
    let (size, step) = (blob.size()?, if is_remote(path) { REMOTE_WINDOW } else { LOCAL_WINDOW });
    let mut archive = tar::Archive::new(Windowed { blob, position: 0, step, window: (0, Vec::new()) });
    let damaged = |what: &str| Error::malformed(what).with_remedy("fetch it again");
    let (mut members, mut end) = (Vec::new(), 0);
    for entry in archive.entries_with_seek()? {
        context.check()?;
        // The library's own errors quote the header's bytes.
        let mut entry = entry.map_err(|error| match error.downcast::<Error>() {
            Ok(error) => error,
            Err(_) => damaged(&format!("the tar is damaged or cut short after byte {end}")),
        })?;
        let (offset, len) = (entry.raw_file_position(), entry.size());
        end = offset.saturating_add(len);
        let name = String::from_utf8_lossy(&entry.path_bytes()).trim_start_matches("./").to_owned();
        let is_hidden = name.rsplit('/').next().is_some_and(|last| last.starts_with('.'));
        let kind = entry.header().entry_type();
        if audio_stem(&name).is_some() && (kind.is_hard_link() || kind.is_symlink() || kind.is_gnu_sparse()) {
            return Err(Error::unsupported(format!("{name} is a link or a sparse file"))
                .with_remedy("make it again, with `tar --dereference --hard-dereference`"));
        }
        if !kind.is_file() || is_hidden {
            continue;
        }
        let is_field = len <= MAX_FIELD_BYTES
            && name.rsplit_once('.').is_some_and(|(_, extension)| FIELD_MEMBERS.contains(&extension));
        let mut label = (is_field || name.ends_with(".txt") || name.ends_with(".json")).then(Vec::new);
        if let Some(bytes) = &mut label {
            if len > MAX_LABEL_BYTES {
                return Err(Error::limit(format!("{name} is over {} MiB", MAX_LABEL_BYTES >> 20)));
            }
            entry.read_to_end(bytes)?;
        }
        let label = label.filter(|bytes| !is_field || !bytes.contains(&0) && str::from_utf8(bytes).is_ok());
        let mut length = None;
        if measures && len <= MAX_MEASURED_BYTES && audio_stem(&name).is_some() {
            let mut bytes = Vec::with_capacity(len as usize);
            entry.read_to_end(&mut bytes)?;
            // A fault is reported when the row is probed.
            let header =
                voxmill_audio::probe(&Location::Memory { name: name.clone().into(), bytes: bytes.into() });
            length =
                header.ok().map(|info| (info.sample_rate, info.num_samples.0)).filter(|(_, len)| *len > 0);
        }
        members.push(Member { name, offset, len, label, length });
    }
    // Only the empty block at the end tells a whole tar from one cut between two members.
    if size.saturating_sub(end) < BLOCK {
        return Err(damaged("the tar is cut short"));
    }
    Ok(members)
}
