//! Joins the parts of a job into a Kaldi data directory.

use std::collections::BTreeMap;

use voxmill_base::{Context, Error, Result, atomic, text_file};
use voxmill_corpus::{KaldiTables, Row};
use voxmill_formats::cmvn::CmvnStats;
use voxmill_formats::kaldi::TableWriter;

use super::{FeatureJob, Stored};

const INDEX: &str = "feats.scp";
/// All that finishing may write. The index, which marks a whole folder, is the first to be removed.
pub(super) const FILES: [&str; 12] = [
    INDEX,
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
    /// Writes the tables and statistics, once every part has run.
    pub(super) fn join(&self, context: &Context) -> Result<Stored> {
        self.require_claim()?;
        let (manifest, mut skipped) = (&self.manifest, self.unreadable.clone());
        let mut tables = KaldiTables::default();
        let (mut global, mut speakers) = (CmvnStats::default(), BTreeMap::<String, CmvnStats>::new());
        let (mut utterances, mut frames, mut frameless, mut broken_lines) = (0, 0, Vec::new(), 0);
        for part in 0..self.parts.len() {
            let archive = self.archive(part);
            let unfinished = || {
                Error::malformed("this part is not finished")
                    .with_remedy("run the job again")
                    .in_file(&archive)
            };
            let summary = self.read_summary(part).ok_or_else(unfinished)?;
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

        global.write_kaldi(self.out.join("global_cmvn.stats"))?;
        global.write_json(self.out.join("mean_std.json"))?;
        if !speakers.is_empty() {
            let [ark, scp] = ["cmvn.ark", "cmvn.scp"].map(|name| self.out.join(name).display().to_string());
            let mut writer = TableWriter::with_files(&ark, Some(&scp), false)?;
            speakers.iter().try_for_each(|(speaker, stats)| writer.write(speaker, &stats.to_object()))?;
            writer.finish()?;
        }
        for (name, text) in FILES.iter().rev().filter_map(|name| Some((name, tables.get(*name)?))) {
            atomic::write_unsynced(self.out.join(name), text)?;
        }
        self.remove_summaries()?;
        Ok(Stored {
            utterances,
            skipped: skipped.len(),
            frames,
            dim: self.extractor.dim(),
            cmvn_frames: global.frames(),
        })
    }
}
