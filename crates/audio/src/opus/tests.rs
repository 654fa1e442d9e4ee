//! Any bytes are a valid Opus frame, so random ones reach what no encoder writes. `tests/full/audio` compares
//! both kinds with libopus.

use opus_pure::OpusDecoder;
use voxmill_base::random::Rng;

use super::range::RangeDecoder;
use super::silk::{self, Silk};
use super::{decode_wideband, packet_len};

const HEAD: &[u8] = b"OpusHead\x01\x01\0\0\0\0\0\0\0\0\0";

/// Our samples at each vector level, or `None` if the packets are declined.
fn ours(packets: &[Vec<u8>]) -> Option<Vec<Vec<f32>>> {
    let lens: Vec<u64> = packets.iter().map(|packet| packet_len(packet)).collect::<Option<_>>()?;
    let at_level = |(_, level)| {
        let mut out = vec![0.0; lens.iter().sum::<u64>() as usize / 3];
        decode_wideband(level, HEAD, packets.iter().map(Vec::as_slice), lens[0] as i64, &mut out)
            .map(|()| out)
    };
    voxmill_base::simd::available().into_iter().map(at_level).collect()
}

fn theirs(packets: &[Vec<u8>]) -> Vec<f32> {
    let (mut decoder, mut out, mut all) = (OpusDecoder::new(16_000, 1).unwrap(), [0.0; 1920], Vec::new());
    for packet in packets {
        let len = decoder.decode(packet, out.len(), &mut out).unwrap();
        all.extend(&out[..len]);
    }
    all
}

fn random_packet(rng: &mut Rng, config: u64, most_bytes: u64) -> Vec<u8> {
    let body = (0..2 + rng.below(most_bytes)).map(|_| rng.bits() as u8);
    std::iter::once(config as u8 * 8).chain(body).collect()
}

#[test]
fn random_celt_frames_decode_alike_at_every_vector_level() {
    for seed in 0..200 {
        let rng = &mut Rng::new(&[seed]);
        let (bandwidth, most_bytes) = (rng.below(4), [8, 40, 200, 1270][seed as usize % 4]);
        let configs: Vec<_> = (0..6).map(|_| 16 + 4 * bandwidth + rng.below(4)).collect();
        let packets: Vec<_> = configs.iter().map(|&config| random_packet(rng, config, most_bytes)).collect();
        let mut levels = ours(&packets).unwrap();
        let expected = levels.pop().unwrap();
        assert!(expected.iter().all(|sample| sample.is_finite()), "seed {seed}");
        let peak = expected.iter().fold(1e-9, |peak, sample| sample.abs().max(peak));
        for found in levels {
            let error = found.iter().zip(&expected).fold(0.0, |error, (a, b)| (a - b).abs().max(error));
            assert!(error < 1e-4 * peak, "seed {seed}: off by {error} of {peak}");
        }
    }
}

#[test]
fn random_silk_frames_decode_exactly_as_the_library_has_them() {
    let mut compared = 0;
    for seed in 0..300 {
        let rng = &mut Rng::new(&[seed]);
        // Bytes that SILK leaves over are a CELT frame, which the library skips at this rate. Few bytes
        // leave none.
        let packets: Vec<_> = (0..4).map(|_| random_packet(rng, 8 + seed % 4, 14 << (seed % 4))).collect();
        let found = ours(&packets);
        if !packets.iter().any(|packet| has_spare_bytes(packet)) {
            let expected = theirs(&packets);
            assert!(found.unwrap().iter().all(|found| *found == expected), "seed {seed}");
            compared += 1;
        }
    }
    assert!(compared > 75, "{compared}");
}

/// Whether a SILK packet ends in a CELT frame.
fn has_spare_bytes(packet: &[u8]) -> bool {
    let (mut buffer, mut out) = ([0; _], vec![0.0; packet_len(packet).unwrap() as usize / 3]);
    let mut range = RangeDecoder::new(&packet[1..], &mut buffer);
    let level = fearless_simd::Level::baseline();
    fearless_simd::dispatch!(level, simd => silk::decode(simd, &mut Silk::new(), &mut range, &mut out));
    range.bits_left() >= 17
}

#[test]
fn what_needs_the_full_decoder_is_declined() {
    let with_first_byte = |byte: u8| vec![byte, 1, 2, 3, 4];
    let celt = with_first_byte(23 << 3);
    assert!(ours(&[celt.clone(), celt.clone()]).is_some());
    let (stereo, narrowband, empty) = (with_first_byte(23 << 3 | 4), with_first_byte(1 << 3), vec![23 << 3]);
    let (unbridged, uneven) = (vec![9 << 3, 1, 2, 3], vec![23 << 3 | 1, 1, 2, 3, 4, 5]);
    for other in [stereo, narrowband, empty, unbridged, uneven] {
        assert!(ours(&[celt.clone(), other]).is_none());
    }
}
