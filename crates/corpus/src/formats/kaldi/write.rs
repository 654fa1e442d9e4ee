//! A Kaldi data directory, sorted as Kaldi wants it.

mod carried;
mod recordings;

use std::collections::BTreeMap;
use std::path::Path;

use voxmill_base::output::{self, Folder};
use voxmill_base::{Error, Result, atomic};

use self::carried::{Carrier, Written, is_carried};
use self::recordings::{Need, Recordings};
use crate::formats::kaldi::tables::KaldiTables;
use crate::formats::kaldi::{FRAME_SHIFT, is_table};
use crate::formats::writer::Writer;
use crate::listing::Listing;
use crate::{Extent, Row, Value};

#[derive(Default)]
struct Directory {
    segmented: bool,
    tables: KaldiTables,
    recordings: Recordings,
}

pub fn write(mut writer: Writer<'_>, dest: &Path, overwrite: bool) -> Result<()> {
    let files = files(&mut writer)?;
    let (manifest, folder) = (&writer.manifest, Folder::claim(dest, "kaldi", writer.context)?);
    let stale = Listing::of(dest, "").unwrap_or_default().files;
    if let Some(name) =
        stale.iter().find(|name| (is_table(name) || is_carried(name)) && !files.contains_key(*name))
    {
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

/// The text of each file, by name.
fn files(writer: &mut Writer<'_>) -> Result<BTreeMap<String, String>> {
    writer.measure(
        |row| row.extent == Extent::Prefix,
        |row| row.start.is_some() && row.sample_rate.is_none(),
    )?;
    let is_part = |row| writer.manifest.table.extent(writer.manifest.at(row)) == Extent::Segment;
    let segmented = (0..writer.manifest.len()).any(is_part);
    if segmented {
        // Kaldi's programs take -1 for a recording's end, but its scripts do not.
        writer.measure(|row| row.seconds().is_none(), |_| false)?;
    }
    let (manifest, context) = (&writer.manifest, writer.context);
    let needs = recordings::needs(manifest, context)?;
    let mut directory = Directory { segmented, ..Directory::default() };
    let mut rows: Vec<Written> = (0..manifest.len()).map(|row| Written { row, recording: None }).collect();
    rows.sort_by_key(|written| manifest.table.id.raw(manifest.at(written.row)));
    context.begin("writing", Some(rows.len() as u64));
    for Written { row, recording } in &mut rows {
        let fields = writer.row(*row, &mut directory.tables.tally);
        let added = fields.and_then(|fields| directory.add(&fields, needs[*row]));
        *recording = added.map_err(|error| manifest.locate(*row, error))?;
        context.advance(1)?;
    }
    let mut files = directory.tables.finish(context);
    if !directory.recordings.is_empty() || !files.contains_key("feats.scp") {
        files.insert("wav.scp".into(), directory.recordings.text());
    }
    Carrier::new(manifest, &rows)?.add_to(&mut files, context)?;
    Ok(files)
}

impl Directory {
    /// Returns the id of the row's recording, if that is not the row's own.
    fn add(&mut self, row: &Row<'_>, need: Need) -> Result<Option<String>> {
        let id = row.id.as_deref().unwrap_or_default();
        self.tables.add(row)?;
        self.add_custom_fields(id, row)?;
        if row.audio.is_none() {
            return Ok(None);
        }
        let recording = self.recordings.add(row, need, self.segmented, &mut self.tables.tally)?;
        if !self.segmented {
            return Ok(None);
        }
        let start = row.start_seconds().unwrap_or(0.0);
        let end = row.seconds().map_or(-1.0, |seconds| ((start + seconds) * 1e9).round() / 1e9);
        self.tables.put("segments", id, &format!("{recording} {start} {end}"))?;
        Ok(Some(recording))
    }

    fn add_custom_fields(&mut self, id: &str, row: &Row<'_>) -> Result<()> {
        let is_written_elsewhere = |name: &str| {
            name == "recording_id" && self.segmented || name == FRAME_SHIFT && row.features.is_some()
        };
        for (name, value) in row.custom.iter().filter(|(name, _)| !is_written_elsewhere(name)) {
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
}
