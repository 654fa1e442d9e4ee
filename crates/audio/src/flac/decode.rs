//! Deals checked frames out to the lanes. Symphonia decodes those that the lanes decline.

use std::borrow::Cow;

use fearless_simd::dispatch;
use symphonia::core::codecs::audio::AudioCodecParameters;
use symphonia::core::codecs::audio::well_known::CODEC_ID_FLAC;
use voxmill_base::simd::MAX_LANES;
use voxmill_base::{Error, Result};

use super::Stream;
use super::header::StreamInfo;
use super::index::Frame;
use super::lanes::{self, Job, REGION_BYTES};
use super::subframe::Subframe;
use crate::codec::Codec;
use crate::info::damaged;
use crate::sink::Sink;
use crate::stream::Scratch;

/// Floats hold a side channel exactly up to this depth.
const MAX_LANE_BITS: u32 = 24;
const LEFT_SIDE: u8 = 8;
const SIDE_RIGHT: u8 = 9;
const MID_SIDE: u8 = 10;

/// A frame, and how far the lanes have come through its subframes.
struct Progress {
    frame: Frame,
    info: StreamInfo,
    /// The bit at which the next subframe starts; `None` once the lanes have declined one.
    position: Option<u32>,
}

impl Progress {
    fn new(frame: &Frame, info: StreamInfo) -> Self {
        let position = 8 * (frame.bytes.start % REGION_BYTES + usize::from(frame.header.size));
        Self { frame: frame.clone(), info, position: Some(position as u32) }
    }

    /// The bit at which the frame's CRC starts.
    fn end(&self) -> u32 {
        8 * (self.frame.bytes.start % REGION_BYTES + self.frame.bytes.len() - 2) as u32
    }

    /// Whether the subframes were decoded and filled the frame exactly.
    fn is_done(&self) -> bool {
        self.position.is_some_and(|position| position.next_multiple_of(8) == self.end())
    }

    /// The offset that bit positions count from.
    fn region(&self) -> usize {
        self.frame.bytes.start / REGION_BYTES * REGION_BYTES
    }

    /// Takes the header of the next subframe, which is `channel`'s.
    fn subframe<const ORDER: usize>(&mut self, bytes: &[u8], channel: usize) -> Option<Subframe<ORDER>> {
        let header = self.frame.header;
        let is_side = matches!((header.assignment, channel), (LEFT_SIDE | MID_SIDE, 1) | (SIDE_RIGHT, 0));
        let bits = self.info.bits() + u32::from(is_side);
        Subframe::parse(&bytes[self.region()..], self.position.take()?, self.end(), header.len, bits)
    }

    /// Decodes a frame that the lanes declined.
    fn redo<'a>(&self, bytes: &[u8], codec: &'a mut Option<Codec>) -> Result<Cow<'a, [Vec<f32>]>> {
        if self.info.bits() > MAX_LANE_BITS {
            let planes = Self::new(&self.frame, self.info).decode_deep(bytes);
            return planes
                .map(Cow::Owned)
                .ok_or_else(|| damaged("the FLAC audio is damaged: a frame is invalid"));
        }
        let codec = match codec {
            Some(codec) => codec,
            None => codec.insert(general_codec(&self.info)?),
        };
        codec.decode(&bytes[self.frame.bytes.clone()], self.info.channels()).map(Cow::Borrowed)
    }

    /// Decodes in 64 bits. Symphonia works in 32, which a side channel of 32-bit audio overflows.
    fn decode_deep(mut self, bytes: &[u8]) -> Option<Vec<Vec<f32>>> {
        let mut planes = vec![vec![0; self.frame.header.len as usize]; self.info.channels().into()];
        for (channel, plane) in planes.iter_mut().enumerate() {
            let mut subframe = self.subframe::<32>(bytes, channel)?;
            subframe.decode_start(&bytes[self.region()..], plane);
            plane.iter_mut().for_each(|sample| *sample <<= subframe.wasted);
            self.position = Some(subframe.cursor.position);
        }
        if let [first, second] = &mut planes[..] {
            for (a, b) in first.iter_mut().zip(second) {
                let left = match self.frame.header.assignment {
                    LEFT_SIDE => *a,
                    SIDE_RIGHT => {
                        *a = a.wrapping_add(*b);
                        continue;
                    }
                    MID_SIDE => a.wrapping_add(b.wrapping_add(1) >> 1),
                    _ => break,
                };
                (*a, *b) = (left, left.wrapping_sub(*b));
            }
        }
        let unit = 1.0 / (1u64 << (self.info.bits() - 1)) as f32;
        let floats = planes.iter().map(|plane| plane.iter().map(|&sample| sample as f32 * unit).collect());
        self.is_done().then(|| floats.collect())
    }
}

pub(super) fn general_codec(info: &StreamInfo) -> Result<Codec> {
    Codec::new(AudioCodecParameters::new().for_codec(CODEC_ID_FLAC).with_extra_data(info.0.into()))
}

