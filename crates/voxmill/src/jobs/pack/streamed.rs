//! Packs an archive in one pass: each recording goes to a shard as it comes, and is written only there.
//!
//! Its rows are known only at the end. So these shards hold audio alone, in the archive's order but
//! sorted by length in large groups, and the job can be neither shared nor resumed.

use std::collections::HashMap;
use std::path::Path;
use std::time::SystemTime;

use rayon::prelude::*;
use serde_json::json;
use voxmill_audio::{AudioInfo, DecodeRequest};
use voxmill_base::{Context, Error, Result, ResultExt};
use voxmill_corpus::{Archive, Dataset, Description, Manifest, ReadOptions, Row, ShardWriter, StoredAudio};
use voxmill_store::files::{self, Writer};
use voxmill_store::{Bytes, Location, is_remote};
use xxhash_rust::xxh3::xxh3_128;

use super::destination::{self, Destination};
use super::member::Member;
use super::plan::MEMBER_OVERHEAD;
use super::shard::Receipt;
use super::{PackOptions, Packed};
use crate::jobs::Totals;
use crate::jobs::parts::Step;
use crate::jobs::workspace::{Outline, Workspace};

/// Recordings are converted in parallel, about this many bytes at a time.
const CONVERTED_AT_ONCE: usize = 8 << 20;
/// The most audio that is held back to be sorted by length.
const MAX_SORTED_BYTES: u64 = 256 << 20;

/// A recording that is in a shard.
struct Placed {
    shard: usize,
    stored: StoredAudio,
    /// As it was in the archive.
    header: AudioInfo,
    /// As it is in the shard.
    sample_rate: u32,
    num_samples: u64,
}

struct Shards<'a> {
    to: &'a Destination<'a>,
    archive: &'a Path,
    context: &'a Context,
    arrived: Vec<(String, Bytes)>,
    arrived_bytes: usize,
    converted: Vec<(String, AudioInfo, Member)>,
    converted_bytes: u64,
    current: Option<ShardWriter<Writer>>,
    receipts: Vec<Receipt>,
    /// By the path in the archive. A recording that cannot be read matters only if a row names it.
    placed: HashMap<String, Result<Placed>>,
}

fn shard_name(number: usize) -> String {
    format!("shard-{number:06}.tar")
}

pub fn pack(
    archive: &Archive,
    dest: &Path,
    (options, read): (&PackOptions, &ReadOptions),
    context: &Context,
) -> Result<Packed> {
    options.validate(dest)?;
    let version = archive.version()?;
    let identity = format!(
        "{:032x}",
        xxh3_128(
            json!([
                archive.name().file_name().map(|name| name.to_string_lossy()),
                version,
                options.recorded(),
                read
            ])
            .to_string()
            .as_bytes()
        )
    );
    let mut workspace = Workspace::lock(dest, "pack", Step::Whole, context)?;
    let old = destination::description_at(dest)?.filter(|_| !options.overwrite || is_remote(dest));
    let receipts = if let Some(old) = old {
        let receipts = destination::receipts_in(&old);
        let is_there =
            |shard: &Receipt| files::size(&dest.join(&shard.name)).is_ok_and(|size| size == shard.bytes);
        if version.is_none() || old.inputs != identity || !receipts.iter().all(is_there) {
            return Err(destination::occupied(
                dest,
                "a dataset is there, and it is not known to be this one, whole",
            ));
        }
        workspace.skip_claim();
        workspace.clear_scratch(context).map(|()| receipts)?
    } else {
        claim(&mut workspace, dest, options, context)?;
        write(archive, &Destination { path: dest, options, workspace: &workspace }, identity, read, context)?
    };
    let totals = Totals::of(&Manifest::read(dest, &ReadOptions::default(), context)?);
    let bytes = receipts.iter().map(|receipt| receipt.bytes).sum();
    Ok(Packed { dest: dest.to_owned(), totals, shards: receipts.len(), bytes })
}

/// Claims every name that a shard might get. The work of an earlier run is never kept.
fn claim(workspace: &mut Workspace, dest: &Path, options: &PackOptions, context: &Context) -> Result<()> {
    let mut pieces = files::list(dest)?;
    pieces.retain(|name| {
        name.strip_prefix("shard-")
            .and_then(|rest| rest.strip_suffix(".tar"))
            .is_some_and(|number| number.parse::<u64>().is_ok())
    });
    let outline = Outline {
        identity: &format!("{:?}", SystemTime::now()),
        pieces,
        others: vec![Dataset::MANIFEST.into()],
        marker: Dataset::DESCRIPTION,
        overwrite: options.overwrite,
    };
    workspace.claim(outline, context, |taken| {
        if options.overwrite { Ok(()) } else { Err(destination::taken(dest, taken)) }
    })
}

