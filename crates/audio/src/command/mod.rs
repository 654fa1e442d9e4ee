//! Does natively what the usual `wav.scp` commands do, so that no program need run.

mod parse;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use voxmill_base::{Result, ResultExt, Samples, option};
use voxmill_dsp::{Quality, Resampler};
use voxmill_store::{Blob, Location};

use self::parse::Recipe;
use crate::info::unsupported;
use crate::sink::Sink;
use crate::stream::{Opened, Scratch, Stream};
use crate::{AudioInfo, Channels, Recording};

/// Samples at the lower rate that are decoded on each side of a segment, for the resampler's filter.
const MARGIN: u64 = 512;

/// The file that a `wav.scp` command reads, if the command needs no program to be run.
pub fn command_input(line: &str) -> Option<String> {
    Recipe::parse(line).map(|recipe| recipe.path)
}

/// Opens what a command would print, if that can be done natively.
pub(crate) fn open(line: &str, folder: &Path) -> Option<Result<(Arc<Blob>, Opened)>> {
    let recipe = Recipe::parse(line)?;
    let path = folder.join(&recipe.path);
    Some(
        Recording::open(&Location::File(path.clone()))
            .and_then(|source| convert(source, &recipe).in_file(path)),
    )
}

fn convert(source: Recording<'_>, recipe: &Recipe) -> Result<(Arc<Blob>, Opened)> {
    let (from, blob) = (source.info(), Arc::clone(&source.blob));
    if recipe.mixes_by_layout && from.channels > 2 {
        return Err(unsupported(format!(
            "FFmpeg's mix of more than two channels, without {},",
            option("allow_commands").set(true)
        )));
    }
    let (wanted, rate) =
        (recipe.channels.unwrap_or(Channels::All), recipe.sample_rate.unwrap_or(from.sample_rate));
    wanted.check(from.channels)?;
    let mut info = AudioInfo::new(from.codec, rate.into(), wanted.count(from.channels) as u64, 0)?;
    info.num_samples = Samples(Resampler::converted_len(from.num_samples.0, from.sample_rate, rate));
    if (info.sample_rate, info.channels) == (from.sample_rate, from.channels) {
        return Ok((blob, (info, source.stream)));
    }
    Ok((blob, (info, Box::new(Converted { source: source.stream, from, wanted, rate, fetched: 0..0 }))))
}

struct Converted {
    source: Box<dyn Stream>,
    from: AudioInfo,
    wanted: Channels,
    rate: u32,
    /// In the source's samples. It starts on an instant that both rates sample.
    fetched: Range<u64>,
}

impl Stream for Converted {
    fn fetch(&mut self, range: Range<u64>, scratch: &mut Scratch) -> Result<()> {
        let (from, to) = (u64::from(self.from.sample_rate), u64::from(self.rate));
        let (mut divisor, mut rest) = (from, to);
        while rest > 0 {
            (divisor, rest) = (rest, divisor % rest);
        }
        let (from, to) = (from / divisor, to / divisor);
        let margin = if from == to { 0 } else { MARGIN * to.div_ceil(from) };
        let end = ((range.end + margin).div_ceil(to) * from).min(self.from.num_samples.0);
        self.fetched = range.start.saturating_sub(margin) / to * from..end;
        crate::info::check_read_size(end - self.fetched.start, self.wanted.count(self.from.channels))?;
        self.source.fetch(self.fetched.clone(), scratch)
    }

    fn decode(&mut self, scratch: &mut Scratch, sink: &mut Sink<'_>) -> Result<()> {
        let (Range { start, end }, channels) = (self.fetched.clone(), self.wanted.count(self.from.channels));
        let mut samples = vec![0.0; (end - start) as usize * channels];
        self.source.fill(&self.from, start, self.wanted, scratch, &mut samples)?;
        if self.rate != self.from.sample_rate {
            let resampler = Resampler::new(self.from.sample_rate, self.rate, Quality::High)?;
            samples = resampler.resample_interleaved(&samples, channels);
        }
        sink.push_interleaved(
            Resampler::converted_len(start, self.from.sample_rate, self.rate) as i64,
            &samples,
        );
        Ok(())
    }
}
