//! A track's sample entry, which names and configures its codec.

use voxmill_base::Result;

use super::boxes::{Fields, bad_tables, children, find, header};
use crate::info::{unsupported, unsupported_tag};
use crate::pcm::{Coding, Kind};
use crate::track::setup::Setup;

pub(super) struct Entry<'a> {
    name: [u8; 4],
    pub channels: u64,
    bits: u64,
    sample_rate: u64,
    /// Core Audio's flags for linear PCM.
    pcm_flags: u64,
    boxes: &'a [u8],
}

impl<'a> Entry<'a> {
    /// The first entry in the sample table `stbl`, of a track with `ticks` in a second.
    pub fn read(stbl: &'a [u8], ticks: u64) -> Result<Self> {
        let mut list = Fields::at(stbl, &[b"stsd"])?;
        list.take(4)?;
        let (name, header_size, size) = header(list.rest).ok_or_else(bad_tables)?;
        let mut fields = Fields::plain(list.bytes(size as usize)?);
        fields.bytes(header_size as usize + 8)?;
        let version = fields.take(8)? >> 48;
        let (channels, bits) = (fields.take(2)?, fields.take(2)?);
        // Its 16 bits cannot hold the highest rates.
        let sample_rate = Some(fields.take(8)? >> 16 & 0xffff).filter(|&rate| rate > 0).unwrap_or(ticks);
        let mut entry = Self { name, channels, bits, sample_rate, pcm_flags: 0, boxes: &[] };
        // QuickTime's later versions have more fields. ISO's version 1, in a list of version 1, has none.
        match (list.version, version) {
            (0, 1) => drop(fields.bytes(16)?),
            (0, 2) => {
                fields.take(4)?;
                entry.sample_rate = f64::from_bits(fields.take(8)?).round() as u64;
                entry.channels = fields.take(8)? >> 32;
                (entry.bits, entry.pcm_flags) = (fields.take(4)?, fields.take(4)?);
                fields.take(8)?;
            }
            _ => {}
        }
        Ok(Self { boxes: fields.rest, ..entry })
    }

    /// The body of a box in the entry, which QuickTime wraps in another. Empty if there is none.
    fn config(&self, name: &'static [u8; 4]) -> &'a [u8] {
        children(self.boxes, name).next().or_else(|| find(self.boxes, &[b"wave", name])).unwrap_or_default()
    }

    pub fn setup(&self) -> Result<Setup> {
        let versioned = |name| self.config(name).get(4..).unwrap_or_default();
        let coding = match &self.name {
            b"mp4a" => return self.mpeg4_setup(versioned(b"esds")),
            b".mp3" | b".mp2" | b"ms\0U" | b"ms\0P" => return Setup::mpeg(self.sample_rate, self.channels),
            b"Opus" => return Setup::opus(&opus_head(self.config(b"dOps"))?),
            b"fLaC" => return Setup::flac(versioned(b"dfLa")),
            b"alac" => return Setup::alac(versioned(b"alac")),
            b"lpcm" => {
                let flag = |bit: u32| self.pcm_flags >> bit & 1 == 1;
                let integers = if flag(2) { Kind::Signed } else { Kind::Unsigned };
                Coding::new(if flag(0) { Kind::Float } else { integers }, self.bits.div_ceil(8), flag(1))
            }
            b"ipcm" | b"fpcm" => {
                let &[flags, bits] = versioned(b"pcmC").first_chunk().ok_or_else(bad_tables)?;
                let kind = if self.name == *b"fpcm" { Kind::Float } else { Kind::Signed };
                Coding::new(kind, u64::from(bits) / 8, flags & 1 == 0)
            }
            name => Coding::from_apple_tag(name, self.bits, self.config(b"enda") != [0, 1])
                .ok_or_else(|| unsupported_tag(name, "MP4"))?,
        };
        Setup::pcm(coding?, self.sample_rate, self.channels)
    }

    /// Follows the nested descriptors of ISO/IEC 14496-1 to the codec's configuration.
    fn mpeg4_setup(&self, descriptors: &[u8]) -> Result<Setup> {
        let mut fields = Fields::plain(descriptors);
        open_descriptor(&mut fields)?;
        fields.flags = fields.take(3)?;
        fields.take_if(0x80, 2)?;
        let url_bytes = fields.take_if(0x40, 1)?.unwrap_or(0);
        fields.bytes(url_bytes as usize)?;
        fields.take_if(0x20, 2)?;
        open_descriptor(&mut fields)?;
        let name = match fields.bytes(13)?[0] {
            0x40 | 0x66..=0x68 => {
                let size = open_descriptor(&mut fields).unwrap_or(0);
                return Setup::aac(&fields.rest[..size.min(fields.rest.len())]);
            }
            0x69 | 0x6b => return Setup::mpeg(self.sample_rate, self.channels),
            0xa5 | 0xa6 => "AC-3".into(),
            0xa9..=0xac => "DTS".into(),
            0xdd => "Vorbis".into(),
            0xe1 => "QCELP".into(),
            other => format!("the codec of object type {other:#04x}"),
        };
        Err(unsupported(format!("{name} in MP4")))
    }
}

/// Reads a descriptor's tag and size, and returns the size.
fn open_descriptor(fields: &mut Fields<'_>) -> Result<usize> {
    fields.take(1)?;
    let mut size = 0;
    for _ in 0..4 {
        let byte = fields.take(1)? as usize;
        size = size << 7 | byte & 0x7f;
        if byte < 0x80 {
            break;
        }
    }
    Ok(size)
}

/// The `OpusHead` packet for a `dOps` box, which has the same fields in big-endian order.
fn opus_head(body: &[u8]) -> Result<Vec<u8>> {
    let mut head = [b"OpusHead", body].concat();
    for field in [10..12, 12..16, 16..18] {
        head.get_mut(field).ok_or_else(bad_tables)?.reverse();
    }
    Ok(head)
}
