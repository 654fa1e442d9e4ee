//! Whisper's labels: the language and the task, then the text, perhaps timed and after a prompt.

use std::sync::OnceLock;

use rayon::prelude::*;
use serde_json::{Map, Value, json};
use voxmill_base::{Context, Error, Result, join_transcripts};
use voxmill_corpus::{Axes, Manifest, PREVIOUS_TEXT};
use voxmill_labels::{LabelEncoder, Labels};
use voxmill_text::Tokenizer;

use super::{Needs, Output, Stream, value_of};
use crate::model::{DECODER_INPUTS, NO_LOSS, WhisperLabelFormat};
use crate::run::timed;
use crate::source::Source;
use crate::speech_blocks::{self, SpeechBlock};
use crate::{Example, Fill, Layout};

/// The key of the draw of whether a row has its prompt.
const PROMPT: u64 = 1;

/// What the loader was asked for.
#[derive(Clone, Copy)]
pub struct WhisperOptions {
    /// The chances that a row has its times, and its prompt.
    pub timestamps: f64,
    pub previous_text: f64,
    pub concatenates: bool,
    /// Whether `max_tokens` is given. A prompt then counts; otherwise it only takes what room is left.
    pub has_budget: bool,
}

/// Encodes the rows of any source.
pub struct WhisperEncoder {
    pub format: WhisperLabelFormat,
    pub options: WhisperOptions,
    /// What is done to each source's transcripts.
    pub labels: Vec<Labels>,
}

pub struct WhisperLabels {
    encoder: WhisperEncoder,
    /// Each source, with the most labels that each of its rows can have.
    sources: Vec<(Source, OnceLock<Vec<u32>>)>,
}

/// One thread's encoder, and its space for a row.
pub struct Encoding {
    encoder: LabelEncoder,
    ids: Vec<i32>,
    prompt: Vec<i32>,
}

/// A segment's text as Whisper writes it: after a space, if its script has spaces.
fn after_timestamp(text: &str) -> String {
    let twice = join_transcripts([text, text]);
    twice[twice.len() / 2..].to_owned()
}

fn no_transcript() -> Error {
    Error::malformed("has no transcript").with_remedy("add one, or leave the utterance out")
}

impl WhisperEncoder {
    pub fn encoding(&self) -> Encoding {
        let encoder = self.labels[0].encoder().expect("a Whisper's labels have a tokenizer");
        Encoding { encoder, ids: Vec::new(), prompt: Vec::new() }
    }

    /// The most tokens that a whole row's text can take, with its timestamps if it may get them.
    /// `as_part` adds the seam with the text before it. Without `encoding` it is a quick bound: a token is at least a byte.
    fn text_tokens(
        &self,
        (index, source): (usize, &Source),
        row: usize,
        as_part: bool,
        mut encoding: Option<&mut Encoding>,
    ) -> Result<usize> {
        let mut count = |text: &str| match &mut encoding {
            None => Ok(text.len()),
            Some(Encoding { encoder, ids, .. }) => {
                ids.clear();
                encoder.encode_any_length(text, None, ids).map(|_| ids.len())
            }
        };
        let (labels, blocks) = (&self.labels[index], speech_blocks::of_row(source, row));
        let of_blocks = || blocks.iter().flatten().map(|block| block.text.as_deref().unwrap_or_default());
        let own = source.manifest.text(row);
        let whole = own.map_or_else(|| join_transcripts(of_blocks()), str::to_owned);
        let whole = labels.normalize(&whole);
        let mut most = count(&whole)?;
        if as_part {
            most = most.max(count(&after_timestamp(&whole))?) + super::tokens::SEAM_TOKENS;
        }
        if self.options.timestamps > 0.0 {
            let texts = of_blocks().chain(own.filter(|_| blocks.is_none()));
            let timed = texts.map(|text| Ok(count(&after_timestamp(&labels.normalize(text)))? + 2));
            // Such a row has no <|notimestamps|>.
            most = most.max(timed.sum::<Result<usize>>()?.saturating_sub(1));
        }
        Ok(most)
    }

