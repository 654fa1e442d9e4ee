//! Deals checked frames out to the lanes. Symphonia decodes those that the lanes decline.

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
use crate::sink::Sink;
use crate::stream::Scratch;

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

    /// Decodes the frame with the general decoder.
    fn redo<'a>(&self, bytes: &[u8], codec: &'a mut Option<Codec>) -> Result<&'a [Vec<f32>]> {
        let codec = match codec {
            Some(codec) => codec,
            None => codec.insert(general_codec(&self.info)?),
        };
        codec.decode(&bytes[self.frame.bytes.clone()], self.info.channels())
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
        let position = progress.position.take()?;
        let (header, bits) = (progress.frame.header, progress.info.bits());
        let is_side = matches!((header.assignment, channel), (LEFT_SIDE | MID_SIDE, 1) | (SIDE_RIGHT, 0));
        let region = progress.frame.bytes.start / REGION_BYTES * REGION_BYTES;
        let subframe = Subframe::parse(
            &bytes[region..],
            position,
            progress.end(),
            header.len,
            bits + u32::from(is_side),
        )?;
        let scale = (1 << subframe.wasted) as f32 / (1 << (bits - 1)) as f32;
        (bits <= 24).then_some(Job { tag, region, subframe, scale, skip, out, decoded: false })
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
                sink.push_planar(first as i64, progress.redo(scratch.fetched.bytes(), &mut codec)?);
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
