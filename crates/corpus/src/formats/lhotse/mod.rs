//! Lhotse's cuts, and its recordings with supervisions. An utterance is a supervision, or a cut or
//! recording that has none. [Some cuts](whole) are one utterance with segments.

mod audio;
mod copies;
pub(crate) mod cuts;
pub(crate) mod items;
mod labels;
mod times;
mod whole;
pub mod write;

use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use serde::Deserialize;
use voxmill_base::text_file::{self, lines, trim};
use voxmill_base::{Error, Result, ResultExt, option, option_name};

pub(crate) use self::audio::{Placing, TrackList};
use self::items::{Recording, Supervision};
use super::document::{self, Record};
use super::recognise::{Head, Shape};
use crate::builder::Builder;
use crate::fields::RowMaker;
use crate::split_names::splits_of;
use crate::{FaultKind, ReadOptions, Row, json};

pub fn read(path: &Path, maker: RowMaker<'_>, builder: &mut Builder<'_>) -> Result<()> {
    let head = Head::of(path, maker.options)?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let rows = Rows { maker, split: split_in(&name, maker.options) };
    let given = maker.options.supervisions.clone();
    if head.has("sources") {
        let supervisions = given.or_else(|| sibling(path, "recordings", "supervisions"));
        return read_recordings(path, supervisions.as_deref(), rows, builder);
    }
    if given.is_some() {
        return Err(Error::usage(format!(
            "{} goes with a Lhotse recordings file",
            option_name("supervisions")
        )));
    }
    if head.has("storage_type") {
        let error = Error::unsupported("this is a Lhotse features manifest, which names no audio");
        return Err(error.with_remedy("name the recordings or the cuts"));
    }
    if head.has("recording_id") {
        let error = Error::unsupported("this is a Lhotse supervisions manifest, which names no audio");
        let error = error
            .with_remedy(format!("name the recordings, and pass this file as {}", option("supervisions")));
        return read_recordings(
            &sibling(path, "supervisions", "recordings").ok_or(error)?,
            Some(path),
            rows,
            builder,
        );
    }
    cuts::read(path, head.shape == Shape::Array, rows, builder)
}

/// The file beside `path` that has `other` in its name in place of `own`.
fn sibling(path: &Path, own: &str, other: &str) -> Option<PathBuf> {
    let name = path.file_name()?.to_str().filter(|name| name.contains(own))?.replace(own, other);
    let names = [name.clone(), format!("{name}.gz"), name.trim_end_matches(".gz").to_owned()];
    names.into_iter().map(|name| path.with_file_name(name)).find(|path| path.is_file())
}

pub(crate) fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T> {
    serde_json::from_str(json).map_err(json::error)
}

/// What every row of one source needs before it is added.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a> {
    pub maker: RowMaker<'a>,
    /// The split that the file's name gives, as in `librispeech_cuts_dev-clean.jsonl.gz`.
    pub split: Option<&'a str>,
}

impl Rows<'_> {
    fn push(&self, path: &Path, line: u64, row: Result<Row<'_>>, builder: &mut Builder<'_>) -> Result<()> {
        let row = row.map(|row| Row { split: row.split.or(self.split.map(Into::into)), ..row });
        builder.push(path, line, row.and_then(|mut row| self.maker.expand(&mut row).map(|()| row)))
    }
}

/// The split in a file's name. Lhotse's recipes write `CORPUS_KIND_PART`, and people `PART_KIND` too.
fn split_in<'a>(name: &'a str, options: &ReadOptions) -> Option<&'a str> {
    let stem = name.split(".json").next().unwrap_or(name);
    let around_kind = ["cuts", "recordings", "supervisions"].iter().find_map(|kind| stem.rsplit_once(kind));
    let (before, after) = around_kind.unwrap_or((stem, ""));
    [after, before].into_iter().find_map(|part| {
        let part = part.trim_matches(['_', '-', '.']);
        let file = [format!("{part}.jsonl")];
        let split = splits_of(&file, options)[0]?;
        part.rfind(split).map(|at| &part[at..at + split.len()])
    })
}

/// The records of a JSON array or of JSON Lines.
fn records(text: &str) -> Result<Vec<Record<'_>>> {
    if trim(text).starts_with('[') {
        return document::records(text);
    }
    let filled = (1..).zip(lines(text)).filter(|(_, json)| !trim(json).is_empty());
    Ok(filled.map(|(line, json)| Record { line, key: None, json }).collect())
}

fn read_recordings(
    path: &Path,
    supervisions: Option<&Path>,
    rows: Rows<'_>,
    builder: &mut Builder<'_>,
) -> Result<()> {
    let encoding = rows.maker.options.encoding.as_deref();
    let text = text_file::read(path, encoding)?;
    builder.inputs.push(path.to_owned());
    let (mut recordings, mut by_id) = (Vec::<(u64, Recording<'_>)>::new(), HashMap::<_, usize>::default());
    for Record { line, json, .. } in records(&text).in_file(path)? {
        match parse::<Recording<'_>>(json) {
            Err(error) => builder.push(path, line, Err(error))?,
            Ok(recording) if by_id.contains_key(&recording.id) => {
                let (first, _) = recordings[by_id[&recording.id]];
                let error = Error::malformed(format!(
                    "duplicate recording id {:?}, first used at line {first}",
                    recording.id
                ));
                builder.fault(
                    FaultKind::DuplicateId,
                    error.with_remedy("keep one").in_file(path).at_line(line),
                )?;
            }
            Ok(recording) => {
                by_id.insert(recording.id.clone(), recordings.len());
                recordings.push((line, recording));
            }
        }
    }
    let Some(supervisions) = supervisions else {
        builder.context.note(format!(
            "no supervisions beside the recordings, so no transcripts; name them with {}",
            option("supervisions")
        ));
        for (line, recording) in &recordings {
            recording.whole_rows().try_for_each(|row| rows.push(path, *line, row, builder))?;
        }
        return Ok(());
    };
    let text = text_file::read(supervisions, encoding)?;
    let used = std::sync::Mutex::new(HashSet::default());
    let all = records(&text).in_file(supervisions)?;
    builder.extend(all.chunks(document::RECORDS_PER_PART).map(Ok), |part, builder| {
        let mut seen = Vec::new();
        for Record { line, json, .. } in part {
            let supervision = parse::<Supervision<'_>>(json);
            let row = supervision.as_ref().map_err(Error::clone).and_then(|supervision| {
                let missing = || {
                    Error::lookup(format!(
                        "its recording {:?} is not in {}",
                        supervision.recording_id,
                        path.display()
                    ))
                };
                let at = by_id
                    .get(&*supervision.recording_id)
                    .ok_or_else(missing)
                    .for_utterance(&supervision.id)?;
                seen.push(*at);
                supervision.row(&recordings[*at].1).for_utterance(&supervision.id)
            });
            rows.push(supervisions, *line, row, builder)?;
        }
        used.lock().expect("a panic would have spread").extend(seen);
        Ok(())
    })?;
    let used = used.into_inner().expect("a panic would have spread");
    for (_, (_, recording)) in recordings.iter().enumerate().filter(|(at, _)| !used.contains(at)) {
        builder.tally.count("recordings left out for having no supervision", &recording.id);
    }
    Ok(())
}
