//! Rows whose audio is not there to be opened, but whose headers were read as it went by.

use voxmill_audio::AudioInfo;
use voxmill_base::Result;

use crate::fields::sndfile;
use crate::{Extent, Manifest, Row};

impl Manifest {
    /// The row with its times in samples, as [probing](Manifest::probe) gives it if reading its header
    /// comes to `header`.
    pub fn row_with_header(&self, row: usize, header: Result<AudioInfo>) -> Result<Row<'_>> {
        let span = self.span(row, header).map_err(|fault| fault.error)?;
        let mut fields = self.row(row);
        (fields.sample_rate, fields.num_samples) = (Some(span.info.sample_rate), Some(span.len));
        (fields.start, fields.duration, fields.offset) =
            ((!span.is_whole()).then_some(span.start), None, None);
        fields.extent = if span.is_whole() { Extent::Whole } else { Extent::Segment };
        fields.custom.retain(|(name, _)| name != sndfile::COUNTED_BY);
        Ok(fields)
    }
}
