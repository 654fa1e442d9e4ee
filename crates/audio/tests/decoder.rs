//! The `Decoder`, as a loader calls it.

use voxmill_audio::{Channels, DecodeRequest, Decoder, FileFormat, Recording, encode, write};
use voxmill_base::Samples;
use voxmill_dsp::{Quality, Resampler};
use voxmill_store::Location;

fn tone(len: usize) -> Vec<f32> {
    (0..len).map(|index| ((index as f32 * 0.03).sin() * 9000.0).round() / 32768.0).collect()
}

fn in_memory(bytes: Vec<u8>) -> DecodeRequest {
    DecodeRequest::new(Location::Memory { name: "clip".into(), bytes: bytes.into() })
}

#[test]
fn each_request_of_a_call_has_its_own_result() {
    let file = |format, len| encode(format, &tone(len), 1, 16_000).unwrap();
    let flac = |len| in_memory(file(FileFormat::Flac, len));
    let cases = [
        (flac(9000), 9000, Ok(0..9000)),
        (in_memory(file(FileFormat::Flac, 9000)[..900].to_vec()), 9000, Err("truncated")),
        (
            DecodeRequest { start: Samples(70_001), len: Some(Samples(5000)), ..flac(90_000) },
            5000,
            Ok(70_001..75_001),
        ),
        (in_memory(file(FileFormat::Wav, 300)), 300, Ok(0..300)),
        (DecodeRequest { len: Some(Samples(520)), ..flac(500) }, 520, Ok(0..500)),
        (DecodeRequest { len: Some(Samples(5000)), ..flac(500) }, 5000, Err("500 samples")),
        (DecodeRequest { sample_rate: Some(8000), ..flac(500) }, 500, Err("8000 Hz")),
        (flac(500), 400, Err("expected 400 samples")),
    ];
    let requests: Vec<_> = cases.iter().map(|case| case.0.clone()).collect();
    let mut outs: Vec<_> = cases.iter().map(|case| vec![f32::NAN; case.1]).collect();
    let results = Decoder::new()
        .unwrap()
        .decode(&requests, &mut outs.iter_mut().map(Vec::as_mut_slice).collect::<Vec<_>>());
    for ((result, out), (.., expected)) in results.into_iter().zip(outs).zip(cases) {
        match expected {
            Ok(range) => {
                let (audio, overrun) = out.split_at(result.unwrap());
                assert_eq!(audio, &tone(range.end)[range]);
                assert!(overrun.iter().all(|&sample| sample == 0.0));
            }
            Err(message) => assert!(result.unwrap_err().message().contains(message), "{message}"),
        }
    }
}

#[test]
fn a_native_command_picks_resamples_and_seeks() {
    let folder = tempfile::tempdir().unwrap();
    let right = tone(44_100);
    write(folder.path().join("a.flac"), &right.iter().flat_map(|&x| [0.0, x]).collect::<Vec<_>>(), 2, 44_100)
        .unwrap();
    let line = "sox a.flac -r 16000 -t wav - remix 2".into();
    let location = Location::Command { line, folder: folder.path().into(), allowed: false };
    let mut recording = Recording::open(&location).unwrap();
    let info = recording.info();
    assert_eq!((info.sample_rate, info.channels, info.num_samples), (16_000, 1, Samples(16_000)));
    let expected = Resampler::new(44_100, 16_000, Quality::High).unwrap().resample(&right);
    for range in [0..16_000, 7001..9000, 15_990..16_000] {
        let found = recording.read(range.clone(), Channels::All).unwrap();
        assert!(found.iter().zip(&expected[range.start as usize..]).all(|(a, b)| (a - b).abs() < 1e-6));
    }
}

#[test]
fn every_channel_of_a_span_can_be_decoded() {
    let left = tone(9000);
    let right: Vec<f32> = left.iter().map(|sample| -sample).collect();
    let rows: Vec<f32> = left.iter().zip(&right).flat_map(|(&a, &b)| [a, b]).collect();
    let whole = in_memory(encode(FileFormat::Flac, &rows, 2, 16_000).unwrap());
    let span = DecodeRequest { start: Samples(100), len: Some(Samples(5000)), ..whole };
    let mut decoder = Decoder::new().unwrap();
    assert_eq!(decoder.decode_channels(&span).unwrap(), (rows[200..10_200].to_vec(), 2));
    let one = DecodeRequest { channel: Some(1), ..span };
    assert_eq!(decoder.decode_channels(&one).unwrap(), (right[100..5100].to_vec(), 1));
}
