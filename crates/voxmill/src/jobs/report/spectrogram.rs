//! A filterbank, or any other frames, as a picture.

use std::io::Write;

use flate2::write::ZlibEncoder;
use flate2::{Compression, Crc};
use voxmill_base::Result;
use voxmill_dsp::{Extractor, FeatureOptions};

/// The colours from quiet to loud, with [`STEPS`] shades from each to the next.
const COLOURS: [[u8; 3]; 5] = [[12, 10, 32], [72, 24, 110], [182, 54, 104], [249, 142, 60], [252, 250, 190]];
const STEPS: usize = 16;
/// The span of log energies that is drawn: about 65 dB.
const SPAN: f32 = 15.0;

/// A PNG with a pixel for each frame and bin of 16 kHz audio; `None` if there is no frame.
pub fn png(samples: &[f32]) -> Result<Option<Vec<u8>>> {
    let extractor = Extractor::new(&FeatureOptions::default())?;
    let (features, bins) = (extractor.extract(samples)?, extractor.dim());
    if features.is_empty() {
        return Ok(None);
    }
    // Silence stays dark instead of being stretched over the whole scale.
    let floor = features.iter().copied().fold(SPAN, f32::max) - SPAN;
    draw(&features, bins, floor, SPAN).map(Some)
}

/// A PNG of frames of `bins` values each, of which there is at least one. The colours span all but
/// the lowest hundredth, so that the logarithm of silence does not take up the scale.
pub fn of_any_values(values: &[f32], bins: usize) -> Result<Vec<u8>> {
    let floor = *values.to_vec().select_nth_unstable_by(values.len() / 100, f32::total_cmp).1;
    let top = values.iter().copied().fold(floor, f32::max);
    if top > floor { draw(values, bins, floor, top - floor) } else { draw(values, bins, 0.0, top.max(1.0)) }
}

fn draw(features: &[f32], bins: usize, floor: f32, span: f32) -> Result<Vec<u8>> {
    let shades = (COLOURS.len() - 1) * STEPS;
    let mut pixels = Vec::new();
    for bin in (0..bins).rev() {
        // Each row of a PNG starts with the number of its filter.
        pixels.push(0);
        let shade = |frame: &[f32]| ((frame[bin] - floor) / span * (shades - 1) as f32) as u8;
        pixels.extend(features.chunks(bins).map(shade));
    }
    let mut compressed = ZlibEncoder::new(Vec::new(), Compression::fast());
    compressed.write_all(&pixels)?;
    let colour = |shade: usize| {
        let (from, to, step) = (COLOURS[shade / STEPS], COLOURS[shade / STEPS + 1], shade % STEPS);
        [0, 1, 2]
            .map(|at| ((usize::from(from[at]) * (STEPS - step) + usize::from(to[at]) * step) / STEPS) as u8)
    };
    let size = [features.len() / bins, bins].map(|side| (side as u32).to_be_bytes()).concat();
    let eight_bit_palette = vec![8, 3, 0, 0, 0];
    let chunks = [
        (b"IHDR", [size, eight_bit_palette].concat()),
        (b"PLTE", (0..shades).flat_map(colour).collect()),
        (b"IDAT", compressed.finish()?),
        (b"IEND", Vec::new()),
    ];
    let mut file = b"\x89PNG\r\n\x1a\n".to_vec();
    for (name, data) in chunks {
        let (body, mut crc) = ([&name[..], &data[..]].concat(), Crc::new());
        crc.update(&body);
        file.extend((data.len() as u32).to_be_bytes().into_iter().chain(body).chain(crc.sum().to_be_bytes()));
    }
    Ok(file)
}
