//! Keeps what is heard of a row in step with its transcript, when only a part of the row is heard.
//!
//! Speech can be labelled only in whole segments. So the part never starts inside one, and it ends
//! inside one only if the labels will say that.

use voxmill_base::{Error, Result, join_transcripts};
use voxmill_corpus::Segment;

use crate::source::Source;

/// Times this close count as equal: it is half of the step of Whisper's timestamps.
pub const NEAR_SECONDS: f64 = 0.01;
/// A segment that passes its row's end by more than this has lost words.
const OVERRUN_SECONDS: f64 = 0.1;
/// Subtitles are timed loosely, so neighbours that overlap by no more than this follow each other.
const LOOSE_SECONDS: f64 = 0.5;

/// A segment, or several that overlap. Times are seconds.
#[derive(Clone, Debug, PartialEq)]
pub struct SpeechBlock {
    pub from: f64,
    pub to: f64,
    /// `None` unless all its words are known and heard.
    pub text: Option<String>,
}

/// The row's speech in order; `None` if its segments say nothing about its text.
pub fn of_row(source: &Source, row: usize) -> Option<Vec<SpeechBlock>> {
    let (segments, (len, rate)) = (Vec::from_iter(source.segments.listed(row)?), source.length(row));
    of_segments(&segments, source.manifest.text(row).is_some(), len as f64 / f64::from(rate))
}

/// As [`of_row`], for a row that `lasts` so many seconds.
fn of_segments(segments: &[Segment], row_has_text: bool, lasts: f64) -> Option<Vec<SpeechBlock>> {
    let has_no_words = segments.iter().all(|segment| segment.text.is_none());
    if has_no_words && (segments.is_empty() || row_has_text) {
        return None;
    }
    let mut each: Vec<_> = segments.iter().filter_map(|segment| SpeechBlock::of(segment, lasts)).collect();
    each.sort_by(|one, next| one.from.total_cmp(&next.from).then(one.to.total_cmp(&next.to)));
    let mut blocks = Vec::<SpeechBlock>::with_capacity(each.len());
    for mut next in each {
        let Some(last) = blocks.last_mut().filter(|last| next.from < last.to - NEAR_SECONDS) else {
            blocks.push(next);
            continue;
        };
        let follows = last.to - next.from <= LOOSE_SECONDS && next.to >= last.to - NEAR_SECONDS;
        // Of two that follow each other, one with no text gives way, and so does the earlier of two with texts.
        match (&last.text, &next.text) {
            (Some(_), None) if follows => next.from = last.to,
            (None, Some(_)) if follows => last.to = next.from,
            (Some(_), Some(_)) if follows && last.from < next.from && last.to < next.to => {
                last.to = next.from
            }
            (one, other) => {
                let both = one.as_deref().zip(other.as_deref());
                last.text = both.map(|(one, other)| join_transcripts([one, other]));
                last.to = last.to.max(next.to);
                continue;
            }
        }
        let is_gone = |block: &SpeechBlock| block.text.is_none() && block.to - block.from <= NEAR_SECONDS;
        blocks.pop_if(|last| is_gone(last));
        blocks.extend(Some(next).filter(|next| !is_gone(next)));
    }
    Some(blocks)
}

/// Fails unless a row of these segments, which `lasts` so many seconds, can be given to Whisper with a
/// label for all the speech that is heard. At most `longest` seconds of it are heard at a time.
pub fn require_labelled_speech(
    segments: &[Segment],
    row_has_text: bool,
    lasts: f64,
    longest: f64,
) -> Result<()> {
    let Some(blocks) = of_segments(segments, row_has_text, lasts) else { return Ok(()) };
    let refuse = |block: &SpeechBlock, fault: &str, remedy: &str| {
        let message = format!("its speech from {:.2} s to {:.2} s {fault}", block.from, block.to);
        Err(Error::malformed(message).with_remedy(format!("{remedy}, or leave the row out")))
    };
    for block in blocks.iter().filter(|block| block.text.is_none()) {
        let has_words_in_it = |one: SpeechBlock| one.text.is_some() && block.holds((one.from + one.to) / 2.0);
        if row_has_text && segments.iter().filter_map(|one| SpeechBlock::of(one, lasts)).any(has_words_in_it)
        {
            return refuse(block, "overlaps speech that has no text", "shorten the cues that overlap");
        }
        if block.is_gap_in_labels(lasts) {
            return refuse(block, "has no text", "give each of its segments a text");
        }
    }
    let (start, end) = labelled_part(&blocks, (0.0, longest.min(lasts)), lasts, false);
    match blocks.first().filter(|_| end - start <= NEAR_SECONDS) {
        Some(first) if first.text.is_some() => refuse(first, "is longer than the crop", "lengthen the crop"),
        Some(first) => {
            refuse(first, "is not whole, so nothing in the row has a label", "make windows with no step")
        }
        None => Ok(()),
    }
}

