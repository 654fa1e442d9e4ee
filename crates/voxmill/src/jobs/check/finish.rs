//! Joins the parts, and finds what only shows across rows.

use std::collections::BTreeMap;

use rayon::prelude::*;
use voxmill_base::{Context, Error, Result, Samples};

use super::part::AudioSummary;
use super::{Checker, Fault, Findings, Kind, Part, Severity};

const USUAL_RATES: [u32; 13] =
    [8000, 11025, 12000, 16000, 20000, 22050, 24000, 32000, 44100, 48000, 88200, 96000, 192000];
/// Neighbouring segments may share this many seconds without being the same audio.
const MAX_SHARED_SECONDS: f64 = 0.5;

/// The value that more than half of `summaries` have, if any.
fn majority<T: Ord>(summaries: &[AudioSummary], value: impl Fn(&AudioSummary) -> T) -> Option<T> {
    let mut counts = BTreeMap::new();
    summaries.iter().for_each(|audio| *counts.entry(value(audio)).or_insert(0) += 1);
    counts.into_iter().find(|(_, count)| 2 * count > summaries.len()).map(|(value, _)| value)
}

impl Checker {
    /// `parts`, in any order, must cover each row once. `unread` are the faults of
    /// [`Manifest::read_with_faults`](voxmill_corpus::Manifest::read_with_faults).
    pub fn finish(
        &self,
        unread: Vec<voxmill_corpus::RowFault>,
        parts: Vec<Part>,
        context: &Context,
    ) -> Result<Findings> {
        let Part { faults: found, mut summaries, unknown_characters, unknown_words, .. } =
            self.join(parts)?;
        let utterances = self.manifest.len() + unread.len();
        let mut faults: Vec<Fault> = unread.into_iter().map(Fault::from).chain(found).collect();
        let seconds = |audio: &AudioSummary| Samples(audio.len).to_seconds(audio.sample_rate).0;
        let decoded_hours = summaries.iter().fold(0.0, |sum, audio| sum + seconds(audio)) / 3600.0;
        self.find_odd_rates(&summaries, &mut faults);
        self.find_odd_channels(&summaries, &mut faults);
        self.find_overlaps(&summaries, &mut faults);
        self.find_overlapping_cues(&summaries, &mut faults);
        // Of equal utterances the first is kept, and evaluation comes before training.
        let key = |audio: &AudioSummary| (audio.samples, audio.len, audio.sample_rate);
        context.install(|| {
            summaries.par_sort_unstable_by_key(|audio| (key(audio), self.trains_on(audio.row), audio.row));
        });
        for alike in summaries.chunk_by(|a, b| a.samples.is_some() && key(a) == key(b)) {
            alike[1..].iter().for_each(|copy| self.report_copy(copy, &alike[0], &mut faults));
        }
        let has_ctc = !self.model.as_ref().is_some_and(super::ModelLimits::is_whisper);
        for fault in &mut faults {
            if self.rules.strict {
                fault.severity = Severity::Error;
            } else if has_ctc
                && fault.kind == Kind::LabelsTooLong
                && fault.row.is_some_and(|row| !self.trains_on(row))
            {
                // Decoding needs no alignment, and a test set without its hardest items flatters a model.
                fault.severity = Severity::Warning;
            }
        }
        faults.sort_by_key(|fault| (fault.severity, fault.kind, fault.row));
        // A training segment can both equal and overlap one for evaluation.
        faults.dedup_by(|a, b| a.kind == Kind::SplitLeak && (a.kind, a.row) == (b.kind, b.row));
        let errors = faults.iter().filter(|fault| fault.severity == Severity::Error).count();
        let listed =
            |kind, unknowns: Vec<_>| if self.rules.ignore.contains(&kind) { Vec::new() } else { unknowns };
        let mut findings = Findings {
            utterances,
            valid: 0,
            errors,
            warnings: faults.len() - errors,
            decoded_hours,
            faults,
            unknown_characters: listed(Kind::UnknownCharacters, unknown_characters.commonest_first()),
            unknown_words: listed(Kind::UnknownWords, unknown_words.commonest_first()),
            rows: self.manifest.len(),
        };
        findings.valid = findings.valid_rows().len();
        Ok(findings)
    }

    fn join(&self, mut parts: Vec<Part>) -> Result<Part> {
        let refuse = |message: String| Err(Error::malformed(message).with_remedy("run those parts again"));
        parts.sort_by_key(|part| (part.rows.start, part.rows.end));
        let (mut whole, mut next) = (Part::default(), 0);
        for part in parts {
            let rows = &part.rows;
            let named = part.faults.iter().filter_map(|fault| fault.row);
            let mut named = named.chain(part.summaries.iter().map(|audio| audio.row));
            if (part.version, part.fingerprint) != (Part::VERSION, self.fingerprint)
                || named.any(|row| !rows.contains(&(row as usize)))
            {
                return refuse(format!("rows {rows:?} were checked with other data, settings or release"));
            } else if rows.start > next {
                return refuse(format!("no part has rows {:?}", next..rows.start));
            } else if rows.start < next {
                return refuse(format!("two parts have row {}", rows.start));
            }
            next = rows.end;
            whole.append(part);
        }
        if next != self.manifest.len() {
            return refuse(format!("no part has rows {:?}", next..self.manifest.len()));
        }
        Ok(whole)
    }