/// Decodes the next subframe of each frame, which is `channel`, into its `(skip, out)`.
fn decode_channel<'a>(
    scratch: &Scratch,
    frames: &mut [Progress],
    channel: usize,
    outs: impl Iterator<Item = (usize, &'a mut [f32])>,
) {
    let bytes = scratch.fetched.bytes();
    let mut jobs = Vec::with_capacity(frames.len());
    jobs.extend(frames.iter_mut().zip(outs).enumerate().filter_map(|(tag, (progress, (skip, out)))| {
        let (region, bits) = (progress.region(), progress.info.bits());
        let subframe = progress.subframe(bytes, channel).filter(|_| bits <= MAX_LANE_BITS)?;
        let scale = (1 << subframe.wasted) as f32 / (1 << (bits - 1)) as f32;
        Some(Job { tag, region, subframe, scale, skip, out, decoded: false })
    }));
    lanes::decode(scratch.level, bytes, &mut jobs);
    for job in jobs.iter().filter(|job| job.decoded) {
        frames[job.tag].position = Some(job.subframe.cursor.position);
    }
}

/// The frames of any number of mono recordings, each with its part of an output.
#[derive(Default)]
pub(crate) struct Batch<'a> {
    frames: Vec<Progress>,
    /// For each frame: its recording, the samples to skip, and the output.
    outs: Vec<(usize, usize, &'a mut [f32])>,
}

impl<'a> Batch<'a> {
    /// Adds the frames that `stream` has fetched, under the number `owner`.
    pub fn add(&mut self, owner: usize, stream: &Stream, sink: &mut Sink<'a>) {
        self.frames.extend(stream.frames.iter().map(|frame| Progress::new(frame, stream.info)));
        self.outs.extend(stream.frames.iter().map(|frame| {
            let (skip, out) = sink.claim(frame.first as i64, frame.header.len as usize);
            (owner, skip, out)
        }));
    }

    /// Fills every output, and returns the owners for which that failed.
    pub fn decode(mut self, scratch: &Scratch) -> Vec<(usize, Error)> {
        decode_channel(
            scratch,
            &mut self.frames,
            0,
            self.outs.iter_mut().map(|(_, skip, out)| (*skip, &mut **out)),
        );
        let (mut failures, mut codec, mut codec_owner) = (Vec::new(), None, 0);
        for (progress, (owner, skip, out)) in
            self.frames.iter().zip(self.outs).filter(|(frame, _)| !frame.is_done())
        {
            if std::mem::replace(&mut codec_owner, owner) != owner {
                codec = None;
            }
            match progress.redo(scratch.fetched.bytes(), &mut codec) {
                Ok(planes) => out.copy_from_slice(&planes[0][skip..][..out.len()]),
                Err(error) => failures.push((owner, error)),
            }
        }
        failures
    }
}

/// Decodes a recording of several channels, a vector's worth of frames at a time. A subframe starts
/// where the last one ended, so each channel is a pass of its own.
pub(super) fn decode_channels(stream: &Stream, scratch: &mut Scratch, sink: &mut Sink<'_>) -> Result<()> {
    let (channels, mut codec) = (usize::from(stream.info.channels()), None);
    let mut samples = std::mem::take(&mut scratch.samples);
    for frames in stream.frames.chunks(MAX_LANES) {
        let stride = frames.iter().map(|frame| frame.header.len as usize).max().unwrap_or(1);
        samples.resize(samples.len().max(frames.len() * channels * stride), 0.0);
        let mut frames: Vec<_> = frames.iter().map(|frame| Progress::new(frame, stream.info)).collect();
        for channel in 0..channels {
            let planes = samples.chunks_exact_mut(stride).skip(channel).step_by(channels);
            decode_channel(scratch, &mut frames, channel, planes.map(|plane| (0, plane)));
        }
        for (progress, planes) in frames.iter().zip(samples.chunks_exact_mut(channels * stride)) {
            let Frame { header, first, .. } = progress.frame;
            if !progress.is_done() {
                sink.push_planar(first as i64, &progress.redo(scratch.fetched.bytes(), &mut codec)?);
                continue;
            }
            let (left, right) = planes.split_at_mut(stride);
            dispatch!(scratch.level, _ => restore_stereo(header.assignment, stream.info.bits(), left, right));
            let planes: Vec<_> = planes.chunks(stride).map(|plane| &plane[..header.len as usize]).collect();
            sink.push_planar(first as i64, &planes);
        }
    }
    scratch.samples = samples;
    Ok(())
}

/// Every value here is an integer of at most 25 bits times a power of two, so floats are exact.
#[inline(always)]
fn restore_stereo(assignment: u8, bits: u32, first: &mut [f32], second: &mut [f32]) {
    let full_scale = (1 << (bits - 1)) as f32;
    let (half_scale, unit) = (full_scale / 2.0, 1.0 / full_scale);
    let pairs = first.iter_mut().zip(second);
    match assignment {
        LEFT_SIDE => pairs.for_each(|(left, side)| *side = *left - *side),
        SIDE_RIGHT => pairs.for_each(|(side, right)| *side += *right),
        MID_SIDE => {
            for (mid, side) in pairs {
                *mid += (*side * half_scale).ceil() * unit;
                *side = *mid - *side;
            }
        }
        _ => {}
    }
}
