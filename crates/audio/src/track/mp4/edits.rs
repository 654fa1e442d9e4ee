//! Which part of a track is played: its edit list, and the priming that Apple's encoders declare.

use voxmill_base::Result;

use super::boxes::{Fields, children, find};
use crate::info::unsupported;
use crate::pcm::integer;

/// In the track's own ticks.
#[derive(Clone, Copy, Default)]
pub(super) struct Edit {
    pub start: u64,
    pub end: Option<u64>,
}

/// `time` at `from` ticks a second, to the nearest of `to` ticks a second.
pub(in crate::track) fn rescale(time: u64, from: u64, to: u64) -> u64 {
    let from = u128::from(from.max(1));
    ((u128::from(time) * u128::from(to) + from / 2) / from).min(1 << 62) as u64
}

impl Edit {
    /// The edit of `trak`, a track with `ticks` in a second.
    pub fn read(moov: &[u8], trak: &[u8], ticks: u64) -> Result<Self> {
        let Some(list) = find(trak, &[b"edts", b"elst"]) else { return Ok(Self::default()) };
        let mut list = Fields::full(list)?;
        let width = list.time_bytes();
        // A negative time is a pause before the track starts.
        let mut edits = list.table(2 * width + 4)?.filter(|edit| edit[width] < 0x80);
        let Some(edit) = edits.next() else { return Ok(Self::default()) };
        if edits.next().is_some() {
            return Err(unsupported("MP4 spliced from several edits"));
        }
        let (duration, start) = (integer(&edit[..width], true), integer(&edit[width..2 * width], true));
        let movie_ticks = Fields::at(moov, &[b"mvhd"])?.after_dates()?;
        Ok(Self { start, end: (duration > 0).then(|| start + rescale(duration, movie_ticks, ticks)) })
    }

    /// How many of the packets in the sample table `stbl` start before the edit ends. As in FFmpeg,
    /// the last of them is kept whole.
    pub fn packets(&self, stbl: &[u8]) -> Result<u64> {
        let Some(mut left) = self.end else { return Ok(u64::MAX) };
        let mut packets = 0u64;
        for run in Fields::at(stbl, &[b"stts"])?.table(8)? {
            let (count, duration) = (integer(&run[..4], true), integer(&run[4..], true));
            if count * duration >= left {
                return Ok(packets.saturating_add(left.div_ceil(duration.max(1))));
            }
            (packets, left) = (packets.saturating_add(count), left - count * duration);
        }
        Ok(u64::MAX)
    }
}

/// The samples of priming in the movie's `iTunSMPB` tag, if it has a plausible one.
pub(super) fn priming(moov: &[u8]) -> Option<u64> {
    let lists =
        children(moov, b"udta").filter_map(|udta| find(find(udta, &[b"meta"])?.get(4..)?, &[b"ilst"]));
    let is_gapless = |item: &&[u8]| find(item, &[b"name"]).is_some_and(|name| name.ends_with(b"iTunSMPB"));
    let item = lists.flat_map(|list| children(list, b"----")).find(is_gapless)?;
    let text = String::from_utf8_lossy(find(item, &[b"data"])?.get(8..)?);
    u64::from_str_radix(text.split_whitespace().nth(1)?, 16)
        .ok()
        .filter(|priming| (1..16_384).contains(priming))
}
