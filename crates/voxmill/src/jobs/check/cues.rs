//! Cues that overlap.

use voxmill_base::Error;
use voxmill_corpus::CUE;

use super::part::AudioSummary;
use super::{Checker, Fault, Kind};

impl Checker {
    /// Reports each cue that starts before an earlier one of its recording has ended. Two speakers who are
    /// both named may talk at once.
    pub(super) fn find_overlapping_cues(&self, summaries: &[AudioSummary], faults: &mut Vec<Fault>) {
        let manifest = &self.manifest;
        if !manifest.has_field(CUE) {
            return;
        }
        let is_cue = |audio: &&AudioSummary| {
            audio.recording.is_some() && manifest.field(audio.row as usize, CUE).is_some()
        };
        let mut cues: Vec<&AudioSummary> = summaries.iter().filter(is_cue).collect();
        cues.sort_by_key(|audio| (audio.recording, audio.start, audio.row));
        for cues in cues.chunk_by(|a, b| a.recording == b.recording) {
            // Of each speaker, the cue that ends last.
            let mut open: Vec<(Option<&str>, &AudioSummary)> = Vec::new();
            for &cue in cues {
                let end = |audio: &AudioSummary| audio.start + audio.len;
                // Starts and lengths are rounded apart, so cues that touch may share a sample.
                open.retain(|(_, earlier)| end(earlier) > cue.start + 1);
                let speaker = manifest.speaker(cue.row as usize);
                let clash =
                    open.iter().find(|(other, _)| speaker.is_none() || other.is_none() || *other == speaker);
                if let Some((_, earlier)) = clash {
                    let shared = (end(earlier).min(end(cue)) - cue.start) as f64 / f64::from(cue.sample_rate);
                    let error = Error::malformed(format!(
                        "overlaps {:?} by {shared:.3} s",
                        manifest.id(earlier.row as usize)
                    ));
                    let remedy = "correct the times or name both speakers; windows keeps such cues together";
                    self.report(faults, cue.row as usize, Kind::Overlap, &error.with_remedy(remedy));
                }
                match open.iter_mut().find(|(other, _)| *other == speaker) {
                    Some((_, last)) if end(cue) > end(last) => *last = cue,
                    Some(_) => {}
                    None => open.push((speaker, cue)),
                }
            }
        }
    }
}
