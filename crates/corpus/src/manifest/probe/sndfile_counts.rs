//! Converts between our counts of samples and [libsndfile's](crate::fields::sndfile), by a file's header.

use std::sync::Arc;

use voxmill_audio::AudioInfo;
use voxmill_base::{Context, Error, Result, Samples};

use super::{Probe, Span, record};
use crate::fields::sndfile::{OPUS_RATE, is_deferred, is_ogg};
use crate::table::{Embedded, Table};
use crate::{Manifest, SourceKind};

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
            && table.embedded(at).map_or_else(is_named_so, |clip| match clip {
                Embedded::Memory(bytes) => bytes.starts_with(b"OggS"),
                stored => stored.header().is_some_and(|header| header.sndfile_rate != header.sample_rate),
            })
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