    /// Fails if the row cannot be labelled. At most `longest` seconds of it are heard at a time.
    pub fn check_row(
        &self,
        (index, source): (usize, &Source),
        row: usize,
        longest: f64,
        encoding: &mut Encoding,
    ) -> Result<()> {
        self.format.language_of(&source.manifest, row)?;
        let (len, rate) = source.length(row);
        let (lasts, has_text) = (len as f64 / f64::from(rate), source.manifest.text(row).is_some());
        let is_cropped = longest < lasts;
        match speech_blocks::of_row(source, row) {
            None if !has_text => return Err(no_transcript()),
            None if is_cropped => {
                return Err(Error::malformed(
                    "is longer than the crop, and has no segments to say which words a crop holds",
                )
                .with_remedy("leave out the crop, or give the row its segments"));
            }
            None => {}
            Some(_) => {
                let segments = Vec::from_iter(source.segments.listed(row).into_iter().flatten());
                speech_blocks::require_labelled_speech(&segments, has_text, lasts, longest)?;
            }
        }
        if is_cropped || self.format.require_fit(self.text_tokens((index, source), row, false, None)?).is_ok()
        {
            return Ok(());
        }
        self.format.require_fit(self.text_tokens((index, source), row, false, Some(encoding))?)
    }

    /// Leaves the labels in `into.ids`.
    fn encode(&self, example: &Example<'_>, into: &mut Encoding) -> Result<()> {
        let (format, labels, Encoding { encoder, ids, .. }) =
            (&self.format, &self.labels[example.source()], into);
        ids.clear();
        ids.extend(format.language_of(example.manifest(), example.row())?.into_iter().chain(format.task));
        if example.draws_timestamps(self.options.timestamps) {
            let mut latest = format.timestamp(0.0);
            let mut add_time = |seconds, ids: &mut Vec<i32>| {
                latest = latest.max(format.timestamp(seconds));
                ids.push(latest);
            };
            for SpeechBlock { from, to, text } in example.speech_blocks() {
                let text = text.map(|text| after_timestamp(&labels.normalize(&text)));
                if text.as_ref().is_some_and(String::is_empty) {
                    continue;
                }
                add_time(from, ids);
                if let Some(text) = text {
                    encoder.encode(&text, None, ids)?;
                    add_time(to, ids);
                }
            }
        } else {
            ids.push(format.no_timestamps);
            encoder.encode(&example.text_with(labels).ok_or_else(no_transcript)?, None, ids)?;
        }
        ids.push(format.end);
        format.require_fit(ids.len().saturating_sub(format.special_labels()))
    }

    /// Leaves in `into.prompt` the end of what was said before, in at most `room` tokens.
    fn encode_prompt(&self, example: &Example<'_>, room: usize, into: &mut Encoding) -> Result<()> {
        let (previous, passed) = (example.field(PREVIOUS_TEXT), example.text_before());
        let text = join_transcripts(previous.iter().map(|text| text.as_str()).chain([&*passed]));
        let text = self.labels[example.source()].normalize(&text);
        if text.is_empty() || room < 2 {
            return Ok(());
        }
        into.prompt.push(self.format.before_prompt);
        into.encoder.encode_any_length(&format!(" {text}"), None, &mut into.prompt)?;
        into.prompt.drain(1..=into.prompt.len().saturating_sub(room));
        Ok(())
    }

    /// Whisper gives a prompt at most half of its positions.
    fn most_prompt(&self) -> usize {
        self.format.most_labels / 2
    }

    /// What a budget keeps for the row's prompt: a token for each byte of it.
    fn prompt_allowance(&self, manifest: &Manifest, row: usize) -> usize {
        let previous = value_of(manifest, row, PREVIOUS_TEXT).filter(|_| self.options.previous_text > 0.0);
        previous.map_or(0, |text| self.most_prompt().min(text.as_str().len() + 2))
    }
}

impl WhisperLabels {
    pub fn new(encoder: WhisperEncoder, sources: &[Source]) -> Self {
        Self {
            encoder,
            sources: sources.iter().map(|source| (source.of_rows_alone(), OnceLock::new())).collect(),
        }
    }

