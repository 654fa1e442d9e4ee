//! Converts between our counts of samples and libsndfile's, which Lhotse and SpeechBrain use.
//!
//! The two differ only for Opus in Ogg. We count it at 48 kHz, as FFmpeg does, and libsndfile counts
//! it at the encoder's input rate, which only the file's header tells. Reading a manifest opens no
//! audio, so a reader leaves such a row in a form that probing completes:
//!
//! | The row states | It is left as |
//! |---|---|
//! | samples and their rate | seconds, which mean the same to everyone |
//! | SpeechBrain's `start` and `stop` alone | those samples, with the field [`COUNTED_BY`] |

use std::sync::Arc;

use voxmill_audio::AudioInfo;
use voxmill_base::{Context, Error, Result, Samples};

use super::{Probe, Span, record};
use crate::table::Table;
use crate::{Manifest, Row, SourceKind, Value};

/// Beside samples with no `sample_rate`, this field says that they are libsndfile's.
pub const COUNTED_BY: &str = "counted_by";
const LIBSNDFILE: &str = "libsndfile";
const OPUS_RATE: u32 = 48_000;

/// Whether a file of this name may be Opus in Ogg.
#[inline]
pub fn is_ogg(name: &str) -> bool {
    let ends_with = |ending: &str| {
        let start = name.len().checked_sub(ending.len());
        start.is_some_and(|start| name.as_bytes()[start..].eq_ignore_ascii_case(ending.as_bytes()))
    };
    [".opus", ".ogg", ".oga"].into_iter().any(ends_with)
}

/// For a row of another tool whose audio [may be Opus](is_ogg): keeps its samples from being
/// taken for ours. `has_stop` says whether they are SpeechBrain's `start` and `stop`.
pub fn defer_counts(row: &mut Row<'_>, has_stop: bool) {
    if let Some(rate) = row.sample_rate.take_if(|rate| *rate != OPUS_RATE) {
        let seconds = |samples| Samples(samples).to_seconds(rate).0;
        row.offset = row.start.take().map(seconds).or(row.offset);
        row.duration = row.num_samples.take().map(seconds).or(row.duration);
    } else if has_stop && row.sample_rate.is_none() {
        row.keep(COUNTED_BY, Value::Text(LIBSNDFILE.into()));
    }
}

/// Whether the table's row `at` has libsndfile's samples, which its header must turn into ours.
pub(super) fn is_deferred(table: &Table, at: usize) -> bool {
    table.sample_rate.at(at).is_none()
        && table.start.at(at).is_some()
        && table.field(at, COUNTED_BY).is_some_and(|value| value.as_str() == LIBSNDFILE)
}

/// Removes [`COUNTED_BY`] once every row that had it is probed.
pub(super) fn forget_if_settled(table: &mut Table) {
    let is_settled = |at| {
        table
            .field(at, COUNTED_BY)
            .is_none_or(|value| value.as_str() == LIBSNDFILE && !is_deferred(table, at))
    };
    if table.custom.contains_key(COUNTED_BY) && (0..table.len).all(is_settled) {
        table.custom.shift_remove(COUNTED_BY);
    }
}

impl Span {
    /// The same span, and its recording, as libsndfile counts them.
    pub fn in_sndfile_samples(self) -> Self {
        let Self { mut info, start, len } = self;
        let ratio = u64::from(info.sample_rate / info.sndfile_rate);
        let total = (info.num_samples.0 / ratio).max(1);
        let nearest = |samples: u64| (samples + ratio / 2) / ratio;
        let first = nearest(start).min(total - 1);
        let end = nearest(start + len).clamp(first + 1, total);
        (info.sample_rate, info.num_samples) = (info.sndfile_rate, Samples(total));
        Self { info, start: first, len: end - first }
    }
}

impl Manifest {
    /// Whether the row [has samples that only its header can turn into ours](COUNTED_BY).
    pub(crate) fn has_deferred_counts(&self, row: usize) -> bool {
        is_deferred(&self.table, self.at(row))
    }

    /// How many of our samples one of the row's stands for, in a recording like `info`.
    pub(super) fn samples_per_count(&self, row: usize, info: &AudioInfo) -> u64 {
        use SourceKind::{Csv, Lhotse, Nemo, SpeechbrainCsv, SpeechbrainJson, Tsv};
        if info.sndfile_rate == info.sample_rate {
            return 1;
        }
        let (table, at) = (&*self.table, self.at(row));
        // Readers go by the file's name, and so pass over Opus that is named like something else.
        let was_passed_over = !table.audio.text(at).is_some_and(is_ogg)
            && matches!(self.kind(), Csv | Tsv | SpeechbrainCsv | SpeechbrainJson | Lhotse | Nemo)
            && table.sample_rate.at(at).is_none_or(|stated| stated == info.sndfile_rate);
        if was_passed_over || is_deferred(table, at) {
            (info.sample_rate / info.sndfile_rate).into()
        } else {
            1
        }
    }

    /// Whether libsndfile may count the row's recording in other samples than ours.
    pub(crate) fn may_be_opus(&self, row: usize) -> bool {
        let (table, at) = (&*self.table, self.at(row));
        let is_named_so = || table.audio.text(at).is_some_and(is_ogg);
        table.sample_rate.at(at).is_none_or(|rate| rate == OPUS_RATE)
            && table.embedded(at).map_or_else(is_named_so, |bytes| bytes.starts_with(b"OggS"))
    }

    /// The same rows with libsndfile's rates and samples, for writing and for nothing else.
    pub(crate) fn in_sndfile_samples(&self, context: &Context) -> Result<Self> {
        let is_affected =
            |row: usize| self.may_be_opus(row) && self.table.num_samples.at(self.at(row)).is_some();
        let picked = self.select((0..self.len() as u32).filter(|row| is_affected(*row as usize)).collect());
        if picked.is_empty() {
            return Ok(self.clone());
        }
        let mut table = Table::clone(&self.table);
        picked.measure(Probe::All, context, |row, span| {
            let span = span.map_err(|fault| fault.error)?;
            record(&mut table, picked.at(row), span.in_sndfile_samples());
            Ok::<_, Error>(())
        })?;
        table.freeze();
        Ok(Self { table: Arc::new(table), derived: Arc::default(), ..self.clone() })
    }
}
