//! Lists the audio in WebDataset and NeMo tars, which stays where it is.

use std::io::{self, Read as _, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;
use rayon::prelude::*;
use voxmill_base::text_file::{TextReader, trim};
use voxmill_base::{Context, Error, Result, ResultExt, atomic};
use voxmill_store::{Blob, Location, files, is_remote};

use super::write::{BLOCK, key_of};
use super::{Read, mirror};
use crate::builder::Builder;
use crate::fields::{NEMO, Role, RowMaker, USUAL};
use crate::formats::jsonl;
use crate::layouts::{Listing, audio_stem};
use crate::manifest::Origin;
use crate::paths::Roots;
use crate::{Dataset, Manifest, ReadOptions, Row, SourceKind, json};

const NEMO_MANIFEST: &str = "tarred_audio_manifest.json";
/// The largest transcript or JSON member that is read.
const MAX_LABEL_BYTES: u64 = 16 << 20;
/// How much is read at once: little from a disk, where audio can be skipped, and much from a store.
const LOCAL_WINDOW: usize = 4 << 10;
const REMOTE_WINDOW: usize = 8 << 20;

fn is_tar(name: &str) -> bool {
    name.ends_with(".tar") && !name.starts_with('.')
}

/// Whether `path` names a tar, or NeMo's manifest of some.
pub fn is_named(path: &Path) -> bool {
    path.file_name().and_then(|name| name.to_str()).is_some_and(|name| is_tar(name) || name == NEMO_MANIFEST)
}

/// A folder counts if it has tars and nothing else that could hold the audio.
pub fn is_at(source: &Path, given: Option<SourceKind>) -> bool {
    let holds_only_tars = |Listing { files, folders, .. }: Listing| {
        files.iter().any(|name| is_tar(name))
            && !files.iter().any(|name| audio_stem(name).is_some() || name.ends_with(".scp"))
            && folders.iter().all(|name| name == "sharded_manifests")
    };
    match given {
        Some(kind) => kind == SourceKind::Tars,
        None if !source.is_dir() => is_named(source),
        None => !Dataset::is_at(source) && Listing::of(source, "").is_ok_and(holds_only_tars),
    }
}

pub fn read(source: &Path, options: &ReadOptions, context: &Context, collect_faults: bool) -> Result<Read> {
    let is_file = is_named(source) && !source.is_dir() || source.is_file();
    let folder = if is_file { atomic::folder_of(source) } else { source };
    let only = source.file_name().filter(|name| is_file && *name != NEMO_MANIFEST);
    let names = match only {
        Some(name) => vec![name.to_string_lossy().into_owned()],
        None => files::list(folder)?,
    };
    let tars: Vec<&String> = names.iter().filter(|name| only.is_some() || is_tar(name)).collect();
    if tars.is_empty() {
        let error = Error::lookup("there is no dataset here, and no uncompressed tars");
        return Err(error
            .with_remedy("name a packed dataset, a manifest or a folder of tars")
            .in_file(source));
    }
    if names.iter().any(|name| name.starts_with("cuts.") && name.contains(".jsonl")) {
        let error = Error::unsupported("this is Lhotse Shar, whose transcripts are not in its tars");
        return Err(error.with_remedy("name the cuts that it was made from").in_file(source));
    }
    context.begin("reading tars", None);
    let roots = Roots::only(folder)?;
    let mut builder = Builder::new(options, context, collect_faults);
    if names.iter().any(|name| name == NEMO_MANIFEST) {
        read_nemo(folder, &tars, &roots, &mut builder)?;
    } else {
        builder
            .extend(tars.iter().map(Ok), |tar, builder| read_webdataset(&folder.join(tar), tar, builder))?;
    }
    let inputs = [source.to_owned()].into_iter().chain(names.iter().map(|name| folder.join(name))).collect();
    let (table, rows, faults) = builder.finish()?;
    let origin = Origin {
        kind: SourceKind::Tars,
        inputs,
        roots,
        allow_commands: false,
        dataset: None,
        merged_labels: None,
    };
    Ok((Manifest::new(table, rows, Arc::new(origin)), faults))
}

struct Member {
    name: String,
    offset: u64,
    len: u64,
    /// The bytes of a `.txt` or a `.json`.
    label: Option<Vec<u8>>,
}

impl Member {
    /// WebDataset's rule: the key ends at the first dot of the last part of the name.
    fn key(&self) -> &str {
        let last_part = self.name.rfind('/').map_or(0, |slash| slash + 1);
        self.name[last_part..].find('.').map_or(&self.name, |dot| &self.name[..last_part + dot])
    }

    fn place(&self, tar: &str, row: &mut Row<'_>) {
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

fn members(path: &Path, context: &Context) -> Result<Vec<Member>> {
    let blob = Location::File(path.to_owned()).open()?;
    if blob.head().starts_with(b"\x1f\x8b") {
        return Err(Error::unsupported("a compressed tar cannot be read in place").with_remedy("gunzip it"));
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
                .with_remedy("make the tar again, with --dereference --hard-dereference"));
        }
        if !kind.is_file() || is_hidden {
            continue;
        }
        let mut label = (name.ends_with(".txt") || name.ends_with(".json")).then(Vec::new);
        if let Some(bytes) = &mut label {
            if len > MAX_LABEL_BYTES {
                return Err(Error::limit(format!("{name} is over {} MiB", MAX_LABEL_BYTES >> 20)));
            }
            entry.read_to_end(bytes)?;
        }
        members.push(Member { name, offset, len, label });
    }
    // Only the empty block at the end tells a whole tar from one cut between two members.
    if size.saturating_sub(end) < BLOCK {
        return Err(damaged("the tar is cut short"));
    }
    Ok(members)
}

fn read_webdataset(path: &Path, tar: &str, builder: &mut Builder<'_>) -> Result<()> {
    let mut members = members(path, builder.context).in_file(path)?;
    // `tar` itself does not put a sample's members side by side.
    members.sort_by(|a, b| a.key().cmp(b.key()));
    let mut samples: Vec<&[Member]> = members.chunk_by(|a, b| a.key() == b.key()).collect();
    samples.sort_by_key(|sample| sample[0].offset);
    for sample in samples {
        let key = sample[0].key();
        let row =
            match sample.iter().filter(|member| audio_stem(&member.name).is_some()).collect::<Vec<_>>()[..] {
                [] => {
                    builder.tally.count("samples left out for having no audio", key);
                    continue;
                }
                [audio] => labelled(sample, builder.options).map(|mut row| {
                    audio.place(tar, &mut row);
                    row
                }),
                [a, b, ..] => Err(Error::unsupported(format!("{} and {} are one sample", a.name, b.name))
                    .with_remedy("a key ends at its first dot: rename them, or unpack the tar")),
            };
        builder.push(path, 0, row.for_utterance(key))?;
    }
    Ok(())
}

/// A sample's row, but for its audio. Times and paths in its JSON are of the recording that it
/// was cut from, so they are kept under other names.
fn labelled(sample: &[Member], options: &ReadOptions) -> Result<Row<'static>> {
    let key = sample[0].key();
    let mut row = Row { id: Some(key.to_owned().into()), ..Row::default() };
    for member in sample {
        let Some(bytes) = &member.label else { continue };
        let text =
            TextReader::new(io::Cursor::new(bytes.clone()), &member.name, options.encoding.as_deref())?
                .read_all()?;
        let extension = &member.name[key.len()..];
        if extension == ".txt" {
            row.text = Some(trim(&text).to_owned().into());
        } else if extension.ends_with(".txt") {
            row.keep(extension[1..].to_owned(), crate::Value::Text(trim(&text).to_owned().into()));
        } else {
            let fields = json::object(trim(&text))?;
            let names: Vec<_> = fields.iter().map(|(name, _)| name).collect();
            for (role, (name, value)) in USUAL.roles(&names, options)?.into_iter().zip(fields.clone()) {
                let (value, is_ours) = (value.into_owned(), name == "id");
                match role {
                    Some(_) if value.is_null() => {}
                    Some(Role::SampleRate | Role::NumSamples | Role::Duration) => {}
                    Some(Role::Id) if is_ours && key_of(value.as_str()) == key => {
                        row.id = Some(value.into_text())
                    }
                    Some(Role::Text) if row.text.is_none() => row.text = Some(value.into_text()),
                    Some(Role::Speaker) => row.speaker = Some(value.into_text()),
                    Some(Role::Language) => row.language = Some(value.into_text()),
                    Some(Role::Split) => row.split = Some(value.into_text()),
                    _ => row.keep(name.into_owned(), value),
                }
            }
        }
    }
    Ok(row)
}

