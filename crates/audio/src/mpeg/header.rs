//! Frame headers of MPEG audio layers II and III and of AAC in ADTS, and the MP3 length tag.

use std::ops::Range;

use crate::aac;
use crate::pcm::integer;

/// The most bytes that [`Header::parse`] looks at.
const HEADER_BYTES: usize = 7;
/// The most that [`Header::overhead`] can be.
pub(super) const MAX_OVERHEAD: usize = 38;
/// The samples by which an MP3 decoder's filters lag.
const DECODER_DELAY: u64 = 529;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Coding {
    Mp2,
    Mp3,
    Aac,
}

/// What all frames of a stream share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shape {
    pub coding: Coding,
    pub sample_rate: u32,
    pub channels: u16,
    /// Samples per channel in a frame.
    pub frame_len: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Header {
    pub shape: Shape,
    /// The bytes in the frame.
    pub size: usize,
    /// The bytes before the coded samples.
    pub overhead: usize,
    /// The bytes of the header itself, with its CRC.
    own_size: usize,
}

impl Header {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let &[0xff, kind @ 0xe0..=0xff, rates, mode, a, b, _] = bytes.first_chunk::<HEADER_BYTES>()? else {
            return None;
        };
        let crc_bytes = if kind & 1 == 0 { 2 } else { 0 };
        if kind & 0xf6 == 0xf0 {
            let sample_rate = *aac::SAMPLE_RATES.get(usize::from(rates >> 2 & 15))?;
            let channels = u16::from((rates & 1) << 2 | mode >> 6);
            let (size, overhead) = (integer(&[mode & 3, a, b], true) as usize >> 5, HEADER_BYTES + crc_bytes);
            let shape = Shape { coding: Coding::Aac, sample_rate, channels, frame_len: aac::PACKET_LEN };
            return (size > overhead).then_some(Self { shape, size, overhead, own_size: overhead });
        }
        let coding = [None, Some(Coding::Mp3), Some(Coding::Mp2), None][usize::from(kind >> 1 & 3)]?;
        // MPEG-2 halves MPEG-1's sample rates, and MPEG-2.5 halves them again.
        let halvings = [Some(2), None, Some(1), Some(0)][usize::from(kind >> 3 & 3)]?;
        let sample_rate: u32 = [44100, 48000, 32000].get(usize::from(rates >> 2 & 3))? >> halvings;
        let kilobit_rates = match (coding, halvings) {
            (Coding::Mp2, 0) => [32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384],
            (_, 0) => [32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320],
            _ => [8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160],
        };
        let kilobits: u32 = *kilobit_rates.get(usize::from(rates >> 4).checked_sub(1)?)?;
        let frame_len = if coding == Coding::Mp3 && halvings > 0 { 576 } else { 1152 };
        let channels = if mode >> 6 == 3 { 1 } else { 2 };
        let side_info_bytes = [[17, 32], [9, 17]][usize::from(halvings > 0)][usize::from(channels - 1)];
        Some(Self {
            shape: Shape { coding, sample_rate, channels, frame_len: frame_len.into() },
            size: (frame_len * 125 * kilobits / sample_rate) as usize + usize::from(rates >> 1 & 1),
            overhead: 4 + crc_bytes + side_info_bytes,
            own_size: 4 + crc_bytes,
        })
    }

    /// Where in an MP3 frame its side information is.
    pub fn side_info(&self) -> Range<usize> {
        self.own_size..self.overhead
    }
}

/// What a Xing, Info or VBRI frame says. Such a frame holds no audio.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct LengthTag {
    pub frames: Option<u64>,
    pub bytes: Option<u64>,
    /// Decoded samples to drop from the start.
    pub delay: u64,
    /// Decoded samples to drop from the end.
    pub padding: u64,
}

impl LengthTag {
    pub fn parse(frame: &[u8], header: &Header) -> Option<Self> {
        let number = |bytes: &[u8]| integer(bytes, true);
        if let Some(tag) = frame.get(36..54).filter(|tag| tag.starts_with(b"VBRI")) {
            return Some(Self {
                frames: Some(number(&tag[14..])),
                bytes: Some(number(&tag[10..14])),
                ..Self::default()
            });
        }
        // Encoders disagree on whether a CRC moves the tag.
        let is_tag = |rest: &&[u8]| rest.starts_with(b"Xing") || rest.starts_with(b"Info");
        let mut rest =
            [0, 2].into_iter().find_map(|back| frame.get(header.overhead - back..).filter(is_tag))?;
        let flags = number(&rest.split_off(..8)?[4..]);
        let mut field = |flag: u64, len: usize| (flags & flag != 0).then(|| rest.split_off(..len)).flatten();
        let mut tag =
            Self { frames: field(1, 4).map(number), bytes: field(2, 4).map(number), ..Self::default() };
        let (_seek_table, _quality) = (field(4, 100), field(8, 4));
        if let Some(gaps) = rest.get(21..24).filter(|_| matches!(&rest[..4], b"LAME" | b"Lavf" | b"Lavc")) {
            tag.delay = (number(gaps) >> 12) + DECODER_DELAY;
            tag.padding = (number(gaps) & 0xfff).saturating_sub(DECODER_DELAY);
        }
        Some(tag)
    }
}
