//! The packets of a container's audio track.

use std::sync::Arc;

use symphonia::core::formats::{FormatReader, SeekMode, SeekTo, Track, TrackType};
use symphonia::core::packet::Packet;
use symphonia::core::units::Timestamp;
use symphonia::default::formats::{IsoMp4Reader, OggReader};
use voxmill_base::{Error, Result};
use voxmill_store::Blob;

use super::{Kind, source};
use crate::codec::guarded;
use crate::info::damaged;

pub(super) struct Packets {
    reader: Box<dyn FormatReader>,
    pub track: Option<Track>,
    /// The bytes that more packets could take, at one or more each. MP4's tables can list billions
    /// that are empty or that overlap.
    room: u64,
}

pub(super) fn too_many_packets() -> Error {
    damaged("the file is damaged: it lists more packets than it can hold")
}

impl Packets {
    pub fn open(blob: &Arc<Blob>, kind: Kind) -> Result<Self> {
        let source = source::from_blob(blob)?;
        let reader = guarded(|| -> Result<Box<dyn FormatReader>, _> {
            Ok(match kind {
                Kind::Ogg => Box::new(OggReader::try_new(source, Default::default())?),
                Kind::Mp4 => Box::new(IsoMp4Reader::try_new(source, Default::default())?),
            })
        })?;
        Ok(Self { track: reader.default_track(TrackType::Audio).cloned(), reader, room: blob.size()? })
    }

    fn track_id(&self) -> u32 {
        self.track.as_ref().map_or(0, |track| track.id)
    }

    /// Goes to the packet that has `time`, or one before it.
    pub fn seek(&mut self, time: i64) -> Result<()> {
        let to = SeekTo::Timestamp { ts: Timestamp::new(time), track_id: self.track_id() };
        guarded(|| self.reader.seek(SeekMode::Accurate, to)).map(drop)
    }

    pub fn next_packet(&mut self) -> Result<Option<Packet>> {
        while let Some(packet) = guarded(|| self.reader.next_packet())? {
            self.room =
                self.room.checked_sub(packet.data.len().max(1) as u64).ok_or_else(too_many_packets)?;
            if packet.track_id == self.track_id() {
                return Ok(Some(packet));
            }
        }
        Ok(None)
    }
}
