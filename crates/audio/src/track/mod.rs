//! The audio track of an MP4 or Matroska file.
//!
//! Neither container's times can place a sample: Matroska rounds them to milliseconds, and recorders
//! in phones and browsers take them from a clock and may write no duration at all. So opening a file
//! counts the samples in its packets, as FFmpeg's decoder would deliver them, and notes where every
//! few packets lie. That [`Index`] gives the exact length, and the bytes that any segment needs.

mod index;
mod matroska;
mod mp4;
mod setup;
mod vorbis;
mod window;

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::Level;
use voxmill_base::Result;
use voxmill_store::Blob;

use self::index::{Index, Layout, Packet};
use crate::cache::Cache;
use crate::info::damaged;
use crate::opus;
use crate::sink::Sink;
use crate::stream::{Opened, Scratch, Stream};

static INDEXES: Cache<Index> = Cache::new(Index::bytes);

pub(crate) fn open_mp4(blob: &Arc<Blob>) -> Result<Opened> {
    open(blob, mp4::index)
}

pub(crate) fn open_matroska(blob: &Arc<Blob>) -> Result<Opened> {
    open(blob, matroska::index)
}

fn open(blob: &Arc<Blob>, index: fn(&Blob) -> Result<Index>) -> Result<Opened> {
    let index = INDEXES.get_or_build(blob, || index(blob))?;
    Ok((index.info, Box::new(Track { blob: Arc::clone(blob), index, packets: Vec::new(), first_end: 0 })))
}

struct Track {
    blob: Arc<Blob>,
    index: Arc<Index>,
    /// The packets that were last fetched.
    packets: Vec<Packet>,
    /// The sample before which the first of them ends.
    first_end: i64,
}

impl Stream for Track {
    fn fetch(&mut self, range: Range<u64>, _: &mut Scratch) -> Result<()> {
        let (places, first_end) = self.index.find(range);
        self.packets = match &self.index.layout {
            Layout::Mp4(all) => all.load(&self.blob, places),
            Layout::Matroska(track) => matroska::load(&self.blob, track, places),
        }?;
        self.first_end = first_end;
        Ok(())
    }

    fn decode_wideband(&self, level: Level, start: u64, out: &mut [f32]) -> Option<()> {
        let (head, (last, others)) = (self.index.setup.opus_head()?, self.packets.split_last()?);
        if others.iter().any(|packet| packet.padding > 0) {
            return None;
        }
        let first_end = self.first_end + if others.is_empty() { last.padding as i64 } else { 0 };
        let packets = self.packets.iter().map(|packet| &packet.bytes[..]);
        opus::decode_wideband(level, head, packets, first_end - start as i64, out)
    }

    fn decode(&mut self, scratch: &mut Scratch, sink: &mut Sink<'_>) -> Result<()> {
        let Index { setup, pre_roll, .. } = &*self.index;
        let (mut decoder, mut lengths) = (setup.decoder(scratch.level)?, setup.lengths());
        let (needed_from, mut previous_end) = (sink.position() as i64 - *pre_roll as i64, None);
        for Packet { bytes, padding } in std::mem::take(&mut self.packets) {
            if sink.remaining() == 0 {
                break;
            }
            let len = lengths.next(&bytes, bytes.len())?;
            let kept = len.saturating_sub(padding) as usize;
            let end = previous_end.map_or(self.first_end, |start| start + kept as i64);
            previous_end = Some(end);
            if end < needed_from {
                continue;
            }
            let decoded = decoder.decode(&bytes);
            // In the pre-roll, a Vorbis block may lack the one that it overlaps, and an MP3 frame the
            // earlier frames that hold part of it.
            if kept == 0 || (end <= sink.position() as i64 && (decoded.is_ok() || setup.is_mpeg())) {
                continue;
            }
            let planes = decoded?;
            if planes[0].len() as u64 != len {
                return Err(damaged(format!("the audio is damaged before sample {end}")));
            }
            let planes: Vec<_> = planes.iter().map(|plane| &plane[..kept]).collect();
            sink.push_planar(end - kept as i64, &planes);
        }
        Ok(())
    }
}
