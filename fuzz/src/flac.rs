//! FLAC streams made to the input's order, with any predictor, partitioning and Rice parameter.
//!
//! A valid stream must give the samples that went in. Once bits are flipped under a corrected CRC, it
//! must give what Symphonia makes of its frames.

use libfuzzer_sys::arbitrary::Unstructured;
use symphonia::core::codecs::audio::AudioCodecParameters;
use symphonia::core::codecs::audio::well_known::CODEC_ID_FLAC;
use symphonia::core::packet::PacketRef;
use voxmill_audio::{Channels, Recording};
use voxmill_base::Result;
use voxmill_base::random::Rng;

use crate::audio::in_memory;
use crate::checksums::{crc8, crc16};

/// Enough for a stream to be searched, not walked.
const MAX_SAMPLES: usize = 60_000;
const MAX_UNARY: u64 = 200;
const FIXED: [&[i64]; 5] = [&[], &[1], &[2, -1], &[3, -3, 1], &[4, -6, 4, -1]];

struct Choices<'a>(Unstructured<'a>);

impl Choices<'_> {
    /// The least, once the input has run out.
    fn pick(&mut self, least: u32, most: u32) -> u32 {
        self.0.int_in_range(least..=most).unwrap_or(least)
    }

    fn signed(&mut self, bits: u32) -> i64 {
        i64::from(self.pick(0, (1 << bits) - 1)) << (64 - bits) >> (64 - bits)
    }
}

#[derive(Default)]
struct Bits {
    bytes: Vec<u8>,
    waiting: u64,
    count: u32,
}

impl Bits {
    fn put(&mut self, value: i64, bits: u32) -> &mut Self {
        (self.waiting, self.count) =
            (self.waiting << bits | value as u64 & ((1 << bits) - 1), self.count + bits);
        while self.count >= 8 {
            self.count -= 8;
            self.bytes.push((self.waiting >> self.count) as u8);
        }
        self
    }

    fn unary(&mut self, zeros: u64) -> &mut Self {
        (0..zeros / 32).fold(self, |bits, _| bits.put(0, 32)).put(1, zeros as u32 % 32 + 1)
    }
}

/// The bits that `value` takes with its sign.
fn width(value: i64) -> u32 {
    if value == 0 { 0 } else { 65 - (value ^ value >> 63).leading_zeros() }
}

/// Noise, a drift or clicks, with some low bits unused.
fn signal(choices: &mut Choices<'_>, len: usize, bits: u32) -> Vec<i64> {
    let (shape, loudness, unused) =
        (choices.pick(0, 2), choices.pick(0, bits + 1), choices.pick(0, 4 * bits));
    let (mut rng, mut last) = (Rng::new(&[choices.pick(0, 255).into()]), choices.signed(8) << bits >> 8);
    let (limit, unused) = (1 << (bits - 1), unused.saturating_sub(3 * bits + 1));
    let sample = |_| {
        let noise = (rng.bits() as i64).checked_shr(64 - loudness).unwrap_or(0);
        let value = [noise, last + noise, if rng.below(50) == 0 { noise } else { 0 }][shape as usize];
        last = value.clamp(-limit, limit - 1);
        last >> unused << unused
    };
    (0..len).map(sample).collect()
}

fn write_residuals(choices: &mut Choices<'_>, residuals: &[i64], order: usize, out: &mut Bits) {
    let len = residuals.len() + order;
    let most = (0..=len.trailing_zeros().min(15)).rfind(|halvings| len >> halvings >= order).unwrap_or(0);
    let (parameter_bits, halvings) = (choices.pick(4, 5), choices.pick(0, most));
    out.put(i64::from(parameter_bits) - 4, 2).put(halvings.into(), 4);
    let (escape, size) = ((1 << parameter_bits) - 1, len >> halvings);
    for end in (size..=len).step_by(size) {
        let part = &residuals[(end - size).saturating_sub(order)..end - order];
        let fold = |value: i64| (value << 1 ^ value >> 63) as u64;
        let largest = part.iter().map(|&value| fold(value)).max().unwrap_or(0);
        let least = (0..escape).find(|parameter| largest >> parameter <= MAX_UNARY).unwrap_or(escape);
        let parameter = choices.pick(least, escape);
        out.put(parameter.into(), parameter_bits);
        if parameter == escape {
            let bits = choices.pick(part.iter().map(|&value| width(value)).max().unwrap_or(0), 31);
            part.iter().fold(out.put(bits.into(), 5), |out, &value| out.put(value, bits));
            continue;
        }
        for folded in part.iter().map(|&value| fold(value)) {
            out.unary(folded >> parameter).put(folded as i64, parameter);
        }
    }
}

