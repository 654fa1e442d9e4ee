//! Keeps what is heard of a row in step with its transcript, when only a part of the row is heard.
//!
//! Speech can be labelled only in whole segments. So the part never starts inside one, and it ends
//! inside one only if the labels will say that.

use voxmill_base::join_transcripts;

use crate::source::Source;

/// Times this close count as equal: it is half of the step of Whisper's timestamps.
pub const NEAR_SECONDS: f64 = 0.01;
/// A segment that passes its row's end by more than this has lost words.
const OVERRUN_SECONDS: f64 = 0.1;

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
    let mut segments: Vec<_> = source.segments.listed(row)?.collect();
    let has_no_words = segments.iter().all(|segment| segment.text.is_none());
    if has_no_words && (segments.is_empty() || source.manifest.text(row).is_some()) {
        return None;
    }
    let (len, rate) = source.length(row);
    let (lasts, mut blocks) = (len as f64 / f64::from(rate), Vec::<SpeechBlock>::new());
    segments.sort_by(|one, next| one.offset.total_cmp(&next.offset));
    for segment in segments.into_iter().filter(|segment| segment.offset < lasts) {
        let end = segment.offset + segment.duration;
        let (to, text) = (end.min(lasts), segment.text.filter(|_| end <= lasts + OVERRUN_SECONDS));
        match blocks.last_mut().filter(|last| segment.offset < last.to - NEAR_SECONDS) {
            Some(last) => {
                last.to = last.to.max(to);
                last.text = last.text.take().zip(text).map(|(one, next)| join_transcripts([&*one, &*next]));
            }
            None => blocks.push(SpeechBlock { from: segment.offset, to, text }),
        }
    }
    Some(blocks)
}

impl SpeechBlock {
    fn holds(&self, time: f64) -> bool {
        self.from + NEAR_SECONDS < time && time < self.to - NEAR_SECONDS
    }

    /// Whether it has no text, and cannot be left out by moving an end of a row that `lasts` seconds.
    pub fn is_gap_in_labels(&self, lasts: f64) -> bool {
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
        ] {
            assert_eq!(labelled_part(&blocks, wanted, 10.0, may_cut_end), part, "{wanted:?}");
        }
    }
}
