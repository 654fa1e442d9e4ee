//! Windows that start and end with rows, so that each row is whole in one.

use voxmill_base::{Result, join_transcripts};

use super::timeline::{Cue, Nanos, ROUNDING, Timeline, lost_before, nanos};
use super::{Maker, Window};

/// Subtitles often overlap their neighbours by a frame or two, in which no word is said.
const SLIGHT_OVERLAP: Nanos = 100_000_000;

/// Cues are joined only with those of their split and language, and only if both or neither have text.
pub fn windows<'a>(timeline: &'a Timeline<'a>, maker: &Maker<'_>) -> Result<Vec<Window<'a>>> {
    let kind = |cue: &Cue<'a>| (cue.group, cue.text.is_some());
    let mut own: Vec<&Cue<'a>> = timeline.cues.iter().filter(|cue| cue.is_own).collect();
    own.sort_by_key(|cue| kind(cue));
    let mut windows = Vec::<Window<'a>>::new();
    for cues in own.chunk_by(|a, b| kind(a) == kind(b)) {
        let is_closed = closed_gaps(timeline, cues, nanos(maker.options.max_gap));
        let (mut first, mut previous_text) = (0, None);
        while first < cues.len() {
            let count = take(&cues[first..], &is_closed[first..], maker)?;
            let window = window(timeline, &cues[first..first + count]);
            let previous_text = std::mem::replace(&mut previous_text, window.text.clone());
            windows.push(Window { previous_text, ..window });
            first += count;
        }
    }
    windows.sort_by_key(|window| window.start);
    Ok(windows)
}

/// Whether the gap before each cue may hold speech, so that no window spans it.
fn closed_gaps(timeline: &Timeline<'_>, cues: &[&Cue<'_>], max_gap: Nanos) -> Vec<bool> {
    let mut reach = cues[0].start;
    let closed = cues.iter().zip(lost_before(cues.iter().copied())).map(|(cue, lost)| {
        let (start, end) = (reach, cue.start);
        reach = start.max(cue.end);
        let holds_other = || timeline.heard(start, end, ROUNDING).any(|other| other.end > other.start);
        end > start + ROUNDING && (lost.is_some() || end - start > max_gap + ROUNDING || holds_other())
    });
    closed.collect()
}

/// How many of `cues` the next window takes: the most after which it ends between cues. Where cues overlap
/// for longer than a window, it ends where they overlap least.
fn take(cues: &[&Cue<'_>], is_closed: &[bool], maker: &Maker<'_>) -> Result<usize> {
    let (start, mut end, mut best) = (cues[0].start, 0, None);
    for (at, cue) in cues.iter().enumerate() {
        end = cue.end.max(end);
        if !maker.fits(start, end) || at > 0 && is_closed[at] {
            break;
        }
        let overlap = cues.get(at + 1).map_or(0, |next| end - next.start);
        let cost = if overlap <= ROUNDING { 0 } else { overlap.max(SLIGHT_OVERLAP) };
        if best.is_none_or(|(least, _)| cost <= least) {
            best = Some((cost, at + 1));
        }
    }
    best.map(|(_, count)| count).ok_or_else(|| maker.too_long(cues[0]))
}

fn window<'a>(timeline: &'a Timeline<'a>, cues: &[&'a Cue<'a>]) -> Window<'a> {
    let (first, end) = (cues[0], cues.iter().map(|cue| cue.end).max().unwrap_or_default());
    let mut heard: Vec<_> = cues.iter().map(|cue| (*cue, true)).collect();
    // `cues` are in the order of the timeline, and so of their addresses.
    let is_taken = |other: &Cue<'_>| {
        cues.binary_search_by_key(&std::ptr::from_ref(other).addr(), |cue| std::ptr::from_ref(*cue).addr())
            .is_ok()
    };
    let others = timeline
        .heard(first.start, end, SLIGHT_OVERLAP)
        .filter(|other| other.is_own && other.group == first.group);
    heard.extend(others.filter(|other| !is_taken(other)).map(|other| (other, false)));
    heard.sort_by_key(|(cue, _)| cue.start);
    let text = first.text.map(|_| join_transcripts(cues.iter().filter_map(|cue| cue.text)));
    Window { start: first.start, end, template: first.at, heard, text, previous_text: None }
}
