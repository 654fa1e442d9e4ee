//! How a source is read.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use voxmill_base::{Error, Result, option_name};

use crate::file_names::{annotation_kind, audio_stem};

/// The kinds of source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "the names say it all, and help would repeat any comment")]
pub enum SourceKind {
    Prepared,
    Jsonl,
    SpeechbrainCsv,
    SpeechbrainJson,
    Nemo,
    Paddle,
    Lhotse,
    Kaldi,
    Csv,
    Tsv,
    Fairseq,
    Parquet,
    Tars,
    Librispeech,
    Libritts,
    CommonVoice,
    Aishell,
    Ljspeech,
    Mls,
    An4,
    SpeechCommands,
    Gigaspeech,
    Wenetspeech,
    Srt,
    Vtt,
    Textgrid,
    Stm,
    Rttm,
    Ctm,
    Folder,
}

impl SourceKind {
    /// Whether this is a corpus as it was published, which states no lengths.
    pub(crate) fn is_corpus(self) -> bool {
        use SourceKind::{
            Aishell, An4, CommonVoice, Folder, Librispeech, Libritts, Ljspeech, Mls, SpeechCommands,
        };
        matches!(
            self,
            Librispeech | Libritts | CommonVoice | Aishell | Ljspeech | Mls | An4 | SpeechCommands | Folder
        )
    }

    /// Whether this is a file of cues, which names no audio file.
    pub(crate) fn is_annotation(self) -> bool {
        matches!(self, Self::Srt | Self::Vtt | Self::Textgrid | Self::Stm | Self::Rttm | Self::Ctm)
    }
}

/// How to read a source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReadOptions {
    /// The kind of source, if not the one recognised
    #[serde(alias = "from_")]
    pub from: Option<SourceKind>,
    /// Where relative audio paths start
    pub audio_root: Option<PathBuf>,
    /// The value of `$NAME` and `{NAME}` in paths
    #[schemars(extend("x-flag" = "var"))]
    pub variables: BTreeMap<String, String>,
    /// Which column holds a field, as in text=sentence; with offset= no column does
    #[schemars(extend("x-flag" = "column"))]
    #[serde(alias = "column", deserialize_with = "null_as_empty")]
    pub columns: BTreeMap<String, String>,
    /// The column names of a table that has no header row
    pub header: Vec<String>,
    /// Subtitles or annotations for the source's recordings, as a file, a directory or a pattern such
    /// as *.en.vtt; or Lhotse supervisions [default: the matching files beside them]
    pub supervisions: Option<PathBuf>,
    /// The configuration of a Hugging Face dataset [default: the one that its card names]
    pub config: Option<String>,
    /// The splits to read, by name or pattern [default: all; of Common Voice,
    /// train, dev and test]
    pub splits: Vec<String>,
    /// The encoding of text files, such as windows-1252 or gbk [default: UTF-8, or UTF-16 by its
    /// byte order mark]
    pub encoding: Option<String>,
    /// Run the shell commands that a wav.scp or a manifest gives in place of audio files
    pub allow_commands: bool,
    /// Names for the levels of directories that hold the audio, below any split
    pub folder_fields: Vec<String>,
    /// A table whose columns are added to the rows, by id; or a CTM file of their word times
    pub join: Option<PathBuf>,
    /// The value of a field, for rows that lack it
    #[schemars(with = "BTreeMap<String, String>", extend("x-flag" = "default"))]
    pub defaults: BTreeMap<String, serde_json::Value>,
    /// What the job that reads the source will use of it
    #[serde(skip)]
    pub needed: Needed,
}

/// What a job will use of a source. A reader may leave out the rest where that saves reading audio.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Needed {
    /// Patterns for the splits, if not all are needed. With none, the source must have only one.
    pub splits: Option<Vec<String>>,
    /// The fields that are needed as recordings or as arrays, if not all are.
    pub fields: Option<Vec<String>>,
}

/// Python turns a field off with `None`, and the command with an empty name.
fn null_as_empty<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, String>, D::Error> {
    let columns = BTreeMap::<String, Option<String>>::deserialize(deserializer)?;
    Ok(columns.into_iter().map(|(field, column)| (field, column.unwrap_or_default())).collect())
}

impl ReadOptions {
    /// Fails if an option for parsing files is given that `source` has no use for. It `takes` those named.
    pub(crate) fn refuse_for(&self, source: &str, takes: &[&str]) -> Result<()> {
        let given = [
            ("from", self.from.is_some()),
            ("variables", !self.variables.is_empty()),
            ("columns", !self.columns.is_empty()),
            ("config", self.config.is_some()),
            ("header", !self.header.is_empty()),
            ("supervisions", self.supervisions.is_some()),
            ("encoding", self.encoding.is_some() && self.join.is_none()),
        ];
        let unused = given.into_iter().find(|(name, is_given)| *is_given && !takes.contains(name));
        unused.map_or(Ok(()), |(name, _)| {
            let error = Error::usage(format!("{} does not apply to {source}", option_name(name)));
            Err(error.with_remedy("give it where the file that needs it is read, or leave it out"))
        })
    }

    /// Whether [`ReadOptions::columns`] says that nothing holds `field`.
    pub fn turns_off(&self, field: &str) -> bool {
        self.columns.get(field).is_some_and(String::is_empty)
    }

    /// Whether `path`, where plain text would do too, is a speech source: a folder, a URL, standard
    /// input, or a file that is named like a manifest or like audio.
    pub fn names_a_source(&self, path: &Path) -> bool {
        let name = path.to_string_lossy().to_lowercase();
        let extension = name.trim_end_matches(".gz").rsplit_once('.').map_or("", |parts| parts.1);
        self.from.is_some()
            || name == "-"
            || audio_stem(&name).is_some()
            || annotation_kind(&name).is_some()
            || path.is_dir()
            || voxmill_store::is_remote(path)
            || ["jsonl", "json", "csv", "tsv", "parquet", "arrow", "scp", "tar", "tgz"].contains(&extension)
    }
}
