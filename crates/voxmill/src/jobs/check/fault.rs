//! One thing that is wrong, and the causes that such things are grouped by.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_base::Error;
use voxmill_corpus::{FaultKind, Manifest};

/// Whether a fault makes its utterance unusable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Training would stop, or be silently harmed. The utterance is not in the valid subset.
    Error,
    /// Worth a look. The utterance stays.
    Warning,
}

/// The cause of a [`Fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "`title` describes each, and help would repeat any comment")]
pub enum Kind {
    BadRow,
    DuplicateId,
    MissingAudio,
    UnreadableAudio,
    WrongLength,
    DamagedAudio,
    NanSamples,
    BadFeatures,
    SplitLeak,
    TooLong,
    UnknownLanguage,
    UnlabelledSpeech,
    LabelsTooLong,
    TooShort,
    Silence,
    Clipping,
    BadPart,
    Overlap,
    OddRate,
    OddChannels,
    DuplicateAudio,
    MissingText,
    EmptyText,
    SpeakingRate,
    UnknownCharacters,
    UnknownWords,
    RoundTrip,
}

impl Kind {
    /// A heading for faults of this kind.
    pub fn title(self) -> &'static str {
        match self {
            Self::BadRow => "Rows that cannot be read",
            Self::DuplicateId => "Duplicate ids",
            Self::MissingAudio => "Missing audio",
            Self::UnreadableAudio => "Unreadable audio",
            Self::WrongLength => "Lengths, rates or channels that the audio does not have",
            Self::DamagedAudio => "Damaged audio",
            Self::NanSamples => "NaN or infinite samples",
            Self::BadFeatures => "Unusable stored features",
            Self::SplitLeak => "The same audio in two splits",
            Self::TooLong => "Audio too long for the model",
            Self::UnknownLanguage => "Languages that the model does not know",
            Self::UnlabelledSpeech => "Speech that the model would hear without its label",
            Self::LabelsTooLong => "Labels too long for the model",
            Self::TooShort => "Audio too short for one output frame",
            Self::Silence => "Silence",
            Self::Clipping => "Clipping",
            Self::BadPart => "Second recordings or segments that cannot be used",
            Self::Overlap => "Cues that overlap",
            Self::OddRate => "Odd sample rates",
            Self::OddChannels => "Channel counts unlike the rest",
            Self::DuplicateAudio => "The same audio twice",
            Self::MissingText => "No transcript",
            Self::EmptyText => "Empty transcripts",
            Self::SpeakingRate => "Implausible characters per second",
            Self::UnknownCharacters => "Characters that the tokenizer lacks",
            Self::UnknownWords => "Words that the lexicon lacks",
            Self::RoundTrip => "Transcripts that the tokenizer alters",
        }
    }

    /// Whether the utterance cannot be loaded at all, so that the fault cannot be ignored.
    pub(super) fn is_fatal(self) -> bool {
        self <= Self::BadFeatures
    }

    fn severity(self) -> Severity {
        if self <= Self::LabelsTooLong { Severity::Error } else { Severity::Warning }
    }
}

impl From<FaultKind> for Kind {
    fn from(kind: FaultKind) -> Self {
        match kind {
            FaultKind::BadRow => Self::BadRow,
            FaultKind::DuplicateId => Self::DuplicateId,
            FaultKind::MissingAudio => Self::MissingAudio,
            FaultKind::UnreadableAudio => Self::UnreadableAudio,
            FaultKind::WrongLength => Self::WrongLength,
        }
    }
}

/// Its name in JSON and in `--ignore`.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One thing that is wrong with one utterance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fault {
    /// The cause.
    pub kind: Kind,
    /// Whether the utterance is unusable.
    pub severity: Severity,
    /// `None` for a row too broken to have one.
    pub id: Option<String>,
    /// The file that lists the utterance, and the line if it has lines.
    pub location: String,
    /// What is wrong, after the name of the audio file if that is at fault.
    pub message: String,
    /// The way out.
    pub remedy: String,
    /// The position among the rows that could be read; `None` for the others.
    pub row: Option<u32>,
}

impl Fault {
    /// The fault of a row of `manifest`.
    pub(super) fn of_row(manifest: &Manifest, row: usize, kind: Kind, error: &Error) -> Self {
        let place = manifest.locate(row, Error::malformed(""));
        let mut fault = Self::new(kind, &place, error);
        if let Some(file) = error.path().filter(|file| Some(*file) != place.path()) {
            fault.message = format!("{}: {}", file.display(), fault.message);
        }
        Self { row: Some(row as u32), ..fault }
    }

    fn new(kind: Kind, place: &Error, error: &Error) -> Self {
        let file = place.path().map_or(String::new(), |path| path.display().to_string());
        Self {
            kind,
            severity: kind.severity(),
            id: place.utterance().map(str::to_owned),
            location: place.line().map_or(file.clone(), |line| format!("{file}:{line}")),
            message: error.message().to_owned(),
            remedy: error.remedy().unwrap_or("fix it, or leave the utterance out").to_owned(),
            row: None,
        }
    }
}

impl From<voxmill_corpus::RowFault> for Fault {
    fn from(fault: voxmill_corpus::RowFault) -> Self {
        Self::new(fault.kind.into(), &fault.error, &fault.error)
    }
}

/// The place and the message, without the remedy.
impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.location)?;
        self.id.iter().try_for_each(|id| write!(f, "utterance {id:?}: "))?;
        f.write_str(&self.message)
    }
}
