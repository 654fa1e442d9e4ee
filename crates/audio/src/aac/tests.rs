//! Packets that no encoder here writes. Real files are compared with FFmpeg in `tests/full/audio`.

use voxmill_base::random::Rng;

use super::*;

/// From fields as `(value, bits)`.
fn packet(fields: &[(usize, u32)]) -> Vec<u8> {
    let bits =
        fields.iter().flat_map(|&(value, bits)| (0..bits).rev().map(move |bit| (value >> bit & 1) as u8));
    let bits: Vec<u8> = bits.collect();
    bits.chunks(8).map(|byte| byte.iter().zip((0..8).rev()).map(|(bit, at)| bit << at).sum()).collect()
}

/// One long window at level 100, whose first band has codebook 1 and only zeros.
const QUIET_START: [(usize, u32); 8] =
    [(SINGLE, 3), (0, 4), (100, 8), (0, 4), (1, 6), (0, 1), (1 << 5 | 1, 9), (0, 1)];

#[test]
fn pulses_add_to_the_quantised_lines() {
    // Two pulses from band 0 on, of 5 and 3 steps at line 2. No filters follow, and then the zeros.
    let pulses = [(1, 1), (1, 2), (0, 6), (2, 5), (5, 4), (0, 5), (3, 4), (0, 2), (0, 1), (END, 3)];
    let mut reader = Reader::new(44_100, 1);
    reader.read(&packet(&[&QUIET_START[..], &pulses].concat())).unwrap();
    assert_eq!(reader.channels[0].lines[..4], [0.0, 0.0, -16.0, 0.0]);
}

#[test]
fn a_packet_must_have_the_streams_channels_and_all_its_bits() {
    let whole = packet(&[&QUIET_START[..], &[(0, 4), (END, 3)]].concat());
    let fault =
        |packet: &[u8], channels| Reader::new(44_100, channels).read(packet).err().map(|error| error.kind());
    assert_eq!(fault(&whole, 1), None);
    assert_eq!(fault(&whole, 2), Some(ErrorKind::Unsupported));
    assert_eq!(fault(&whole[..4], 1), Some(ErrorKind::Malformed));
}

#[test]
fn random_packets_give_errors_or_finite_samples() {
    let (level, mut decoded) = (voxmill_base::simd::level().unwrap(), 0);
    for seed in 0..10_000 {
        let rng = &mut Rng::new(&[seed]);
        let (channels, rate) = (1 + seed as usize % 2, SAMPLE_RATES[rng.below(13) as usize]);
        // A valid start and sparse bits get past the first checks.
        let mut bytes = packet(&[(channels - 1, 3), (0, 4), (1, channels as u32 - 1)]);
        let sparse = |rng: &mut Rng| (0..1 + seed % 3).fold(255, |byte, _| byte & rng.bits() as u8);
        bytes.extend((0..rng.below(600)).map(|_| sparse(rng)));
        let mut aac = Aac::new(level, rate, channels as u16);
        // Where the channels end is not known, so a packet is cut at many places.
        for len in [bytes.len(), bytes.len().min(6 + seed as usize % 40)] {
            if let Ok(planes) = aac.decode(&bytes[..len]) {
                assert!(planes.iter().flatten().all(|sample| sample.is_finite()));
                decoded += 1;
            }
        }
    }
    assert!(decoded > 10, "{decoded}");
}
