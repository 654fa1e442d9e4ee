//! Sample rate conversion, with a block of the signal in each SIMD lane.

mod kernel;
mod polyphase;
mod spectral;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::sync::Arc;

use fearless_simd::{Level, dispatch, prelude::*};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_base::simd::{self, MAX_LANES, store_columns};
use voxmill_base::unrolled;
use voxmill_base::{Error, Result};

use self::polyphase::Polyphase;
use self::spectral::Spectral;
use crate::fft::Complex;
use crate::lanes::{bring_into_cache, load_square, span, square_starts};

/// The most that one rate may be of the other.
const MAX_FACTOR: usize = 1000;
const CACHED_PER_THREAD: usize = 16;

/// Which low-pass filter to resample with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Quality {
    /// Flat to 90% of Nyquist, with aliases below -120 dB.
    #[default]
    High,
    /// torchaudio's default filter, which lets through aliases near Nyquist.
    Fast,
}

/// Two rates in lowest terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Ratio {
    from: usize,
    to: usize,
}

/// How a method cuts the signal. Every block starts at the same phase of the ratio.
#[derive(Clone, Debug)]
struct Blocks {
    /// Where the first block's input and output start in the signal; 0 or before.
    first_input: isize,
    first_output: isize,
    /// Input samples from one block to the next.
    hop: usize,
    /// Where each of a block's samples lies in the method's input and output buffers.
    input_slots: Vec<u32>,
    output_slots: Vec<u32>,
    buffer_lens: [usize; 2],
}

#[derive(Debug)]
enum Method {
    Spectral(Spectral),
    Polyphase(Polyphase),
}

/// Converts mono audio between two rates, with no delay. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Resampler {
    ratio: Ratio,
    quality: Quality,
    level: Level,
    /// `None` if the rates are equal.
    method: Option<Arc<(Method, Blocks)>>,
}

impl Resampler {
    /// Only the ratio of the rates matters. Each thread keeps the filters it designed last, so
    /// calling this for every recording is cheap.
    pub fn new(from_rate: u32, to_rate: u32, quality: Quality) -> Result<Self> {
        thread_local!(static RECENT: RefCell<Vec<Resampler>> = const { RefCell::new(Vec::new()) });
        let (from, to) = (from_rate as usize, to_rate as usize);
        if from.min(to) == 0 || from.max(to) > MAX_FACTOR * from.min(to) {
            return Err(Error::usage(format!("cannot resample from {from} to {to} Hz"))
                .with_remedy(format!("rates must be positive, and within a factor of {MAX_FACTOR}")));
        }
        let divisor = greatest_common_divisor(from, to);
        let ratio = Ratio { from: from / divisor, to: to / divisor };
        RECENT.with_borrow_mut(|recent| {
            if let Some(known) = recent.iter().find(|known| (known.ratio, known.quality) == (ratio, quality))
            {
                return Ok(known.clone());
            }
            let method = (from != to).then(|| design(ratio, quality)).transpose()?.map(Arc::new);
            recent.truncate(CACHED_PER_THREAD - 1);
            recent.insert(0, Self { ratio, quality, level: simd::level()?, method });
            Ok(recent[0].clone())
        })
    }

    /// The length of `len` samples at the new rate, rounded up.
    pub fn converted_len(len: u64, from_rate: u32, to_rate: u32) -> u64 {
        match len.checked_mul(to_rate.into()) {
            Some(product) => product.div_ceil(from_rate.into()),
            None => u64::MAX,
        }
    }

    /// [`Resampler::converted_len`] for these rates.
    pub fn output_len(&self, input_len: usize) -> usize {
        Self::converted_len(input_len as u64, self.ratio.from as u32, self.ratio.to as u32) as usize
    }

    /// `input` at the new rate.
    pub fn resample(&self, input: &[f32]) -> Vec<f32> {
        let mut output = vec![0.0; self.output_len(input.len())];
        self.resample_into(input, &mut output);
        output
    }

