//! Decodes MP3 with a granule in each vector lane.
//!
//! A granule is 576 samples of one channel. Its Huffman codes are read on their own ([`spectrum`]);
//! the filter banks then take a vector's worth of granules at once ([`filters`]). No lane's arithmetic
//! depends on its place, so a segment equals that slice of a full decode.

#![allow(unconditional_panic, reason = "the lint sees the indices that `unrolled!` leaves out")]

mod filters;
mod huffman;
mod side;
mod spectrum;
mod standard;
#[cfg(test)]
mod tests;

use std::f32::consts::FRAC_1_SQRT_2;

use fearless_simd::{Level, dispatch, prelude::*};
use voxmill_base::Result;
use voxmill_base::simd::MAX_LANES;

use self::filters::{Filters, Grid};
use self::huffman::HUFFMAN;
pub(super) use self::side::is_plain;
use self::side::{SHORT, Side};
use self::spectrum::{Bands, ScaleFactors};
use super::Frame;
use super::header::Shape;
use crate::bits::{Bits, PADDING};
use crate::info::damaged;
use crate::sink::Sink;

/// The spectral lines of a granule, and its samples.
const LINES: usize = 576;
/// How far back a frame's coded samples may start.
pub(super) const RESERVOIR_BYTES: usize = 511;
/// Scale factors are read before they are known to fit.
const OVERRUN_BYTES: usize = 32;

/// A vector's worth of one channel's granules.
#[repr(align(64))]
struct Group {
    /// First their lines, then their samples.
    rows: [[f32; LINES]; MAX_LANES],
    block_types: [usize; MAX_LANES],
    /// From this line on, all of them are zero.
    used: usize,
    factors: ScaleFactors,
}

/// Decodes `frames`, of which the first starts at sample `first`. Those of `reservoir` come before
/// them, and only hold coded samples of theirs. All are [`is_plain`].
pub(super) fn decode(
    level: Level,
    reservoir: &[Frame<'_>],
    frames: &[Frame<'_>],
    first: i64,
    sink: &mut Sink<'_>,
) -> Result<()> {
    let Some(shape) = frames.first().map(|(header, _)| header.shape) else { return Ok(()) };
    let mut reader = Reader { shape, bands: Bands::new(shape.sample_rate), coded: Vec::new() };
    reservoir.iter().for_each(|frame| reader.append(frame));
    dispatch!(level, simd => run(simd, &mut reader, frames, first, sink))
}

fn run<S: Simd>(
    simd: S,
    reader: &mut Reader,
    frames: &[Frame<'_>],
    first: i64,
    sink: &mut Sink<'_>,
) -> Result<()> {
    let (lanes, Shape { channels, frame_len, .. }) = (S::f32s::LEN, reader.shape);
    let group =
        |_| Group { rows: [[0.0; LINES]; MAX_LANES], block_types: [0; MAX_LANES], used: 0, factors: [0; _] };
    let mut groups: Vec<_> = (0..channels).map(group).collect();
    let mut filters: Vec<_> = (0..channels).map(|_| Filters::new()).collect();
    let mut grid: Box<Grid<S>> = Box::new([[S::f32s::splat(simd, 0.0); _]; _]);
    for (number, frames) in frames.chunks(lanes * LINES / frame_len as usize).enumerate() {
        simd.vectorize(
            #[inline(always)]
            || reader.read(frames, &mut groups),
        )?;
        for (group, filters) in groups.iter_mut().zip(&mut filters) {
            filters.run(
                simd,
                group.rows.as_flattened_mut(),
                &group.block_types[..lanes],
                group.used,
                &mut grid,
            );
        }
        let len = frames.len() * frame_len as usize;
        let planes: Vec<_> = groups.iter().map(|group| &group.rows.as_flattened()[..len]).collect();
        sink.push_planar(first + (number * lanes * LINES) as i64, &planes);
    }
    Ok(())
}

struct Reader {
    shape: Shape,
    bands: Bands,
    /// The coded samples of the latest frames, end to end.
    coded: Vec<u8>,
}

impl Reader {
    fn append(&mut self, (header, frame): &Frame<'_>) {
        self.coded.extend_from_slice(&frame[header.overhead..]);
    }

    /// Fills each channel's group with the lines of `frames`.
    #[inline(always)]
    fn read(&mut self, frames: &[Frame<'_>], groups: &mut [Group]) -> Result<()> {
        let (huffman, per_frame) = (&**HUFFMAN, self.shape.frame_len as usize / LINES);
        self.coded.drain(..self.coded.len().saturating_sub(RESERVOIR_BYTES));
        let mut frame_start = self.coded.len();
        frames.iter().for_each(|frame| self.append(frame));
        let len = self.coded.len();
        self.coded.resize(len + OVERRUN_BYTES + PADDING, 0);
        groups.iter_mut().for_each(|group| group.used = 0);
        for (number, (header, frame)) in frames.iter().enumerate() {
            let side = Side::parse(frame, header)?;
            let mut position = 8 * (frame_start as isize - side.reach_back as isize);
            frame_start += header.size - header.overhead;
            for (lane, granules) in (number * per_frame..).zip(&side.granules[..per_frame]) {
                let mut used = 0;
                for (group, granule) in groups.iter_mut().zip(granules) {
                    let start = usize::try_from(position);
                    position += granule.bits as isize;
                    if position > 8 * frame_start as isize {
                        return Err(damaged("the MP3 audio is damaged: a frame's samples overrun it"));
                    }
                    (group.rows[lane], group.block_types[lane]) = ([0.0; LINES], granule.block_type);
                    // A stream that was cut from a longer one starts in silence, as in other decoders.
                    let Ok(start) = start else { continue };
                    let (bits, Group { rows, factors, .. }) = (Bits::new(&self.coded, start), group);
                    used = used.max(self.bands.read(huffman, bits, granule, factors, &mut rows[lane])?);
                }
                if let ([mid, side], true) = (&mut *groups, side.mid_side) {
                    for (a, b) in mid.rows[lane].iter_mut().zip(&mut side.rows[lane]) {
                        (*a, *b) = ((*a + *b) * FRAC_1_SQRT_2, (*a - *b) * FRAC_1_SQRT_2);
                    }
                }
                for group in groups.iter_mut() {
                    group.used = group.used.max(match group.block_types[lane] {
                        SHORT => self.bands.interleave_windows(&mut group.rows[lane], used),
                        _ => used,
                    });
                }
            }
        }
        self.coded.truncate(len);
        Ok(())
    }
}
