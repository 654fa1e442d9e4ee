//! Opus's speech layer, for mono at 16 kHz (RFC 6716, section 4.2).
//!
//! A frame is a train of [`pulses`] that goes through a pitch filter and then a filter for the vocal tract
//! ([`synthesis`]). [`frame`] reads the settings of both, and [`lpc`] makes the second from line spectral
//! frequencies. The arithmetic is in integers, and gives exactly libopus's samples. "Q14" means that a
//! number has 14 bits after the point.

mod fixed;
mod frame;
mod lpc;
mod pulses;
mod standard;
mod synthesis;

use fearless_simd::prelude::*;

use self::frame::{Frame, Previous};
use self::lpc::Frequencies;
use self::standard::SPARE_FRAMES;
use self::synthesis::Synthesis;
use super::range::RangeDecoder;

/// The taps of the filter for the vocal tract.
const ORDER: usize = 16;
/// 5 ms.
const SUBFRAME_LEN: usize = 80;
/// 20 ms. A longer Opus frame holds two or three.
const FRAME_LEN: usize = 320;

/// What one frame leaves to the next.
pub(super) struct Silk {
    gain_level: i32,
    frequencies: Option<Frequencies>,
    synthesis: Synthesis,
}

impl Silk {
    pub fn new() -> Self {
        Self { gain_level: 10, frequencies: None, synthesis: Synthesis::new() }
    }
}

/// Decodes the 10, 20, 40 or 60 ms that fill `out`.
#[inline(always)]
pub(super) fn decode<S: Simd>(simd: S, silk: &mut Silk, range: &mut RangeDecoder<'_>, out: &mut [f32]) {
    let (frames, len) = (out.len().div_ceil(FRAME_LEN), out.len().min(FRAME_LEN));
    let active = (0..frames).fold(0, |active, frame| active | usize::from(range.flag(1)) << frame);
    let spares = match (range.flag(1), frames) {
        (false, _) => 0,
        (true, 1) => 1,
        (true, _) => range.symbol(&SPARE_FRAMES[frames - 2]) + 1,
    };
    // Spare copies of the last packet's frames come first. They only serve to replace a lost packet.
    let mut previous = None;
    for number in 0..frames {
        previous = (spares >> number & 1 == 1).then(|| read(simd, range, len, true, previous).previous());
    }
    previous = None;
    for (number, out) in out.chunks_mut(len).enumerate() {
        let frame = read(simd, range, len, active >> number & 1 == 1, previous);
        previous = Some(frame.previous());
        let gains = frame.gains(&mut silk.gain_level);
        let frequencies = lpc::frequencies(frame.vector, &frame.residuals);
        let late = lpc::filter(&frequencies);
        let early = match silk.frequencies.replace(frequencies) {
            Some(old) if frame.blend < 4 => Some(lpc::filter(&lpc::blend(&old, &frequencies, frame.blend))),
            _ => None,
        };
        silk.synthesis.run(simd, &frame, &gains, (early.as_ref(), &late), out);
    }
}

#[inline(never)]
fn read<S: Simd>(
    simd: S,
    range: &mut RangeDecoder<'_>,
    len: usize,
    is_active: bool,
    previous: Option<Previous>,
) -> Frame {
    simd.vectorize(
        #[inline(always)]
        || {
            // A copy stays in registers.
            let mut local = *range;
            let frame = Frame::read(&mut local, len, is_active, previous);
            *range = local;
            frame
        },
    )
}
