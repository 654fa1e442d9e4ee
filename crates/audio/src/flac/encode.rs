//! Encodes 16-bit FLAC with linear prediction, at about the size of `flac -5`.

use fearless_simd::dispatch;
use voxmill_base::{Error, Result, simd};

use super::header::{CODED_RATES, crc8, crc16};
use crate::AudioInfo;

pub(crate) const BLOCK_LEN: usize = 4096;
const ORDER: usize = 8;
/// The bits in a coefficient; with 16-bit samples, sums fit in 32 bits.
const PRECISION: u32 = 12;
const MAX_PARTITION_ORDER: u32 = 5;
const MAX_RICE_PARAMETER: u32 = 14;

/// All that comes before the frames.
pub(crate) fn header(info: &AudioInfo) -> Result<Vec<u8>> {
    let (channels, rate) = (usize::from(info.channels), info.sample_rate);
    if channels > 8 || rate >= 1 << 20 {
        return Err(Error::usage(format!("FLAC cannot hold {channels} channels at {rate} Hz"))
            .with_remedy("write WAV, or pass samples as (samples, channels)"));
    }
    let mut file = b"fLaC\x80\0\0\x22".to_vec();
    file.extend([BLOCK_LEN as u16, BLOCK_LEN as u16, 0, 0, 0].map(u16::to_be_bytes).as_flattened());
    file.extend(
        (u64::from(rate) << 44 | (channels as u64 - 1) << 41 | 15 << 36 | info.num_samples.0).to_be_bytes(),
    );
    // A zero MD5 sum means that none was taken.
    file.extend([0; 16]);
    Ok(file)
}

/// Appends the frames of `samples`, which follow `earlier` frames. Only a file's last may be short.
pub(crate) fn frames(samples: &[i16], earlier: usize, info: &AudioInfo, file: &mut Vec<u8>) -> Result<()> {
    let (channels, level) = (usize::from(info.channels), simd::level()?);
    let mut writer = BitWriter { bytes: vec![0; channels * (4 * BLOCK_LEN + 64)], len: 0, held: 0, count: 0 };
    let mut plane = Vec::new();
    for (number, block) in samples.chunks(BLOCK_LEN * channels).enumerate() {
        let start = file.len();
        frame_header(file, (earlier + number) as u32, block.len() / channels, info);
        for channel in 0..channels {
            plane.clear();
            plane.extend(block.chunks_exact(channels).map(|row| i32::from(row[channel])));
            dispatch!(level, _ => subframe(&mut writer, &plane));
        }
        writer.finish_into(file);
        file.extend(crc16(&file[start..]).to_be_bytes());
    }
    Ok(())
}

fn frame_header(file: &mut Vec<u8>, number: u32, len: usize, info: &AudioInfo) {
    let start = file.len();
    let rate_code =
        CODED_RATES.iter().position(|&rate| rate == info.sample_rate).map_or(0, |index| index + 1);
    let len_code = if len == BLOCK_LEN { BLOCK_LEN.ilog2() as u8 } else { 7 };
    file.extend([0xff, 0xf8, len_code << 4 | rate_code as u8, (info.channels as u8 - 1) << 4 | 8]);
    let more_bytes = if number < 0x80 { 0 } else { (number.ilog2() - 1) / 5 };
    let lead = if more_bytes == 0 { 0 } else { !(0x7f >> more_bytes) };
    file.push(lead | (number >> (6 * more_bytes)) as u8);
    file.extend((0..more_bytes).rev().map(|index| 0x80 | (number >> (6 * index)) as u8 & 0x3f));
    if len != BLOCK_LEN {
        file.extend((len as u16 - 1).to_be_bytes());
    }
    file.push(crc8(&file[start..]));
}

#[inline(always)]
fn subframe(writer: &mut BitWriter, samples: &[i32]) {
    if samples.iter().all(|&sample| sample == samples[0]) {
        return writer.put(samples[0] as u32 & 0xffff, 24);
    }
    if samples.len() > 2 * ORDER {
        let (coefficients, shift) = predictor(samples);
        let mut folded = [0u32; BLOCK_LEN];
        let folded = &mut folded[..samples.len()];
        for (folded, window) in folded[ORDER..].iter_mut().zip(samples.windows(ORDER + 1)) {
            let prediction: i32 = (0..ORDER).map(|tap| coefficients[tap] * window[ORDER - 1 - tap]).sum();
            let residual = window[ORDER] - (prediction >> shift);
            *folded = (residual << 1 ^ residual >> 31) as u32;
        }
        let (bits, parameters) = partition(folded);
        if bits < 16 * samples.len() as u64 {
            writer.put((31 + ORDER as u32) << 1, 8);
            samples[..ORDER].iter().for_each(|&sample| writer.put(sample as u32 & 0xffff, 16));
            writer.put((PRECISION - 1) << 5 | shift, 9);
            coefficients.iter().for_each(|&c| writer.put(c as u32 & ((1 << PRECISION) - 1), PRECISION));
            writer.put(parameters.len().ilog2(), 6);
            for (index, (part, &k)) in
                folded.chunks(samples.len() / parameters.len()).zip(&parameters).enumerate()
            {
                writer.put(k, 4);
                writer.put_rice(&part[if index == 0 { ORDER } else { 0 }..], k);
            }
            return;
        }
    }
    writer.put(1 << 1, 8);
    samples.iter().for_each(|&sample| writer.put(sample as u32 & 0xffff, 16));
}

