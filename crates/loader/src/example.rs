//! One row, as one epoch hears it.

use std::borrow::Cow;

use voxmill_base::join_transcripts;
use voxmill_base::random::Rng;
use voxmill_corpus::{Manifest, Segment, Value};
use voxmill_labels::Labels;

use crate::plan::{Draws, Item, Purpose};
use crate::source::Source;
use crate::speech_blocks::{self, NEAR_SECONDS, SpeechBlock};
use crate::timing::{FULL_SPEED, Period, Short, Timing, converted, samples};

/// Times this close count as equal: a manifest's are rounded to the millisecond at worst.
const SLACK_SECONDS: f64 = 0.001;

/// The part of a row that is heard, in samples at the row's own rate, from the row's start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// The first sample.
    pub start: u64,
    /// How many samples.
    pub len: u64,
    /// In hertz.
    pub rate: u32,
}

impl Span {
    /// The start, in seconds.
    pub fn start_seconds(self) -> f64 {
        self.start as f64 / f64::from(self.rate)
    }

    /// The length, in seconds.
    pub fn seconds(self) -> f64 {
        self.len as f64 / f64::from(self.rate)
    }
}

/// A row with its crop and its speed. They are drawn once, so every stream gets the same.
///
/// With concatenation it is several utterances, its [parts](Example::parts). Lengths, text and segments
/// are then of them all, and whatever names a row of the manifest is of the first.
///
/// Making one costs a few integer operations and opens nothing, since the planner does so for each row.
#[derive(Clone, Copy)]
pub struct Example<'a> {
    pub(crate) source: &'a Source,
    pub(crate) timing: &'a Timing,
    pub(crate) draws: &'a Draws,
    pub(crate) item: Item,
    /// In parts of [`FULL_SPEED`].
    pub(crate) speed: u32,
    /// The utterances that follow this one in its row.
    pub(crate) rest: &'a [Example<'a>],
}

impl<'a> Example<'a> {
    /// The row of these utterances, of which there is at least one.
    pub(crate) fn joining(parts: &'a [Self]) -> Self {
        Self { rest: &parts[1..], ..parts[0] }
    }

