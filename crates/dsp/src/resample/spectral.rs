//! Resamples a block by cutting or extending its spectrum (overlap-save).
//!
//! The filter is real and even, so the real and imaginary parts carry two unrelated blocks.

use fearless_simd::prelude::*;

use super::{Blocks, Quality, Ratio, kernel};
use crate::fft::{Complex, Fft};

/// Past this size a block no longer fits in cache, and the polyphase filter takes over.
const MAX_SIZE: usize = 1 << 13;

#[derive(Clone, Debug)]
pub struct Spectral {
    forward: Fft,
    inverse: Fft,
    /// For each input of `inverse`: the slot of `forward`'s bin that feeds it, and the gain.
    bins: Vec<(u32, f32)>,
}

impl Spectral {
    /// `None` if the ratio has no suitable transform sizes.
    pub fn new(Ratio { from, to }: Ratio) -> Option<(Self, Blocks)> {
        let lower = from.min(to);
        let margin = (kernel::half_width(Quality::High) as usize * to).div_ceil(lower);
        let overlap = (2 * margin).div_ceil(to);
        let periods = (3 * overlap).next_power_of_two();
        let (size_in, size_out) = (periods * from, periods * to);
        if size_in.max(size_out) > MAX_SIZE || !Fft::is_fast(size_in) || !Fft::is_fast(size_out) {
            return None;
        }
        let (forward, inverse) = (Fft::new(size_in), Fft::new(size_out));
        let gains = kernel::high_gains(periods * lower);
        let bin = |k: usize| {
            let Some(gain) = gains.get(k.min(size_out - k)) else { return (0, 0.0) };
            // Reversing the spectrum makes a forward transform the inverse one.
            let source = if 2 * k < size_out { (size_in - k) % size_in } else { size_out - k };
            (forward.output_slots()[source], (gain / size_in as f64) as f32)
        };
        let (lead, hop) = (margin.div_ceil(to), periods - overlap);
        let blocks = Blocks {
            first_input: -((lead * from) as isize),
            first_output: margin as isize - (lead * to) as isize,
            hop: hop * from,
            input_slots: forward.input_slots().to_vec(),
            output_slots: inverse.output_slots()[margin..][..hop * to].to_vec(),
            buffer_lens: [forward.slots(), inverse.slots()],
        };
        Some((Self { bins: (0..size_out).map(bin).collect(), forward, inverse }, blocks))
    }

    #[inline(always)]
    pub fn run<S: Simd>(&self, simd: S, input: &mut [Complex<S>], output: &mut [Complex<S>]) {
        self.forward.run(simd, input);
        for (&slot, &(source, gain)) in self.inverse.input_slots().iter().zip(&self.bins) {
            let [re, im] = input[source as usize];
            output[slot as usize] = [re * gain, im * gain];
        }
        self.inverse.run(simd, output);
    }
}
