//! Puts a frame in each lane, pre-emphasises it, and measures its mean and energy.
//!
//! Frames overlap: sample `i + hop` of one is sample `i` of the next. So only the first `hop`
//! samples need a transpose. Each later vector is an earlier one moved down by a lane.

use fearless_simd::prelude::*;
use voxmill_base::simd::MAX_LANES;
use voxmill_base::unrolled;

use super::FeatureOptions;
use crate::fft::Layout;
use crate::lanes::{align_stack, load_square};

#[derive(Clone, Copy, Debug)]
pub struct FrameLoader {
    len: usize,
    layout: Layout,
    remove_mean: bool,
    preemphasis: f32,
    measure_energy: bool,
}

/// What was measured while frames were loaded.
pub struct Measures<S: Simd> {
    /// What removing the mean takes from each pre-emphasised sample. It is not yet subtracted.
    pub offset: Option<S::f32s>,
    /// Of the unscaled samples before pre-emphasis, if the options ask for that.
    pub raw_energy: S::f32s,
}

impl FrameLoader {
    pub fn new(options: &FeatureOptions, layout: Layout) -> Self {
        Self {
            layout,
            len: options.frame_len(),
            remove_mean: options.remove_dc_offset,
            preemphasis: if options.preemphasize_signal {
                0.0
            } else {
                options.preemphasis_coefficient as f32
            },
            measure_energy: options.has_energy() && options.raw_energy,
        }
    }

    /// How many samples are read, and values written, for each frame: whole vectors.
    pub fn reach(&self) -> usize {
        self.len.next_multiple_of(MAX_LANES)
    }

    /// Fills the start of `frames` with those that start `stride` apart in `samples`.
    #[inline(never)]
    pub fn load<S: Simd>(
        self,
        simd: S,
        samples: &[f32],
        stride: usize,
        frames: &mut [S::f32s],
    ) -> Measures<S> {
        if self.remove_mean || self.preemphasis > 0.0 || self.measure_energy {
            simd.vectorize(
                #[inline(always)]
                move || self.load_as::<S, false>(simd, samples, stride, frames),
            )
        } else {
            simd.vectorize(
                #[inline(always)]
                move || self.load_as::<S, true>(simd, samples, stride, frames),
            )
        }
    }

    /// With `PLAIN`, samples are only moved.
    #[inline(always)]
    fn load_as<S: Simd, const PLAIN: bool>(
        self,
        simd: S,
        samples: &[f32],
        stride: usize,
        frames: &mut [S::f32s],
    ) -> Measures<S> {
        align_stack(simd);
        let (lanes, zero) = (S::f32s::LEN, S::f32s::splat(simd, 0.0));
        let reach = self.len.next_multiple_of(lanes);
        let transposed = if stride.is_multiple_of(lanes) { stride.min(reach) } else { reach };
        let (mut first, mut before) = (zero, zero);
        if !PLAIN {
            first = S::f32s::from_fn(simd, |lane| samples[lane * stride]);
            before = S::f32s::from_fn(simd, |lane| samples[(lane * stride).saturating_sub(1)]);
        }
        // Energy is summed about a sample of the frame, so that a large mean does not swamp it.
        let pivot = if self.remove_mean { first } else { zero };
        let (mut sums, mut squares) = ([zero; 4], [zero; 2]);
        for at in (0..transposed).step_by(lanes) {
            let mut columns = load_square(simd, &samples[at..], stride as u32);
            let mut previous = std::mem::replace(&mut before, columns[lanes - 1]);
            let mut start = at;
            loop {
                let values = &mut frames[self.layout.place(start)..][..lanes];
                if start + lanes > self.len {
                    unrolled!(i < S::f32s::LEN => if start + i >= self.len { columns[i] = pivot });
                }
                if PLAIN {
                    unrolled!(i < S::f32s::LEN => values[i] = columns[i]);
                } else {
                    unrolled!(i < S::f32s::LEN => {
                        let previous = if i == 0 { previous } else { columns[i.saturating_sub(1)] };
                        values[i] = previous.mul_add(-self.preemphasis, columns[i]);
                        sums[i % 4] += columns[i];
                    });
                    if self.measure_energy {
                        unrolled!(i < S::f32s::LEN => {
                            squares[i % 2] = (columns[i] - pivot).mul_add(columns[i] - pivot, squares[i % 2]);
                        });
                    }
                }
                start += transposed;
                if start >= reach {
                    break;
                }
                let last_lane = &samples[(lanes - 1) * stride + start - 1..][..lanes + 1];
                previous = previous.slide::<1>(last_lane[0]);
                unrolled!(i < S::f32s::LEN => columns[i] = columns[i].slide::<1>(last_lane[i + 1]));
            }
        }
        if !PLAIN {
            frames[0] = first.mul_add(-self.preemphasis, first);
        }
        let sum = (sums[0] + sums[1]) + (sums[2] + sums[3]) - pivot * (reach - self.len) as f32;
        let mean = if self.remove_mean { sum / self.len as f32 } else { zero };
        Measures {
            offset: self.remove_mean.then_some(mean.mul_add(-self.preemphasis, mean)),
            raw_energy: squares[0] + squares[1] - (mean - pivot) * (mean - pivot) * self.len as f32,
        }
    }
}
