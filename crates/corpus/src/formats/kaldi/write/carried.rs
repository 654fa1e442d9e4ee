//! The files of a Kaldi data directory that are no fields of its rows, such as `cmvn.scp` and `stm`.
//!
//! They go from the directory that rows were read from to the one that they are written to, cut
//! down to those rows as Kaldi's `subset_data_dir.sh` cuts them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use foldhash::{HashMap, HashSet};
use voxmill_base::atomic::folder_of;
use voxmill_base::text_file::{self, words};
use voxmill_base::{Context, Result, ResultExt};

use crate::formats::kaldi::{self, FRAME_SHIFT};
use crate::formats::keyed::KeyedFile;
use crate::formats::writer::cannot_hold;
use crate::listing::Listing;
use crate::manifest::locations::archive_of;
use crate::paths::{self, Roots};
use crate::{Manifest, SourceKind};

const FILE_NAMES: &str = "reco2file_and_channel";

/// What a table has a line for.
#[derive(Clone, Copy)]
enum Key {
    Utterance,
    Speaker,
    Recording,
}

fn key_of(name: &str) -> Option<Key> {
    match name {
        "vad.scp" => Some(Key::Utterance),
        "cmvn.scp" => Some(Key::Speaker),
        _ if name.contains(['.', '~']) || name == "spk2utt" => None,
        _ if name.starts_with("spk2") => Some(Key::Speaker),
        _ => name.starts_with("reco2").then_some(Key::Recording),
    }
}

/// Whether a file of this name is carried.
pub fn is_carried(name: &str) -> bool {
    key_of(name).is_some() || ["stm", "glm", FRAME_SHIFT].contains(&name)
}

/// A row, and what its recording is called in the new directory.
pub struct Written {
    pub row: usize,
    pub recording: Option<String>,
}

/// A directory that some of the rows were read from.
struct Source<'a> {
    folder: &'a Path,
    files: Vec<String>,
    rows: Vec<&'a Written>,
}

impl Source<'_> {
    fn has(&self, name: &str) -> bool {
        self.files.iter().any(|file| file == name)
    }

    fn read(&self, name: &str) -> Result<Option<KeyedFile>> {
        self.has(name).then(|| KeyedFile::open(&self.folder.join(name), None)).transpose()
    }
}

pub struct Carrier<'a> {
    manifest: &'a Manifest,
    sources: Vec<Source<'a>>,
}

impl<'a> Carrier<'a> {
    pub fn new(manifest: &'a Manifest, rows: &'a [Written]) -> Result<Self> {
        let mut by_folder: BTreeMap<&Path, Vec<&Written>> = BTreeMap::new();
        for written in rows {
            let (list, _) = manifest.table.place(manifest.at(written.row));
            if kaldi::lists_utterances(list) {
                by_folder.entry(folder_of(list)).or_default().push(written);
            }
        }
        let source = |(folder, rows)| Ok(Source { folder, files: Listing::of(folder, "")?.files, rows });
        Ok(Self { manifest, sources: by_folder.into_iter().map(source).collect::<Result<_>>()? })
    }

    /// Adds the carried files to `files`, the new directory's own, and notes those that stay behind.
    pub fn add_to(&self, files: &mut BTreeMap<String, String>, context: &Context) -> Result<()> {
        let names: BTreeSet<&String> = self.sources.iter().flat_map(|source| &source.files).collect();
        for &name in &names {
            let text = match (key_of(name), name.as_str()) {
                (Some(key), _) => self.table(name, key),
                (None, "stm") => self.reference(),
                (None, "glm") => self.shared_text(name),
                _ => continue,
            };
            let Ok(Some(text)) = text else {
                let why = text
                    .err()
                    .map_or("the sources have none that fits all rows".into(), |error| error.to_string());
                context.note(format!("{name} is not written: {why}"));
                continue;
            };
            files.insert(name.clone(), text);
            // Rows have a speaker's table as a field, which need not be written twice.
            if let Some(twin) = name
                .strip_prefix("spk2")
                .map(|field| format!("utt2{field}"))
                .filter(|twin| !names.contains(twin))
            {
                files.remove(&twin);
            }
        }
        if let Some(shift) = self.frame_shift()? {
            files.insert(FRAME_SHIFT.into(), format!("{shift}\n"));
        }
        // Archives stay where they are, and the new tables point into them.
        let is_left = |name: &&str| {
            !files.contains_key(*name)
                && !is_carried(name)
                && !name.ends_with(".ark")
                && crate::file_names::audio_stem(name).is_none()
        };
        let left: Vec<&str> = names.iter().map(|name| name.as_str()).filter(is_left).collect();
        if !left.is_empty() {
            let more = if left.len() > 10 { ", ..." } else { "" };
            context.note(format!(
                "files of the source that are not copied ({}): {}{more}",
                left.len(),
                left[..left.len().min(10)].join(", ")
            ));
        }
        Ok(())
    }

