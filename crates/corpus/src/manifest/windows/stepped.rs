//! Windows at fixed places, to which segments are clipped.

use voxmill_base::{Result, join_transcripts};

use super::Window;
use super::timeline::{Cue, Nanos, ROUNDING, Timeline, lost_before};

/// Gives `visit` a window for each `step` of the timeline, until one reaches its end.
///
/// Where a recording has several splits or languages, windows are cut back to a run of cues of one.
pub fn windows(
    timeline: &Timeline<'_>,
    length: Nanos,
    step: Nanos,
    mut visit: impl FnMut(&Window<'_>) -> Result<()>,
) -> Result<()> {
    let all = with_lost_cues(timeline);
    let mut runs: Vec<&[Cue<'_>]> = timeline.cues.chunk_by(|a, b| a.group == b.group).collect();
    if runs.is_empty() {
        runs.push(timeline.row.as_slice());
    }
    for (number, run) in runs.iter().enumerate() {
        let Some(template) = run.iter().find(|cue| cue.is_own) else { continue };
        let from = if number == 0 { timeline.start } else { run[0].start };
        let reach = run.iter().map(|cue| cue.end).max().filter(|_| number + 1 < runs.len());
        let to = reach.map_or(timeline.end, |reach| reach.min(timeline.end));
        let is_own = |cue: &Cue<'_>| cue.is_own && cue.group == template.group;
        let mut place = from - (from - timeline.start) % step;
        while place < to - ROUNDING {
            let (start, end) = (place.max(from), (place + length).min(to));
            let keeps_text = |cue: &Cue<'_>| is_own(cue) && cue.lies_within(start, end);
            let heard: Vec<_> = all.heard(start, end, ROUNDING).map(|cue| (cue, keeps_text(cue))).collect();
            let texts: Option<Vec<&str>> =
                heard.iter().map(|(cue, is_kept)| cue.text.filter(|_| *is_kept)).collect();
            let text = texts.filter(|texts| !texts.is_empty()).map(join_transcripts);
            // Not the last window's text: that may overlap this one's, and give the answer away.
            let before =
                all.heard(start - length, start, 0).filter(|cue| is_own(cue) && cue.end <= start + ROUNDING);
            let previous_text =
                Some(join_transcripts(before.filter_map(|cue| cue.text))).filter(|text| !text.is_empty());
            if start < end {
                visit(&Window { start, end, template: template.at, heard, text, previous_text })?;
            }
            place = if end >= to - ROUNDING { to } else { place + step };
        }
    }
    Ok(())
}

/// The timeline, with a cue that has no text for each gap in which a transcribed recording has lost one.
fn with_lost_cues<'a>(timeline: &Timeline<'a>) -> Timeline<'a> {
    let mut cues = timeline.cues.clone();
    if let Some(last) = timeline.cues.iter().rfind(|cue| cue.is_own && cue.text.is_some()) {
        let highest = timeline.cues.iter().filter_map(|cue| cue.number).max();
        let reach = timeline.cues.iter().map(|cue| cue.end).max().unwrap_or_default();
        let tail = (highest.is_some() && highest != timeline.num_cues && reach < timeline.end)
            .then_some((reach, timeline.end));
        let lost = |(start, end)| Cue {
            start,
            end,
            id: "",
            text: None,
            speaker: None,
            number: None,
            is_own: false,
            ..*last
        };
        cues.extend(lost_before(&timeline.cues).chain([tail]).flatten().map(lost));
    }
    Timeline::new(cues, timeline.start, timeline.end)
}