    /// Fills `output`, which must be [`Resampler::output_len`] long. Silence surrounds `input`.
    pub fn resample_into(&self, input: &[f32], output: &mut [f32]) {
        assert_eq!(output.len(), self.output_len(input.len()));
        match self.method.as_deref() {
            None => output.copy_from_slice(input),
            Some((method, blocks)) => dispatch!(self.level, simd => run(simd, method, blocks, input, output)),
        }
    }

    /// As [`Resampler::resample`], for `[sample][channel]`.
    pub fn resample_interleaved(&self, input: &[f32], channels: usize) -> Vec<f32> {
        if channels == 1 {
            return self.resample(input);
        }
        let mut output = vec![0.0; self.output_len(input.len() / channels) * channels];
        for channel in 0..channels {
            let mono: Vec<f32> = input.chunks_exact(channels).map(|all| all[channel]).collect();
            output
                .chunks_exact_mut(channels)
                .zip(self.resample(&mono))
                .for_each(|(all, one)| all[channel] = one);
        }
        output
    }
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

fn design(ratio: Ratio, quality: Quality) -> Result<(Method, Blocks)> {
    if quality == Quality::High
        && let Some((spectral, blocks)) = Spectral::new(ratio)
    {
        return Ok((Method::Spectral(spectral), blocks));
    }
    Polyphase::new(ratio, quality).map(|(polyphase, blocks)| (Method::Polyphase(polyphase), blocks))
}

/// Each pass takes two blocks per lane: one as the real parts and one as the imaginary parts.
#[inline(always)]
fn run<S: Simd>(simd: S, method: &Method, blocks: &Blocks, input: &[f32], output: &mut [f32]) {
    let (lanes, zero) = (S::f32s::LEN, S::f32s::splat(simd, 0.0));
    let (len_in, len_out) = (blocks.input_slots.len(), blocks.output_slots.len());
    let [mut buffer_in, mut buffer_out]: [Vec<Complex<S>>; 2] =
        blocks.buffer_lens.map(|len| vec![[zero; 2]; len]);
    let (mut edge, mut spill) = (Vec::new(), Vec::new());
    let (mut read_at, mut write_at) = (blocks.first_input, blocks.first_output);
    while write_at < output.len() as isize {
        let samples = span(input, read_at, (2 * lanes - 1) * blocks.hop + len_in, &mut edge, |_| 0.0);
        bring_into_cache(samples);
        for at in square_starts(len_in, lanes) {
            let slots = &blocks.input_slots[at..][..lanes];
            for part in 0..2 {
                let columns =
                    load_square(simd, &samples[part * lanes * blocks.hop + at..], blocks.hop as u32);
                unrolled!(i < S::f32s::LEN => buffer_in[slots[i] as usize][part] = columns[i]);
            }
        }
        match method {
            Method::Spectral(spectral) => spectral.run(simd, &mut buffer_in, &mut buffer_out),
            Method::Polyphase(polyphase) => polyphase.run(simd, &buffer_in, &mut buffer_out),
        }
        let (made, skipped) = (2 * lanes * len_out, (-write_at).max(0) as usize);
        let kept = (write_at + made as isize).min(output.len() as isize) as usize;
        let kept = &mut output[write_at.max(0) as usize..kept];
        if kept.len() == made {
            store_blocks(simd, blocks, &buffer_out, kept);
        } else {
            spill.resize(made, 0.0);
            store_blocks(simd, blocks, &buffer_out, &mut spill);
            kept.copy_from_slice(&spill[skipped..][..kept.len()]);
        }
        (read_at, write_at) = (read_at + (2 * lanes * blocks.hop) as isize, write_at + made as isize);
    }
}

#[inline(always)]
fn store_blocks<S: Simd>(simd: S, blocks: &Blocks, buffer: &[Complex<S>], samples: &mut [f32]) {
    let (lanes, len) = (S::f32s::LEN, blocks.output_slots.len());
    let mut columns = [S::f32s::splat(simd, 0.0); MAX_LANES];
    for at in square_starts(len, lanes) {
        let slots = &blocks.output_slots[at..][..lanes];
        for part in 0..2 {
            unrolled!(i < S::f32s::LEN => columns[i] = buffer[slots[i] as usize][part]);
            store_columns::<S>(columns, &mut samples[part * lanes * len + at..], len);
        }
    }
}
