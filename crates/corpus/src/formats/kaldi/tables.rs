//! The tables of a Kaldi data directory that have a line for each utterance or speaker.

use std::collections::BTreeMap;
use std::fmt::Write;

use voxmill_base::text_file::{is_whitespace, trim};
use voxmill_base::{Context, Result};

use crate::Row;
use crate::formats::writer::cannot_hold;
use crate::tally::Tally;

/// Gathers the tables from rows that come sorted by id.
#[derive(Default)]
pub struct KaldiTables {
    files: BTreeMap<String, String>,
    speakers: BTreeMap<String, String>,
    rows: usize,
    pub(super) tally: Tally,
}

fn one_word<'a>(word: &'a str, what: &str) -> Result<&'a str> {
    if word.contains(is_whitespace) {
        Err(cannot_hold("Kaldi", &format!("a space in {what}")))
    } else {
        Ok(word)
    }
}

impl KaldiTables {
    /// Adds the row's standard fields, all but its audio.
    pub fn add(&mut self, row: &Row<'_>) -> Result<()> {
        let id = one_word(row.id.as_deref().unwrap_or_default(), "an id")?;
        let speaker = one_word(row.speaker.as_deref().unwrap_or(id), "a speaker")?;
        self.put("utt2spk", id, speaker)?;
        self.speakers.entry(speaker.to_owned()).or_default().extend([" ", id]);
        self.rows += 1;
        let standard = [
            ("text", "text"),
            ("feats.scp", "features"),
            ("utt2lang", "language"),
            ("utt2split", "split"),
            ("utt2dur", "duration"),
        ];
        for (file, field) in standard {
            row.get(field).map(|value| self.put(file, id, value.as_str())).transpose()?;
        }
        Ok(())
    }

    /// Adds a line to any table.
    pub fn put(&mut self, file: &str, id: &str, value: &str) -> Result<()> {
        if value.contains(['\n', '\r']) {
            return Err(cannot_hold("Kaldi", &format!("a line break in {file}")));
        }
        if id.contains('\0') || value.contains('\0') {
            return Err(cannot_hold("Kaldi", &format!("a NUL in {file}")));
        }
        if trim(value) != value {
            self.tally.count(format!("utterances that lose spaces at the ends of their line of {file}"), id);
        }
        let text = self.files.entry(file.to_owned()).or_default();
        writeln!(text, "{id}{}{}", if value.is_empty() { "" } else { " " }, trim(value))
            .expect("a string takes anything");
        Ok(())
    }

    /// The text of each file, by name.
    pub fn finish(self, context: &Context) -> BTreeMap<String, String> {
        let Self { mut files, speakers, rows, tally } = self;
        files.insert(
            "spk2utt".into(),
            speakers.iter().map(|(speaker, ids)| format!("{speaker}{ids}\n")).collect(),
        );
        // Kaldi refuses a list of durations that leaves any out.
        if files.get("utt2dur").is_some_and(|file| file.lines().count() < rows) {
            files.remove("utt2dur");
            context.note("utt2dur is not written, since some durations are unknown");
        }
        for name in ["text", "feats.scp", "utt2lang"] {
            if let Some(missing @ 1..) = files.get(name).map(|file| rows - file.lines().count()) {
                context.note(format!(
                    "{name} lacks {missing} utterances, and Kaldi's scripts need it to have all"
                ));
            }
        }
        if !files
            .get("utt2spk")
            .is_none_or(|file| file.lines().map(|line| line.split(' ').nth(1)).is_sorted())
        {
            context.note(
            "ids do not sort as their speakers do, which Kaldi's scripts need: start each with its speaker",
        );
        }
        tally.report(context);
        files
    }
}