    /// What the row's utterance, speaker or recording is called in its source, and in the new directory.
    fn keys(&self, key: Key, written: &'a Written) -> (String, &'a str) {
        let (manifest, row) = (self.manifest, written.row);
        let id = manifest.id(row);
        match key {
            Key::Utterance => (id.to_owned(), id),
            Key::Speaker => {
                manifest.speaker(row).map_or((id.to_owned(), id), |speaker| (speaker.to_owned(), speaker))
            }
            Key::Recording => {
                let old =
                    manifest.field(row, "recording_id").map_or(id.to_owned(), |old| old.as_str().to_owned());
                (old, written.recording.as_deref().unwrap_or(id))
            }
        }
    }

    /// The table `name`. Kaldi refuses one that leaves any key out, so there is none if a row's
    /// source has no line for it, or if two sources differ on one.
    fn table(&self, name: &str, key: Key) -> Result<Option<String>> {
        if self.sources.iter().map(|source| source.rows.len()).sum::<usize>() < self.manifest.len() {
            return Ok(None);
        }
        let mut table: BTreeMap<&str, String> = BTreeMap::new();
        for source in &self.sources {
            let Some(file) = source.read(name)? else { return Ok(None) };
            let values: HashMap<&str, &str> = file.entries().map(|entry| (entry.key, entry.value)).collect();
            let roots = match self.manifest.kind() {
                SourceKind::Kaldi => self.manifest.origin.roots.clone(),
                _ => Roots::only(source.folder)?.or_working_folder(),
            };
            for (old, new) in source.rows.iter().map(|written| self.keys(key, written)) {
                let Some(&value) = values.get(&*old) else { return Ok(None) };
                let value = if name.ends_with(".scp") {
                    absolute(value, &roots).in_file(&file.path)?
                } else {
                    value.to_owned()
                };
                if *table.entry(new).or_insert_with(|| value.clone()) != value {
                    return Ok(None);
                }
            }
        }
        Ok(Some(table.iter().map(|(key, value)| format!("{key} {value}\n")).collect()))
    }

    /// `stm`: its comments, and all lines of the files that the rows' recordings are from.
    fn reference(&self) -> Result<Option<String>> {
        let mut text = String::new();
        for source in &self.sources {
            let Some(stm) = source.read("stm")? else { return Ok(None) };
            let names = source.read(FILE_NAMES)?;
            let file_of: HashMap<&str, &str> = names
                .iter()
                .flat_map(KeyedFile::entries)
                .filter_map(|entry| Some((entry.key, words(entry.value).next()?)))
                .collect();
            let recordings = source.rows.iter().map(|written| self.keys(Key::Recording, written));
            let wanted: HashSet<String> = recordings
                .map(|(old, _)| file_of.get(&*old).map_or(old, |file| (*file).to_owned()))
                .collect();
            let is_wanted = |line: &str| {
                line.starts_with(";;") || words(line).next().is_some_and(|file| wanted.contains(file))
            };
            stm.lines().filter(|(_, line)| is_wanted(line)).for_each(|(_, line)| text.extend([line, "\n"]));
        }
        Ok(Some(text))
    }

    /// The text of the file `name`, if the sources that have one agree on it.
    fn shared_text(&self, name: &str) -> Result<Option<String>> {
        let holders = self.sources.iter().filter(|source| source.has(name));
        let texts = holders.map(|source| text_file::read(source.folder.join(name), None));
        let mut texts = texts.collect::<Result<BTreeSet<_>>>()?;
        Ok(texts.pop_first().filter(|_| texts.is_empty()))
    }

    /// The shift of the rows' stored features, if anything states it.
    fn frame_shift(&self) -> Result<Option<f64>> {
        let manifest = self.manifest;
        let mut shifts = Vec::new();
        for row in (0..manifest.len()).filter(|row| manifest.table.features.text(manifest.at(*row)).is_some())
        {
            shifts.push(manifest.frame_shift(row).map_err(|error| manifest.locate(row, error))?);
            shifts.dedup();
            if let [first, other] = shifts[..] {
                let error =
                    cannot_hold("Kaldi", &format!("features with shifts of both {first} s and {other} s"));
                return Err(manifest.locate(row, error));
            }
        }
        let stated = self
            .sources
            .iter()
            .find_map(|source| kaldi::read_frame_shift(source.folder).transpose())
            .transpose()?;
        let shift = shifts.pop().filter(|shift| stated.is_some() || *shift != kaldi::USUAL_FRAME_SHIFT);
        Ok(shift.or(stated))
    }
}

/// A value of an scp file, with an absolute path.
fn absolute(place: &str, roots: &Roots) -> Result<String> {
    if paths::command(place).is_some() {
        return Ok(place.to_owned());
    }
    let path = archive_of(place);
    Ok(paths::to_text(roots.resolve(path)?)? + &place[path.len()..])
}
