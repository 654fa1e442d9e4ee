//! The special tokens around Whisper's text, each looked up by its name.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_base::{Error, Result, option, option_name};
use voxmill_corpus::Manifest;
use voxmill_text::Tokenizer;

use super::languages::whisper_code;

/// The step of Whisper's timestamps.
const TICKS_PER_SECOND: f64 = 50.0;
/// The tick of the last timestamp, at 30 s.
const LAST_TICK: i32 = 1500;

/// What Whisper is to do with the speech.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Task {
    /// The text is in the language that is spoken.
    #[default]
    Transcribe,
    /// The text is in English.
    Translate,
}

/// How one Whisper's labels are written.
#[derive(Clone)]
pub struct WhisperLabelFormat {
    tokenizer: Tokenizer,
    pub(crate) most_labels: usize,
    /// `None` for an English-only model, whose labels name no task and no language.
    pub(crate) task: Option<i32>,
    /// For rows that name none.
    pub(crate) language: Option<i32>,
    pub(crate) start: i32,
    pub(crate) end: i32,
    pub(crate) before_prompt: i32,
    pub(crate) no_timestamps: i32,
    first_timestamp: i32,
}

impl WhisperLabelFormat {
    pub(super) fn new(
        tokenizer: &Tokenizer,
        most_labels: usize,
        is_multilingual: bool,
        language: Option<&str>,
        task: Task,
    ) -> Result<Self> {
        let id = |name: &str| {
            tokenizer.piece_to_id(&format!("<|{name}|>")).ok_or_else(|| {
                Error::lookup(format!("the tokenizer has no <|{name}|>"))
                    .with_remedy("use a Whisper's tokenizer")
            })
        };
        let task = match (task, is_multilingual) {
            (Task::Transcribe, false) => None,
            (Task::Transcribe, true) => Some(id("transcribe")?),
            (Task::Translate, true) => Some(id("translate")?),
            (Task::Translate, false) => {
                return Err(Error::usage(format!(
                    "{} needs a multilingual Whisper",
                    option("task").set(task)
                )));
            }
        };
        let no_timestamps = id("notimestamps")?;
        let format = Self {
            tokenizer: tokenizer.clone(),
            most_labels,
            task,
            language: None,
            start: id("startoftranscript")?,
            end: id("endoftext")?,
            before_prompt: id("startofprev")?,
            no_timestamps,
            // Early tokenizers do not list the timestamps, which follow the last token that they do.
            first_timestamp: id("0.00").unwrap_or(no_timestamps + 1),
        };
        let given =
            language.map(|language| format.language_token(language)).transpose().map_err(|error| {
                Error::usage(format!("{}: {}", option_name("language"), error.message()))
                    .with_remedy(error.remedy().unwrap_or_default())
            })?;
        Ok(Self { language: given.flatten(), ..format })
    }

    /// The token of a code, a locale or a name; `None` for an English-only model.
    fn language_token(&self, language: &str) -> Result<Option<i32>> {
        let code = whisper_code(language);
        let refuse = |fault: &str, remedy| {
            Error::lookup(format!("the model {fault} {language:?}")).with_remedy(remedy)
        };
        if self.task.is_none() {
            return (code == Some("en"))
                .then_some(None)
                .ok_or_else(|| refuse("knows only English, not", "use a multilingual Whisper"));
        }
        // A language that was added to the tokenizer is in no table.
        let token = self.tokenizer.piece_to_id(&format!("<|{}|>", code.unwrap_or(language)));
        let is_language = |id: &i32| {
            code.is_some() || *id > self.no_timestamps && language.chars().all(char::is_alphabetic)
        };
        token.filter(is_language).map(Some).ok_or_else(|| {
            refuse(
                "does not know the language",
                "give the code of one that it knows, or of the nearest, such as \"de\"",
            )
        })
    }

    /// The token of a language that a row names, which outranks the one given for all rows.
    pub fn token_of_rows(&self, language: &str) -> Result<Option<i32>> {
        self.language_token(language).map_err(|error| {
            let remedy = format!(
                "{}; to ignore the rows' own languages, pass {} with {}",
                error.remedy().unwrap_or_default(),
                option("columns").entry("language", ()),
                option_name("language")
            );
            Error::lookup(error.message()).with_remedy(remedy)
        })
    }

    /// The token of the row's language; `None` for an English-only model.
    pub(crate) fn language_of(&self, manifest: &Manifest, row: usize) -> Result<Option<i32>> {
        match crate::streams::value_of(manifest, row, "language") {
            Some(language) => self.token_of_rows(language.as_str()),
            None if self.task.is_none() || self.language.is_some() => Ok(self.language),
            None => Err(Error::lookup("has no language, which a multilingual Whisper needs")
                .with_remedy(format!("pass {}", option("language").set("en")))),
        }
    }

    /// The labels that are not text, in a row with no timestamps.
    pub(crate) fn special_labels(&self) -> usize {
        if self.task.is_some() { 4 } else { 2 }
    }

    /// Fails if a transcript of this many tokens gives more labels than the model takes.
    pub fn require_fit(&self, text_tokens: usize) -> Result<()> {
        let (labels, most) = (text_tokens + self.special_labels(), self.most_labels);
        if labels <= most {
            return Ok(());
        }
        Err(Error::limit(format!("has {labels} labels, and the model takes at most {most}"))
            .with_remedy("cut it into shorter utterances, or leave it out"))
    }

    /// The token of the time that is nearest to `seconds`.
    pub(crate) fn timestamp(&self, seconds: f64) -> i32 {
        self.first_timestamp + ((seconds * TICKS_PER_SECOND).round() as i32).clamp(0, LAST_TICK)
    }
}
