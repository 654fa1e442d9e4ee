//! Holds the lanes equal to Symphonia. Any bits are Huffman codes, so random frames reach every table.

use symphonia::core::codecs::audio::well_known::CODEC_ID_MP3;
use voxmill_base::random::Rng;
use voxmill_store::Location;

use super::side::SHORT;
use crate::codec::Codec;
use crate::mpeg::header::Header;
use crate::probe;
use crate::recording::read_at_every_level;

const FRAMES: usize = 40;

/// Frames at the highest bit rate, for the `rate`th of the nine sample rates.
fn random_frames(rng: &mut Rng, rate: u8, channels: u64) -> Vec<Vec<u8>> {
    let (is_mpeg1, mut spare) = (rate < 3, 0);
    let granules = 1 + u64::from(is_mpeg1);
    let frame = |_| {
        let mode = if channels == 1 { 0xc0 } else { 0x40 | (rng.below(2) as u8) << 5 };
        let mut frame =
            vec![0xff, [0xfb, 0xf3, 0xe3][usize::from(rate / 3)], 0xe0 | (rate % 3) << 2, mode, 0, 0, 0];
        let header = Header::parse(&frame).unwrap();
        let reach_back = rng.below(1 + spare.min(255));
        let room = 8 * (reach_back + (header.size - header.overhead) as u64);
        let reuse = if is_mpeg1 { rng.below(1 << (4 * channels)) } else { 0 };
        let mut fields = vec![(reach_back, 8 + u64::from(is_mpeg1))];
        fields.push((reuse, if is_mpeg1 { 7 + 2 * channels } else { channels }));
        // Scale factors are reused only between long blocks.
        let (mut used, short_allowed) = (0, reuse % 3 == 0);
        fields[1].0 *= u64::from(!short_allowed);
        for _ in 0..granules {
            let block_type = [0, 0, 1, 3, SHORT as u64][rng.below(4 + u64::from(short_allowed)) as usize];
            for _ in 0..channels {
                // Room to spare, since decoders differ on a code that runs off the frame.
                let bits = 150 + rng.below((room / granules / channels - 250).min(3900));
                used += bits;
                fields.extend([(bits, 12), (rng.below(289), 9), (110 + rng.below(20), 8)]);
                fields.push((rng.bits(), if is_mpeg1 { 4 } else { 9 }));
                fields.push(if block_type == 0 { (0, 1) } else { (8 | block_type << 1, 4) });
                fields.push((rng.bits(), if block_type == 0 { 22 } else { 19 }));
                fields.push((rng.bits(), 2 + u64::from(is_mpeg1)));
            }
        }
        spare = (room - used) / 8;
        let bits =
            fields.iter().flat_map(|&(value, len)| (0..len).rev().map(move |bit| (value >> bit) as u8 & 1));
        frame.truncate(4);
        frame.extend(
            bits.collect::<Vec<_>>().chunks(8).map(|byte| byte.iter().fold(0, |sum, bit| sum << 1 | bit)),
        );
        assert_eq!(frame.len(), header.overhead);
        frame.resize_with(header.size, || rng.bits() as u8);
        frame
    };
    (0..FRAMES).map(frame).collect()
}

fn by_symphonia(frames: &[Vec<u8>]) -> Vec<f32> {
    let shape = Header::parse(&frames[0]).unwrap().shape;
    let parameters = crate::codec::parameters(CODEC_ID_MP3, shape.sample_rate, shape.channels);
    let (mut codec, mut samples) = (Codec::new(&parameters).unwrap(), Vec::new());
    for frame in frames {
        let planes = codec.decode(frame, shape.channels).unwrap();
        samples.extend((0..planes[0].len()).flat_map(|at| planes.iter().map(move |plane| plane[at])));
    }
    samples
}

#[test]
fn random_frames_decode_as_symphonia_has_them_and_segments_are_slices() {
    for (rate, channels) in (0..9).flat_map(|rate| [(rate, 1), (rate, 2)]) {
        let mut rng = Rng::new(&[rate.into(), channels]);
        let frames = random_frames(&mut rng, rate, channels);
        assert!(frames.iter().all(|frame| super::is_plain(frame, &Header::parse(frame).unwrap())));
        let (file, expected) = (frames.concat(), by_symphonia(&frames));
        let len = expected.len() as u64 / channels;
        let start = rng.below(len);
        let stop = start + 1 + rng.below(len - start);
        let loudest = expected.iter().fold(0f32, |most, sample| most.max(sample.abs()));
        for (whole, segment) in
            read_at_every_level(&file, 0..len).into_iter().zip(read_at_every_level(&file, start..stop))
        {
            let whole = whole.unwrap();
            let worst = whole.iter().zip(&expected).fold(0f32, |most, (a, b)| most.max((a - b).abs()));
            assert!(worst < 1e-5 * loudest, "rate {rate}, {channels} channels: off by {worst} of {loudest}");
            assert!(segment.unwrap() == whole[(start * channels) as usize..(stop * channels) as usize]);
        }
    }
}

#[test]
fn intensity_stereo_and_mixed_blocks_are_left_to_symphonia() {
    // The bit for intensity; then the switch, the block type and the bit for mixing.
    for (channels, at, bits) in [(2, 3, 0x10), (1, 10, 0x1a)] {
        let mut frames = random_frames(&mut Rng::new(&[1]), 0, channels);
        frames[FRAMES / 2][at] |= bits;
        assert!(!super::is_plain(&frames[FRAMES / 2], &Header::parse(&frames[FRAMES / 2]).unwrap()));
        let expected = by_symphonia(&frames);
        for found in read_at_every_level(&frames.concat(), 0..expected.len() as u64 / channels) {
            assert!(found.unwrap() == expected);
        }
    }
}

#[test]
fn damaged_side_information_is_an_error_or_finite_audio() {
    let (mut rng, mut refused) = (Rng::new(&[2]), 0);
    for case in 0..250 {
        let mut frames = random_frames(&mut rng, case % 9, 1 + u64::from(case % 2));
        frames.truncate(4);
        frames[rng.below(4) as usize][4 + rng.below(12) as usize] = rng.bits() as u8;
        let file = frames.concat();
        let info = probe(&Location::Memory { name: "test".into(), bytes: file.clone().into() }).unwrap();
        for found in read_at_every_level(&file, 0..info.num_samples.0) {
            refused += usize::from(found.is_err());
            assert!(found.iter().flatten().all(|sample| sample.is_finite()));
        }
    }
    assert!(refused > 0);
}
