//! The figures, for a terminal.

use std::fmt;

use super::{CorpusStats, Share};
use crate::jobs::labels::summarise;
use crate::jobs::wording::{brief, counted, duration, grouped};

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", counted(self.utterances, "utterance"))?;
        if self.hours > 0.0 {
            write!(f, ", {}", duration(self.hours))?;
        }
        if self.speakers > 0 {
            write!(f, ", {}", counted(self.speakers, "speaker"))?;
        }
        Ok(())
    }
}

impl fmt::Display for CorpusStats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.all)?;
        self.splits.iter().try_for_each(|(name, share)| write!(f, "\n  {name}: {share}"))?;
        if !self.languages.is_empty() {
            write!(f, "\nlanguages:")?;
        }
        self.commonest_languages().iter().try_for_each(|(name, share)| write!(f, "\n  {name}: {share}"))?;
        if self.unmeasured > 0 {
            write!(f, "\nof unknown length: {}", counted(self.unmeasured, "utterance"))?;
        }
        let rates = self.sample_rates.iter().map(|(rate, count)| format!("{rate} Hz ({})", grouped(*count)));
        if !self.sample_rates.is_empty() {
            write!(f, "\nsample rates: {}", rates.collect::<Vec<_>>().join(", "))?;
        }
        if self.channels.keys().any(|&channels| channels > 1) {
            let counts =
                self.channels.iter().map(|(channels, count)| format!("{channels} ({})", grouped(*count)));
            write!(f, "\nchannels: {}", counts.collect::<Vec<_>>().join(", "))?;
        }
        let row = |f: &mut fmt::Formatter<'_>, name: &str, cells: [String; 7]| {
            write!(f, "\n{name:22}")?;
            cells.iter().try_for_each(|cell| write!(f, " {cell:>7}"))
        };
        let spreads = [
            ("seconds", &self.seconds),
            ("words", &self.transcripts.words),
            ("tokens", &self.transcripts.tokens),
            ("characters per second", &self.transcripts.characters_per_second),
            ("minutes per speaker", &self.minutes_per_speaker),
        ];
        if spreads.iter().any(|(_, spread)| spread.is_some()) {
            writeln!(f)?;
            row(f, "", ["min", "5%", "median", "mean", "95%", "99%", "max"].map(String::from))?;
        }
        for (name, spread) in spreads {
            if let Some(it) = spread {
                row(f, name, [it.min, it.p5, it.median, it.mean, it.p95, it.p99, it.max].map(brief))?;
            }
        }
        if !self.padding.is_empty() {
            write!(f, "\n\nmax_duration  utterances a batch  padding")?;
        }
        for at in &self.padding {
            write!(f, "\n{:12}{:20.1}{:8.1}%", at.max_duration, at.utterances_per_batch, 100.0 * at.padding)?;
        }
        match &self.transcripts.unknown_characters[..] {
            [] => Ok(()),
            unknowns => write!(f, "\n\nthe tokenizer lacks {}", summarise(unknowns)),
        }
    }
}
