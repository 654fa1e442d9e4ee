//! What is known of one recording, in order of time.

use crate::Segment;
use crate::manifest::segments::{CUE, NUM_CUES};
use crate::table::Table;

/// Time in nanoseconds, which holds both decimal seconds and a count of samples at any rate.
pub type Nanos = i64;
/// How far two times of one sample may differ.
pub const ROUNDING: Nanos = 2;
/// Later than any recording ends, with room for sums.
const NEVER: Nanos = Nanos::MAX / 4;

pub fn nanos(seconds: f64) -> Nanos {
    ((seconds * 1e9).round() as Nanos).min(NEVER)
}

pub fn seconds(time: Nanos) -> f64 {
    time as f64 / 1e9
}

/// A row, or a segment of one, in its recording.
#[derive(Clone, Copy)]
pub struct Cue<'a> {
    pub start: Nanos,
    pub end: Nanos,
    pub id: &'a str,
    pub text: Option<&'a str>,
    pub speaker: Option<&'a str>,
    /// The table's row.
    pub at: usize,
    /// Its split and language. A window has one of each.
    pub group: (Option<u16>, Option<&'a str>),
    /// Its number in its annotation file.
    pub number: Option<u64>,
    /// False for speech that windows are not made of, such as a row that was filtered out.
    pub is_own: bool,
}

fn count(table: &Table, at: usize, field: &str) -> Option<u64> {
    table.custom.get(field)?.value(at)?.as_str().parse().ok()
}

impl<'a> Cue<'a> {
    pub fn of_row(table: &'a Table, at: usize, is_own: bool) -> Self {
        let times = table.times(at);
        let start = nanos(times.start_seconds().unwrap_or(0.0));
        Self {
            start,
            end: start + times.seconds().map_or(NEVER, nanos),
            id: table.id.text(at).unwrap_or_default(),
            text: table.text.text(at),
            speaker: table.speaker.text(at),
            at,
            group: (table.split.at(at), table.language.text(at)),
            number: count(table, at, CUE),
            is_own,
        }
    }

    pub fn lies_within(&self, start: Nanos, end: Nanos) -> bool {
        self.start >= start - ROUNDING && self.end <= end + ROUNDING
    }
}

/// One channel of a recording, or one row with its segments.
pub struct Timeline<'a> {
    /// By their starts.
    pub cues: Vec<Cue<'a>>,
    /// For each cue, the latest end among it and those before it.
    reach: Vec<Nanos>,
    /// The audio that windows may take.
    pub start: Nanos,
    pub end: Nanos,
    /// The row, if this is one.
    pub row: Option<Cue<'a>>,
    /// How many cues the annotation file has.
    pub num_cues: Option<u64>,
}

impl<'a> Timeline<'a> {
    pub fn new(mut cues: Vec<Cue<'a>>, start: Nanos, end: Nanos) -> Self {
        cues.sort_by_key(|cue| (cue.start, cue.number));
        let reach = cues.iter().scan(0, |reach, cue| {
            *reach = cue.end.max(*reach);
            Some(*reach)
        });
        Self { reach: reach.collect(), cues, start, end, row: None, num_cues: None }
    }

    pub fn of_segments(row: &Cue<'a>, segments: &'a [Segment]) -> Self {
        let cue = |segment: &'a Segment| {
            let start = (row.start + nanos(segment.offset)).min(row.end);
            let (text, speaker) = (segment.text.as_deref(), segment.speaker.as_deref());
            let end = (start + nanos(segment.duration)).min(row.end);
            Cue { start, end, id: &segment.id, text, speaker, number: None, ..*row }
        };
        let cues = segments.iter().map(cue).filter(|cue| cue.start < row.end).collect();
        Self { row: Some(*row), ..Self::new(cues, row.start, row.end) }
    }

    /// A timeline for each channel that has cues of its own. The mix of all channels hears each one's
    /// cues, and each hears those of the mix.
    pub fn of_channels(table: &Table, cues: Vec<Cue<'a>>, length: Option<Nanos>) -> Vec<Self> {
        let own = || cues.iter().filter(|cue| cue.is_own);
        let mut channels: Vec<_> = own().map(|cue| table.channel.at(cue.at)).collect();
        channels.sort_unstable();
        channels.dedup();
        let end = length.or_else(|| own().map(|cue| cue.end).max()).unwrap_or(0);
        let timeline = |channel: Option<u16>| {
            let heard = cues.iter().filter_map(|cue| {
                let theirs = table.channel.at(cue.at);
                let is_heard = theirs == channel || theirs.is_none() || channel.is_none();
                is_heard.then_some(Cue { is_own: cue.is_own && theirs == channel, ..*cue })
            });
            let timeline = Self::new(heard.collect(), 0, end);
            let last = timeline.cues.iter().rfind(|cue| cue.is_own);
            Self { num_cues: last.and_then(|cue| count(table, cue.at, NUM_CUES)), ..timeline }
        };
        channels.into_iter().map(timeline).collect()
    }

    /// The cues of which more than `margin` lies after `start` and before `end`, or that lie within those.
    pub fn heard(&self, start: Nanos, end: Nanos, margin: Nanos) -> impl Iterator<Item = &Cue<'a>> {
        let first = self.reach.partition_point(|reach| *reach <= start);
        let near = self.cues[first..].iter().take_while(move |cue| cue.start < end);
        near.filter(move |cue| {
            cue.end.min(end) - cue.start.max(start) > margin || cue.lies_within(start, end)
        })
    }
}

/// For each of `cues`, which are in order, the gap before it if that holds a cue which the manifest has lost.
pub fn lost_before<'a>(
    cues: impl IntoIterator<Item = &'a Cue<'a>>,
) -> impl Iterator<Item = Option<(Nanos, Nanos)>> {
    let (mut reach, mut highest, mut is_lost) = (0, 0_u64, false);
    cues.into_iter().map(move |cue| {
        is_lost |= cue.number.is_some_and(|number| number > highest.saturating_add(1));
        // A lost cue that began among overlapping ones may last into the gap after them.
        let gap =
            (cue.start > reach + ROUNDING && std::mem::take(&mut is_lost)).then_some((reach, cue.start));
        (reach, highest) = (reach.max(cue.end), highest.max(cue.number.unwrap_or(0)));
        gap
    })
}
