//! A recording of any format: probed, read whole, and read in segments.

use voxmill_audio::{Channels, DecodeRequest, Decoder, ReadOptions, Recording, read};
use voxmill_base::{Result, Samples};
use voxmill_store::Location;

/// A few bytes can validly hold hours of silence, which would only slow the search.
const MAX_SAMPLES: u64 = 1 << 20;
/// Their decoders carry state from one packet to the next.
const LOSSY: [&str; 7] = ["mp2", "mp3", "aac", "vorbis", "opus", "gsm", "gsm_ms"];

pub fn in_memory(bytes: &[u8]) -> Location {
    Location::Memory { name: "input".into(), bytes: bytes.to_vec().into() }
}

pub fn recording(input: &[u8]) -> Result<()> {
    let location = in_memory(input);
    let mut recording = Recording::open(&location)?;
    let info = recording.info();
    let (len, channels) = (info.num_samples.0, usize::from(info.channels));
    if info.codec == "opus" && len <= MAX_SAMPLES {
        // At this rate another decoder goes first.
        let options = ReadOptions { sample_rate: Some(16_000), channel: Some(0), ..ReadOptions::default() };
        let samples = read(&location, &options)?.samples;
        assert_eq!(samples.len() as u64, len.div_ceil(3));
    }
    let (start, last) = (len - len.min(300), info.channels - 1);
    let tail = recording.read(start..len, Channels::One(last));
    // A length that is only claimed must fail before its memory is asked for.
    if tail.is_ok() && len.saturating_mul(channels as u64) > MAX_SAMPLES {
        return Ok(());
    }
    let whole = recording.read(0..len, Channels::All)?;
    assert_eq!(whole.len(), len as usize * channels);
    assert!(whole.iter().all(|sample| sample.is_finite()));
    if let (Ok(tail), false) = (tail, LOSSY.contains(&info.codec)) {
        let expected = whole.iter().skip(start as usize * channels + usize::from(last)).step_by(channels);
        assert!(tail.iter().eq(expected), "a segment is not a slice of the whole");
    }
    let (start, len) = (Samples(len / 2), len.div_ceil(2).min(300));
    let request = DecodeRequest { start, len: Some(Samples(len)), ..DecodeRequest::new(location.clone()) };
    let out = &mut vec![0.0; len as usize];
    Decoder::new()?.decode_for_rates(&[request], |_| Some(16_000), &mut [out]).remove(0).map(drop)
}