    /// Its utterances, in the order in which they are heard.
    #[inline]
    pub fn parts(&self) -> impl Iterator<Item = Self> + Clone + use<'a> {
        std::iter::once(Self { rest: &[], ..*self }).chain(self.rest.iter().copied())
    }

    /// Each utterance, with the second of the row at which it starts.
    fn placed_parts(&self) -> impl Iterator<Item = (f64, Self)> + use<'a> {
        let clock = self.timing.clock;
        self.parts().scan(0, move |samples, part| {
            let start = std::mem::replace(samples, *samples + part.own_samples(clock));
            Some((start as f64 / f64::from(clock), part))
        })
    }

    /// Which of the loader's sources it is from.
    pub fn source(&self) -> usize {
        self.item.source as usize
    }

    /// The rows of that source that the loader takes.
    pub fn manifest(&self) -> &'a Manifest {
        &self.source.manifest
    }

    /// Its row in [`Example::manifest`].
    #[inline]
    pub fn row(&self) -> usize {
        self.item.row as usize
    }

    /// The row's id.
    pub fn id(&self) -> &'a str {
        self.manifest().id(self.row())
    }

    /// A field of the row, unless it is absent or null.
    pub fn field(&self, name: &str) -> Option<Value<'a>> {
        self.manifest().field(self.row(), name).filter(|value| !value.is_null())
    }

    /// How much faster it is played.
    pub fn speed(&self) -> f64 {
        f64::from(self.speed) / f64::from(FULL_SPEED)
    }

    /// The whole row.
    #[inline]
    pub fn whole(&self) -> Span {
        let (len, rate) = self.source.length(self.row());
        Span { start: 0, len, rate }
    }

    /// The part of the row that the crop takes: all of it, if there is no crop or the row is no longer.
    pub fn span(&self) -> Span {
        self.labelled_span().unwrap_or_else(|| self.cropped_span())
    }

    /// The crop, moved and shortened so that its speech has labels; `None` if nothing asks for that.
    #[inline]
    fn labelled_span(&self) -> Option<Span> {
        let may_cut_end = self.draws_timestamps(self.timing.whole_segments?.chance_of_cut_end);
        let (blocks, crop) = (speech_blocks::of_row(self.source, self.row())?, self.cropped_span());
        let wanted = (crop.start_seconds(), crop.seconds());
        let (from, to) = speech_blocks::labelled_part(&blocks, wanted, self.whole().seconds(), may_cut_end);
        let [start, end] = [from, to].map(|seconds| samples(seconds, crop.rate));
        Some(Span { start, len: (end - start).min(crop.len), ..crop })
    }

    /// Whether its labels have timestamps in this epoch, which they do with this chance.
    pub(crate) fn draws_timestamps(&self, chance: f64) -> bool {
        chance > 0.0 && self.draws.of(self.item, Purpose::Timestamps).unit() < chance
    }

    fn cropped_span(&self) -> Span {
        let whole = self.whole();
        let Some(len) = self.timing.samples_for_crop(whole.rate, self.speed).filter(|&len| len < whole.len)
        else {
            return whole;
        };
        let (spare, mut rng) = (whole.len - len, self.draws.of(self.item, Purpose::Crop));
        let start = match self.grid(whole.rate) {
            Some(grid) => grid.samples(rng.below(grid.count_in(spare, whole.rate) + 1), whole.rate),
            None => rng.below(spare + 1),
        };
        Span { start, len, ..whole }
    }

    /// What a crop's start is a multiple of: a sample of each of the row's recordings, and if it
    /// can be, a frame of each stream.
    fn grid(&self, rate: u32) -> Option<Period> {
        let sample = |rate: u32| Period::of_samples(1, rate.into());
        let others = self.source.aligned_rates(self.row()).filter(|&other| other != rate);
        let shared = others.map(sample).reduce(Period::and).map(|others| others.and(sample(rate)));
        shared.into_iter().chain(self.timing.grid).reduce(Period::and)
    }

    /// Where it starts in its recording, in seconds.
    pub fn offset(&self) -> f64 {
        self.manifest().start_seconds(self.row()) + self.span().start_seconds()
    }

    /// The samples at `rate` that are the row's own, before any padding or repeating.
    #[inline]
    pub(crate) fn own_samples(&self, rate: u32) -> u64 {
        let of_part = |part: &Self| {
            let span = part.labelled_span().unwrap_or_else(|| part.whole());
            let len = converted(converted(span.len, span.rate, rate), self.speed, FULL_SPEED);
            self.timing.crop.map_or(len, |seconds| len.min(samples(seconds, rate)))
        };
        of_part(self) + self.rest.iter().map(of_part).sum::<u64>()
    }

    /// The samples at `rate` that it takes in a batch, with any padding or repeating.
    #[inline]
    pub fn num_samples(&self, rate: u32) -> u64 {
        match self.timing.crop {
            Some(seconds) if self.timing.short != Short::Keep => samples(seconds, rate),
            _ => self.own_samples(rate),
        }
    }

    /// How long it is heard: after the change of speed, the crop and any repeating.
    pub fn seconds(&self) -> f64 {
        if !self.rest.is_empty() {
            return self.own_samples(self.timing.clock) as f64 / f64::from(self.timing.clock);
        }
        let own = self.labelled_span().unwrap_or_else(|| self.whole()).seconds() / self.speed();
        self.timing.crop.map_or(own, |crop| if self.short() == Short::Repeat { crop } else { crop.min(own) })
    }

    /// The length of the loader's crop in seconds, whether or not the row is that long.
    pub fn crop(&self) -> Option<f64> {
        self.timing.crop
    }

    /// What is done with it if it is shorter than the crop.
    pub fn short(&self) -> Short {
        self.timing.short
    }

    /// Its segments as they are heard. A plain utterance is one. One that the crop cuts is clipped,
    /// and loses its text.
    pub fn segments(&self) -> Vec<Segment> {
        let of_part = |(start, part): (f64, Self)| {
            part.own_segments()
                .into_iter()
                .map(move |segment| Segment { offset: start + segment.offset, ..segment })
        };
        self.placed_parts().flat_map(of_part).collect()
    }

    fn own_segments(&self) -> Vec<Segment> {
        let (manifest, row, whole) = (self.manifest(), self.row(), self.whole().seconds());
        let plain = || Segment {
            id: self.id().to_owned(),
            offset: 0.0,
            duration: whole,
            text: manifest.text(row).map(Into::into),
            speaker: manifest.speaker(row).map(Into::into),
        };
        let all = self.source.segments.listed(row).map_or_else(|| vec![plain()], Iterator::collect);
        let (start, speed, heard) = (self.span().start_seconds(), self.speed(), self.seconds());
        let turn = whole / speed;
        let turns =
            if self.short() == Short::Repeat && turn > 0.0 { (heard / turn).ceil() as usize } else { 1 };
        let mut segments = Vec::with_capacity(all.len());
        for (number, segment) in
            (0..turns).flat_map(|number| all.iter().map(move |segment| (number, segment)))
        {
            let from = (segment.offset - start) / speed + number as f64 * turn;
            let to = from + segment.duration.min(whole - segment.offset) / speed;
            let is_whole = from > -SLACK_SECONDS && to < heard + SLACK_SECONDS;
            let (from, to) = (from.max(0.0), to.min(heard));
            if to > from || (is_whole && segment.duration == 0.0) {
                let text = segment.text.as_deref().filter(|_| is_whole);
                segments.push(Segment {
                    id: segment.id.clone(),
                    offset: from,
                    duration: (to - from).max(0.0),
                    text: text.map(|text| self.source.labels.normalize(text).into_owned()),
                    speaker: segment.speaker.clone(),
                });
            }
        }
        segments
    }

    /// Its transcript, after the normalisation of `labels`; `None` if any part has none.
    pub(crate) fn text_with(&self, labels: &Labels) -> Option<Cow<'a, str>> {
        let of_part = |part: Self| {
            let is_whole = part.labelled_span().is_none_or(|span| span == part.whole());
            if let Some(text) = part.manifest().text(part.row()).filter(|_| is_whole) {
                return Some(labels.normalize(text));
            }
            let blocks = part.own_blocks().filter(|_| part.timing.whole_segments.is_some())?;
            let text = join_transcripts(blocks.iter().filter_map(|block| block.text.as_deref()));
            Some(labels.normalize(&text).into_owned().into())
        };
        if self.rest.is_empty() {
            return of_part(*self);
        }
        let texts = self.parts().map(of_part).collect::<Option<Vec<_>>>()?;
        Some(join_transcripts(texts.iter().map(|text| &**text)).into())
    }

    /// The speech that is heard, in seconds of the row. A block that is cut has no text.
    pub(crate) fn speech_blocks(&self) -> Vec<SpeechBlock> {
        let of_part = |(start, part): (f64, Self)| {
            let text = part.manifest().text(part.row()).map(Into::into);
            let blocks = part
                .own_blocks()
                .unwrap_or_else(|| vec![SpeechBlock { from: 0.0, to: part.seconds(), text }]);
            blocks.into_iter().map(move |block| SpeechBlock {
                from: start + block.from,
                to: start + block.to,
                ..block
            })
        };
        self.placed_parts().flat_map(of_part).collect()
    }

    /// `None` for a plain utterance.
    fn own_blocks(&self) -> Option<Vec<SpeechBlock>> {
        let (span, speed) = (self.span(), self.speed());
        let (start, end) = (span.start_seconds(), span.start_seconds() + span.seconds());
        let heard = |SpeechBlock { from, to, text }| {
            let text = text.filter(|_| from > start - 2.0 * NEAR_SECONDS && to < end + 2.0 * NEAR_SECONDS);
            let (from, to) = (f64::max(from, start), f64::min(to, end));
            let is_heard = to - from > 2.0 * NEAR_SECONDS || text.is_some();
            is_heard.then(|| SpeechBlock { from: (from - start) / speed, to: (to - start) / speed, text })
        };
        Some(speech_blocks::of_row(self.source, self.row())?.into_iter().filter_map(heard).collect())
    }

    /// What the row says before the part of it that is heard.
    pub(crate) fn text_before(&self) -> String {
        let (start, blocks) = (self.span().start_seconds(), speech_blocks::of_row(self.source, self.row()));
        let before = blocks.iter().flatten().filter(|block| block.from < start - 2.0 * NEAR_SECONDS);
        join_transcripts(before.filter_map(|block| block.text.as_deref()))
    }

    /// The start of all its draws: a function of the seed, the epoch, its source and its row.
    pub(crate) fn rng(&self) -> Rng {
        self.draws.of_item(self.item)
    }
}
