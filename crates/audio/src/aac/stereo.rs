//! Turns the bands of a pair of AAC channels that are coded together into left and right.

use voxmill_base::Result;

use super::bad_packet;
use super::channel::{Channel, INVERTED_COPY, MAX_BANDS, NOISE, Windows};
use crate::bits::Bits;

/// For each band, whether the channels are a mean and a difference. In a band where the right channel is
/// a copy of the left, it changes the copy's sign.
pub(super) struct MidSide([bool; MAX_BANDS]);

impl MidSide {
    #[inline(always)]
    pub fn read(bits: &mut Bits<'_>, windows: &Windows) -> Result<Self> {
        let mut flags = [false; MAX_BANDS];
        match bits.take(2) {
            0 => {}
            1 => flags[..windows.groups * windows.bands].fill_with(|| {
                bits.refill();
                bits.flag()
            }),
            2 => flags.fill(true),
            _ => return Err(bad_packet("a packet's stereo mode is not valid")),
        }
        Ok(Self(flags))
    }

    #[inline(always)]
    pub fn apply(&self, left: &mut Channel, right: &mut Channel) {
        left.windows.for_each_band(
            #[inline(always)]
            |band, place| {
                let pairs = left.lines[place.clone()].iter_mut().zip(&mut right.lines[place]);
                if right.codebooks[band] >= INVERTED_COPY {
                    let is_inverted = (right.codebooks[band] == INVERTED_COPY) != self.0[band];
                    let gain = if is_inverted { -right.gains[band] } else { right.gains[band] };
                    pairs.for_each(|(left, right)| *right = gain * *left);
                } else if self.0[band] && left.codebooks[band].max(right.codebooks[band]) < NOISE {
                    pairs.for_each(|(left, right)| (*left, *right) = (*left + *right, *left - *right));
                }
            },
        );
    }
}
