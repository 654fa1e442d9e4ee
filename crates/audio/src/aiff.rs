//! The headers of AIFF and AIFF-C files.

use std::sync::Arc;

use voxmill_base::Result;
use voxmill_store::Blob;

use crate::AudioInfo;
use crate::info::{cut_short, damaged, unsupported_tag};
use crate::pcm::{self, Coding, integer};
use crate::stream::Opened;
use crate::wav::MAX_CHUNKS;

/// Opens the file whose `FORM` chunk is at `start`.
pub(crate) fn open(blob: &Arc<Blob>, start: u64) -> Result<Opened> {
    let is_aifc = *blob.get(start + 8, 4)? == *b"AIFC";
    let (mut common, mut sound) = (None, None);
    let mut offset = start + 12;
    for _ in 0..MAX_CHUNKS {
        let chunk = blob.get(offset, 30)?;
        let Some((header, body)) = chunk.split_first_chunk::<8>() else { break };
        let size = integer(&header[4..], true);
        offset += 8;
        match &header[..4] {
            b"COMM" if body.len() >= if is_aifc { 22 } else { 18 } => common = Some(body.to_vec()),
            b"SSND" if body.len() >= 8 => {
                let padding = 8 + integer(&body[..4], true);
                sound = Some((offset + padding, size.saturating_sub(padding)));
            }
            _ => {}
        }
        if let (Some(common), Some((first, bytes))) = (&common, sound) {
            let tag = if is_aifc { &common[18..22] } else { b"NONE" };
            return open_samples(blob, common, tag, first, bytes);
        }
        offset += size + size % 2;
    }
    let missing = if common.is_none() { "COMM" } else { "SSND" };
    Err(damaged(format!("the AIFF header is truncated or damaged: it has no {missing} chunk")))
}

/// Opens the samples at `first`, of which the file says there are `bytes`.
fn open_samples(blob: &Arc<Blob>, common: &[u8], tag: &[u8], first: u64, bytes: u64) -> Result<Opened> {
    let field = |at: usize, len: usize| integer(&common[at..at + len], true);
    let coding =
        Coding::from_apple_tag(tag, field(6, 2), true).ok_or_else(|| unsupported_tag(tag, "AIFF"))??;
    // The rate is an 80-bit float.
    let sample_rate = field(10, 8) as f64 * 2f64.powi(field(8, 2) as i32 - 16383 - 63);
    let mut info = AudioInfo::new(coding.name(), sample_rate.round() as u64, field(0, 2), 0)?;
    let row_bytes = coding.row_bytes(info.channels) as u64;
    let present = blob.size()?.saturating_sub(first) / row_bytes;
    info.num_samples.0 = match field(2, 4) {
        // A program that writes to a pipe cannot go back for the sizes. SoX claims nearly 2 GiB.
        _ if bytes == 0 || (bytes.abs_diff(0x7f00_0000) <= row_bytes && bytes / row_bytes > present) => {
            present
        }
        expected if expected > present => return Err(cut_short(expected, present)),
        0 => present.min(bytes / row_bytes),
        expected => expected.min(bytes / row_bytes),
    };
    Ok(pcm::open(blob, first, coding, info))
}
