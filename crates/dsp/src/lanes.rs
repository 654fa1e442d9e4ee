//! Cuts a signal into the stretches that the lanes load.

/// Where the squares that cover `len` columns start. The last may overlap the one before.
#[inline(always)]
pub fn square_starts(len: usize, lanes: usize) -> impl Iterator<Item = usize> {
    (0..len.div_ceil(lanes)).map(move |square| (square * lanes).min(len - lanes))
}

/// `samples[start..start + len]`. Where that runs off an end, it is put together in `scratch`, with
/// `outside` giving the sample at each missing position.
pub fn span<'a>(
    samples: &'a [f32],
    start: isize,
    len: usize,
    scratch: &'a mut Vec<f32>,
    outside: impl Fn(isize) -> f32,
) -> &'a [f32] {
    let end = start + len as isize;
    let clamp = |position: isize| position.clamp(0, samples.len() as isize) as usize;
    let inside = &samples[clamp(start)..clamp(end)];
    if inside.len() == len {
        return inside;
    }
    scratch.clear();
    scratch.extend((start..end.min(0)).map(&outside));
    scratch.extend_from_slice(inside);
    scratch.extend((start + scratch.len() as isize..end).map(&outside));
    scratch
}

/// Touches each cache line of `samples` in order. The processor fetches one stream from memory far
/// faster than it does a stream for each lane.
#[inline(always)]
pub fn bring_into_cache(samples: &[f32]) {
    std::hint::black_box(samples.as_chunks::<16>().0.iter().fold(0, |bits, line| bits | line[0].to_bits()));
}