fn write(
    archive: &Archive,
    to: &Destination<'_>,
    identity: String,
    read: &ReadOptions,
    context: &Context,
) -> Result<Vec<Receipt>> {
    let mut shards = Shards {
        to,
        archive: archive.name(),
        context,
        arrived: Vec::new(),
        arrived_bytes: 0,
        converted: Vec::new(),
        converted_bytes: 0,
        current: None,
        receipts: Vec::new(),
        placed: HashMap::new(),
    };
    context.begin("packing", None);
    let manifest =
        context.enter(|| archive.read(read, context, &mut |path, bytes| shards.take(path, bytes)))?;
    if manifest.is_empty() {
        return Err(Error::malformed("the source has no utterances").in_file(archive.name()));
    }
    shards.convert()?;
    shards.write_sorted()?;
    shards.end_shard()?;

    let find = |row: usize| {
        let path = archive.member_of(&manifest, row)?;
        let missing = || {
            Error::lookup("this audio is not in the archive")
                .with_remedy("unpack it, and find the faults with `voxmill check`")
        };
        let placed = shards
            .placed
            .get(&path)
            .ok_or_else(missing)
            .and_then(|placed| placed.as_ref().map_err(Error::clone));
        placed.in_file(archive.name().join(path))
    };
    let located = |row| find(row).map(|placed| (row, placed)).map_err(|error| manifest.locate(row, error));
    let mut rows = (0..manifest.len()).map(located).collect::<Result<Vec<_>>>()?;
    // The loader takes neighbours in the manifest for neighbours in a shard.
    rows.sort_by_key(|(_, placed)| (placed.shard, placed.stored));
    let used = rows.chunk_by(|a, b| std::ptr::eq(a.1, b.1)).count();
    let unused = shards.placed.values().filter(|placed| placed.is_ok()).count() - used;
    if unused > 0 {
        context.note(format!(
            "recordings in the shards that no row uses ({unused}); packing {} again drops them",
            to.path.display()
        ));
    }
    let description = Description {
        normalization: manifest.stored_labels()?.normalization,
        inputs: identity,
        ..Description::default()
    };
    to.publish(description, &Default::default(), context, |write| {
        let mut line = Vec::new();
        for &(row, placed) in &rows {
            line.clear();
            let fields = placed.converted(manifest.row_with_header(row, Ok(placed.header))?);
            placed.stored.write_line(&shard_name(placed.shard), fields, &mut line);
            write(&line)?;
        }
        Ok(shards.receipts.clone())
    })
}

impl Placed {
    /// `row`, with its times at the rate of the shard's copy.
    fn converted<'a>(&self, mut row: Row<'a>) -> Row<'a> {
        let (from, to) = (u128::from(self.header.sample_rate), u128::from(self.sample_rate));
        let scaled =
            |samples: u64| (((u128::from(samples) * to + from / 2) / from) as u64).min(self.num_samples);
        let end = row.start.zip(row.num_samples).map_or(self.num_samples, |(start, len)| scaled(start + len));
        row.start = row.start.map(scaled);
        (row.sample_rate, row.num_samples) = (Some(self.sample_rate), Some(end - row.start.unwrap_or(0)));
        row
    }
}

impl Shards<'_> {
    fn take(&mut self, path: String, bytes: Bytes) -> Result<()> {
        self.arrived_bytes += bytes.len();
        self.arrived.push((path, bytes));
        if self.arrived_bytes >= CONVERTED_AT_ONCE { self.convert() } else { Ok(()) }
    }

    fn convert(&mut self) -> Result<()> {
        let (arrived, archive, options) = (std::mem::take(&mut self.arrived), self.archive, self.to.options);
        self.arrived_bytes = 0;
        let convert = |(path, bytes): (String, Bytes)| {
            let location = Location::Memory { name: archive.join(&path), bytes };
            let header = voxmill_audio::probe(&location);
            (
                path,
                header.and_then(|header| Ok((header, Member::of(&DecodeRequest::new(location), options)?))),
            )
        };
        let converted: Vec<_> = self.context.install(|| arrived.into_par_iter().map(convert).collect());
        for (path, outcome) in converted {
            self.context.advance(1)?;
            match outcome {
                Err(error) => drop(self.placed.insert(path, Err(error))),
                Ok((header, member)) => {
                    self.converted_bytes += member.audio.len() as u64 + MEMBER_OVERHEAD as u64 / 2;
                    self.converted.push((path, header, member));
                }
            }
            let is_full = self.current.as_ref().map_or(0, ShardWriter::size) + self.converted_bytes
                >= options.shard_size;
            if is_full || self.converted_bytes >= MAX_SORTED_BYTES {
                self.write_sorted()?;
            }
            if is_full {
                self.end_shard()?;
            }
        }
        Ok(())
    }

    fn write_sorted(&mut self) -> Result<()> {
        // Of two files with one path, the later counts, as when the archive is unpacked.
        let mut converted: Vec<_> = HashMap::<_, _>::from_iter(
            self.converted.drain(..).map(|(path, header, member)| (path, (header, member))),
        )
        .into_iter()
        .collect();
        converted.sort_by(|(a, (first, _)), (b, (second, _))| {
            first.duration().0.total_cmp(&second.duration().0).then(a.cmp(b))
        });
        self.converted_bytes = 0;
        let (shard, workspace) = (self.receipts.len(), self.to.workspace);
        for (path, (header, member)) in converted {
            let writer = match &mut self.current {
                Some(writer) => writer,
                none => {
                    let name = shard_name(shard);
                    workspace.add_piece(&name)?;
                    none.insert(ShardWriter::new(
                        &name,
                        Writer::create(&workspace.piece(&name), workspace.scratch())?,
                    ))
                }
            };
            let stem = path.rsplit_once('.').map_or(&*path, |(stem, _)| stem);
            let stored = writer.add_audio(stem, member.extension, &member.audio).in_file(self.to.path)?;
            let Member { sample_rate, num_samples, .. } = member;
            self.placed.insert(path, Ok(Placed { shard, stored, header, sample_rate, num_samples }));
        }
        Ok(())
    }

    fn end_shard(&mut self) -> Result<()> {
        let Some(writer) = self.current.take() else { return Ok(()) };
        let (file, bytes, xxh3_128, _) = writer.finish().in_file(self.to.path)?;
        file.commit()?;
        self.receipts.push(Receipt {
            name: shard_name(self.receipts.len()),
            bytes,
            xxh3_128,
            sources: String::new(),
        });
        Ok(())
    }
}
