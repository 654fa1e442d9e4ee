//! Lhotse Shar, read in place: `cuts.000000.jsonl.gz` lists the cuts of a shard, and each of their fields
//! has a file with the same number, such as `recording.000000.tar`. A row is a range of bytes in a tar.

mod index;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use voxmill_base::atomic::folder_of;
use voxmill_base::{Context, Error, Result, ResultExt};
use voxmill_store::{files, is_remote};

use self::index::{Entry, Index};
use crate::builder::Builder;
use crate::fields::sndfile::OPUS_RATE;
use crate::fields::{RowMaker, VOXMILL};
use crate::formats::blocks;
use crate::formats::lhotse::cuts::{CutReader, EachCut, Place, each_line, filled_lines};
use crate::formats::lhotse::items::Cut;
use crate::formats::lhotse::{Placing, Rows, TrackList, parse};
use crate::listing::Listing;
use crate::manifest::Origin;
use crate::paths::Roots;
use crate::shards::mirror;
use crate::source::Read;
use crate::split_names::splits_of;
use crate::{Manifest, ReadOptions, Row, SourceKind, Value, json};

const CUTS: &str = "cuts";
const RECORDING: &str = "recording";
/// Stored features are computed again, so their tars are not opened.
const FEATURES: &str = "features";
/// How Lhotse stores arrays.
const ARRAYS: [&str; 2] = ["npy", "llc"];

/// The name of one of Shar's files: `FIELD.NUMBER.tar` or `FIELD.NUMBER.jsonl.gz`.
struct Name<'a> {
    field: &'a str,
    /// The shard's number with its dot; empty if all cuts are in one shard.
    number: &'a str,
    is_tar: bool,
}

impl<'a> Name<'a> {
    fn of(name: &'a str) -> Option<Self> {
        let stem = [".tar", ".jsonl.gz", ".jsonl"].iter().find_map(|ending| name.strip_suffix(ending))?;
        let (field, number) = stem.split_at(stem.find('.').unwrap_or(stem.len()));
        (!field.is_empty()).then_some(Self { field, number, is_tar: name.ends_with(".tar") })
    }

    fn is_cuts(&self) -> bool {
        self.field == CUTS && !self.is_tar
    }
}

/// Whether a folder that has tars is Shar.
pub fn is_in(listing: &Listing) -> bool {
    listing.files.iter().filter_map(|name| Name::of(name)).any(|name| name.is_cuts())
}

/// The files of `listing` that belong to the same shards as the tars at these paths.
pub fn shards_of(tars: &[String], mut listing: Listing) -> Listing {
    let numbers: foldhash::HashSet<&str> =
        tars.iter().filter_map(|path| Some(Name::of(path.rsplit('/').next()?)?.number)).collect();
    listing.files.retain(|file| Name::of(file).is_some_and(|name| numbers.contains(name.number)));
    listing
}

/// If `source` is the cuts or the recordings of one shard, all of that shard's files.
pub fn shard_named(source: &Path) -> Option<Listing> {
    let file = source.file_name()?.to_str()?;
    // `cuts.jsonl.gz` is a usual name, and not worth a request.
    let name = Name::of(file).filter(|name| !name.number.is_empty() || !is_remote(source))?;
    let other = match (name.field, name.is_tar) {
        (CUTS, false) => format!("{RECORDING}{}.tar", name.number),
        (RECORDING, true) => format!("{CUTS}{}.jsonl.gz", name.number),
        _ => return None,
    };
    files::size(&source.with_file_name(&other)).ok()?;
    // A plain web server can serve files, and yet not list them.
    let mut files = files::list(folder_of(source)).unwrap_or_default();
    files.retain(|listed| Name::of(listed).is_some_and(|listed| listed.number == name.number));
    if files.is_empty() {
        files = vec![file.to_owned(), other];
    }
    Some(Listing { files, ..Listing::default() })
}

/// The files of one shard, by their paths from the source's folder.
struct Shard {
    cuts: String,
    /// Each with its field.
    tars: Vec<(String, String)>,
    lists: Vec<(String, String)>,
}

