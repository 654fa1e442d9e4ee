//! IMA and Microsoft ADPCM in WAV files.
//!
//! Symphonia's IMA decoder rounds differently from the reference that libsndfile and SoX follow.

use std::sync::Arc;

use voxmill_base::Result;
use voxmill_store::Blob;

use crate::AudioInfo;
use crate::info::{cut_short, damaged, unsupported};
use crate::sink::Sink;
use crate::stream::{Opened, Scratch, Stream};
use crate::wav::{Data, Format};

pub(crate) const MICROSOFT: u64 = 0x02;
pub(crate) const IMA: u64 = 0x11;

const BLOCKS_PER_FETCH: u64 = 64;

#[rustfmt::skip]
const IMA_STEPS: [i32; 89] = [
    7, 8, 9, 10, 11, 12, 13, 14, 16, 17, 19, 21, 23, 25, 28, 31, 34, 37, 41, 45, 50, 55, 60, 66, 73, 80, 88, 97,
    107, 118, 130, 143, 157, 173, 190, 209, 230, 253, 279, 307, 337, 371, 408, 449, 494, 544, 598, 658, 724, 796,
    876, 963, 1060, 1166, 1282, 1411, 1552, 1707, 1878, 2066, 2272, 2499, 2749, 3024, 3327, 3660, 4026, 4428,
    4871, 5358, 5894, 6484, 7132, 7845, 8630, 9493, 10442, 11487, 12635, 13899, 15289, 16818, 18500, 20350,
    22385, 24623, 27086, 29794, 32767,
];
const IMA_MOVES: [isize; 8] = [-1, -1, -1, -1, 2, 4, 6, 8];
const MICROSOFT_WEIGHTS: [(i32, i32); 7] =
    [(256, 0), (512, -256), (0, 0), (192, 64), (240, 0), (460, -208), (392, -232)];
/// By the magnitude of a code, in 256ths.
const MICROSOFT_GROWTH: [i32; 9] = [230, 230, 230, 230, 307, 409, 512, 614, 768];

struct Adpcm {
    blob: Arc<Blob>,
    data: Data,
    is_ima: bool,
    channels: usize,
    block_bytes: u64,
}

pub(crate) fn open(blob: &Arc<Blob>, format: &Format, data: Data) -> Result<Opened> {
    let (is_ima, channels, block_bytes) = (format.tag == IMA, format.channels as usize, format.block_bytes);
    if format.bits != 4 {
        return Err(unsupported(format!("{}-bit ADPCM", format.bits)));
    }
    let stream = Adpcm { blob: Arc::clone(blob), data, is_ima, channels, block_bytes };
    let block_len = stream.samples_in(block_bytes);
    if block_len == 0 {
        return Err(damaged(format!("an ADPCM block cannot have {block_bytes} bytes")));
    }
    let count = |bytes: u64| bytes / block_bytes * block_len + stream.samples_in(bytes % block_bytes);
    if data.present < data.expected {
        return Err(cut_short(count(data.expected), count(data.present)));
    }
    let codec = if is_ima { "adpcm_ima_wav" } else { "adpcm_ms" };
    Ok((AudioInfo::new(codec, format.sample_rate, format.channels, count(data.expected))?, Box::new(stream)))
}

impl Adpcm {
    /// The samples per channel in a block, whole or not.
    fn samples_in(&self, bytes: u64) -> u64 {
        let channels = self.channels as u64;
        if self.is_ima {
            (bytes / (4 * channels)).checked_sub(1).map_or(0, |words| 1 + 8 * words)
        } else {
            (2 * bytes / channels).checked_sub(14).map_or(0, |codes| 2 + codes)
        }
    }
}

impl Stream for Adpcm {
    fn decode(&mut self, scratch: &mut Scratch, sink: &mut Sink<'_>) -> Result<()> {
        let block_len = self.samples_in(self.block_bytes);
        let mut planes = vec![Vec::new(); self.channels];
        let wanted =
            sink.position() / block_len..(sink.position() + sink.remaining() as u64).div_ceil(block_len);
        for first in wanted.clone().step_by(BLOCKS_PER_FETCH as usize) {
            let offset = |block: u64| self.data.offset + (block * self.block_bytes).min(self.data.expected);
            let range = offset(first)..offset(wanted.end.min(first + BLOCKS_PER_FETCH));
            let blocks = scratch.fetched.load(&self.blob, range)?.chunks(self.block_bytes as usize);
            for (index, block) in (first..).zip(blocks) {
                for (channel, plane) in planes.iter_mut().enumerate() {
                    plane.resize(self.samples_in(block.len() as u64) as usize, 0.0);
                    let decode = if self.is_ima { decode_ima } else { decode_microsoft };
                    decode(block, channel, self.channels, plane)
                        .ok_or_else(|| damaged(format!("ADPCM block {index} is damaged")))?;
                }
                sink.push_planar((index * block_len) as i64, &planes);
            }
        }
        Ok(())
    }
}

fn decode_ima(block: &[u8], channel: usize, channels: usize, out: &mut [f32]) -> Option<()> {
    let mut words = block.as_chunks::<4>().0.iter().skip(channel).step_by(channels);
    let &[low, high, index, _] = words.next().filter(|header| usize::from(header[2]) < IMA_STEPS.len())?;
    let (mut sample, mut index) = (i32::from(i16::from_le_bytes([low, high])), usize::from(index));
    out[0] = sample as f32 / 32768.0;
    for (out, word) in out[1..].chunks_exact_mut(8).zip(words) {
        for (place, out) in out.iter_mut().enumerate() {
            let (code, step) = (i32::from_le_bytes(*word) >> (4 * place), IMA_STEPS[index]);
            let change = (step >> 3)
                + (code & 1) * (step >> 2)
                + (code >> 1 & 1) * (step >> 1)
                + (code >> 2 & 1) * step;
            sample = (if code & 8 == 0 { sample + change } else { sample - change }).clamp(-32768, 32767);
            index = index.saturating_add_signed(IMA_MOVES[code as usize & 7]).min(IMA_STEPS.len() - 1);
            *out = sample as f32 / 32768.0;
        }
    }
    Some(())
}

fn decode_microsoft(block: &[u8], channel: usize, channels: usize, out: &mut [f32]) -> Option<()> {
    let (header, codes) = block.split_at_checked(7 * channels)?;
    let field = |index: usize| {
        i32::from(i16::from_le_bytes(header[channels..].as_chunks().0[index * channels + channel]))
    };
    let (last_weight, older_weight) = *MICROSOFT_WEIGHTS.get(usize::from(header[channel]))?;
    let (mut step, mut last, mut older) = (field(0), field(1), field(2));
    (out[0], out[1]) = (older as f32 / 32768.0, last as f32 / 32768.0);
    for (out, place) in out[2..].iter_mut().zip((channel..).step_by(channels)) {
        let code = i32::from((codes[place / 2] << (4 * (place % 2))) as i8 >> 4);
        let prediction = (last * last_weight + older * older_weight) >> 8;
        (older, last) = (last, (prediction + code * step).clamp(-32768, 32767));
        step = ((MICROSOFT_GROWTH[code.unsigned_abs() as usize] * step) >> 8).clamp(16, 1 << 21);
        *out = last as f32 / 32768.0;
    }
    Some(())
}
