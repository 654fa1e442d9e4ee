//! Marks the counts of samples that are libsndfile's, which Lhotse and SpeechBrain use.
//!
//! Its counts and ours differ only for Opus in Ogg. We count it at 48 kHz, as FFmpeg does, and libsndfile counts
//! it at the encoder's input rate, which only the file's header tells. Reading a manifest opens no
//! audio, so a reader leaves such a row in a form that probing completes:
//!
//! | The row states | It is left as |
//! |---|---|
//! | samples and their rate | seconds, which mean the same to everyone |
//! | SpeechBrain's `start` and `stop` alone | those samples, with the field [`COUNTED_BY`] |

use voxmill_base::Samples;

use crate::table::Table;
use crate::{Row, Value};

/// Beside samples with no `sample_rate`, this field says that they are libsndfile's.
pub const COUNTED_BY: &str = "counted_by";
pub const LIBSNDFILE: &str = "libsndfile";
pub const OPUS_RATE: u32 = 48_000;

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
pub fn is_deferred(table: &Table, at: usize) -> bool {
    table.sample_rate.at(at).is_none()
        && table.start.at(at).is_some()
        && table.field(at, COUNTED_BY).is_some_and(|value| value.as_str() == LIBSNDFILE)
}

/// Removes [`COUNTED_BY`] once every row that had it is probed.
pub fn forget_if_settled(table: &mut Table) {
    let is_settled = |at| {
        table
            .field(at, COUNTED_BY)
            .is_none_or(|value| value.as_str() == LIBSNDFILE && !is_deferred(table, at))
    };
    if table.custom.contains_key(COUNTED_BY) && (0..table.len).all(is_settled) {
        table.custom.shift_remove(COUNTED_BY);
    }
}