    /// What is done to the transcripts of each source.
    pub fn labels(&self) -> &[Labels] {
        &self.encoder.labels
    }
}

impl Stream for WhisperLabels {
    fn layouts(&self) -> Vec<Layout> {
        let layout =
            |suffix, padding| Layout { fill: Fill::Integer(padding), suffix, ..Layout::integers(Axes::List) };
        let WhisperEncoder { format, options, .. } = &self.encoder;
        let inputs = (options.previous_text > 0.0).then(|| layout(DECODER_INPUTS, format.end.into()));
        [layout("", NO_LOSS)].into_iter().chain(inputs).collect()
    }

    fn needs(&self) -> Needs {
        let most_tokens = Some(self.encoder.format.most_labels);
        Needs { counts_as_tokens: true, most_tokens, joins_on: Some(Vec::new()), ..Needs::default() }
    }

    fn tokenizer(&self) -> Option<&Tokenizer> {
        self.encoder.labels[0].tokenizer()
    }

    fn measure(&self, context: &Context) -> Result<()> {
        let encoder @ WhisperEncoder { format, options, .. } = &self.encoder;
        for (index, (source, counts)) in
            self.sources.iter().enumerate().filter(|(_, (_, counts))| counts.get().is_none())
        {
            context.begin("counting tokens", Some(source.manifest.len() as u64));
            let count = |encoding: &mut Encoding, row| {
                let prompt =
                    if options.has_budget { encoder.prompt_allowance(&source.manifest, row) } else { 0 };
                let labels = format.special_labels()
                    + encoder.text_tokens((index, source), row, options.concatenates, Some(encoding))?;
                context.advance(1).map(|()| format.most_labels.min(prompt + labels) as u32)
            };
            let rows = (0..source.manifest.len()).into_par_iter().with_min_len(256);
            let all: Vec<_> =
                context.install(|| rows.map_init(|| encoder.encoding(), count).collect::<Result<_>>())?;
            counts.get_or_init(|| all);
        }
        Ok(())
    }

    fn len(&self, example: &Example<'_>) -> Option<usize> {
        let counts = self.sources[example.source()].1.get()?;
        Some(example.parts().map(|part| counts[part.row()] as usize).sum())
    }

    fn write(&self, example: &Example<'_>, _: &mut [f32], out: &mut Output<'_>) -> Result<()> {
        let encoder @ WhisperEncoder { format, options, .. } = &self.encoder;
        let encoding = out.scratch.get_or_make(|| Ok(encoder.encoding()))?;
        timed(&mut out.stats.seconds.tokens, || {
            encoder.encode(example, encoding)?;
            encoding.prompt.clear();
            if out.rng.fork(PROMPT).unit() >= options.previous_text {
                return Ok(());
            }
            let budget = self.len(example).filter(|_| options.has_budget).unwrap_or(usize::MAX);
            let room = budget.min(format.most_labels).saturating_sub(encoding.ids.len());
            encoder.encode_prompt(example, room.min(encoder.most_prompt()), encoding)
        })?;
        let Encoding { ids, prompt, .. } = &*encoding;
        // The decoder is given each label's predecessor, so the prompt's last token is followed by no label.
        let labels = prompt.iter().map(|_| NO_LOSS).chain(ids.iter().map(|&id| id.into()));
        let inputs = prompt.iter().chain([&format.start]).chain(ids).map(|&id| i64::from(id));
        let len = prompt.len() + ids.len();
        out.slots[0].integers(len)?.iter_mut().zip(labels).for_each(|(to, id)| *to = id);
        if let Some(slot) = out.slots.get_mut(1) {
            slot.integers(len)?.iter_mut().zip(inputs).for_each(|(to, id)| *to = id);
        }
        Ok(())
    }

    fn identity(&self) -> Map<String, Value> {
        let WhisperEncoder { format, options, labels } = &self.encoder;
        let own = json!({
            "tokenizer": labels[0].setting(),
            "language_token": format.language,
            "task_token": format.task,
            "most_labels": format.most_labels,
            "timestamps": options.timestamps,
            "previous_text": options.previous_text,
        });
        crate::run::settings(&own, [])
    }
}