fn shards(listing: &Listing) -> Vec<Shard> {
    let named = || listing.files.iter().filter_map(|file| Some((Name::of(file)?, listing.path(file))));
    let new = |(name, cuts): (Name<'_>, _)| {
        (name.number.to_owned(), Shard { cuts, tars: Vec::new(), lists: Vec::new() })
    };
    let mut shards: indexmap::IndexMap<_, _> = named().filter(|(name, _)| name.is_cuts()).map(new).collect();
    for (name, path) in named().filter(|(name, _)| !name.is_cuts() && name.field != FEATURES) {
        if let Some(shard) = shards.get_mut(name.number) {
            if name.is_tar { &mut shard.tars } else { &mut shard.lists }.push((name.field.to_owned(), path));
        }
    }
    shards.into_values().collect()
}

/// Reads the shards in `listings`, whose paths start at `folder`.
pub fn read(
    source: &Path,
    folder: &Path,
    listings: &[Listing],
    options: &ReadOptions,
    context: &Context,
    collect_faults: bool,
) -> Result<Read> {
    context.begin("reading", None);
    let shards: Vec<Shard> = listings.iter().flat_map(shards).collect();
    let paths = listings.iter().flat_map(|listing| listing.files.iter().map(|name| listing.path(name)));
    let inputs: Vec<PathBuf> =
        [source.to_owned()].into_iter().chain(paths.map(|path| folder.join(path))).collect();
    require_cuts(folder, listings)?;
    // Cuts that were exported without their audio still name its files.
    let roots = match (shards.iter().any(|shard| !shard.tars.is_empty()), &options.audio_root) {
        (true, _) => Roots::only(folder)?,
        (false, Some(root)) => Roots::only(root)?,
        (false, None) => Roots::only(folder)?.or_working_folder(),
    };
    let maker = RowMaker { dialect: &VOXMILL, options, roots: &roots };
    let names: Vec<String> = shards.iter().map(|shard| shard.cuts.clone()).collect();
    let each_cut: &EachCut<'_> = &|builder, visit| {
        let of_file = |name| each_line(&mirror::of_file(&folder.join(name), context)?, builder, visit);
        names.iter().try_for_each(of_file)
    };
    let (reader, mut builder) = (CutReader::new(each_cut), Builder::new(options, context, collect_faults));
    builder.extend(shards.iter().zip(splits_of(&names, options)).map(Ok), |(shard, split), builder| {
        shard.read(folder, &reader, Rows { maker, split }, builder)
    })?;
    builder.may_rename = true;
    builder.drop_byte_order_marks();
    let (table, rows, faults) = builder.finish()?;
    let origin = Origin::new(SourceKind::Lhotse, inputs, roots, options);
    Ok((Manifest::new(table, rows, Arc::new(origin)), faults))
}

/// Fails if a tar of recordings has no cuts, since its audio would be left out unnoticed.
fn require_cuts(folder: &Path, listings: &[Listing]) -> Result<()> {
    for listing in listings {
        let names = || listing.files.iter().filter_map(|file| Some((Name::of(file)?, file)));
        let listed: foldhash::HashSet<&str> =
            names().filter(|(name, _)| name.is_cuts()).map(|(name, _)| name.number).collect();
        let is_alone =
            |name: &Name<'_>| name.is_tar && name.field == RECORDING && !listed.contains(name.number);
        if let Some((name, file)) = names().find(|(name, _)| is_alone(name)) {
            return Err(Error::lookup(format!("there is no {CUTS}{}.jsonl.gz beside it", name.number))
                .with_remedy("restore that file, or remove this one")
                .in_file(folder.join(listing.path(file))));
        }
    }
    Ok(())
}

/// One of a shard's tars.
struct Tar<'a> {
    field: &'a str,
    path: &'a str,
    index: Index,
}