impl SpeechBlock {
    /// `None` if the segment starts after its row's end.
    fn of(segment: &Segment, lasts: f64) -> Option<Self> {
        let end = segment.offset + segment.duration;
        let text = segment.text.clone().filter(|_| end <= lasts + OVERRUN_SECONDS);
        (segment.offset < lasts).then(|| Self { from: segment.offset, to: end.min(lasts), text })
    }

    fn holds(&self, time: f64) -> bool {
        self.from + NEAR_SECONDS < time && time < self.to - NEAR_SECONDS
    }

    /// Whether it has no text, and cannot be left out by moving an end of a row that `lasts` seconds.
    fn is_gap_in_labels(&self, lasts: f64) -> bool {
        self.text.is_none() && self.from > NEAR_SECONDS && self.to < lasts - NEAR_SECONDS
    }
}

/// The start and the end of the part of a row that is nearest to `len` seconds from `start`, and whose
/// speech is all labelled. With `may_cut_end`, its last block may be cut short or have no text.
pub fn labelled_part(
    blocks: &[SpeechBlock],
    (start, len): (f64, f64),
    lasts: f64,
    may_cut_end: bool,
) -> (f64, f64) {
    let part = part_from(blocks, (start, len), lasts, may_cut_end);
    // No label fits at that place, so the part starts with a block that does fit.
    let fitting = blocks.iter().filter(|block| block.text.is_some() && block.to - block.from <= len);
    let distance = |block: &&SpeechBlock| (block.from - start).abs();
    match fitting
        .filter(|_| part.1 - part.0 <= NEAR_SECONDS)
        .min_by(|a, b| distance(a).total_cmp(&distance(b)))
    {
        Some(block) => part_from(blocks, (block.from, len), lasts, may_cut_end),
        None => part,
    }
}

fn part_from(blocks: &[SpeechBlock], (start, len): (f64, f64), lasts: f64, may_cut_end: bool) -> (f64, f64) {
    let around_start = blocks.iter().find(|block| block.holds(start));
    let unlabelled_start = blocks.first().filter(|block| block.text.is_none() && block.from <= NEAR_SECONDS);
    let start =
        around_start.map_or(start, |block| block.from).max(unlabelled_start.map_or(0.0, |block| block.to));
    let end = (start + len).min(lasts);
    let is_cut = |block: &&SpeechBlock| {
        block.to > start && block.from < end && (block.text.is_none() || block.to > end + NEAR_SECONDS)
    };
    let cut = blocks.iter().find(is_cut).filter(|_| !may_cut_end);
    (start, cut.map_or(end, |block| block.from.max(start)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_holds_whole_segments_or_ends_in_one_that_may_be_cut() {
        let block = |from, to, text: Option<&str>| SpeechBlock { from, to, text: text.map(Into::into) };
        let blocks = [
            block(0.0, 2.0, None),
            block(3.0, 6.0, Some("a")),
            block(7.0, 9.0, Some("b")),
            block(9.5, 10.0, None),
        ];
        for (wanted, may_cut_end, part) in [
            ((0.0, 10.0), false, (2.0, 9.5)),
            ((0.0, 10.0), true, (2.0, 10.0)),
            ((1.0, 3.0), false, (2.0, 3.0)),
            ((4.0, 5.0), false, (3.0, 7.0)),
            ((4.0, 5.0), true, (3.0, 8.0)),
            ((6.5, 2.5), false, (6.5, 9.0)),
            ((4.0, 2.5), false, (7.0, 9.5)),
        ] {
            assert_eq!(labelled_part(&blocks, wanted, 10.0, may_cut_end), part, "{wanted:?}");
        }
    }
}
