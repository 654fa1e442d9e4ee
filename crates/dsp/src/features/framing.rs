//! Where frames lie in the audio, and what lies beyond its ends.

use voxmill_base::random::Rng;

use super::{FeatureOptions, Preset};
use crate::lanes::span;

/// Whisper's models see exactly 30 s.
const WHISPER_SAMPLES: usize = 480_000;

#[derive(Clone, Copy, Debug)]
pub struct Framing {
    pub len: usize,
    pub shift: usize,
    edges: Edges,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Edges {
    Snipped,
    /// Mirrored, repeating the outermost sample.
    Reflected,
    /// Silence up to 30 s, then mirrored about the outermost sample.
    Whisper,
}

impl Framing {
    pub fn new(options: &FeatureOptions) -> Self {
        let edges = match options.preset {
            Preset::Whisper => Edges::Whisper,
            _ if options.snips() => Edges::Snipped,
            _ => Edges::Reflected,
        };
        Self {
            len: options.samples_in(options.frame_length_ms),
            shift: options.samples_in(options.frame_shift_ms),
            edges,
        }
    }

    pub fn padded_samples(&self, samples: usize) -> usize {
        if self.edges == Edges::Whisper { samples.max(WHISPER_SAMPLES) } else { samples }
    }

    /// The frames that are given, silence included.
    pub fn frames(&self, samples: usize) -> usize {
        match self.edges {
            Edges::Snipped => samples.checked_sub(self.len).map_or(0, |rest| rest / self.shift + 1),
            Edges::Reflected => (samples + self.shift / 2) / self.shift,
            Edges::Whisper => self.padded_samples(samples) / self.shift,
        }
    }

    /// The frames that start within `reach` samples after the audio, or before.
    pub fn frames_within(&self, samples: usize, reach: usize) -> usize {
        let all = self.frames(samples);
        if self.edges == Edges::Whisper { all.min((samples + reach).div_ceil(self.shift)) } else { all }
    }

    /// `len` samples from the start of `frame` on.
    pub fn samples<'a>(
        &self,
        audio: &'a [f32],
        frame: usize,
        len: usize,
        scratch: &'a mut Vec<f32>,
    ) -> &'a [f32] {
        let (start, end) = ((frame * self.shift) as isize, self.padded_samples(audio.len()) as isize);
        let (half_len, half_shift) = (self.len as isize / 2, self.shift as isize / 2);
        let at = |position: isize| audio.get(position as usize).copied().unwrap_or(0.0);
        match self.edges {
            Edges::Snipped => span(audio, start, len, scratch, |_| 0.0),
            Edges::Reflected => span(audio, start + half_shift - half_len, len, scratch, |position| {
                // Lanes past the last frame are thrown away, so spare them the division.
                let position =
                    if position > end + self.len as isize { 0 } else { position.rem_euclid(2 * end) };
                at(position.min(2 * end - 1 - position))
            }),
            Edges::Whisper => span(audio, start - half_len, len, scratch, |position| {
                at(position.abs().min(2 * end - 2 - position))
            }),
        }
    }
}

/// Adds nearly Gaussian noise: the sum of four uniform draws, which one random word holds.
pub fn dither(frame: &mut [f32], deviation: f32, mut rng: Rng) {
    let scale = deviation * 3f32.sqrt() / 65536.0;
    for sample in frame {
        let bits = rng.bits();
        let sum: i32 = (0..4).map(|part| i32::from((bits >> (16 * part)) as i16)).sum();
        *sample += (sum + 2) as f32 * scale;
    }
}
