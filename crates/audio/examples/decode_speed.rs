//! Times the `Decoder` on one thread, as a loader at 16 kHz calls it.
//!
//! `cargo run --release -p voxmill-audio --example decode_speed -- FILES_PER_CALL FILE...`

use std::time::{Duration, Instant};

use voxmill_audio::{DecodeRequest, Decoder, probe};
use voxmill_store::Location;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let per_call: usize = arguments.next().ok_or("expected FILES_PER_CALL FILE...")?.parse()?;
    let requests: Vec<_> = arguments.map(|path| DecodeRequest::new(Location::File(path.into()))).collect();
    let infos = requests.iter().map(|request| probe(&request.location)).collect::<Result<Vec<_>, _>>()?;
    let seconds: f64 = infos.iter().map(|info| info.duration().0).sum();
    let longest = infos.iter().map(|info| info.num_samples.0 as usize).max().unwrap_or(0);
    let (mut decoder, mut buffers) = (Decoder::new()?, vec![vec![0.0; longest]; per_call]);
    let (mut best, began) = ((Duration::MAX, Duration::ZERO), Instant::now());
    while began.elapsed() < Duration::from_secs(1) {
        let pass = Instant::now();
        for (requests, infos) in requests.chunks(per_call).zip(infos.chunks(per_call)) {
            let outs =
                buffers.iter_mut().zip(infos).map(|(out, info)| &mut out[..info.num_samples.0 as usize]);
            decoder
                .decode_for_rates(requests, |_| Some(16_000), &mut outs.collect::<Vec<_>>())
                .into_iter()
                .collect::<Result<Vec<_>, _>>()?;
        }
        best = best.min((pass.elapsed(), decoder.take_fetch_time()));
    }
    let (time, fetching) = (best.0.as_secs_f64(), best.1.as_secs_f64());
    println!("{:.0} audio seconds per second, {:.0}% fetching", seconds / time, 100.0 * fetching / time);
    Ok(())
}
