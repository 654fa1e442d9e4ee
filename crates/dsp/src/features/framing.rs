//! Where frames lie in the audio, and what lies beyond its ends.

use voxmill_base::random::Rng;

use super::{FeatureOptions, PadMode};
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
    mask_last: bool,
    /// The share of the previous sample that is subtracted from the whole signal.
    preemphasis: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Edges {
    Snipped,
    /// Mirrored, repeating the outermost sample.
    Reflected,
    /// Padded as for `torch.stft`: with silence, or else mirrored about the outermost sample.
    Padded {
        silent: bool,
        /// The fewest samples that fill an FFT once they are padded.
        fewest: usize,
    },
}

impl Framing {
    pub fn new(options: &FeatureOptions) -> Self {
        let (len, shift, fft_size) = (options.frame_len(), options.hop(), options.fft_size());
        let (edges, first_start) = if options.snip_edges {
            (Edges::Snipped, 0)
        } else if options.center || options.pad_mode != PadMode::Kaldi {
            let pad = if options.center { fft_size / 2 } else { fft_size.saturating_sub(shift) / 2 };
            let edges =
                Edges::Padded { silent: options.pad_mode == PadMode::Constant, fewest: fft_size - 2 * pad };
            (edges, ((fft_size - len) / 2) as isize - pad as isize)
        } else {
            (Edges::Reflected, (shift / 2) as isize - (len / 2) as isize)
        };
        let padded_len = options.samples_in(options.pad_to_seconds * 1000.0);
        Self {
            len,
            shift,
            padded_len,
            edges,
            first_start,
            drop_last: options.drop_last_frame,
            mask_last: options.mask_last_frame,
            preemphasis: if options.preemphasize_signal {
                options.preemphasis_coefficient as f32
            } else {
                0.0
            },
        }
    }

    /// The frames that are given, silence included.
    pub fn frames(&self, samples: usize) -> usize {
        let samples = samples.max(self.padded_len);
        let after = |first: usize| samples.checked_sub(first).map_or(0, |rest| rest / self.shift + 1);
        let frames = match self.edges {
            _ if samples == 0 => 0,
            Edges::Snipped => after(self.len),
            Edges::Reflected => (samples + self.shift / 2) / self.shift,
            Edges::Padded { fewest, .. } => after(fewest),
        };
        frames.saturating_sub(self.drop_last.into())
    }

    /// The frames that are computed: all but a last one that is masked.
    pub fn unmasked_frames(&self, samples: usize) -> usize {
        self.frames(samples).saturating_sub(self.mask_last.into())
    }

    /// The frames that stand for the audio, not for the silence that pads it.
    pub fn audio_frames(&self, samples: usize) -> usize {
        let all = self.unmasked_frames(samples);
        if samples < self.padded_len { all.min(samples.div_ceil(self.shift)) } else { all }
    }

    /// The frames after which all hold only the silence that pads the audio.
    pub fn frames_before_silence(&self, samples: usize) -> usize {
        let all = self.unmasked_frames(samples);
        // Audio that ends near the padded length is reflected into the last frames.
        if samples + self.len > self.padded_len {
            return all;
        }
        all.min(samples.saturating_add_signed(-self.first_start).div_ceil(self.shift))
    }

    /// `len` samples from the start of `frame` on.
    #[inline(always)]
    pub fn samples<'a>(
        &self,
        audio: &'a [f32],
        frame: usize,
        len: usize,
        scratch: &'a mut Vec<f32>,
    ) -> &'a [f32] {
        let start = (frame * self.shift) as isize + self.first_start;
        let sample = |index: usize| audio.get(index).copied().unwrap_or(0.0);
        let outside = |position: isize| match self.source_of(position, audio.len()) {
            Some(index) => sample(index) - self.preemphasis * sample(index.wrapping_sub(1)),
            None => 0.0,
        };
        if self.preemphasis == 0.0 {
            return span(audio, start, len, scratch, outside);
        }
        // The samples from `first` to `end` are those that have one before them.
        let end = (start + len as isize).min(audio.len() as isize);
        let first = start.max(1).min(start + len as isize);
        scratch.clear();
        scratch.extend((start..first).map(outside));
        if first < end {
            let (before, inside) = (&audio[first as usize - 1..], &audio[first as usize..end as usize]);
            scratch.extend(inside.iter().zip(before).map(|(now, before)| now - self.preemphasis * before));
        }
        scratch.extend((start + scratch.len() as isize..start + len as isize).map(outside));
        scratch
    }

    /// The audio that the `count` frames after `frame` add to it.
    #[inline(always)]
    pub fn samples_after<'a>(&self, audio: &'a [f32], frame: usize, count: usize) -> &'a [f32] {
        let end = (frame * self.shift + self.len).saturating_add_signed(self.first_start);
        let after = audio.get(end..).unwrap_or_default();
        &after[..after.len().min(count * self.shift)]
    }

    /// Which of the audio's `samples` is heard at `position`, which may lie beyond its ends; `None`
    /// for silence.
    fn source_of(&self, position: isize, samples: usize) -> Option<usize> {
        let end = samples.max(self.padded_len) as isize;
        let index = match self.edges {
            Edges::Snipped | Edges::Padded { silent: true, .. } => position,
            Edges::Reflected => {
                let position = position.rem_euclid(2 * end);
                position.min(2 * end - 1 - position)
            }
            Edges::Padded { silent: false, .. } => position.abs().min(2 * end - 2 - position),
        };
        usize::try_from(index).ok().filter(|&index| index < samples)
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
