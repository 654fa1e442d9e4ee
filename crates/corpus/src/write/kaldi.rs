//! A Kaldi data directory, sorted as Kaldi wants it.

use std::collections::BTreeMap;
use std::path::Path;

use foldhash::HashMap;
use voxmill_base::output::{self, Folder};
use voxmill_base::text_file::{is_whitespace, trim};
use voxmill_base::{Error, Result, atomic};

use super::kaldi_tables::KaldiTables;
use super::writer::{Writer, cannot_hold, require_file};
use crate::formats::kaldi::{decoding_command, is_table};
use crate::layouts::Listing;
use crate::{Extent, Row, Value, paths};

#[derive(Default)]
struct Directory {
    segmented: bool,
    tables: KaldiTables,
    /// The line of `wav.scp` for each recording id, and the reverse.
    recordings: BTreeMap<String, String>,
    recording_ids: HashMap<String, String>,
}

pub fn write(mut writer: Writer<'_>, dest: &Path, overwrite: bool) -> Result<()> {
    writer.measure(
        |row| row.extent == Extent::Prefix,
        |row| row.start.is_some() && row.sample_rate.is_none(),
    )?;
    let manifest = &writer.manifest;
    let is_part =
        |row| manifest.table.extent(row) == Extent::Segment || manifest.table.channel.at(row).is_some();
    let mut directory = Directory {
        segmented: (0..manifest.len()).any(|row| is_part(manifest.at(row))),
        ..Directory::default()
    };
    let mut order: Vec<usize> = (0..manifest.len()).collect();
    order.sort_by_key(|row| manifest.table.id.raw(manifest.at(*row)));
    writer.context.begin("writing", Some(order.len() as u64));
    for row in order {
        let added = writer.row(row, &mut directory.tables.tally).and_then(|fields| directory.add(&fields));
        added.map_err(|error| manifest.locate(row, error))?;
        writer.context.advance(1)?;
    }
    let (mut files, recordings) = (directory.tables.finish(writer.context), directory.recordings);
    if !recordings.is_empty() || !files.contains_key("feats.scp") {
        files.insert(
            "wav.scp".into(),
            recordings.iter().map(|(id, audio)| format!("{id} {audio}\n")).collect(),
        );
    }
    let folder = Folder::claim(dest, "kaldi", writer.context)?;
    let stale = Listing::of(dest, "").unwrap_or_default().files;
    if let Some(name) = stale.iter().find(|name| is_table(name) && !files.contains_key(*name)) {
        let error = Error::usage("this file is from other data, and would be read with the new");
        return Err(error.with_remedy("remove it, or write to another folder").in_file(dest.join(name)));
    }
    let marker = if files.contains_key("wav.scp") { "wav.scp" } else { "feats.scp" };
    for (name, text) in files {
        manifest.refuse_input(&dest.join(&name))?;
        atomic::write(folder.staging().join(name), text)?;
    }
    folder.publish(marker, &[], |name| output::permit(&dest.join(name), overwrite))
}

impl Directory {
    fn add(&mut self, row: &Row<'_>) -> Result<()> {
        let id = row.id.as_deref().unwrap_or_default();
        self.tables.add(row)?;
        if let Some(audio) = &row.audio {
            self.add_audio(id, row, audio)?;
        }
        for (name, value) in row
            .custom
            .iter()
            .filter(|(name, _)| name != "recording_id" || !self.segmented)
            .collect::<Vec<_>>()
        {
            let plain = name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c))
                && !["", "spk", "dur", "lang"].contains(&&**name);
            if !plain || value.as_str().contains(['\n', '\r']) {
                self.tables.tally.count(
                    format!("utterances that lose the field {name:?}, which a Kaldi file cannot hold"),
                    id,
                );
                continue;
            }
            if matches!(value, Value::Json(_)) && name != "num_frames" {
                self.tables.tally.count(format!("utterances whose field {name:?} is written as text"), id);
            }
            self.tables.put(&format!("utt2{name}"), id, value.as_str())?;
        }
        Ok(())
    }

    fn add_audio(&mut self, id: &str, row: &Row<'_>, audio: &str) -> Result<()> {
        let line = match (row.byte_offset, row.byte_length) {
            _ if audio.contains(['\n', '\r']) || trim(audio) != audio => {
                return Err(cannot_hold("Kaldi", "this path"));
            }
            (Some(offset), None) => format!("{audio}:{offset}"),
            _ if paths::command(audio).is_some() => audio.to_owned(),
            _ => require_file(row, "Kaldi")
                .map(|()| decoding_command(audio).unwrap_or_else(|| audio.to_owned()))?,
        };
        if !self.segmented {
            self.recordings.insert(id.to_owned(), line);
            return Ok(());
        }
        let recording = self.recording_ids.entry(line.clone()).or_insert_with(|| {
            let given = row
                .get("recording_id")
                .map(|id| id.as_str().to_owned())
                .filter(|id| !id.is_empty() && !id.contains(is_whitespace));
            let mut names =
                given.into_iter().chain([id.to_owned()]).chain((2..).map(|n| format!("{id}-{n}")));
            let name = names.find(|name| !self.recordings.contains_key(name)).expect("the names never end");
            self.recordings.insert(name.clone(), line);
            name
        });
        let start = row.start_seconds().unwrap_or(0.0);
        let end = row.seconds().map_or(-1.0, |seconds| ((start + seconds) * 1e9).round() / 1e9);
        let segment = format!(
            "{recording} {start} {end}{}",
            row.channel.map_or(String::new(), |channel| format!(" {channel}"))
        );
        self.tables.put("segments", id, &segment)
    }
}
