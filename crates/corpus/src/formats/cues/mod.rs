//! Subtitle and annotation files: lists of cues, each a stretch of a recording with its words or
//! its speaker. They name no audio file; the layouts find that.

mod markup;
mod nist;
mod subtitles;
mod textgrid;

use std::path::Path;

use indexmap::IndexMap;
use voxmill_base::{Error, Result, ResultExt, text_file};

use crate::builder::Builder;
use crate::fields::between;
use crate::manifest::segments::{CUE, NUM_CUES};
use crate::{Row, SourceKind, Value};

/// One entry of an annotation file. Times are seconds from the start of the recording.
#[derive(Clone, Debug, Default)]
pub struct Cue {
    pub line: u64,
    pub start: f64,
    pub end: f64,
    pub channel: Option<u16>,
    pub text: Option<String>,
    pub speaker: Option<String>,
    /// A custom field, such as STM's label.
    pub extra: Option<(&'static str, Value<'static>)>,
    /// Whether the file says that this stretch has no usable transcript.
    pub is_ignored: bool,
    /// Why the entry cannot be read.
    pub fault: Option<Error>,
}

impl Cue {
    /// An entry that cannot be read. It keeps its place after `before`, so that no window spans it.
    fn broken(line: u64, before: Option<&Self>, error: Error) -> Self {
        let (start, channel) = before.map_or((0.0, None), |cue| (cue.start, cue.channel));
        Self { line, start, channel, fault: Some(error), ..Self::default() }
    }
}

/// The cues of one recording.
#[derive(Debug, Default)]
pub struct Cues {
    /// In order of channel, and then of start.
    pub cues: Vec<Cue>,
    /// The language that the file states.
    pub language: Option<String>,
}

/// Whether files of this kind name each cue's recording, and so may hold several.
pub fn names_recordings(kind: SourceKind) -> bool {
    matches!(kind, SourceKind::Stm | SourceKind::Rttm | SourceKind::Ctm)
}

/// The cues of a file, by the name of their recording. That is empty unless the kind [has names](names_recordings).
pub fn read(path: &Path, kind: SourceKind, builder: &mut Builder<'_>) -> Result<IndexMap<String, Cues>> {
    let text = text_file::read(path, builder.options.encoding.as_deref())?;
    let unnamed = |cues| IndexMap::from([(String::new(), cues)]);
    let mut recordings = match kind {
        SourceKind::Srt | SourceKind::Vtt => subtitles::parse(&text).map(unnamed),
        SourceKind::Textgrid => textgrid::parse(&text, builder).map(unnamed),
        _ => Ok(nist::parse(&text, kind)),
    }
    .in_file(path)?;
    for Cues { cues, .. } in recordings.values_mut() {
        cues.sort_by(|a, b| a.channel.cmp(&b.channel).then(a.start.total_cmp(&b.start)));
    }
    Ok(recordings)
}

impl Cues {
    /// Adds a row for each cue of `file`, with the audio and the other fields of `recording`, whose id
    /// starts theirs. A cue that is left out still takes its number, which shows where speech has no row.
    pub fn push_rows(&self, file: &Path, recording: &Row<'_>, builder: &mut Builder<'_>) -> Result<()> {
        let name = recording.id.as_deref().unwrap_or_default();
        for cues in self.cues.chunk_by(|a, b| a.channel == b.channel) {
            for (number, cue) in (1_u64..).zip(cues) {
                let id = match cue.channel {
                    Some(channel) => format!("{name}-{channel}-{number:04}"),
                    None => format!("{name}-{number:04}"),
                };
                match cue.duration() {
                    Err(error) => builder.push(file, cue.line, Err(error.for_utterance(&id)))?,
                    Ok(_) if cue.is_ignored => builder.tally.count("cues left out, as marked to ignore", &id),
                    Ok(0.0) => builder.tally.count("cues left out for having no length", &id),
                    Ok(duration) => {
                        let mut row = recording.clone();
                        (row.id, row.offset, row.duration) =
                            (Some(id.into()), Some(cue.start), Some(duration));
                        row.channel = cue.channel.or(row.channel);
                        row.text = cue.text.as_deref().map(Into::into);
                        row.speaker = cue.speaker.as_deref().map(Into::into).or(row.speaker);
                        row.language = row.language.or(self.language.as_deref().map(Into::into));
                        row.keep(CUE, Value::number(number));
                        row.keep(NUM_CUES, Value::number(cues.len()));
                        row.custom.extend(cue.extra.clone().map(|(name, value)| (name.into(), value)));
                        builder.push(file, cue.line, Ok(row))?;
                    }
                }
            }
        }
        Ok(())
    }
}

impl Cue {
    /// How long the cue lasts, or what is wrong with it.
    pub fn duration(&self) -> Result<f64> {
        self.fault.clone().map_or_else(|| duration(self.start, self.end), Err)
    }
}

/// The seconds from `start` to `end`, which must not run backwards.
pub fn duration(start: f64, end: f64) -> Result<f64> {
    let message = match between(start, end) {
        Some(duration) if start >= 0.0 => return Ok(duration),
        Some(_) => format!("the cue starts at {start} s, before its recording does"),
        None => format!("the cue runs backwards: it ends at {end} s, before its start at {start} s"),
    };
    Err(Error::malformed(message).with_remedy("correct its times, or remove it"))
}
