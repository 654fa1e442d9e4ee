//! Where a source keeps what turns its transcripts into ids.
//!
//! A dataset has those files in its own folder. A manifest that was written from a dataset has
//! copies in a folder beside it: `short.jsonl.labels/` for `short.jsonl`. This module only finds
//! and copies the files; `voxmill-labels` reads them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use voxmill_base::atomic::AtomicFile;
use voxmill_base::{Context, Error, Result, ResultExt, output, text_file};
use voxmill_store::files;

use crate::{Dataset, hash_file, paths};

/// A source's tokenizer, token table, lang directory and normalisation, each if it has one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StoredLabels {
    /// What is done to transcripts before they are encoded, as the text crate's type is serialised.
    pub normalization: Value,
    /// The SentencePiece model.
    pub model: Option<PathBuf>,
    /// `tokens.txt`: the model's ids or, with no model, the tokenizer itself.
    pub table: Option<PathBuf>,
    /// Whether the dataset records that its table, having no model, is of whole words.
    pub is_word_table: bool,
    /// The lang directory.
    pub lang: Option<PathBuf>,
}

impl StoredLabels {
    /// The file that holds the normalisation in a folder that is not a dataset.
    pub const NORMALIZATION: &str = "normalization.json";

    /// The labels that `units`, a tokenizer's file or a lang directory, is part of.
    pub fn around(units: &Path) -> Result<Self> {
        let real = paths::real(units)?;
        let is_part =
            [Dataset::TOKENIZER, Dataset::TOKENS, Dataset::LANG].iter().any(|name| real.ends_with(name));
        match real.parent().filter(|_| is_part) {
            _ if real.join(Self::NORMALIZATION).exists() => Self::in_folder(&real),
            Some(folder) if folder.join(Dataset::DESCRIPTION).exists() => {
                Ok(Dataset::open(folder, &Context::default())?.labels())
            }
            Some(folder) => Self::in_folder(folder),
            None => Ok(Self::default()),
        }
    }

    /// The labels that were written with the manifest at `path`.
    pub fn beside(manifest: &Path) -> Result<Self> {
        Self::in_folder(&folder_beside(manifest))
    }

    /// Nothing, unless `folder` has [`StoredLabels::NORMALIZATION`].
    fn in_folder(folder: &Path) -> Result<Self> {
        let present = |name| Some(folder.join(name)).filter(|path| path.exists());
        let Some(path) = present(Self::NORMALIZATION) else { return Ok(Self::default()) };
        let normalization = serde_json::from_str(&text_file::read(&path, None)?);
        Ok(Self {
            normalization: normalization.map_err(Error::malformed).in_file(&path)?,
            model: present(Dataset::TOKENIZER),
            table: present(Dataset::TOKENS),
            is_word_table: false,
            lang: present(Dataset::LANG),
        })
    }

    /// The file to load as the tokenizer.
    pub fn tokenizer(&self) -> Option<&Path> {
        self.model.as_deref().or(self.table.as_deref())
    }

    /// Each file that exists, by its name in a dataset, with its place and its hash.
    pub fn files(&self) -> Result<BTreeMap<String, (PathBuf, String)>> {
        let mut named = Vec::new();
        named.extend(self.model.clone().map(|path| (Dataset::TOKENIZER.to_owned(), path)));
        named.extend(self.table.clone().map(|path| (Dataset::TOKENS.to_owned(), path)));
        if let Some(lang) = &self.lang {
            let place = |name: String| (format!("{}/{name}", Dataset::LANG), lang.join(name));
            named.extend(files::list(lang)?.into_iter().map(place));
        }
        let present = named.into_iter().filter(|(_, path)| path.is_file());
        present.map(|(name, path)| hash_file(&path).map(|hash| (name, (path, hash)))).collect()
    }

    /// The steps of the normalisation that change text.
    fn steps(&self) -> BTreeMap<&String, &Value> {
        self.normalization.as_object().into_iter().flatten().filter(|(_, value)| **value != "keep").collect()
    }

