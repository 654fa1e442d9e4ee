//! Converts a recording of any length, a piece at a time.

use std::io::Write;

use voxmill_base::{Context, Result};
use voxmill_store::Location;

use super::{Encoder, FileFormat};
use crate::ReadOptions;
use crate::read::Excerpt;

/// About how many samples, over all channels, are in memory at a time.
const PIECE_SAMPLES: u64 = 1 << 24;
/// How far a piece is read beyond each end, at the lower rate. It is more than the resampler reaches.
const MARGIN_SAMPLES: u64 = 1024;

impl FileFormat {
    /// Writes what [`read`](crate::read) would give to `out`, as [`encode`](crate::encode) would.
    /// Returns how many samples were clipped.
    pub fn convert(
        self,
        location: &Location,
        options: &ReadOptions,
        out: &mut dyn Write,
        context: &Context,
    ) -> Result<usize> {
        let mut excerpt = Excerpt::open(location, options)?;
        let (len, channels) = (excerpt.len, excerpt.channels);
        let (from, to) = (u64::from(excerpt.source_rate), u64::from(excerpt.sample_rate));
        let mut encoder = Encoder::new(self, channels, excerpt.sample_rate, excerpt.converted_len())?;
        // Pieces and margins are whole seconds, which start on a sample at both rates.
        let seconds = (PIECE_SAMPLES / (from.max(to) * u64::from(channels))).max(1);
        let margin = MARGIN_SAMPLES.div_ceil(from.min(to));
        let values = |seconds: u64| (seconds * to) as usize * usize::from(channels);
        let mut clipped = 0;
        for first in (0..len.div_ceil(from)).step_by(seconds as usize) {
            context.check()?;
            let lead = margin.min(first);
            let samples = excerpt.read((first - lead) * from..len.min((first + seconds + margin) * from))?;
            let piece = &samples[values(lead)..samples.len().min(values(lead + seconds))];
            clipped += piece.iter().filter(|sample| sample.abs() > 1.0).count();
            encoder.push(piece)?;
            out.write_all(&encoder.take_bytes())?;
        }
        out.write_all(&encoder.take_bytes())?;
        Ok(clipped)
    }
}
