//! Where frames lie in the audio, and what lies beyond its ends.

use voxmill_base::random::Rng;

use super::FeatureOptions;
use crate::lanes::span;

#[derive(Clone, Copy, Debug)]
pub struct Framing {
    pub len: usize,
    pub shift: usize,
    /// Shorter audio is followed by silence up to this many samples.
    pub padded_len: usize,
    edges: Edges,
    /// Where the first frame starts; before the audio, if negative.
    first_start: isize,
    drop_last: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Edges {
    Snipped,
    /// Mirrored, repeating the outermost sample.
    Reflected,
    /// Mirrored about the outermost sample, by half of an FFT of this size.
    Centered(usize),
}

impl Framing {
    pub fn new(options: &FeatureOptions) -> Self {
        let (len, shift, fft_size) = (options.frame_len(), options.hop(), options.fft_size());
        let (edges, first_start) = if options.snip_edges {
            (Edges::Snipped, 0)
        } else if options.center {
            (Edges::Centered(fft_size), ((fft_size - len) / 2) as isize - (fft_size / 2) as isize)
        } else {
            (Edges::Reflected, (shift / 2) as isize - (len / 2) as isize)
        };
        let padded_len = options.samples_in(options.pad_to_seconds * 1000.0);
        Self { len, shift, padded_len, edges, first_start, drop_last: options.drop_last_frame }
    }

    /// The frames that are given, silence included.
    pub fn frames(&self, samples: usize) -> usize {
        let samples = samples.max(self.padded_len);
        let after = |first: usize| samples.checked_sub(first).map_or(0, |rest| rest / self.shift + 1);
        let frames = match self.edges {
            _ if samples == 0 => 0,
            Edges::Snipped => after(self.len),
            Edges::Reflected => (samples + self.shift / 2) / self.shift,
            Edges::Centered(fft_size) => after(fft_size % 2),
        };
        frames.saturating_sub(self.drop_last.into())
    }

    /// The frames that stand for the audio, not for the silence that pads it.
    pub fn audio_frames(&self, samples: usize) -> usize {
        let all = self.frames(samples);
        if samples < self.padded_len { all.min(samples.div_ceil(self.shift)) } else { all }
    }

    /// The frames after which all hold only the silence that pads the audio.
    pub fn frames_before_silence(&self, samples: usize) -> usize {
        let all = self.frames(samples);
        // Audio that ends near the padded length is reflected into the last frames.
        if samples + self.len > self.padded_len {
            return all;
        }
        all.min(samples.saturating_add_signed(-self.first_start).div_ceil(self.shift))
    }

    /// `len` samples from the start of `frame` on.
    pub fn samples<'a>(
        &self,
        audio: &'a [f32],
        frame: usize,
        len: usize,
        scratch: &'a mut Vec<f32>,
    ) -> &'a [f32] {
        let start = (frame * self.shift) as isize + self.first_start;
        let end = audio.len().max(self.padded_len) as isize;
        let at = |position: isize| audio.get(position as usize).copied().unwrap_or(0.0);
        match self.edges {
            Edges::Snipped => span(audio, start, len, scratch, |_| 0.0),
            Edges::Reflected => span(audio, start, len, scratch, |position| {
                // Lanes past the last frame are thrown away, so spare them the division.
                let position =
                    if position > end + self.len as isize { 0 } else { position.rem_euclid(2 * end) };
                at(position.min(2 * end - 1 - position))
            }),
            Edges::Centered(_) => {
                span(audio, start, len, scratch, |position| at(position.abs().min(2 * end - 2 - position)))
            }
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
