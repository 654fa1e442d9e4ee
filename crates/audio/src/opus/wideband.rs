//! Decodes mono Opus straight to 16 kHz, which is what most speech models take.
//!
//! Opus has two layers. SILK codes speech at up to 16 kHz, and CELT codes a spectrum. A frame uses one,
//! or in hybrid mode SILK below 8 kHz and CELT above. So at 16 kHz, SILK needs no resampling, a hybrid
//! frame needs no CELT, and a CELT frame needs only its lower bands.
//!
//! The samples are those of libopus at 16 kHz. This decoder declines what it does not have: stereo, SILK
//! at lower rates, and all that makes libopus invent audio, such as empty frames. It also declines damage.
//! The caller then decodes at 48 kHz and resamples.

use fearless_simd::{Level, dispatch, prelude::*};

use super::celt::{self, Celt};
use super::framing::{Frames, frame_len, packet_len};
use super::range::{FrameBuffer, RangeDecoder};
use super::silk::{self, Silk};
use super::{Header, PRE_ROLL, SAMPLE_RATE};
use crate::Channels;
use crate::sink::Sink;

/// The rate of the output, in hertz.
pub(crate) const WIDEBAND_RATE: u32 = 16_000;
/// The samples at 48 kHz for each of the output's.
pub(super) const STEP: usize = (SAMPLE_RATE / WIDEBAND_RATE) as usize;
/// The output samples in the longest frame, of 60 ms.
const MAX_FRAME_LEN: usize = 960;
/// The output samples of a cross-fade between the layers: 2.5 ms.
const FADE_LEN: usize = 40;

/// Fills `out` from `packets`, or declines. `head` is the stream's `OpusHead`. The first packet ends
/// `first_end` samples at 48 kHz after the start of `out`.
///
/// The stream has a sample at 16 kHz for every third at 48 kHz. If `out` starts between two, it gets the
/// earlier.
pub(crate) fn decode_wideband<'a>(
    level: Level,
    head: &[u8],
    packets: impl Iterator<Item = &'a [u8]> + Clone,
    first_end: i64,
    out: &mut [f32],
) -> Option<()> {
    let header = Header::parse(head).filter(|header| header.streams == [1] && header.mapping == [0])?;
    let first_len = packet_len(packets.clone().next()?)? as i64;
    let mut skip = u64::try_from(first_len.checked_sub(first_end)?).ok()?;
    let mut packets = packets.peekable();
    let is_early = |packet: &[u8], skip: u64| packet_len(packet).is_some_and(|len| len + PRE_ROLL <= skip);
    while let Some(packet) = packets.next_if(|packet| is_early(packet, skip)) {
        skip -= packet_len(packet)?;
    }
    // Most of what is declined shows in the packets' first bytes.
    let frames = packets.map(|packet| Some((Kind::of(*packet.first()?)?, Frames::of(packet)?)));
    frames.clone().try_for_each(|packet| packet?.1.all(|frame| frame.len() > 1).then_some(()))?;

    let mut layers = Layers { silk: Silk::new(), celt: Celt::new(), active: None, buffer: [0; _] };
    let (mut sink, mut position) = (Sink::new(out, skip / STEP as u64, 1, Channels::All), 0);
    let mut samples = [0.0; MAX_FRAME_LEN];
    for (kind, frames) in frames.flatten() {
        for frame in frames {
            if sink.remaining() > 0 {
                let samples = &mut samples[..kind.len];
                dispatch!(level, simd => layers.decode(simd, kind, frame, samples))?;
                sink.push_planar(position, &[samples]);
                position += kind.len as i64;
            }
        }
    }
    (sink.remaining() == 0).then(|| header.amplify(out))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Silk,
    Hybrid,
    Celt,
}

/// What a packet's first byte says of its frames (RFC 6716, section 3.1).
#[derive(Clone, Copy)]
struct Kind {
    mode: Mode,
    /// In output samples.
    len: usize,
    /// How many bands CELT codes.
    bands: usize,
}

impl Kind {
    fn of(first_byte: u8) -> Option<Self> {
        let (config, is_stereo) = (usize::from(first_byte >> 3), first_byte & 4 != 0);
        let (mode, bands) = match config {
            _ if is_stereo => return None,
            ..8 => return None,
            8..12 => (Mode::Silk, 17),
            12..16 => (Mode::Hybrid, [19, 21][config / 2 % 2]),
            _ => (Mode::Celt, [13, 17, 19, 21][config / 4 % 4]),
        };
        Some(Self { mode, len: frame_len(first_byte) / STEP, bands })
    }
}

/// The layer that the next frame can go on from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Active {
    Silk,
    Celt,
    /// SILK, which has faded into a short CELT frame.
    Both,
}

struct Layers {
    silk: Silk,
    celt: Celt,
    active: Option<Active>,
    buffer: FrameBuffer,
}

impl Layers {
    /// An encoder bridges a change of layer with 5 ms of CELT at the end of a SILK frame's bytes. They
    /// overlap that frame's start or its end (RFC 6716, section 4.5).
    #[inline(always)]
    fn decode<S: Simd>(&mut self, simd: S, kind: Kind, frame: &[u8], out: &mut [f32]) -> Option<()> {
        let Self { silk, celt, active, buffer } = self;
        let mut range = RangeDecoder::new(frame, buffer);
        if kind.mode == Mode::Celt {
            return (active.replace(Active::Celt) != Some(Active::Silk))
                .then(|| celt.decode(simd, range, kind.bands, out));
        }
        let before = active.replace(Active::Silk);
        if before == Some(Active::Celt) {
            *silk = Silk::new();
        }
        silk::decode(simd, silk, &mut range, out);

        let is_hybrid = kind.mode == Mode::Hybrid;
        if !(if is_hybrid { range.bits_left() >= 37 && range.flag(12) } else { range.bits_left() >= 17 }) {
            return matches!(before, None | Some(Active::Silk)).then_some(());
        }
        let is_at_start = range.flag(1);
        let bridge_bytes = if is_hybrid { range.below(256) as i32 + 2 } else { range.bits_left() / 8 };
        let is_expected = match before {
            None => true,
            Some(layer) => is_at_start == (layer != Active::Silk),
        };
        if !is_expected || bridge_bytes < 2 || 8 * bridge_bytes > range.bits_left() {
            return None;
        }
        if !is_at_start {
            (*celt, *active) = (Celt::new(), Some(Active::Both));
        }
        let (bytes, mut bridge) = (&frame[frame.len() - bridge_bytes as usize..], [0.0; 2 * FADE_LEN]);
        celt.decode(simd, RangeDecoder::new(bytes, buffer), kind.bands, &mut bridge);
        let fade_at = if is_at_start { FADE_LEN } else { out.len() - FADE_LEN };
        if is_at_start {
            out[..FADE_LEN].copy_from_slice(&bridge[..FADE_LEN]);
        }
        let weights = celt::window().iter().step_by(STEP).map(|weight| weight * weight);
        for ((sample, bridge), rising) in out[fade_at..].iter_mut().zip(&bridge[FADE_LEN..]).zip(weights) {
            let own = if is_at_start { rising } else { 1.0 - rising };
            *sample = own * *sample + (1.0 - own) * bridge;
        }
        Some(())
    }
}
