//! Joins the parts of a job into a Kaldi data directory.

use std::collections::BTreeMap;
use std::fs;

use voxmill_base::{Context, Error, Result, ResultExt, atomic, text_file};
use voxmill_corpus::{KaldiTables, Row, StoredLabels};
use voxmill_formats::cmvn::CmvnStats;
use voxmill_formats::kaldi::Records;
use voxmill_loader::FeaturesDescription;
use xxhash_rust::xxh3::Xxh3;

use super::{FeatureJob, Stored, archive_name};
use crate::jobs::parts::Step;

/// The file that marks a whole folder.
pub(super) const INDEX: &str = "feats.scp";
/// The other tables that finishing may write.
pub(super) const TABLES: [&str; 11] = [
    "utt2num_frames",
    "utt2dur",
    "utt2spk",
    "spk2utt",
    "utt2split",
    "text",
    "frame_shift",
    "cmvn.ark",
    "cmvn.scp",
    "global_cmvn.stats",
    "mean_std.json",
];
/// How many skipped utterances are named.
const EXAMPLES: usize = 20;

impl FeatureJob {
    /// Copies the source's labels to where [`StoredLabels::beside`] finds them for the index. Returns
    /// the files of the labels that an earlier job left.
    fn stage_labels(&self) -> Result<Vec<String>> {
        let place = |name: &str| format!("{INDEX}.labels/{name}");
        let stage = |name: &str, bytes: Vec<u8>| atomic::write(self.workspace().other(&place(name)), bytes);
        let labels = self.manifest.stored_labels()?;
        for (name, (path, _)) in labels.files()? {
            stage(&name, fs::read(&path).in_file(&path)?)?;
        }
        if !labels.is_empty() {
            stage(StoredLabels::NORMALIZATION, format!("{:#}\n", labels.normalization).into_bytes())?;
        }
        let old = StoredLabels::beside(&self.out.join(INDEX))?.files()?;
        Ok(old.keys().map(String::as_str).chain([StoredLabels::NORMALIZATION]).map(place).collect())
    }

    /// Writes the tables and statistics, once every part has run.
    pub(super) fn join(&self, context: &Context) -> Result<Stored> {
        let (workspace, mut content) = (self.workspace(), Xxh3::new());
        let (manifest, mut skipped) = (&self.manifest, self.unreadable.clone());
        let mut tables = KaldiTables::default();
        let (mut global, mut speakers) = (CmvnStats::default(), BTreeMap::<String, CmvnStats>::new());
        let (mut utterances, mut frames, mut frameless, mut broken_lines) = (0, 0, Vec::new(), 0);
        for part in 0..self.parts.len() {
            let archive = self.out.join(archive_name(part));
            let unfinished = || {
                Error::malformed("this part is not finished")
                    .with_remedy("run the job again")
                    .in_file(&archive)
            };
            let summary = self.read_summary(part).ok_or_else(unfinished)?;
            if workspace.step() == Step::Finish && summary.sources != self.sources(part) {
                let error = Error::malformed("this part is of other audio files, or they have changed since");
                return Err(error.with_remedy("run the parts again on this source").in_file(&archive));
            }
            content.update(&summary.archive_hash.to_le_bytes());
            for entry in &summary.entries {
                let (row, id) = (entry.row, manifest.id(entry.row));
                let text = manifest.text(row);
                broken_lines += usize::from(text.is_some_and(|text| text.contains(['\n', '\r'])));
                tables.add(&Row {
                    id: Some(id.into()),
                    features: Some(format!("{}:{}", archive.display(), entry.offset).into()),
                    text: text.map(|text| text_file::lines(text).collect::<Vec<_>>().join(" ").into()),
                    speaker: manifest.speaker(row).map(Into::into),
                    split: manifest.split(row).map(Into::into),
                    duration: manifest.seconds(row),
                    ..Row::default()
                })?;
                tables.put("utt2num_frames", id, &entry.frames.to_string())?;
                frameless.extend((entry.frames == 0).then_some(id));
                (utterances, frames) = (utterances + 1, frames + entry.frames as u64);
            }
            global.merge(&summary.global)?;
            for (speaker, stats) in summary.speakers {
                speakers.entry(speaker).or_default().merge(&stats)?;
            }
            skipped.extend(summary.skipped);
        }
        skipped.iter().take(EXAMPLES).for_each(|error| context.note(format!("skipped {error}")));
        if global.frames() == 0 {
            return Err(
                Error::malformed("no utterance gave a frame for the statistics").in_file(manifest.source())
            );
        }
        if let Some(id) = frameless.first() {
            context
                .note(format!("{} utterances, such as {id:?}, are too short for a frame", frameless.len()));
        }
        if broken_lines > 0 {
            context.note(format!("line breaks became spaces in {broken_lines} transcripts"));
        }
        if global.frames() < frames {
            context.note("the global statistics are of the splits whose names start with \"train\"");
        }
        let mut tables = tables.finish(context);
        let shift = self.extractor.frame_shift() as f64 / f64::from(self.extractor.options().sample_rate);
        tables.insert("frame_shift".into(), format!("{shift}\n"));

        global.write_kaldi(workspace.other("global_cmvn.stats"))?;
        global.write_json(workspace.other("mean_std.json"))?;
        if !speakers.is_empty() {
            let (mut records, mut index) = (Records::default(), String::new());
            for (speaker, stats) in &speakers {
                let offset = records.bytes().len() + speaker.len() + 1;
                index += &format!("{speaker} {}:{offset}\n", self.out.join("cmvn.ark").display());
                records.push(speaker, &stats.to_object())?;
            }
            atomic::write_unsynced(workspace.other("cmvn.ark"), records.bytes())?;
            tables.insert("cmvn.scp".into(), index);
        }
        for (name, text) in TABLES.iter().chain([&INDEX]).filter_map(|name| Some((name, tables.get(*name)?)))
        {
            atomic::write_unsynced(workspace.other(name), text)?;
        }
        let content_fingerprint = Some(format!("{:016x}", content.digest()));
        let description = FeaturesDescription { content_fingerprint, ..self.description() };
        let json = serde_json::to_string_pretty(&description).map_err(Error::unsupported)?;
        atomic::write(workspace.other(FeaturesDescription::FILE), json + "\n")?;
        let mut retired = self.retired()?;
        retired.extend(self.stage_labels()?);
        context.check()?;
        // The claim has compared the descriptions, and the archives speak for the fingerprint.
        let overwrites = |name: &str| self.options.overwrite || name == FeaturesDescription::FILE;
        workspace.publish(INDEX, &retired, overwrites, context)?;
        Ok(Stored {
            utterances,
            skipped: skipped.len(),
            frames,
            dim: self.extractor.dim(),
            cmvn_frames: global.frames(),
        })
    }
}
