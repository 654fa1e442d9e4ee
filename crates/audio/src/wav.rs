//! The headers of WAV files: RIFF, RIFX and RF64, whole or written to a pipe.

use std::sync::Arc;

use voxmill_base::Result;
use voxmill_store::Blob;

use crate::info::{cut_short, damaged, unsupported};
use crate::pcm::{self, Coding, Kind, integer};
use crate::stream::Opened;
use crate::{AudioInfo, adpcm, gsm, mpeg};

/// Real files have a handful of chunks before their samples.
pub(crate) const MAX_CHUNKS: usize = 4096;
/// Writers miscount the samples' size by up to a plain header's. A file that lacks more is truncated.
const MAX_MISCOUNT: u64 = 44;
/// How far from where the last chunk's size points the next chunk is looked for.
const MAX_SLIP: u64 = 8;
const USUAL_CHUNKS: [&[u8]; 4] = [b"fmt ", b"data", b"fact", b"LIST"];
const EXTENSIBLE: u64 = 0xfffe;

/// What the `fmt ` chunk says.
pub(crate) struct Format {
    pub tag: u64,
    pub channels: u64,
    pub sample_rate: u64,
    pub block_bytes: u64,
    pub bits: u64,
}

/// Where the samples are.
#[derive(Clone, Copy)]
pub(crate) struct Data {
    pub offset: u64,
    /// The bytes that the header promises, or that are there if it does not know.
    pub expected: u64,
    /// The bytes from `offset` to the end of the file.
    pub present: u64,
}

pub(crate) fn open(blob: &Arc<Blob>, start: u64) -> Result<Opened> {
    let riff = blob.get(start, 8)?;
    let big_endian = riff.starts_with(b"RIFX");
    let number = |bytes: &[u8]| integer(bytes, big_endian);
    let riff_end = start + 8 + number(&riff[4..]);
    let (mut format, mut data, mut long_size) = (None, None, None);
    let mut offset = start + 12;
    for _ in 0..MAX_CHUNKS {
        let mut chunk = blob.get(offset, 48)?;
        if !is_usual(&chunk) {
            offset = realign(blob, offset)?;
            chunk = blob.get(offset, 48)?;
        }
        let Some((header, body)) = chunk.split_first_chunk::<8>() else { break };
        let mut size = number(&header[4..]);
        let body = &body[..body.len().min(size as usize)];
        offset += 8;
        match &header[..4] {
            b"ds64" => long_size = body.get(8..16).map(number),
            b"fmt " if body.len() >= 16 => {
                let field = |at: usize, len: usize| number(&body[at..at + len]);
                let tag =
                    if field(0, 2) == EXTENSIBLE && body.len() >= 28 { field(24, 4) } else { field(0, 2) };
                let (channels, sample_rate) = (field(2, 2), field(4, 4));
                format = Some(Format {
                    tag,
                    channels,
                    sample_rate,
                    block_bytes: field(12, 2),
                    bits: field(14, 2),
                });
            }
            b"data" => {
                let present = blob.size()?.saturating_sub(offset);
                size = match long_size.filter(|_| size == u64::from(u32::MAX)) {
                    Some(size) if (1..1 << 62).contains(&size) => size,
                    Some(_) => present,
                    // An empty data chunk may be truly empty, with other chunks after it.
                    None if size == 0 && riff_end > offset && riff_end == offset + present => {
                        if is_chunk(&blob.get(offset, 8)?, present) { 0 } else { present }
                    }
                    None if size == 0 || (is_placeholder(size) && riff_end != offset + present) => present,
                    None if is_miscounted(size, present, offset - start) => present,
                    None => size,
                };
                data = Some(Data { offset, expected: size, present });
            }
            _ => {}
        }
        if let (Some(format), Some(data)) = (&format, &data) {
            return open_samples(blob, format, data, big_endian);
        }
        offset += size + size % 2;
    }
    let missing = if format.is_none() { "fmt" } else { "data" };
    Err(damaged(format!("the WAV header is truncated or damaged: it has no {missing} chunk")))
}

/// Whether a size is one that programs write when they cannot seek back: just under 2 or 4 GiB.
fn is_placeholder(size: u64) -> bool {
    const NEAR: u64 = 1 << 17;
    ((1 << 31) - NEAR..=1 << 31).contains(&size) || size >= (1 << 32) - NEAR
}

/// Whether the `size` of the samples is more than the bytes `present` only by a writer's mistake, such
/// as counting the header in.
fn is_miscounted(size: u64, present: u64, header_bytes: u64) -> bool {
    let excess = size.saturating_sub(present);
    (1..=MAX_MISCOUNT.min(present)).contains(&excess) || [header_bytes, header_bytes - 8].contains(&excess)
}