/// Quantised coefficients, newest sample's first, and their shift: Levinson-Durbin on a tapered block.
#[inline(always)]
fn predictor(samples: &[i32]) -> ([i32; ORDER], u32) {
    const LANES: usize = 8;
    let mut tapered = [0.0; BLOCK_LEN + 2 * LANES];
    let (len, slope) = (samples.len() as i32, 4.0 / samples.len() as f64);
    for (index, (out, &sample)) in tapered.iter_mut().zip(samples).enumerate() {
        let ramp = (f64::from((index as i32 + 1).min(len - index as i32)) * slope).min(1.0);
        *out = f64::from(sample) * ramp * ramp * (3.0 - 2.0 * ramp);
    }
    let mut correlation = [0.0; ORDER + 1];
    for (lag, correlation) in correlation.iter_mut().enumerate() {
        let mut sums = [0.0; LANES];
        let early = tapered[..samples.len().next_multiple_of(LANES)].as_chunks::<LANES>().0;
        for (early, late) in early.iter().zip(tapered[lag..].as_chunks::<LANES>().0) {
            sums = std::array::from_fn(|lane| sums[lane] + early[lane] * late[lane]);
        }
        *correlation = sums.iter().sum();
    }
    let (mut exact, mut error) = ([0.0; ORDER], correlation[0] * (1.0 + 1e-9) + 1e-9);
    for order in 0..ORDER {
        let explained: f64 = (0..order).map(|tap| exact[tap] * correlation[order - tap]).sum();
        let (reflection, before) = ((correlation[order + 1] - explained) / error, exact);
        (0..order).for_each(|tap| exact[tap] -= reflection * before[order - 1 - tap]);
        exact[order] = reflection;
        error *= 1.0 - reflection * reflection;
    }
    let limit = f64::from((1 << (PRECISION - 1)) - 1);
    let largest = exact.iter().fold(0.0, |largest: f64, c| largest.max(c.abs()));
    let shift = ((limit / largest).log2() as u32).min(15);
    let mut carried = 0.0;
    let quantise = |c: f64| {
        carried += c * f64::from(1 << shift);
        let rounded = carried.round().clamp(-limit, limit);
        carried -= rounded;
        rounded as i32
    };
    (exact.map(quantise), shift)
}

/// A bound on the bits that the residual takes, and the Rice parameter of each partition.
#[inline(always)]
fn partition(folded: &[u32]) -> (u64, Vec<u32>) {
    let finest =
        MAX_PARTITION_ORDER.min(folded.len().trailing_zeros()).min((folded.len() / (2 * ORDER)).ilog2());
    let mut sums = Vec::new();
    for part in folded.chunks(folded.len() >> finest) {
        sums.push(part.iter().map(|&value| u64::from(value)).sum::<u64>());
    }
    let plan = |order: u32| {
        let len = (folded.len() >> order) as u64;
        let parts = sums.chunks(1 << (finest - order)).map(|sums| {
            let sum: u64 = sums.iter().sum();
            let k = (sum / len).max(1).ilog2().min(MAX_RICE_PARAMETER);
            (4 + len * u64::from(k + 1) + (sum >> k), k)
        });
        (parts.clone().map(|(bits, _)| bits).sum(), parts.map(|(_, k)| k).collect())
    };
    (0..=finest).map(plan).min().expect("order 0 is always there")
}

/// Writes the subframes of one frame, most significant bit first.
struct BitWriter {
    bytes: Vec<u8>,
    len: usize,
    /// Its low `count` bits, fewer than 8, belong to byte `len`.
    held: u64,
    count: u32,
}

impl BitWriter {
    /// Appends `value`, which fits in `bits` bits: 1 to 56.
    #[inline(always)]
    fn put(&mut self, value: u32, bits: u32) {
        self.held = self.held << bits | u64::from(value);
        self.count += bits;
        self.bytes[self.len..self.len + 8].copy_from_slice(&(self.held << (64 - self.count)).to_be_bytes());
        self.len += self.count as usize / 8;
        self.count %= 8;
    }

    #[inline(always)]
    fn put_rice(&mut self, values: &[u32], k: u32) {
        // A local copy stays in registers.
        let mut writer = Self { bytes: std::mem::take(&mut self.bytes), ..*self };
        for &value in values {
            let mut zeros = value >> k;
            while zeros > 32 {
                writer.put(0, 32);
                zeros -= 32;
            }
            writer.put(1 << k | value & ((1 << k) - 1), zeros + k + 1);
        }
        *self = writer;
    }

    fn finish_into(&mut self, file: &mut Vec<u8>) {
        file.extend(&self.bytes[..self.len + usize::from(self.count > 0)]);
        (self.len, self.count) = (0, 0);
    }
}
