//! Lhotse's cuts, and its recordings with supervisions. An utterance is a supervision, or a cut or
//! recording that has none.

mod items;

use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use serde::Deserialize;
use voxmill_base::text_file::{self, lines, trim};
use voxmill_base::{Error, Result, ResultExt};

use self::items::{Cut, Recording, Supervision};
use super::document::{self, Record};
use super::recognise::{Head, Shape};
use crate::builder::Builder;
use crate::fields::RowMaker;
use crate::{FaultKind, Row, json};

pub fn read(path: &Path, maker: RowMaker<'_>, builder: &mut Builder<'_>) -> Result<()> {
    let head = Head::of(path, maker.options)?;
    let given = maker.options.supervisions.clone();
    if head.has("sources") {
        let supervisions = given.or_else(|| sibling(path, "recordings", "supervisions"));
        return read_recordings(path, supervisions.as_deref(), maker, builder);
    }
    if given.is_some() {
        return Err(Error::usage("--supervisions goes with a Lhotse recordings file"));
    }
    if head.has("storage_type") {
        let error = Error::unsupported("this is a Lhotse features manifest, which names no audio");
        return Err(error.with_remedy("name the recordings or the cuts"));
    }
    if head.has("recording_id") {
        let error = Error::unsupported("this is a Lhotse supervisions manifest, which names no audio");
        let error = error.with_remedy("name the recordings, and pass this file as --supervisions");
        return read_recordings(
            &sibling(path, "supervisions", "recordings").ok_or(error)?,
            Some(path),
            maker,
            builder,
        );
    }
    let encoding = maker.options.encoding.as_deref();
    if head.shape == Shape::Array {
        let text = text_file::read(path, encoding)?;
        return document::records(&text)?
            .iter()
            .try_for_each(|cut| push_cut(path, cut.line, cut.json, maker, builder));
    }
    builder.extend(super::blocks(path, maker.options)?, |block, builder| {
        let mut cuts = block.lines().filter(|(_, line)| !trim(line).is_empty());
        cuts.try_for_each(|(line, cut)| push_cut(path, line, cut, maker, builder))
    })
}

/// The file beside `path` that has `other` in its name in place of `own`.
fn sibling(path: &Path, own: &str, other: &str) -> Option<PathBuf> {
    let name = path.file_name()?.to_str().filter(|name| name.contains(own))?.replace(own, other);
    let names = [name.clone(), format!("{name}.gz"), name.trim_end_matches(".gz").to_owned()];
    names.into_iter().map(|name| path.with_file_name(name)).find(|path| path.is_file())
}

fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T> {
    serde_json::from_str(json).map_err(json::error)
}

fn push(
    path: &Path,
    line: u64,
    row: Result<Row<'_>>,
    maker: RowMaker<'_>,
    builder: &mut Builder<'_>,
) -> Result<()> {
    builder.push(path, line, row.and_then(|mut row| maker.expand(&mut row).map(|()| row)))
}

fn push_cut(
    path: &Path,
    line: u64,
    json: &str,
    maker: RowMaker<'_>,
    builder: &mut Builder<'_>,
) -> Result<()> {
    let cut: Cut<'_> = match parse(json) {
        Ok(cut) => cut,
        Err(error) => return builder.push(path, line, Err(error)),
    };
    let recording = match cut.recording() {
        Ok(recording) => recording,
        Err(error) => return builder.push(path, line, Err(error.for_utterance(&cut.id))),
    };
    if cut.features.is_some() {
        builder.tally.count("cuts whose stored Lhotse features were left behind, their audio kept", &cut.id);
    }
    if cut.supervisions.len() > 1 {
        builder.tally.count("cuts with several supervisions, each now an utterance", &cut.id);
    } else if cut.supervisions.iter().any(|only| !cut.is_filled_by(only)) {
        builder.tally.count("cuts trimmed to their supervision", &cut.id);
    }
    let unsupervised = cut.supervisions.is_empty().then_some(None);
    for supervision in cut.supervisions.iter().map(Some).chain(unsupervised) {
        push(path, line, cut.row(recording, supervision).for_utterance(&cut.id), maker, builder)?;
    }
    Ok(())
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
    maker: RowMaker<'_>,
    builder: &mut Builder<'_>,
) -> Result<()> {
    let encoding = maker.options.encoding.as_deref();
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
        builder
            .context
            .note("no supervisions beside the recordings, so no transcripts; name them with --supervisions");
        for (line, recording) in &recordings {
            recording.whole_rows().try_for_each(|row| push(path, *line, row, maker, builder))?;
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
                supervision.row(&recordings[*at].1, 0.0, None).for_utterance(&supervision.id)
            });
            push(supervisions, *line, row, maker, builder)?;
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