fn is_usual(chunk: &[u8]) -> bool {
    USUAL_CHUNKS.iter().any(|name| chunk.starts_with(name))
}

/// Where the chunk that should be at `offset` is, if the one before lacks its padding or has a size
/// that is slightly off.
fn realign(blob: &Blob, offset: u64) -> Result<u64> {
    let is_plausible = is_chunk(&blob.get(offset, 8)?, blob.size()?.saturating_sub(offset));
    // What looks like a chunk is one, unless its name overlaps a usual name.
    let slip = if is_plausible { 3 } else { MAX_SLIP };
    let nearby = blob.get(offset - slip, 2 * slip as usize + 4)?;
    Ok(nearby.windows(4).position(is_usual).map_or(offset, |at| offset - slip + at as u64))
}

fn is_chunk(header: &[u8], room: u64) -> bool {
    let named = |name: &[u8]| name.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b' ');
    header.len() == 8 && named(&header[..4]) && integer(&header[4..], false) + 8 <= room
}

fn open_samples(blob: &Arc<Blob>, format: &Format, data: &Data, big_endian: bool) -> Result<Opened> {
    let Format { tag, channels, sample_rate, block_bytes, bits } = *format;
    AudioInfo::new("", sample_rate, channels, 0)?;
    // Narrow samples may sit in wider slots. Some writers get the block size wrong instead.
    let slot = block_bytes / channels;
    let width = if (bits.div_ceil(8)..=4).contains(&slot) && bits > 16 { slot } else { bits.div_ceil(8) };
    let kind = match tag {
        1 if width == 1 => Kind::Unsigned,
        1 => Kind::Signed,
        3 => Kind::Float,
        6 => Kind::ALaw,
        7 => Kind::MuLaw,
        adpcm::IMA | adpcm::MICROSOFT => return adpcm::open(blob, format, *data),
        gsm::WAV_TAG => return gsm::open_wav(blob, format, *data),
        0x50 | 0x55 => return open_mpeg(blob, data),
        0x40 | 0x45 | 0x64 => return Err(unsupported("G.726 in WAV")),
        0x65 | 0x28f => return Err(unsupported("G.722 in WAV")),
        _ => return Err(unsupported(format!("WAV codec {tag:#06x}"))),
    };
    let coding = Coding::new(kind, width, big_endian)?;
    let (expected, present) = (data.expected / (width * channels), data.present / (width * channels));
    if present < expected {
        return Err(cut_short(expected, present));
    }
    Ok(pcm::open(blob, data.offset, coding, AudioInfo::new(coding.name(), sample_rate, channels, expected)?))
}

fn open_mpeg(blob: &Arc<Blob>, data: &Data) -> Result<Opened> {
    let Data { offset, expected, present } = *data;
    if present < expected {
        return Err(damaged(format!("the audio is truncated: expected {expected} bytes, found {present}")));
    }
    let opened = mpeg::open(blob, crate::tags::skip(blob, offset)?..offset + expected)?;
    opened.ok_or_else(|| damaged("the MPEG audio in the WAV file is damaged: it has no frames"))
}

/// All that comes before the samples, which are 32-bit floats or else 16-bit integers; RF64 if they
/// pass RIFF's 4 GiB.
pub(crate) fn header(info: &AudioInfo, is_float: bool) -> Vec<u8> {
    let (format, bits): (u16, u16) = if is_float { (3, 32) } else { (1, 16) };
    let block_bytes = bits / 8 * info.channels;
    let (size, mut file) = (info.num_samples.0 * u64::from(block_bytes), Vec::new());
    let short_size = u32::try_from(size).ok().filter(|_| !is_placeholder(size));
    if let Some(size) = short_size {
        file.extend([*b"RIFF", (size + 36).to_le_bytes(), *b"WAVE"].as_flattened());
    } else {
        file.extend(b"RF64\xff\xff\xff\xffWAVEds64\x1c\0\0\0");
        file.extend([size + 72, size, info.num_samples.0].map(u64::to_le_bytes).as_flattened());
        file.extend([0; 4]);
    }
    file.extend(b"fmt \x10\0\0\0");
    file.extend([format, info.channels].map(u16::to_le_bytes).as_flattened());
    file.extend(
        [info.sample_rate, info.sample_rate.saturating_mul(block_bytes.into())]
            .map(u32::to_le_bytes)
            .as_flattened(),
    );
    file.extend([block_bytes, bits].map(u16::to_le_bytes).as_flattened());
    file.extend([*b"data", short_size.unwrap_or(u32::MAX).to_le_bytes()].as_flattened());
    file
}
