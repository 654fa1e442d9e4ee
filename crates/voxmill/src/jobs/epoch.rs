//! Runs a loader with no model, to see what it can deliver.

use std::fmt;
use std::path::Path;
use std::time::Instant;

use serde::Serialize;

use crate::base::output;
use crate::loader::{Loader, Stats};
use crate::{Context, Error, Result};

/// How fast some epochs went, and where the time went.
#[derive(Clone, Debug, Serialize)]
pub struct EpochReport {
    /// From the start of planning to the last batch.
    pub wall_seconds: f64,
    /// From the start of planning to the first batch.
    pub first_batch_seconds: f64,
    /// Audio per second of wall time.
    pub audio_seconds_per_second: f64,
    /// The vector level of the kernels.
    pub simd: &'static str,
    /// The loader's totals.
    #[serde(flatten)]
    pub stats: Stats,
}

/// Consumes `epochs` epochs of a new `loader`.
pub fn epoch(loader: &mut Loader, epochs: u64, context: &Context) -> Result<EpochReport> {
    let (started, mut first_batch) = (Instant::now(), None);
    for _ in 0..epochs {
        context.begin("batches", Some(loader.steps()?));
        for batch in loader.iter()? {
            batch?;
            first_batch.get_or_insert_with(|| started.elapsed());
            context.advance(1)?;
        }
    }
    let (wall_seconds, stats) = (started.elapsed().as_secs_f64(), loader.stats().clone());
    Ok(EpochReport {
        wall_seconds,
        first_batch_seconds: first_batch.unwrap_or_default().as_secs_f64(),
        audio_seconds_per_second: stats.audio_seconds / wall_seconds,
        simd: crate::base::simd::selected()?.0,
        stats,
    })
}

/// Writes a page that shows the first batch of a new `loader`. It has audio to listen to if the
/// loader [keeps it](crate::loader::Hooks::keeps_sound).
pub fn show_first_batch(loader: &mut Loader, page: &Path, overwrite: bool, context: &Context) -> Result<()> {
    let batch =
        loader.iter()?.next().unwrap_or_else(|| Err(Error::usage("the loader has no batch to show")))?;
    output::write(page, super::report::batch::page(loader, &batch)?, overwrite, context)
}

impl fmt::Display for EpochReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Stats { utterances, batches, audio_seconds, padding, seconds, skipped, .. } = &self.stats;
        writeln!(
            f,
            "{} in {batches} {}, {:.1}% padding, {} skipped",
            super::wording::counted(*utterances as usize, "utterance"),
            if *batches == 1 { "batch" } else { "batches" },
            padding * 100.0,
            skipped.len()
        )?;
        writeln!(
            f,
            "{audio_seconds:.0} s of audio in {:.3} s: {:.0}x real time ({}); first batch after {:.3} s",
            self.wall_seconds, self.audio_seconds_per_second, self.simd, self.first_batch_seconds
        )?;
        write!(f, "thread time by stage:")?;
        let stages = [
            ("plan", seconds.plan),
            ("read", seconds.read),
            ("decode", seconds.decode),
            ("resample", seconds.resample),
            ("augment", seconds.augment),
            ("features", seconds.features),
            ("tokens", seconds.tokens),
        ];
        let total: f64 = stages.iter().map(|(_, spent)| spent).sum();
        stages.iter().try_for_each(|(stage, spent)| {
            write!(f, "\n  {stage:9}{spent:9.3} s {:4.0}%", 100.0 * spent / total)
        })
    }
}
