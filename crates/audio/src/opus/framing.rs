//! How an Opus packet holds its frames (RFC 6716, section 3 and appendix B).

use super::range::MAX_FRAME_BYTES;

/// The samples in the longest packet, of 120 ms.
pub(super) const MAX_PACKET_LEN: usize = 5760;

/// The samples in each frame of the packet that starts with `first_byte`.
pub(super) fn frame_len(first_byte: u8) -> usize {
    match usize::from(first_byte >> 3) {
        config @ ..12 => [480, 960, 1920, 2880][config % 4],
        config @ 12..16 => 480 << (config % 2),
        config => 120 << (config % 4),
    }
}

/// The samples in a packet.
pub(crate) fn packet_len(packet: &[u8]) -> Option<u64> {
    let frames = match packet.first()? & 3 {
        0 => 1,
        1 | 2 => 2,
        _ => packet.get(1)? & 0x3f,
    };
    let len = frame_len(packet[0]) * usize::from(frames);
    (1..=MAX_PACKET_LEN).contains(&len).then_some(len as u64)
}

fn take_byte(bytes: &mut &[u8]) -> Option<usize> {
    bytes.split_off_first().map(|&byte| usize::from(byte))
}

fn take_size(bytes: &mut &[u8]) -> Option<usize> {
    match take_byte(bytes)? {
        low @ 252.. => Some(low + 4 * take_byte(bytes)?),
        short => Some(short),
    }
}

/// What comes before a packet's frames.
struct Layout<'a> {
    frames: usize,
    /// The coded sizes of the frames that state theirs, which is all but the last or none.
    sizes: &'a [u8],
    /// How many frames state no size, and share what is left.
    sharing: usize,
    /// The bytes of the frames that state their size.
    stated: usize,
    padding: usize,
}

impl<'a> Layout<'a> {
    fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        let mut padding = 0;
        let (frames, is_variable) = match take_byte(bytes)? & 3 {
            0 => (1, false),
            code @ (1 | 2) => (2, code == 2),
            _ => {
                let flags = take_byte(bytes)?;
                let mut is_padded = flags & 0x40 != 0;
                while is_padded {
                    let more = take_byte(bytes)?;
                    (padding, is_padded) = (padding + more.min(254), more == 255);
                }
                (flags & 0x3f, flags & 0x80 != 0)
            }
        };
        let (rest, sharing) = (*bytes, if is_variable { 1 } else { frames });
        let stated = (sharing..frames).map(|_| take_size(bytes)).sum::<Option<usize>>()?;
        Some(Self { frames, sizes: &rest[..rest.len() - bytes.len()], sharing, stated, padding })
    }
}

/// The frames of a packet, in order.
pub(super) struct Frames<'a> {
    left: usize,
    sizes: &'a [u8],
    shared_size: usize,
    bytes: &'a [u8],
}

impl<'a> Frames<'a> {
    /// `None` if the packet is not valid.
    pub fn of(mut packet: &'a [u8]) -> Option<Self> {
        packet_len(packet)?;
        let Layout { frames, sizes, sharing, stated, padding } = Layout::take(&mut packet)?;
        let shared = packet.len().checked_sub(stated + padding)?;
        let is_valid = shared.is_multiple_of(sharing) && shared / sharing <= MAX_FRAME_BYTES;
        is_valid.then_some(Self { left: frames, sizes, shared_size: shared / sharing, bytes: packet })
    }
}

impl<'a> Iterator for Frames<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        self.left = self.left.checked_sub(1)?;
        self.bytes.split_off(..take_size(&mut self.sizes).unwrap_or(self.shared_size))
    }
}

/// Takes a self-delimited packet off `bytes`, as an ordinary one. They differ in one size at the end of
/// the header.
pub(super) fn take_delimited(bytes: &mut &[u8]) -> Option<Vec<u8>> {
    let whole = *bytes;
    let Layout { sharing, stated, padding, .. } = Layout::take(bytes)?;
    let header = &whole[..whole.len() - bytes.len()];
    let body = stated + padding + take_size(bytes)? * sharing;
    Some([header, bytes.split_off(..body)?].concat())
}

#[cfg(test)]
mod tests {
    use super::{Frames, take_delimited};

    #[test]
    fn each_framing_gives_its_frames_and_loses_its_extra_size() {
        let long = [7; 256];
        /// A header, the extra size, the body, and the sizes of its frames.
        type Case<'a> = (&'a [u8], &'a [u8], &'a [u8], &'a [usize]);
        let cases: [Case<'_>; 6] = [
            (&[8], &[2], &[1, 2], &[2]),
            (&[8], &[252, 1], &long, &[256]),
            (&[9], &[2], &[1, 2, 3, 4], &[2, 2]),
            (&[10, 1], &[2], &[1, 2, 3], &[1, 2]),
            (&[11, 0x43, 255, 0], &[0], &long[..254], &[0, 0, 0]),
            (&[11, 0xc3, 1, 1, 2], &[1], &[1, 2, 3, 4, 0], &[1, 2, 1]),
        ];
        for (header, extra, body, sizes) in cases {
            let (packet, ordinary) = ([header, extra, body, b"next"].concat(), [header, body].concat());
            let mut rest = &packet[..];
            assert_eq!((take_delimited(&mut rest).as_ref(), rest), (Some(&ordinary), &b"next"[..]));
            assert_eq!(take_delimited(&mut &packet[..packet.len() - 5]), None);
            let frames: Vec<_> = Frames::of(&ordinary).unwrap().collect();
            assert_eq!(frames.iter().map(|frame| frame.len()).collect::<Vec<_>>(), sizes);
            assert!(body.starts_with(&frames.concat()));
        }
    }
}
