//! From a row to the place of its audio or features.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use voxmill_audio::DecodeRequest;
use voxmill_base::inputs::keep_apart;
use voxmill_base::{Error, Result, Samples, atomic};
use voxmill_store::Location;

use crate::fields::kaldi;
use crate::file_names::transcript_stem;
use crate::paths::{self, Roots};
use crate::{Embedded, Extent, Manifest, Row};

impl Manifest {
    /// Where the row's recording is. Errors here and below do not yet say which row:
    /// see [`Manifest::locate`].
    pub fn location(&self, row: usize) -> Result<Location> {
        let (table, at, roots) = (&*self.table, self.at(row), &self.origin.roots);
        let audio = table.audio.text(at);
        if let Some(recording) = table.embedded(at) {
            return Ok(recording.location(audio.unwrap_or(self.id(row))));
        }
        let audio = audio.ok_or_else(|| match self.is_mix(row) {
            true => Error::unsupported("is a mix of tracks, and has no one file"),
            false => Error::lookup("has stored features but no audio"),
        })?;
        if let Some(line) = paths::command(audio) {
            let (folder, allowed) = (command_folder(roots, line).to_owned(), self.origin.allow_commands);
            return Ok(Location::Command { line: line.to_owned(), folder, allowed });
        }
        let path = roots.resolve(audio)?;
        let (offset, len) = match (table.byte_offset.at(at), table.byte_length.at(at)) {
            (None, None) => return Ok(Location::File(path)),
            (offset, Some(len)) => (offset.unwrap_or(0), len),
            (Some(offset), None) => (offset, voxmill_store::files::size(&path)?.saturating_sub(offset)),
        };
        Ok(Location::Range { path, offset, len, checksum: self.checksum(row)? })
    }

    /// Whether the source holds any recording itself.
    pub fn embeds_audio(&self) -> bool {
        self.table.embeds_audio()
    }

    /// The recording that the source holds for a field of the row, which may be `audio`.
    pub fn embedded(&self, row: usize, field: &str) -> Option<&Embedded> {
        self.table.recordings(field)?.get(self.at(row))
    }

    /// What is equal in the table's rows that are parts of one recording; `None` for a row with no audio of its own.
    pub(crate) fn recording(&self, at: usize) -> Option<(&[u8], Option<u64>)> {
        let table = &*self.table;
        let embedded = table.embedded(at).map(|clip| clip.address() as u64);
        let has_audio = embedded.is_some() || table.audio.kinds.at(at).is_some();
        has_audio.then(|| (table.audio.raw(at), embedded.or(table.byte_offset.at(at))))
    }

    /// What to ask a decoder for. A row with times in seconds must have been [probed](Manifest::probe).
    pub fn request(&self, row: usize) -> Result<DecodeRequest> {
        let (table, at) = (&*self.table, self.at(row));
        if table.offset.at(at).is_some() || table.duration.at(at).is_some() || self.has_deferred_counts(row) {
            return Err(Error::usage("its times are not yet in its recording's samples")
                .with_remedy("probe the manifest first"));
        }
        Ok(DecodeRequest {
            location: self.location(row)?,
            start: Samples(table.start.at(at).unwrap_or(0)),
            len: table.num_samples.at(at).map(Samples),
            whole: table.extent(at) == Extent::Whole,
            channel: table.channel.at(at),
            sample_rate: table.sample_rate.at(at),
        })
    }

    /// The row's stored features, as the value of a line of `feats.scp` with an absolute path.
    pub fn features(&self, row: usize) -> Result<Option<String>> {
        self.table
            .features
            .text(self.at(row))
            .map(|features| self.rebase_features(features, None))
            .transpose()
    }

    /// The seconds from one frame of the row's stored features to the next: its field `frame_shift`,
    /// which a Kaldi directory's file of that name fills, or else Kaldi's usual 10 ms.
    pub fn frame_shift(&self, row: usize) -> Result<f64> {
        let stated = self
            .field(row, kaldi::FRAME_SHIFT)
            .filter(|shift| !shift.is_null() && !shift.as_str().is_empty());
        stated.map_or(Ok(kaldi::USUAL_FRAME_SHIFT), |shift| kaldi::parse_frame_shift(shift.as_str()))
    }

