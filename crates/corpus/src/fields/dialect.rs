//! Which name means what in each tool's manifests.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::IntoDeserializer;
use voxmill_base::{Error, Result, option, option_name};

use super::shorten;
use crate::{Extent, ReadOptions};

/// What a field means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    Id,
    Audio,
    Text,
    Speaker,
    Language,
    Split,
    Features,
    SampleRate,
    NumSamples,
    /// In samples, as is `Stop`.
    Start,
    Stop,
    Duration,
    /// In seconds, as is `End`.
    Offset,
    End,
    Channel,
    ByteOffset,
    ByteLength,
    /// Whether a length with no start is known to be that of the whole file.
    WholeFile,
    /// PaddleSpeech's `feat_shape`, which starts with the duration.
    #[serde(skip)]
    Shape,
}

impl Role {
    /// The role that has this name in voxmill's own manifest.
    pub fn named(name: &str) -> Option<Self> {
        VOXMILL.names.iter().find(|(_, names)| names[0] == name).map(|(role, _)| *role)
    }
}

/// One tool's names for the fields.
pub(crate) struct Dialect {
    /// Each role's names, best first. A role also answers to its name in [`VOXMILL`].
    names: &'static [(Role, &'static [&'static str])],
    /// Whether people type these names and values, so that case, spaces and decimal commas vary.
    pub typed: bool,
    /// What a length without a start means.
    pub extent: Extent,
}

pub(crate) static VOXMILL: Dialect = Dialect {
    names: &[
        (Role::Id, &["id"]),
        (Role::Audio, &["audio"]),
        (Role::Text, &["text"]),
        (Role::Speaker, &["speaker"]),
        (Role::Language, &["language"]),
        (Role::Split, &["split"]),
        (Role::Features, &["features"]),
        (Role::SampleRate, &["sample_rate"]),
        (Role::NumSamples, &["num_samples"]),
        (Role::Start, &["start"]),
        (Role::Duration, &["duration"]),
        (Role::Offset, &["offset"]),
        (Role::Channel, &["channel"]),
        (Role::ByteOffset, &["byte_offset"]),
        (Role::ByteLength, &["byte_length"]),
        (Role::WholeFile, &["whole_file"]),
    ],
    typed: false,
    extent: Extent::Prefix,
};

/// JSON Lines with voxmill's names, unless it is a prepared dataset's.
pub(crate) static JSON_LINES: Dialect = Dialect { names: &[], typed: false, extent: Extent::Prefix };

/// A table that is joined to a source. Only its ids and labels have roles.
pub(crate) static JOINED: Dialect = Dialect { names: &[], typed: true, extent: Extent::Whole };

pub(crate) static NEMO: Dialect = Dialect {
    names: &[
        (Role::Audio, &["audio_filepath", "audio_filename"]),
        (Role::Speaker, &["speaker", "speaker_id"]),
        (Role::Language, &["lang"]),
        (Role::Channel, &["channel_selector"]),
    ],
    typed: false,
    extent: Extent::Prefix,
};

pub(crate) static PADDLE: Dialect = Dialect {
    names: &[
        (Role::Id, &["utt"]),
        (Role::Audio, &["feat"]),
        (Role::Speaker, &["utt2spk"]),
        (Role::Shape, &["feat_shape"]),
    ],
    typed: false,
    extent: Extent::Whole,
};

/// SpeechBrain, Common Voice, Hugging Face, and whatever people call their columns.
#[rustfmt::skip]
pub(crate) static USUAL: Dialect = Dialect {
    names: &[
        (Role::Id, &["id", "utt_id", "utterance_id", "uttid", "utt", "key"]),
        (Role::Audio, &[
            "audio", "wav", "audio_filepath", "audio_path", "wav_path", "audio_file", "wav_file", "wav_filename",
            "audio_filename", "path", "file_path", "filepath", "file_name", "audio_file_name", "filename", "file",
        ]),
        (Role::Text, &["text", "transcript", "transcription", "sentence", "wrd", "words", "txt", "normalized_text"]),
        (Role::Speaker, &["speaker", "speaker_id", "spk_id", "spk", "speaker_name", "client_id"]),
        (Role::Language, &["language", "lang", "locale"]),
        (Role::SampleRate, &["sample_rate", "sampling_rate", "samplerate"]),
        (Role::Stop, &["stop"]),
        (Role::Duration, &["duration", "duration_s", "duration_sec", "duration_seconds"]),
        (Role::Offset, &["offset", "start_time", "begin_time", "start_s", "start_sec", "start_seconds"]),
        (Role::End, &["end", "end_time", "stop_time", "end_s", "end_sec", "end_seconds"]),
    ],
    typed: true,
    extent: Extent::Whole,
};

/// The words of a name, in lower case, joined by underscores.
pub(super) fn words(name: &str) -> String {
    let lower = name.to_lowercase();
    lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}

impl Dialect {
    fn key<'a>(&self, name: &'a str) -> Cow<'a, str> {
        if self.typed { words(name).into() } else { name.into() }
    }

    /// As [`Dialect::roles`], for rows that are about to be read.
    pub fn roles_to_read(
        &self,
        names: &[impl AsRef<str>],
        options: &ReadOptions,
    ) -> Result<Vec<Option<Role>>> {
        let roles = self.roles(names, options)?;
        if !super::bounds::is_turned_off(options) {
            super::bounds::require_both(names, &roles)?;
        }
        Ok(roles)
    }

    /// The role of each of `names`; `None` for a custom field.
    pub fn roles(&self, names: &[impl AsRef<str>], options: &ReadOptions) -> Result<Vec<Option<Role>>> {
        let keys: Vec<_> = names.iter().map(|name| self.key(name.as_ref())).collect();
        let mut roles = vec![None; names.len()];
        let mut chosen = Vec::new();
        for (field, column) in &options.columns {
            let role = Role::deserialize(field.as_str().into_deserializer()).map_err(
                |error: serde::de::value::Error| Error::usage(format!("{}: {error}", option_name("columns"))),
            )?;
            chosen.push(role);
            if column.is_empty() {
                continue;
            }
            let exact = names.iter().position(|name| name.as_ref() == column);
            if let Some(at) = exact.or_else(|| keys.iter().position(|key| *key == self.key(column))) {
                roles[at] = Some(role);
            }
        }
        // Labels go by their usual names in any format, but times keep their tool's own meaning.
        let is_label = |role| matches!(role, Role::Id | Role::Text | Role::Speaker | Role::Language);
        let labels = USUAL.names.iter().filter(|(role, _)| is_label(*role) && !std::ptr::eq(self, &VOXMILL));
        // NeMo's reader has an order of its own for these.
        let has_nemo_text = std::ptr::eq(self, &NEMO)
            && keys.iter().any(|key| key == "text_filepath" || key == "normalized_text");
        let labels = labels.filter(|(role, _)| !(has_nemo_text && *role == Role::Text));
        let own = self.names.iter().chain(VOXMILL.names).map(|names| (names, false));
        for (&(role, spellings), any_case) in own.chain(labels.map(|names| (names, true))) {
            let fits =
                |key: &str, spelling: &str| key == spelling || any_case && key.eq_ignore_ascii_case(spelling);
            let free = |spelling: &&str| {
                (0..keys.len()).find(|&at| roles[at].is_none() && fits(&keys[at], spelling))
            };
            if !chosen.contains(&role)
                && let Some(at) = spellings.iter().find_map(free)
            {
                roles[at] = Some(role);
                chosen.push(role);
            }
        }
        if std::ptr::eq(self, &JOINED) {
            return Ok(roles
                .iter()
                .map(|role| role.filter(|role| is_label(*role) || *role == Role::Split))
                .collect());
        }
        self.settle_units(&mut roles, options);
        super::bounds::turn_off(&mut roles, options);
        Ok(roles)
    }

    /// Fails unless `names` has the audio, and every column that the options ask for.
    pub fn require(&self, names: &[impl AsRef<str>], options: &ReadOptions) -> Result<()> {
        let roles = self.roles(names, options)?;
        let found = || {
            names
                .iter()
                .take(40)
                .map(|name| format!("{:?}", shorten(name.as_ref())))
                .collect::<Vec<_>>()
                .join(", ")
        };
        let has = |column: &&String| names.iter().any(|name| self.key(name.as_ref()) == self.key(column));
        if let Some(column) = options.columns.values().find(|column| !column.is_empty() && !has(column)) {
            let error = Error::lookup(format!("there is no column {column:?}"));
            return Err(error.with_remedy(format!("give {} one of {}", option("columns"), found())));
        }
        if std::ptr::eq(self, &JOINED) {
            let no_id = || Error::lookup(format!("no id column among {}", found()));
            return roles.contains(&Some(Role::Id)).then_some(()).ok_or_else(no_id);
        }
        let has_tracks = names.iter().any(|name| name.as_ref() == crate::TRACKS);
        if !roles.contains(&Some(Role::Audio)) && !roles.contains(&Some(Role::Features)) && !has_tracks {
            let error = Error::lookup(format!("no audio column among {}", found()));
            return Err(
                error.with_remedy(format!("name it with {}", option("columns").entry("audio", "NAME")))
            );
        }
        Ok(())
    }

    /// `start` counts samples beside `stop`, as in SpeechBrain, and seconds beside `end`.
    fn settle_units(&self, roles: &mut [Option<Role>], options: &ReadOptions) {
        let has = |role| roles.contains(&Some(role));
        let in_samples = has(Role::Stop) || has(Role::NumSamples) || options.columns.contains_key("start");
        let changes: &[_] = match (has(Role::Start), in_samples) {
            (true, false) if has(Role::End) && !has(Role::Offset) => &[(Role::Start, Some(Role::Offset))],
            (true, true) if self.typed => &[(Role::Offset, None), (Role::End, None)],
            _ => &[],
        };
        for &(from, to) in changes {
            roles.iter_mut().filter(|role| **role == Some(from)).for_each(|role| *role = to);
        }
    }
}