/// NeMo's manifest names a member, and calls the later segments of one `NAME-sub1.wav` and so on.
fn read_nemo(folder: &Path, tars: &[&String], roots: &Roots, builder: &mut Builder<'_>) -> Result<()> {
    let context = builder.context;
    let list = |tar: &&String| members(&folder.join(tar), context).in_file(folder.join(tar));
    let listings: Vec<_> = context.install(|| tars.par_iter().map(list).collect::<Result<_>>())?;
    let mut places: HashMap<&str, Vec<(&str, &Member)>> = HashMap::default();
    for (tar, members) in tars.iter().zip(&listings) {
        members.iter().for_each(|member| places.entry(&member.name).or_default().push((tar, member)));
    }
    let adjust = |row: &mut Row<'_>| {
        let Some(name) = row.audio.clone() else { return };
        let (stem, extension) = name.rsplit_once('.').unwrap_or((&name, ""));
        let whole = stem.rsplit_once("-sub").filter(|(_, number)| number.parse::<u32>().is_ok());
        let found = places.get(&*name).or_else(|| places.get(&*format!("{}.{extension}", whole?.0)));
        // A name that no tar has stays a path, for probing to report.
        let Some(found) = found else { return };
        let shard = row.get("shard_id").map(|number| format!("_{}.tar", number.as_str()));
        let named = found.iter().find(|(tar, _)| shard.as_ref().is_some_and(|shard| tar.ends_with(shard)));
        let (tar, member) = named.unwrap_or(&found[0]);
        row.id.get_or_insert_with(|| stem.to_owned().into());
        member.place(tar, row);
    };
    let manifest = mirror::of_file(&folder.join(NEMO_MANIFEST), context)?;
    jsonl::read(&manifest, RowMaker { dialect: &NEMO, options: builder.options, roots }, builder, adjust)
}
