//! The lengths of Vorbis packets, without decoding them (Vorbis I specification, section 4).

use crate::pcm::integer;

/// A mode is a flag for long blocks, 32 bits of zeros, and a mapping's number.
const MODE_BITS: usize = 41;

/// The block sizes of a stream.
#[derive(Clone, Copy)]
pub(super) struct Blocks {
    sizes: [u64; 2],
    modes: u32,
    /// A bit for each mode, set if its blocks are long.
    long_modes: u64,
}

/// The sample rate, channels and blocks, from the three header packets with Xiph lacing.
pub(super) fn read_headers(laced: &[u8]) -> Option<(u32, u16, Blocks)> {
    let at = memchr::memmem::find(laced, b"\x01vorbis")?;
    let identification = laced[at..].first_chunk::<30>()?;
    let sizes = [identification[28] & 15, identification[28] >> 4].map(|exponent| 1 << exponent);

    // The modes end the last packet, after codebooks that take long to parse. Reading backwards, as
    // FFmpeg does, they are the longest run that looks like modes and has its own count before it.
    let bit = |at: usize| u64::from(laced[at / 8] >> (at % 8) & 1);
    let field = |at: usize, len: usize| (0..len).fold(0, |value, index| value | bit(at + index) << index);
    let mut at = (0..8 * laced.len()).rev().find(|&at| bit(at) == 1)?;
    let (mut long_modes, mut blocks) = (0, None);
    for modes in 1..=64 {
        if at < MODE_BITS + 6 || field(at - MODE_BITS + 1, 32) != 0 || field(at - 8, 8) > 63 {
            break;
        }
        at -= MODE_BITS;
        long_modes = long_modes << 1 | bit(at);
        if field(at - 6, 6) + 1 == u64::from(modes) {
            blocks = Some(Blocks { sizes, modes, long_modes });
        }
    }
    Some((integer(&identification[12..16], false) as u32, identification[11].into(), blocks?))
}

impl Blocks {
    /// The size of the block in an audio packet.
    pub fn size(&self, packet: &[u8]) -> Option<u64> {
        let first = u32::from(*packet.first()?);
        let mode = first >> 1 & (self.modes.next_power_of_two() - 1);
        (first & 1 == 0 && mode < self.modes).then(|| self.sizes[(self.long_modes >> mode & 1) as usize])
    }
}