    fn split(&self, audio: &AudioSummary) -> Option<&str> {
        self.manifest.split(audio.row as usize)
    }

    /// A row with no split may well be trained on, so it can leak.
    fn trains_on(&self, row: u32) -> bool {
        self.manifest.in_training_split(row as usize).unwrap_or(true)
    }

    fn find_odd_rates(&self, summaries: &[AudioSummary], faults: &mut Vec<Fault>) {
        let prevailing = majority(summaries, |audio| audio.sample_rate);
        for &AudioSummary { row, sample_rate: rate, .. } in summaries {
            let (message, remedy) = match prevailing {
                Some(most) if most != rate => (
                    format!("is at {rate} Hz, and most of the corpus at {most} Hz"),
                    "the loader resamples it; make sure that it belongs with the rest",
                ),
                _ if USUAL_RATES.contains(&rate) => continue,
                _ => (format!("{rate} Hz is not a usual rate"), "listen to it: the header may be wrong"),
            };
            self.report(faults, row as usize, Kind::OddRate, &Error::malformed(message).with_remedy(remedy));
        }
    }

    /// Rows of several channels in a corpus that has others. A few of them among mono files may be
    /// calls, whose two speakers would be mixed.
    fn find_odd_channels(&self, summaries: &[AudioSummary], faults: &mut Vec<Fault>) {
        let prevailing = majority(summaries, |audio| audio.channels);
        for audio in summaries.iter().filter(|audio| audio.channels > 1 && Some(audio.channels) != prevailing)
        {
            let message = format!("has {} channels, unlike half or more of the corpus", audio.channels);
            let error = Error::malformed(message)
                .with_remedy("the loader mixes them; if each has its own speaker, give the row a channel");
            self.report(faults, audio.row as usize, Kind::OddChannels, &error);
        }
    }

    /// Training segments that share a stretch of a recording with one for evaluation.
    fn find_overlaps(&self, summaries: &[AudioSummary], faults: &mut Vec<Fault>) {
        let end = |audio: &AudioSummary| audio.start + audio.len;
        let shared = |a: &AudioSummary, b: &AudioSummary| {
            Samples(end(a).min(end(b)).saturating_sub(a.start.max(b.start))).to_seconds(a.sample_rate).0
        };
        let mut held_out: Vec<&AudioSummary> = summaries
            .iter()
            .filter(|audio| {
                !self.trains_on(audio.row)
                    && audio.recording.is_some()
                    && shared(audio, audio) > MAX_SHARED_SECONDS
            })
            .collect();
        held_out.sort_by_key(|audio| (audio.recording, audio.start));
        // Without those that lie within another, they are in the order of their ends as well.
        held_out.dedup_by(|later, kept| later.recording == kept.recording && end(later) <= end(kept));
        for audio in summaries.iter().filter(|audio| self.trains_on(audio.row)) {
            let earliest_end = audio.start + (MAX_SHARED_SECONDS * f64::from(audio.sample_rate)) as u64;
            let first = held_out
                .partition_point(|other| (other.recording, end(other)) <= (audio.recording, earliest_end));
            if let Some(other) = held_out.get(first)
                && other.recording == audio.recording
                && shared(audio, other) > MAX_SHARED_SECONDS
            {
                let message = format!(
                    "shares {:.2} s of its recording with {}",
                    shared(audio, other),
                    self.name(other)
                );
                let error = Error::malformed(message).with_remedy("keep each recording within one split");
                self.report(faults, audio.row as usize, Kind::SplitLeak, &error);
            }
        }
    }

    fn report_copy(&self, copy: &AudioSummary, first: &AudioSummary, faults: &mut Vec<Fault>) {
        let (kind, remedy) = if self.split(copy) == self.split(first) || self.trains_on(first.row) {
            (Kind::DuplicateAudio, "remove one of the two, unless the repeat is meant")
        } else {
            (Kind::SplitLeak, "keep it in one split only")
        };
        let error = Error::malformed(format!("has the same samples as {}", self.name(first)));
        self.report(faults, copy.row as usize, kind, &error.with_remedy(remedy));
    }

    fn name(&self, audio: &AudioSummary) -> String {
        let id = self.manifest.id(audio.row as usize);
        self.split(audio).map_or(format!("{id:?}"), |split| format!("{id:?} in the split {split:?}"))
    }
}