fn write_subframe(choices: &mut Choices<'_>, samples: &[i64], bits: u32, out: &mut Bits) {
    let wasted =
        choices.pick(0, samples.iter().fold(0, |all, sample| all | sample).trailing_zeros().min(bits - 1));
    let (samples, bits): (Vec<i64>, _) =
        (samples.iter().map(|sample| sample >> wasted).collect(), bits - wasted);
    let kind = choices.pick(0, 38).min(samples.len() as u32) as usize;
    let (order, is_fixed) = (if kind < 5 { kind } else { (kind - 4).min(32) }, kind < 5);
    let (precision, shift) = if is_fixed { (0, 0) } else { (choices.pick(1, 15), choices.pick(0, 15)) };
    let taps = if is_fixed {
        FIXED[order].to_vec()
    } else {
        (0..order).map(|_| choices.signed(precision)).collect()
    };
    let residual = |run: &[i64]| {
        run[order]
            - (run[..order].iter().rev().zip(&taps).map(|(sample, tap)| sample * tap).sum::<i64>() >> shift)
    };
    let residuals: Vec<i64> = samples.windows(order + 1).map(residual).collect();
    let (code, plain) = match kind {
        38 if samples.iter().all(|&sample| sample == samples[0]) => (0, 1),
        _ if kind > 36 || residuals.iter().any(|&value| width(value) > 31) => (1, samples.len()),
        _ => (if is_fixed { 8 + order } else { 31 + order }, order),
    };
    out.put(code as i64, 7).put((wasted > 0).into(), 1);
    if wasted > 0 {
        out.unary(u64::from(wasted) - 1);
    }
    samples[..plain].iter().fold(&mut *out, |out, &sample| out.put(sample, bits));
    if code >= 32 {
        let out = out.put(i64::from(precision) - 1, 4).put(shift.into(), 5);
        taps.iter().fold(out, |out, &tap| out.put(tap, precision));
    }
    if code >= 8 {
        write_residuals(choices, &residuals, order, out);
    }
}

/// A frame's channel assignment, and its subframes.
fn body(choices: &mut Choices<'_>, planes: &[Vec<i64>], bits: u32) -> (u8, Vec<u8>) {
    let mix = |mix: fn(i64, i64) -> i64| planes[0].iter().zip(&planes[1]).map(|(a, b)| mix(*a, *b)).collect();
    let side = || (mix(|left, right| left - right), bits + 1);
    let (assignment, coded) = match if planes.len() == 2 { choices.pick(0, 3) } else { 0 } {
        1 => (8, vec![(planes[0].clone(), bits), side()]),
        2 => (9, vec![side(), (planes[1].clone(), bits)]),
        3 => (10, vec![(mix(|left, right| (left + right) >> 1), bits), side()]),
        _ => (planes.len() as u8 - 1, planes.iter().map(|plane| (plane.clone(), bits)).collect()),
    };
    let mut out = Bits::default();
    coded.iter().for_each(|(samples, bits)| write_subframe(choices, samples, *bits, &mut out));
    out.put(0, 7);
    (assignment, out.bytes)
}

fn frame(first: usize, len: usize, assignment: u8, body: &[u8]) -> Vec<u8> {
    let mut frame = vec![0xff, 0xf9, 0x70, assignment << 4];
    frame.extend(
        [0xf0 | first >> 18, 0x80 | first >> 12 & 63, 0x80 | first >> 6 & 63, 0x80 | first & 63]
            .map(|byte| byte as u8),
    );
    frame.extend((len as u16 - 1).to_be_bytes());
    frame.push(crc8(&frame));
    frame.extend(body);
    frame.extend(crc16(&frame));
    frame
}

