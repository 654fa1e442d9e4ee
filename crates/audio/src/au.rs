//! The header of Sun AU files.

use std::sync::Arc;

use voxmill_base::Result;
use voxmill_store::Blob;

use crate::AudioInfo;
use crate::info::{cut_short, damaged, unsupported};
use crate::pcm::{self, Coding, Kind, integer};
use crate::stream::Opened;

/// The size of the samples in a file that was written to a pipe.
const UNKNOWN_SIZE: u64 = u32::MAX as u64;

pub(crate) fn open(blob: &Arc<Blob>) -> Result<Opened> {
    let header = blob.head().first_chunk::<24>().ok_or_else(|| damaged("the AU header is truncated"))?;
    let [offset, bytes, encoding, sample_rate, channels] =
        [4, 8, 12, 16, 20].map(|at| integer(&header[at..at + 4], true));
    let (kind, width) = match encoding {
        1 => (Kind::MuLaw, 1),
        2..=5 => (Kind::Signed, encoding - 1),
        6 => (Kind::Float, 4),
        7 => (Kind::Float, 8),
        27 => (Kind::ALaw, 1),
        23..=26 => return Err(unsupported("G.722 or G.726 in AU")),
        _ => return Err(unsupported(format!("AU encoding {encoding}"))),
    };
    let coding = Coding::new(kind, width, true)?;
    let mut info = AudioInfo::new(coding.name(), sample_rate, channels, 0)?;
    let present = blob.size()?.saturating_sub(offset) / (width * channels);
    info.num_samples.0 = if bytes == UNKNOWN_SIZE { present } else { bytes / (width * channels) };
    if info.num_samples.0 > present {
        return Err(cut_short(info.num_samples.0, present));
    }
    Ok(pcm::open(blob, offset, coding, info))
}