impl Shard {
    fn read(
        &self,
        folder: &Path,
        reader: &CutReader<'_>,
        rows: Rows<'_>,
        builder: &mut Builder<'_>,
    ) -> Result<()> {
        let (path, context) = (folder.join(&self.cuts), builder.context);
        let mut tars = Vec::new();
        for (field, tar) in &self.tars {
            tars.push(Tar { field, path: tar, index: index::of(&folder.join(tar), context)? });
        }
        let recordings = tars.iter().position(|tar| tar.field == RECORDING).map(|place| tars.remove(place));
        let mut lists = Vec::new();
        for (field, list) in &self.lists {
            lists.push((field, values(&folder.join(list), field, builder)?));
        }
        for block in blocks(&mirror::of_file(&path, context)?, builder.options)? {
            for (line, json) in filled_lines(&block?) {
                let cut = parse::<Cut<'_>>(json).and_then(|mut cut| {
                    let has_audio = recordings.as_ref().map_or(Ok(true), |tar| tar.fill(&mut cut))?;
                    Ok((cut, has_audio))
                });
                let cut = match cut {
                    Ok((cut, true)) => cut,
                    Ok((cut, false)) => {
                        builder.tally.count("cuts left out for having no audio", &cut.id);
                        continue;
                    }
                    Err(error) => {
                        builder.push(&path, line, Err(error))?;
                        continue;
                    }
                };
                for tar in tars.iter().filter(|tar| tar.entry(&cut.id).is_some_and(is_array)) {
                    builder
                        .tally
                        .count(format!("cuts whose array {:?} in a tar is not read", tar.field), &cut.id);
                }
                let amend = |row: &mut Row<'_>, part| {
                    for (field, value) in
                        lists.iter().filter_map(|(field, list)| Some((field, list.get(&*cut.id)?)))
                    {
                        row.custom.retain(|(name, _)| name != *field);
                        row.keep(field.to_string(), value.clone());
                    }
                    tars.iter().for_each(|tar| tar.add_recording(&cut.id, part, row));
                };
                reader.push(&cut, Place { path: &path, line, rows, amend: &amend }, builder)?;
            }
        }
        Ok(())
    }
}

fn is_array(entry: &Entry) -> bool {
    ARRAYS.contains(&&*entry.extension)
}

impl<'a> Tar<'a> {
    fn entry(&self, id: &str) -> Option<&Entry> {
        self.index.get(id).filter(|entry| !entry.is_placeholder())
    }

    /// Tells a cut where its audio is. Returns whether it has any.
    fn fill(&self, cut: &mut Cut<'a>) -> Result<bool> {
        let entry = self.index.get(&*cut.id).ok_or_else(|| {
            Error::lookup(format!("its audio is not in {}", self.path))
                .with_remedy("the two files are from different exports: restore one")
                .for_utterance(&cut.id)
        })?;
        let Some(recording) = cut.recording.as_mut().filter(|_| !entry.is_placeholder()) else {
            return Ok(!cut.tracks.is_empty());
        };
        for source in recording.sources.iter_mut().filter(|source| source.kind == "shar") {
            (source.source, source.member) = (self.path.into(), Some((entry.offset, entry.len)));
        }
        // Lhotse counts Opus at the rate that it was encoded from.
        if entry.extension == "opus" && recording.sampling_rate > 0 {
            let ratio = f64::from(OPUS_RATE) / f64::from(recording.sampling_rate);
            recording.num_samples = (recording.num_samples as f64 * ratio).round() as u64;
            recording.sampling_rate = OPUS_RATE;
        }
        Ok(true)
    }

    /// Replaces the placeholder in a custom field: a second recording becomes a track with the field's
    /// name as its role. `part` is the start and the duration of a row that is not all of its cut.
    fn add_recording(&self, id: &str, part: Option<(f64, f64)>, row: &mut Row<'_>) {
        row.custom.retain(|(name, _)| name != self.field);
        let Some(entry) = self.entry(id).filter(|entry| !is_array(entry)) else { return };
        let ((offset, duration), mut tracks) = (part.unzip(), TrackList::default());
        let (byte_offset, byte_length) = (Some(entry.offset), Some(entry.len));
        let file = Row {
            audio: Some(self.path.into()),
            byte_offset,
            byte_length,
            offset,
            duration,
            ..Row::default()
        };
        tracks.push(&file, Placing { role: Some(self.field), ..Placing::default() });
        tracks.add_to(row);
    }
}

/// The values of a custom field, by the cut's id, from lines such as `{"cut_id": "a", "FIELD": 1}`.
fn values(path: &Path, field: &str, builder: &Builder<'_>) -> Result<HashMap<String, Value<'static>>> {
    let mut values = HashMap::default();
    for block in blocks(&mirror::of_file(path, builder.context)?, builder.options)? {
        for (line, json) in filled_lines(&block?) {
            let fields = json::object(json).map_err(|error| error.at_line(line)).in_file(path)?;
            let get = |wanted: &str| fields.iter().find(|(name, _)| name == wanted).map(|(_, value)| value);
            if let (Some(id), Some(value)) = (get("cut_id"), get(field)) {
                values.insert(id.as_str().to_owned(), value.clone().into_owned());
            }
        }
    }
    Ok(values)
}
