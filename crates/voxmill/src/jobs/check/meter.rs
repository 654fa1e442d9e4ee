//! Decodes utterances at their own rates, and keeps only their levels.

use std::ops::Range;

use voxmill_audio::{Channels, DecodeRequest, Recording};
use voxmill_base::{Context, Result};
use voxmill_dsp::{Levels, Quality};
use voxmill_loader::{Excerpt, RowAudio, Waveforms};

/// Longer utterances are decoded this many samples at a time, so that memory stays small.
const PIECE: u64 = 512 * Levels::BLOCK as u64;

/// One thread's scratch space, for the rate that it decoded last.
#[derive(Default)]
pub struct Meter(Option<(u32, Waveforms)>);

impl Meter {
    /// The levels of each row, or why it does not decode; `None` for a row without audio.
    pub fn measure(
        &mut self,
        audio: &RowAudio,
        rows: Range<usize>,
        context: &Context,
    ) -> Result<Vec<Option<Result<Levels>>>> {
        let (blank, mut measured, mut short) = (Levels::new()?, vec![None; rows.len()], Vec::new());
        let probed = audio.manifest();
        for row in rows.clone().filter(|&row| probed.has_audio(row)) {
            let (rate, whole) = (probed.sample_rates()[row], audio.whole(row));
            if whole.len <= PIECE {
                short.push((rate, whole));
                continue;
            }
            measured[row - rows.start] = Some(match probed.is_mix(row) {
                true => measure_long_mix(self.waveforms(rate)?, audio, whole, blank, context),
                false => probed.request(row).and_then(|request| measure_long(&request, blank, context)),
            });
            context.check()?;
        }
        short.sort_by_key(|(rate, _)| *rate);
        for alike in short.chunk_by(|a, b| a.0 == b.0) {
            let excerpts: Vec<_> = alike.iter().map(|(_, excerpt)| *excerpt).collect();
            self.waveforms(alike[0].0)?.for_each(audio, &excerpts, |index, samples| {
                let mut levels = blank;
                let added = samples.map(|samples| levels.add(samples));
                measured[excerpts[index].row - rows.start] = Some(added.map(|()| levels));
                context.check()
            })?;
        }
        Ok(measured)
    }

    fn waveforms(&mut self, rate: u32) -> Result<&mut Waveforms> {
        let kept = match self.0.take() {
            Some(kept) if kept.0 == rate => kept,
            _ => (rate, Waveforms::new(rate, Quality::default())?),
        };
        Ok(&mut self.0.insert(kept).1)
    }
}

fn measure_long_mix(
    waveforms: &mut Waveforms,
    audio: &RowAudio,
    whole: Excerpt,
    mut levels: Levels,
    context: &Context,
) -> Result<Levels> {
    for start in (0..whole.len).step_by(PIECE as usize) {
        context.check()?;
        let piece = Excerpt { start, len: PIECE.min(whole.len - start), ..whole };
        waveforms.for_each(audio, &[piece], |_, samples| samples.map(|samples| levels.add(samples)))?;
    }
    Ok(levels)
}

fn measure_long(request: &DecodeRequest, mut levels: Levels, context: &Context) -> Result<Levels> {
    let mut recording = Recording::open(&request.location)?;
    let (start, channels) = (request.start.0, request.channel.map_or(Channels::Mean, Channels::One));
    let end = start + recording.info().clamp(request.start, request.len)?.0;
    for first in (start..end).step_by(PIECE as usize) {
        context.check()?;
        levels.add(&recording.read(first..end.min(first + PIECE), channels)?);
    }
    Ok(levels)
}
