//! One part of a job: an archive, and then the summary that marks it done.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use voxmill_base::atomic::{self, AtomicFile};
use voxmill_base::random::Rng;
use voxmill_base::{Context, Error, Result, ResultExt, option, output};
use voxmill_formats::cmvn::CmvnStats;
use voxmill_formats::kaldi::{Compression, Matrix, Object, Records};
use voxmill_loader::Waveforms;
use voxmill_store::files;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::{FeatureJob, archive_name};
use crate::jobs::parts::stamp;

#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    pub row: usize,
    pub offset: u64,
    pub frames: usize,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Summary {
    pub archive_bytes: u64,
    pub archive_hash: u64,
    /// Whether the finished archive that was there has these very bytes, so that none was written.
    unchanged: bool,
    /// See [`FeatureJob::sources`].
    pub sources: String,
    pub entries: Vec<Entry>,
    /// The error of each utterance that was left out.
    pub skipped: Vec<String>,
    pub global: CmvnStats,
    pub speakers: BTreeMap<String, CmvnStats>,
}

impl FeatureJob {
    fn summary_path(&self, part: usize) -> PathBuf {
        self.workspace().scratch().join(format!("{}.json", part + 1))
    }

    /// The summary of a part, if that is done and its archive whole.
    pub(super) fn read_summary(&self, part: usize) -> Option<Summary> {
        let summary: Summary = serde_json::from_slice(&fs::read(self.summary_path(part)).ok()?).ok()?;
        let own_rows = summary.entries.iter().all(|entry| self.parts[part].contains(&entry.row));
        let name = archive_name(part);
        let archive = if summary.unchanged { self.out.join(name) } else { self.workspace().piece(&name) };
        (own_rows && archive.metadata().ok()?.len() == summary.archive_bytes).then_some(summary)
    }

    /// Changes with the audio of a part. It covers the paths, since a noisy copy of a corpus can
    /// have the same rows, sizes and times.
    pub(super) fn sources(&self, part: usize) -> String {
        let (locations, mut paths) =
            (self.parts[part].clone().flat_map(|row| self.audio.locations(row)), Xxh3::new());
        let files =
            stamp(locations.flatten().inspect(|it| paths.update(it.name().as_os_str().as_encoded_bytes())));
        format!("{files}{:016x}", paths.digest())
    }

    /// Computes one part on this thread, unless it is done. Panics if there is no such part.
    pub(super) fn run_part(&self, part: usize, context: &Context) -> Result<()> {
        let (manifest, rows, dim) = (&self.manifest, self.parts[part].clone(), self.extractor.dim());
        let (sources, name) = (self.sources(part), archive_name(part));
        let holds =
            |done: Summary| done.sources == sources && (self.options.skip_bad || done.skipped.is_empty());
        if self.read_summary(part).is_some_and(holds) {
            return context.advance(rows.len() as u64);
        }
        let excerpts: Vec<_> = rows.clone().map(|row| self.audio.whole(row)).collect();
        let (mut archive, mut summary) =
            (AtomicFile::create(self.workspace().piece(&name))?, Summary { sources, ..Summary::default() });
        let mut records =
            Records::default().compressed(self.options.compress.then_some(Compression::AUTOMATIC));
        let (mut values, mut hasher) = (Vec::new(), Xxh3::new());
        let mut waveforms = Waveforms::new(self.extractor.options().sample_rate, self.options.quality)?;
        waveforms.for_each(&self.audio, &excerpts, |index, samples| {
            let (row, id) = (rows.start + index, manifest.id(rows.start + index));
            let frames = samples.and_then(|samples| {
                values.resize(self.extractor.num_frames(samples.len()) * dim, 0.0);
                self.extractor.extract_into(samples, &mut values, &Rng::new(&[xxh3_64(id.as_bytes())]))?;
                // An archive has no mask, so a masked frame would be read back as speech.
                let frames = self.extractor.num_unmasked_frames(samples.len());
                values.truncate(frames * dim);
                Ok(frames)
            });
            match frames.map_err(|error| manifest.locate(row, error)) {
                Ok(frames) => {
                    let mut stats = CmvnStats::new(dim);
                    stats.add(&values)?;
                    if !self.train_only || manifest.in_training_split(row) != Some(false) {
                        summary.global.merge(&stats)?;
                    }
                    if self.has_speakers {
                        summary
                            .speakers
                            .entry(manifest.speaker(row).unwrap_or(id).to_owned())
                            .or_default()
                            .merge(&stats)?;
                    }
                    let matrix = Object::Matrix(Matrix::new(frames, dim, std::mem::take(&mut values))?);
                    records.clear();
                    records.push(id, &matrix)?;
                    archive.write_all(records.bytes())?;
                    hasher.update(records.bytes());
                    summary.entries.push(Entry {
                        row,
                        offset: summary.archive_bytes + id.len() as u64 + 1,
                        frames,
                    });
                    summary.archive_bytes += records.bytes().len() as u64;
                    if let Object::Matrix(matrix) = matrix {
                        values = matrix.into_values();
                    }
                }
                Err(error) if !error.is_skippable() => return Err(error),
                Err(error) if self.options.skip_bad => summary.skipped.push(error.to_string()),
                Err(error) => return Err(error.with_remedy(format!("fix it, or pass {}", option("skip_bad").set(true)))),
            }
            context.advance(1)
        })?;
        summary.archive_hash = hasher.digest();
        if self.workspace().is_staged() && !self.options.overwrite {
            // The first archive that differs ends the job, not the last.
            let finished = self.out.join(&name);
            archive.flush().in_file(&finished)?;
            summary.unchanged =
                output::is_in_place(archive.partial_path(), &finished, || output::permit(&finished, false))?;
        }
        // Or else a kill could leave the new archive with the summary of the old.
        files::remove(&self.summary_path(part))?;
        if summary.unchanged {
            files::remove(archive.path())?;
        } else {
            // Waiting for the disk would take longer than computing. A resumed job checks the size.
            archive.commit_unsynced()?;
        }
        atomic::write_unsynced(
            self.summary_path(part),
            serde_json::to_vec(&summary).map_err(Error::unsupported)?,
        )
    }
}