fn stream_info(block: u32, channels: u32, bits: u32, total: usize) -> Vec<u8> {
    let mut info = Bits::default();
    info.put(16, 16).put(block.into(), 16).put(0, 48).put(16_000, 20);
    info.put(i64::from(channels) - 1, 3).put(i64::from(bits) - 1, 5).put(total as i64, 36);
    [info.bytes, vec![0; 16]].concat()
}

/// `[sample][channel]`; `None` if Symphonia refuses a frame.
fn by_symphonia(info: Vec<u8>, frames: &[Vec<u8>]) -> Option<Vec<f32>> {
    let mut parameters = AudioCodecParameters::new();
    parameters.for_codec(CODEC_ID_FLAC).with_extra_data(info.into());
    let mut decoder =
        symphonia::default::get_codecs().make_audio_decoder(&parameters, &Default::default()).ok()?;
    let (mut all, mut samples) = (Vec::new(), Vec::<f32>::new());
    for frame in frames {
        let packet = PacketRef::new(0, Default::default(), Default::default(), frame);
        let decode = || decoder.decode_ref(&packet).map(|audio| audio.copy_to_vec_interleaved(&mut samples));
        voxmill_base::panics::contain(decode)?.ok()?;
        all.extend(&samples);
    }
    Some(all)
}

pub fn lanes(input: &[u8]) -> Result<()> {
    let choices = &mut Choices(Unstructured::new(input));
    let (bits, channels) =
        (choices.pick(4, 32), choices.pick(0, 15).saturating_sub(7).max(choices.pick(1, 2)));
    let (block, states_total, flips) =
        (16 << choices.pick(0, 8), choices.pick(0, 1) == 0, choices.pick(0, 3) == 1 && bits <= 24);
    let cuts = [choices.pick(0, 65_535), choices.pick(0, 65_535)];
    let (mut frames, mut samples, mut total) = (Vec::new(), Vec::<f32>::new(), 0);
    while total == 0 || !choices.0.is_empty() && samples.len() < MAX_SAMPLES {
        let len = (block - choices.pick(0, block - 1)) as usize;
        let planes: Vec<_> = (0..channels).map(|_| signal(choices, len, bits)).collect();
        let (assignment, mut body) = body(choices, &planes, bits);
        if flips && choices.pick(0, 1) == 1 {
            let at = choices.pick(0, 8 * body.len() as u32 - 1) as usize;
            body[at / 8] ^= 1 << (at % 8);
        }
        let rows = (0..len).flat_map(|index| planes.iter().map(move |plane| plane[index]));
        let rows: Vec<f32> = rows.map(|sample| sample as f32 / (1u64 << (bits - 1)) as f32).collect();
        for _ in 0..choices.pick(0, 255).saturating_sub(200).min((MAX_SAMPLES / rows.len()) as u32).max(1) {
            frames.push(frame(total, len, assignment, &body));
            samples.extend(&rows);
            total += len;
        }
    }
    let info = stream_info(block, channels, bits, if states_total { total } else { 0 });
    let location = in_memory(&[b"fLaC\x80\0\0\x22", &info[..], &frames.concat()].concat());
    let read = |range| Recording::open(&location)?.read(range, Channels::All);
    let whole = read(0..total as u64);
    if flips {
        let Ok(whole) = whole else {
            assert!(by_symphonia(info, &frames).is_none(), "only Symphonia reads it");
            return Ok(());
        };
        // Symphonia wraps a sum of mid and side that is out of range, as no encoder leaves it.
        let in_range = whole.iter().all(|sample| (-1.0..1.0).contains(sample));
        if in_range {
            let theirs = by_symphonia(info, &frames).expect("Symphonia refuses it");
            let differs = (0..).zip(whole.iter().zip(&theirs)).find(|(_, (ours, theirs))| ours != theirs);
            assert_eq!((differs, whole.len()), (None, theirs.len()), "{bits} bits, {channels} channels");
        }
        return Ok(());
    }
    assert!(whole.unwrap() == samples, "the samples are not those that went in");
    let start = cuts[0] as usize * total / 65_536;
    let stop = start + 1 + cuts[1] as usize * (total - start) / 65_536;
    let expected = &samples[start * channels as usize..stop * channels as usize];
    assert!(read(start as u64..stop as u64).unwrap() == expected, "a segment is not a slice of the whole");
    Ok(())
}
