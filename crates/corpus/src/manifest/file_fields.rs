//! Custom fields that name files: a second recording, stored tokens, or the tracks of a mix.
//!
//! Their relative paths start where the row's own do. So when a manifest is written to another
//! folder they are rewritten with its `audio`, or they would lead nowhere, or to another file.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use voxmill_base::Result;

use crate::file_names::audio_stem;
use crate::manifest::locations::archive_of;
use crate::manifest::segments::list_in;
use crate::manifest::tracks::TRACKS;
use crate::{Manifest, Row, Value};

/// How many of a field's first values are looked for on the disk.
const TRIED_VALUES: usize = 8;

/// The path in `text`, if it is named like audio, a NumPy array or a place in a Kaldi archive.
fn path_in(text: &str) -> Option<&str> {
    let path = archive_of(text);
    (audio_stem(path).is_some() || path.ends_with(".npy") || path.ends_with(".ark")).then_some(path)
}

impl Manifest {
    /// The file that `value`, the text of a custom field, names.
    pub fn resolve_path(&self, value: &str) -> Result<PathBuf> {
        self.origin.roots.resolve(&self.origin.roots.expand(value.into())?)
    }

    /// The custom fields whose first values include a file that is there, other than the row's audio.
    fn file_fields(&self) -> &[String] {
        self.derived.file_fields.get_or_init(|| {
            let table = &*self.table;
            let names_file = |(at, value): (usize, Value<'_>)| {
                let path = path_in(value.as_str()).filter(|path| table.audio.text(at) != Some(path));
                path.is_some_and(|path| self.resolve_path(path).is_ok_and(|path| path.is_file()))
            };
            let fields =
                table.custom.iter().filter(|(_, field)| field.values().take(TRIED_VALUES).any(names_file));
            fields.map(|(name, _)| name.clone()).collect()
        })
    }

    /// The custom fields that name a second recording.
    pub fn recording_fields(&self) -> impl Iterator<Item = &str> {
        let names_audio = |name: &&String| {
            self.table.custom[*name]
                .values()
                .take(TRIED_VALUES)
                .any(|(_, value)| audio_stem(value.as_str()).is_some())
        };
        let in_files = self.file_fields().iter().filter(names_audio);
        let embedded = &self.table.embedded_fields;
        in_files.filter(|name| !embedded.contains_key(*name)).chain(embedded.keys()).map(String::as_str)
    }

    /// The paths in all rows' custom fields and tracks, as they are spelt.
    pub(crate) fn custom_paths(&self) -> impl Iterator<Item = String> {
        let fields = self.table.custom.iter().filter(|(name, _)| self.names_files(name));
        fields.flat_map(|(_, field)| field.values()).flat_map(|(_, value)| {
            let tracks = serde_json::from_str::<Vec<serde_json::Value>>(value.as_str()).unwrap_or_default();
            let paths =
                tracks.iter().filter_map(|track| track["audio"].as_str()).chain(path_in(value.as_str()));
            paths.map(str::to_owned).collect::<Vec<_>>()
        })
    }

    /// Rewrites the paths in the custom fields of `row`, as [`Manifest::rebased_row`] does.
    pub(crate) fn rebase_custom(
        &self,
        row: usize,
        fields: &mut Row<'_>,
        folder: Option<&Path>,
    ) -> Result<()> {
        for (name, value) in &mut fields.custom {
            if let Some(rebased) = self.rebased_field(row, name, folder)? {
                *value = rebased;
            }
        }
        Ok(())
    }

    /// Whether [`Manifest::rebased_field`] may change the custom field `name`.
    pub(crate) fn names_files(&self, name: &str) -> bool {
        name == TRACKS || self.file_fields().iter().any(|field| field == name)
    }

    /// The custom field `name` with its paths starting at `folder`; `None` if it holds no path.
    pub(crate) fn rebased_field(
        &self,
        row: usize,
        name: &str,
        folder: Option<&Path>,
    ) -> Result<Option<Value<'static>>> {
        let is_path = self.names_files(name) && self.embedded(row, name).is_none();
        let Some(value) = is_path.then(|| list_in(self, row, name)).flatten() else {
            return Ok(None);
        };
        let rebase = |path: &str| {
            Ok::<_, voxmill_base::Error>(
                self.rebase(self.origin.roots.expand(Cow::Borrowed(path))?, folder)?.into_owned(),
            )
        };
        if name != TRACKS {
            let text = value.as_str();
            let rebased = path_in(text).map(|path| Ok(rebase(path)? + &text[path.len()..]));
            return rebased.map(|text: Result<String>| Ok(Value::Text(text?.into()))).transpose();
        }
        let Ok(mut tracks) = serde_json::from_str::<Vec<serde_json::Value>>(value.as_str()) else {
            return Ok(None);
        };
        let mut paths = tracks.iter_mut().filter_map(|track| track.get_mut("audio")).peekable();
        if paths.peek().is_none() {
            return Ok(None);
        }
        for audio in paths {
            if let Some(path) = audio.as_str() {
                *audio = rebase(path)?.into();
            }
        }
        Ok(Some(Value::Json(serde_json::Value::from(tracks).to_string().into())))
    }

    /// A field as a user is shown it: paths are absolute, and `offset` is there wherever the row's
    /// start is known.
    pub fn resolved_field(&self, row: usize, name: &str) -> Result<Option<Value<'_>>> {
        Ok(match name {
            "audio" => self.rebased_audio(row, None)?.map(Value::Text),
            "features" => self.features(row)?.map(|features| Value::Text(features.into())),
            "offset" => Some(Value::seconds(self.start_seconds(row))),
            "start" => Some(Value::number(self.table.start.at(self.at(row)).unwrap_or(0))),
            _ => self.rebased_field(row, name, None)?.or_else(|| self.field(row, name)),
        })
    }

    /// Where the row starts in its recording, in seconds.
    pub fn start_seconds(&self, row: usize) -> f64 {
        self.table.times(self.at(row)).start_seconds().unwrap_or(0.0)
    }
}
