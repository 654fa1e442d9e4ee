//! Kaldi's conventions that still apply to a row once it has been read.

use std::path::Path;

use voxmill_base::{Error, Result, Seconds};

use super::{seconds, shorten};

/// The file, and the field, with the seconds between frames of stored features.
pub const FRAME_SHIFT: &str = "frame_shift";
/// What Kaldi's scripts take the shift to be where nothing states it.
pub const USUAL_FRAME_SHIFT: f64 = 0.01;
/// How far past its recording's end `extract-segments` lets a segment reach, and cuts it there.
pub const MAX_OVERSHOOT: Seconds = Seconds(0.5);

/// Whether `file`, which lists some rows, is a Kaldi directory's list of segments.
pub fn lists_segments(file: &Path) -> bool {
    file.ends_with("segments")
}

pub fn parse_frame_shift(text: &str) -> Result<f64> {
    seconds(text).filter(|shift| *shift > 0.0 && *shift <= 1.0).ok_or_else(|| {
        Error::malformed(format!("the frame shift {:?} is not above 0 and at most 1 s", shorten(text)))
            .with_remedy("give it in seconds, as in 0.01")
    })
}
