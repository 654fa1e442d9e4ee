//! Holds the lanes equal to Symphonia, on valid frames and on mutated ones whose CRC is corrected.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use voxmill_base::random::Rng;

use super::decode::general_codec;
use super::header::crc16;
use super::*;
use crate::recording::read_at_every_level;

/// Stretches of silence, quiet and loud tones, clicks and full-scale noise.
fn signal(rng: &mut Rng, len: usize) -> Vec<i16> {
    let mut samples = Vec::new();
    while samples.len() < len {
        let (tone, noise) = (rng.below(3) as f64 * 8000.0, (1u64 << rng.below(18)) - 1);
        samples.extend((0..rng.below(9000)).map(|index| {
            let click = if noise > 0 && rng.below(900) == 0 { 20_000.0 } else { 0.0 };
            (tone * (index as f64 * 0.07).sin() + click + rng.below(noise) as f64 - noise as f64 / 2.0) as i16
        }));
    }
    samples.truncate(len);
    samples
}

fn encoded(samples: &[i16], channels: usize) -> Vec<u8> {
    let info = AudioInfo::new("", 16_000, channels as u64, (samples.len() / channels) as u64).unwrap();
    let mut file = encode::header(&info).unwrap();
    encode::frames(samples, 0, &info, &mut file).unwrap();
    file
}

/// A mono file of one frame, with a predictor of `taps` in Q15 and residuals stored plain in 24 bits.
fn predicted(warm_up: &[i32], taps: &[i32], residuals: &[i32]) -> Vec<u8> {
    let valid = encoded(&vec![0; taps.len() + residuals.len()], 1);
    let header = Header::parse(&valid[42..], &StreamInfo(*valid[8..].first_chunk().unwrap())).unwrap();
    let fields = [
        (&[(31 + taps.len() as i32) << 1][..], 8),
        (warm_up, 16),
        (&[14 << 5 | 15], 9),
        (taps, 15),
        (&[15 << 5 | 24], 15),
        (residuals, 24),
    ];
    let mut bits = Vec::new();
    for (values, width) in fields {
        bits.extend(
            values.iter().flat_map(|value| (0..width).rev().map(move |bit| (value >> bit & 1) as u8)),
        );
    }
    let mut file = valid[..42 + usize::from(header.size)].to_vec();
    file.extend(
        bits.chunks(8).map(|byte| byte.iter().zip((0..8).rev()).map(|(bit, at)| bit << at).sum::<u8>()),
    );
    file.extend(crc16(&file[42..]).to_be_bytes());
    file
}

#[test]
fn a_sample_that_is_too_large_by_a_whole_wrap_is_not_taken_for_valid() {
    let mut by_residual = [100; 99];
    by_residual[40] += 1 << 17;
    for (file, is_valid) in
        [(predicted(&[0], &[4096], &by_residual), false), (predicted(&[0], &[4096], &[100; 99]), true)]
    {
        let mut codec = general_codec(&StreamInfo(*file[8..].first_chunk().unwrap())).unwrap();
        let expected = codec.decode(&file[42..], 1).unwrap()[0].clone();
        // The wrapped sample looks as it should, and only those predicted from it differ.
        assert_eq!((expected[41] == expected[40], expected[42] == expected[40]), (true, is_valid));
        for found in read_at_every_level(&file, 0..100) {
            assert_eq!(found.unwrap(), expected);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(48) })]

    #[test]
    fn any_segment_is_what_was_encoded(seed: u64, len in 1..150_000usize, channels in 1..3usize) {
        let mut rng = Rng::new(&[seed]);
        let samples = signal(&mut rng, len * channels);
        let start = rng.below(len as u64);
        let stop = start + 1 + rng.below(len as u64 - start);
        let slice = &samples[start as usize * channels..stop as usize * channels];
        for found in read_at_every_level(&encoded(&samples, channels), start..stop) {
            prop_assert!(found.unwrap().into_iter().eq(slice.iter().map(|&sample| f32::from(sample) / 32768.0)));
        }
    }

    #[test]
    fn damage_to_any_frame_is_an_error(seed: u64, len in 1..30_000usize, truncate: bool) {
        let mut rng = Rng::new(&[seed]);
        let mut file = encoded(&signal(&mut rng, len), 1);
        let at = 42 + rng.below(file.len() as u64 - 42) as usize;
        file[at] ^= 1 << rng.below(8);
        file.truncate(if truncate { at } else { file.len() });
        prop_assert!(read_at_every_level(&file, 0..len as u64).iter().all(Result::is_err));
    }

    #[test]
    fn mutated_frames_decode_as_symphonia_has_them(seed: u64, len in 17..600usize) {
        let mut rng = Rng::new(&[seed]);
        let valid = encoded(&signal(&mut rng, len), 1);
        let mut codec = general_codec(&StreamInfo(*valid[8..].first_chunk().unwrap())).unwrap();
        for _ in 0..40 {
            let mut file = valid.clone();
            let (body, end) = (50, file.len() - 2);
            let reach = (end - body).min(1 << rng.below(11));
            file[body + rng.below(reach as u64) as usize] ^= 1 << rng.below(8);
            let crc = crc16(&file[42..end]);
            file[end..].copy_from_slice(&crc.to_be_bytes());
            let expected = codec.decode(&file[42..], 1).ok().map(|planes| planes[0].clone());
            for found in read_at_every_level(&file, 0..len as u64) {
                prop_assert_eq!(&found.ok(), &expected);
            }
        }
    }
}