    /// Whether there is no file, and no step that changes text.
    pub fn is_empty(&self) -> bool {
        self.tokenizer().is_none() && self.lang.is_none() && self.steps().is_empty()
    }

    fn hashes(&self) -> Result<Vec<(String, String)>> {
        Ok(self.files()?.into_iter().map(|(name, (_, hash))| (name, hash)).collect())
    }

    /// What those of `all` that have labels agree on. Whatever is left out gets a note.
    pub fn shared(mut all: Vec<Self>, context: &Context) -> Result<Self> {
        all.retain(|labels| !labels.is_empty());
        let Some(first) = all.first() else { return Ok(Self::default()) };
        if all.iter().any(|other| other.steps() != first.steps()) {
            context.note(
                "the sources normalise transcripts differently, so the merged manifest has no normalisation and no tokenizer",
            );
            return Ok(Self::default());
        }
        let mut shared = Self { normalization: first.normalization.clone(), ..Self::default() };
        let tokenizers = all.iter().map(|labels| Self { lang: None, ..labels.clone() });
        if let Some(agreed) = Self::agreed(tokenizers, "tokenizers", context)? {
            shared = Self { normalization: shared.normalization, ..agreed };
        }
        let langs = all.iter().map(|labels| Self { lang: labels.lang.clone(), ..Self::default() });
        shared.lang = Self::agreed(langs, "lang directories", context)?.and_then(|agreed| agreed.lang);
        Ok(shared)
    }

    /// The first of `all` that has files, unless a later one has other files.
    fn agreed(all: impl Iterator<Item = Self>, what: &str, context: &Context) -> Result<Option<Self>> {
        let mut with_files = all.filter(|labels| labels.tokenizer().is_some() || labels.lang.is_some());
        let Some(first) = with_files.next() else { return Ok(None) };
        let hashes = first.hashes()?;
        for other in with_files {
            if other.hashes()? != hashes {
                context.note(format!("the sources have different {what}, so the merged manifest has none"));
                return Ok(None);
            }
        }
        Ok(Some(first))
    }

    /// Publishes the file `manifest` with these as its labels, in place of any that it had.
    pub fn publish_with(&self, manifest: AtomicFile, overwrite: bool, context: &Context) -> Result<()> {
        let folder = folder_beside(manifest.path());
        let (old, marker) = (Self::in_folder(&folder)?, folder.join(Self::NORMALIZATION));
        let (own, mut files) = (self.files()?, Vec::new());
        let dropped = old.files()?.into_iter().filter(|(name, _)| !own.contains_key(name));
        let mut retired: Vec<PathBuf> = dropped.map(|(_, (path, _))| path).collect();
        for (name, (path, _)) in &own {
            files.push(AtomicFile::with_contents(folder.join(name), fs::read(path).in_file(path)?)?);
        }
        if !self.is_empty() {
            files.push(AtomicFile::with_contents(marker, format!("{:#}\n", self.normalization))?);
        } else if marker.exists() {
            retired.push(marker);
        }
        files.push(manifest);
        let published = output::publish_and_retire(files, &retired, overwrite, context);
        // These succeed only on a folder that is empty.
        let _ = [folder.join(Dataset::LANG), folder].map(fs::remove_dir);
        published
    }
}

fn folder_beside(manifest: &Path) -> PathBuf {
    let mut folder = manifest.to_owned();
    folder.as_mut_os_string().push(".labels");
    folder
}

impl Dataset {
    /// The dataset's labels.
    pub fn labels(&self) -> StoredLabels {
        // A part that was written and has gone is still named, so that opening it says so.
        let written = |name| self.description.files.keys().any(|file| Path::new(file).starts_with(name));
        let part = |name| Some(self.folder.join(name)).filter(|path| written(name) || path.exists());
        let is_table = written(Self::TOKENS) && !written(Self::TOKENIZER);
        StoredLabels {
            normalization: self.description.normalization.clone(),
            model: part(Self::TOKENIZER).filter(|_| !is_table),
            table: part(Self::TOKENS),
            is_word_table: is_table && self.description.options["prepare"]["unit"] == "word",
            lang: part(Self::LANG),
        }
    }
}