    /// The row, with its relative paths starting at `folder` (an absolute path with no links in
    /// it), or made absolute.
    pub fn rebased_row(&self, row: usize, folder: Option<&Path>) -> Result<Row<'_>> {
        let mut fields = self.row(row);
        fields.audio = self.rebased_audio(row, folder)?;
        fields.features =
            fields.features.map(|at| self.rebase_features(&at, folder).map(Cow::Owned)).transpose()?;
        self.rebase_custom(row, &mut fields, folder)?;
        Ok(fields)
    }

    pub(crate) fn rebased_audio(&self, row: usize, folder: Option<&Path>) -> Result<Option<Cow<'_, str>>> {
        let audio = self.table.audio.text(self.at(row)).map(Cow::Borrowed);
        if self.table.embedded(self.at(row)).is_some() {
            return Ok(audio);
        }
        audio.map(|audio| self.rebase(audio, folder)).transpose()
    }

    pub(crate) fn rebase<'a>(&self, path: Cow<'a, str>, folder: Option<&Path>) -> Result<Cow<'a, str>> {
        let roots = &self.origin.roots;
        if let Some(line) = paths::command(&path) {
            return Ok(anchor_command(line, command_folder(roots, line))?.into());
        }
        if Path::new(&*path).is_absolute() || paths::is_url(&path) {
            return Ok(path);
        }
        let absolute = roots.resolve(&path)?;
        Ok(paths::to_text(folder.map(|folder| paths::relative(&absolute, folder)).unwrap_or(absolute))?
            .into())
    }

    fn rebase_features(&self, features: &str, folder: Option<&Path>) -> Result<String> {
        let path = archive_of(features);
        Ok(self.rebase(path.into(), folder)?.into_owned() + &features[path.len()..])
    }

    /// Fails if `dest` is a URL, or writing it would replace something that this was read from or
    /// that any row of the source names.
    pub fn refuse_input(&self, dest: &Path) -> Result<()> {
        atomic::require_local(dest)?;
        if !dest.exists() {
            return Ok(());
        }
        let (table, name) = (&*self.table, dest.file_name().unwrap_or_default().as_encoded_bytes());
        let named =
            (0..table.len).flat_map(|at| [table.audio.text(at), table.features.text(at).map(archive_of)]);
        let namesakes: HashSet<&str> =
            named.flatten().filter(|path| path.as_bytes().ends_with(name)).collect();
        keep_apart(dest, namesakes.into_iter().filter_map(|path| self.origin.roots.resolve(path).ok()))?;
        let namesakes = self.custom_paths().filter(|path| path.as_bytes().ends_with(name));
        keep_apart(dest, namesakes.filter_map(|path| self.resolve_path(&path).ok()))?;
        // Transcripts in files of their own are too many to list.
        let (real, is_corpus) = (paths::real(dest)?, self.kind().is_corpus());
        let is_sidecar = is_corpus
            && real.starts_with(paths::real(self.source())?)
            && real.to_str().and_then(transcript_stem).is_some();
        keep_apart(dest, self.origin.inputs.iter().chain(is_sidecar.then_some(&real)))
    }
}

/// The `path` of `path:offset[ranges]`.
pub(crate) fn archive_of(features: &str) -> &str {
    let place =
        features.strip_suffix(']').and_then(|rest| rest.rsplit_once('[')).map_or(features, |cut| cut.0);
    paths::split_offset(place).0
}

/// The words of a command that may be relative paths.
fn may_be_path(word: &str) -> bool {
    word.contains(['/', '.']) && !word.starts_with(['/', '-']) && word.contains(char::is_alphanumeric)
}

/// Where a command's relative paths start: the working folder, unless only the manifest's has them.
fn command_folder<'a>(roots: &'a Roots, line: &str) -> &'a Path {
    let holds =
        |folder: &Path| line.split_whitespace().any(|word| may_be_path(word) && folder.join(word).is_file());
    roots
        .working
        .as_deref()
        .filter(|working| holds(working) || !holds(&roots.folder))
        .unwrap_or(&roots.folder)
}

/// The audio field for `line`, with the files that it names in `folder` made absolute.
fn anchor_command(line: &str, folder: &Path) -> Result<String> {
    let mut anchored = String::new();
    let mut quoted = false;
    for piece in line.split_inclusive(char::is_whitespace) {
        let word = piece.trim_end();
        let file: PathBuf = folder.join(word);
        if !quoted && may_be_path(word) && file.is_file() {
            let path = paths::to_text(file)?;
            anchored += &shlex::try_quote(&path).map_err(Error::unsupported)?;
            anchored += &piece[word.len()..];
        } else {
            anchored += piece;
        }
        quoted ^= word.matches(['"', '\'']).count() % 2 == 1;
    }
    Ok(anchored + " |")
}
