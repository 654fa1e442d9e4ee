//! Joins the parts of a job into a Kaldi data directory.

use std::collections::BTreeMap;
use std::io::Write;

use voxmill_base::atomic::AtomicFile;
use voxmill_base::{Context, Error, Result, text_file};
use voxmill_formats::cmvn::CmvnStats;
use voxmill_formats::kaldi::TableWriter;

use super::{FeatureJob, SUMMARIES, Stored, remove};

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
    pub fn finish(&self, context: &Context) -> Result<Stored> {
        let (manifest, mut skipped) = (&self.manifest, self.unreadable.clone());
        let mut tables: BTreeMap<&str, String> = BTreeMap::new();
        let mut put = |name, key: &str, value: &str| {
            tables.entry(name).or_default().extend([
                key,
                if value.is_empty() { "" } else { " " },
                value,
                "\n",
            ]);
        };
        let (mut global, mut speakers) = (CmvnStats::default(), BTreeMap::<String, CmvnStats>::new());
        let mut utterances_of: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        let (mut utterances, mut frames, mut frameless, mut broken_lines) = (0, 0, Vec::new(), 0);
        for part in 0..self.parts() {
            let archive = self.archive(part);
            let unfinished = || {
                Error::malformed("this part is not finished")
                    .with_remedy("run the job again")
                    .in_file(&archive)
            };
            let summary = self.read_summary(part).ok_or_else(unfinished)?;
            for entry in &summary.entries {
                let (row, id) = (entry.row, manifest.id(entry.row));
                let speaker = manifest.speaker(row).unwrap_or(id);
                put(INDEX, id, &format!("{}:{}", archive.display(), entry.offset));
                put("utt2num_frames", id, &entry.frames.to_string());
                put("utt2dur", id, &manifest.seconds(row).unwrap_or(0.0).to_string());
                put("utt2spk", id, speaker);
                manifest.split(row).into_iter().for_each(|split| put("utt2split", id, split));
                if let Some(text) = manifest.text(row) {
                    broken_lines += usize::from(text.contains(['\n', '\r']));
                    put("text", id, &text_file::lines(text).collect::<Vec<_>>().join(" "));
                }
                utterances_of.entry(speaker).or_default().push(id);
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
        utterances_of.iter().for_each(|(speaker, ids)| put("spk2utt", speaker, &ids.join(" ")));
        let shift = self.extractor.frame_shift() as f64 / f64::from(self.extractor.options().sample_rate);
        put("frame_shift", &shift.to_string(), "");

        global.write_kaldi(self.out.join("global_cmvn.stats"))?;
        global.write_json(self.out.join("mean_std.json"))?;
        if !speakers.is_empty() {
            let [ark, scp] = ["cmvn.ark", "cmvn.scp"].map(|name| self.out.join(name).display().to_string());
            let mut writer = TableWriter::with_files(&ark, Some(&scp), false)?;
            speakers.iter().try_for_each(|(speaker, stats)| writer.write(speaker, &stats.to_object()))?;
            writer.finish()?;
        }
        for (name, text) in FILES.iter().rev().filter_map(|name| Some((name, tables.get(name)?))) {
            let mut file = AtomicFile::create(self.out.join(name))?;
            file.write_all(text.as_bytes())?;
            file.commit_unsynced()?;
        }
        remove(&self.out.join(SUMMARIES))?;
        Ok(Stored {
            utterances,
            skipped: skipped.len(),
            frames,
            dim: self.extractor.dim(),
            cmvn_frames: global.frames(),
        })
    }
}
