//! The stream's and the frames' headers, and their checksums (RFC 9639, sections 8.2 and 9.1).

use crc_fast::CrcAlgorithm;

/// The body of the STREAMINFO block.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StreamInfo(pub [u8; 34]);

impl StreamInfo {
    fn packed(&self) -> u64 {
        u64::from_be_bytes(*self.0[10..].first_chunk().expect("eight bytes remain"))
    }

    pub fn max_block_len(&self) -> u64 {
        u16::from_be_bytes([self.0[2], self.0[3]]).into()
    }

    pub fn sample_rate(&self) -> u32 {
        (self.packed() >> 44) as u32
    }

    pub fn channels(&self) -> u16 {
        (self.packed() >> 41 & 7) as u16 + 1
    }

    pub fn bits(&self) -> u32 {
        (self.packed() >> 36 & 31) as u32 + 1
    }

    /// Zero if the encoder did not know.
    pub fn num_samples(&self) -> u64 {
        self.packed() & ((1 << 36) - 1)
    }
}

/// The rates that a frame header names by a code, from code 1 on.
pub(super) const CODED_RATES: [u32; 11] =
    [88_200, 176_400, 192_000, 8_000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000, 96_000];

/// A frame header whose checksum is right.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    /// Counts frames or samples; old encoders did not flag which.
    pub number: u64,
    /// Samples per channel.
    pub len: u32,
    /// The bytes in the header itself.
    pub size: u8,
    /// Below 8, one less than the channels. Then left and side, side and right, mid and side.
    pub assignment: u8,
    /// Whether rate, depth and channels are the stream's.
    pub conforms: bool,
}

impl Header {
    pub fn parse(bytes: &[u8], stream: &StreamInfo) -> Option<Self> {
        let &[0xff, 0xf8 | 0xf9, sizes, layout, lead, ..] = bytes else { return None };
        let mut size = 5;
        let mut take = |count: usize| {
            size += count;
            Some(bytes.get(size - count..size)?.iter().fold(0, |value, &byte| value << 8 | u32::from(byte)))
        };
        // The number is coded like UTF-8.
        let mut number = u64::from(lead) & 0x7f >> lead.leading_ones();
        if matches!(lead.leading_ones(), 1 | 8) {
            return None;
        }
        for _ in 1..lead.leading_ones() {
            number = number << 6 | u64::from(take(1).filter(|byte| byte >> 6 == 2)? & 0x3f);
        }
        let len = match sizes >> 4 {
            0 => return None,
            1 => 192,
            code @ 2..=5 => 144 << code,
            code @ 6..=7 => take(usize::from(code) - 5)? + 1,
            code => 1 << code,
        };
        let sample_rate = match sizes & 15 {
            0 => stream.sample_rate(),
            12 => take(1)? * 1000,
            13 => take(2)?,
            14 => take(2)? * 10,
            code => *CODED_RATES.get(usize::from(code) - 1)?,
        };
        let assignment = layout >> 4;
        let channels = if assignment < 8 { u16::from(assignment) + 1 } else { 2 };
        let bits = [stream.bits(), 8, 12, 0, 16, 20, 24, 32][usize::from(layout >> 1 & 7)];
        take(1)?;
        let conforms =
            (sample_rate, channels, bits) == (stream.sample_rate(), stream.channels(), stream.bits());
        let valid = assignment <= 10 && layout & 1 == 0 && crc8(&bytes[..size]) == 0;
        valid.then_some(Self { number, len, size: size as u8, assignment, conforms })
    }

    pub fn follows(&self, previous: &Self) -> bool {
        self.number == previous.number + 1 || self.number == previous.number + u64::from(previous.len)
    }
}

/// Zero over a whole frame header.
pub(super) fn crc8(bytes: &[u8]) -> u8 {
    const TABLE: [u8; 256] = {
        let (mut table, mut byte) = ([0u8; 256], 1);
        // The CRC is linear: each entry follows from that of half its index.
        while byte < 256 {
            let half = table[byte / 2];
            table[byte] = half << 1 ^ (7 * (half >> 7 ^ byte as u8 & 1));
            byte += 1;
        }
        table
    };
    bytes.iter().fold(0, |crc, byte| TABLE[usize::from(crc ^ byte)])
}

/// Zero over a whole frame.
pub(crate) fn crc16(bytes: &[u8]) -> u16 {
    crc_fast::checksum(CrcAlgorithm::Crc16Umts, bytes) as u16
}
