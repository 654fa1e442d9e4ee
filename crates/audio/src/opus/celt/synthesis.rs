//! From a CELT spectrum to samples at 16 kHz (RFC 6716, section 4.3.7).
//!
//! The pitch filter counts its period in samples at 48 kHz, so the signal stays at that rate until the
//! last step. It has nothing above 8 kHz, so that step keeps every third sample.

use std::array::from_fn;
use std::f64::consts::FRAC_PI_2;
use std::sync::LazyLock;

use fearless_simd::{f32x8, prelude::*};
use rustfft::num_complex::Complex32;

use super::{Layout, MAX_LEN, SHORT_LEN};
use crate::imdct::{Imdct, overlap};
use crate::opus::range::RangeDecoder;
use crate::opus::wideband::STEP;

/// The samples in which two blocks overlap, and in which one pitch filter fades into the next.
const OVERLAP: usize = 120;
/// The earlier samples that the pitch filter can reach.
const HISTORY: usize = 1024;
/// Fewer than the shortest period, less the filter's reach.
const LANES: usize = 8;
/// The pole of the filter that undoes the encoder's boost of high frequencies.
const DEEMPHASIS: f32 = 27853.0 / 32768.0;

/// By the size of a block.
static TRANSFORMS: LazyLock<[Imdct; 4]> =
    LazyLock::new(|| from_fn(|size| Imdct::new(SHORT_LEN << size, 1.0 / 32768.0)));

/// The rising slope of the window.
pub(in crate::opus) fn window() -> &'static [f32; OVERLAP] {
    static WINDOW: LazyLock<[f32; OVERLAP]> = LazyLock::new(|| {
        from_fn(|n| (FRAC_PI_2 * (FRAC_PI_2 * (n as f64 + 0.5) / OVERLAP as f64).sin().powi(2)).sin() as f32)
    });
    &WINDOW
}

/// Adds back the signal of one pitch period ago.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct PitchFilter {
    period: usize,
    /// For the sample a period ago, then for those one and two away from it.
    taps: [f32; 3],
}

impl PitchFilter {
    const OFF: Self = Self { period: 15, taps: [0.0; 3] };

    #[inline(always)]
    pub fn read(range: &mut RangeDecoder<'_>) -> Self {
        if range.bits_left() < 16 || !range.flag(1) {
            return Self::OFF;
        }
        let octave = range.below(6);
        let period = ((16 << octave) + range.plain_bits(4 + octave) - 1) as usize;
        let gain = 0.09375 * (range.plain_bits(3) + 1) as f32;
        let shape = if range.bits_left() >= 2 { range.symbol_in(&[2, 1, 0], 2) } else { 0 };
        let taps = [[10048.0, 7112.0, 4248.0], [15200.0, 8784.0, 0.0], [26208.0, 3280.0, 0.0]][shape];
        Self { period, taps: taps.map(|tap: f32| gain * tap / 32768.0) }
    }

    /// What it adds to the samples from `at` on.
    #[inline(always)]
    fn echo<S: Simd>(&self, simd: S, signal: &[f32], at: usize) -> f32x8<S> {
        let past = &signal[at - self.period - 2..][..LANES + 4];
        let near = load(simd, &past[1..]) + load(simd, &past[3..]);
        let far = load(simd, past) + load(simd, &past[4..]);
        far.mul_add(self.taps[2], near.mul_add(self.taps[1], load(simd, &past[2..]) * self.taps[0]))
    }

    /// Filters `signal` from `start` on, fading over from `old`.
    #[inline(always)]
    fn apply<S: Simd>(&self, simd: S, old: &Self, signal: &mut [f32], start: usize) {
        let fade: &[f32] = if self == old { &[] } else { window() };
        for (at, slope) in (start..).step_by(LANES).zip(fade.chunks_exact(LANES)) {
            let (slope, old) = (load(simd, slope), old.echo(simd, signal, at));
            let echo = (slope * slope).mul_add(self.echo(simd, signal, at) - old, old);
            (load(simd, &signal[at..]) + echo).store_slice(&mut signal[at..][..LANES]);
        }
        if *self != Self::OFF {
            for at in (start + fade.len()..signal.len()).step_by(LANES) {
                (load(simd, &signal[at..]) + self.echo(simd, signal, at))
                    .store_slice(&mut signal[at..][..LANES]);
            }
        }
    }
}

#[inline(always)]
fn load<S: Simd>(simd: S, values: &[f32]) -> f32x8<S> {
    f32x8::from_slice(simd, &values[..LANES])
}

pub(super) struct Synthesis {
    /// The history, the current frame, and the end of its last block, which the next frame finishes.
    signal: [f32; HISTORY + MAX_LEN + OVERLAP / 2],
    /// A frame's pitch filter takes over 2.5 ms into it. These are the two before.
    filters: [PitchFilter; 2],
    /// The last sample after de-emphasis.
    last: f32,
    room: Vec<Complex32>,
}

impl Synthesis {
    pub fn new() -> Self {
        Self { signal: [0.0; _], filters: [PitchFilter::OFF; 2], last: 0.0, room: Vec::new() }
    }

    #[inline(always)]
    pub fn run<S: Simd>(
        &mut self,
        simd: S,
        lines: &[f32],
        layout: Layout,
        filter: PitchFilter,
        out: &mut [f32],
    ) {
        let (len, blocks) = (lines.len(), layout.blocks());
        let (transform, mut short) =
            (&TRANSFORMS[if blocks > 1 { 0 } else { layout.size }], [0.0; SHORT_LEN]);
        for block in 0..blocks {
            if blocks > 1 {
                short
                    .iter_mut()
                    .zip(lines[block..].iter().step_by(blocks))
                    .for_each(|(to, from)| *to = *from);
            }
            let lines = if blocks > 1 { &short } else { lines };
            let signal = &mut self.signal[HISTORY + block * SHORT_LEN..];
            transform.run(simd, lines, &mut signal[OVERLAP / 2..][..lines.len()], &mut self.room);
            overlap(signal, window());
        }

        let [older, old] = self.filters;
        old.apply(simd, &older, &mut self.signal[..HISTORY + SHORT_LEN], HISTORY);
        if layout.size > 0 {
            filter.apply(simd, &old, &mut self.signal[..HISTORY + len], HISTORY + SHORT_LEN);
        }
        self.filters = [if layout.size > 0 { filter } else { old }, filter];

        // Only one multiplication for each two outputs waits for those before. The offset keeps silence out
        // of the slow subnormal numbers.
        let (mut last, decay) = (self.last, DEEMPHASIS * DEEMPHASIS * DEEMPHASIS);
        let fresh = |[first, second, third]: [f32; STEP]| third + DEEMPHASIS * (second + DEEMPHASIS * first);
        let pairs = self.signal[HISTORY..].as_chunks::<STEP>().0.as_chunks().0;
        for (out, &[early, late]) in out.as_chunks_mut().0.iter_mut().zip(pairs) {
            let between = fresh(early) + decay * last;
            *out = [early[0] + DEEMPHASIS * last, late[0] + DEEMPHASIS * between];
            last = (fresh(late) + decay * fresh(early) + 1e-30) + decay * decay * last;
        }
        self.last = last;
        self.signal.copy_within(len..len + HISTORY + OVERLAP / 2, 0);
    }
}
