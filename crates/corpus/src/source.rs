//! Recognises a source and hands it to its reader.

mod amend;
mod any;
pub(crate) mod archive;
mod audio_files;
pub(crate) mod copied;
mod rows;
pub(crate) mod skeleton;
mod standard_input;
mod supervisions;

use std::path::Path;
use std::sync::Arc;

use voxmill_base::output::Folder;
use voxmill_base::{Context, Error, Result, ResultExt, atomic, option, option_name};

pub use self::any::AnySource;
use self::audio_files::is_audio_file;
use crate::builder::Builder;
use crate::manifest::Origin;
use crate::paths::Roots;
use crate::{Dataset, Manifest, ReadOptions, RowFault, SourceKind, fields, formats, layouts, prepared};

/// The valid rows, and the faults of the others.
pub type Read = (Manifest, Vec<RowFault>);

impl Manifest {
    /// Reads a corpus folder, a manifest file, a Kaldi data directory, a prepared dataset or audio
    /// files, and stops at the first fault. No audio is opened. A manifest gets the options that can
    /// still apply to it, and refuses the others.
    pub fn read(source: impl Into<AnySource>, options: &ReadOptions, context: &Context) -> Result<Self> {
        Ok(read(source.into(), options, context, false)?.0)
    }

    /// As [`Manifest::read`], but returns the valid rows and the fault of every other. It still
    /// fails if the source as a whole cannot be read.
    pub fn read_with_faults(
        source: impl Into<AnySource>,
        options: &ReadOptions,
        context: &Context,
    ) -> Result<(Self, Vec<RowFault>)> {
        read(source.into(), options, context, true)
    }

    /// The fingerprint that a loader's rows of local Parquet have when every split and column is read,
    /// as the first release did. It takes a pass over the other splits.
    pub fn fingerprint_when_read_whole(&self) -> Option<u64> {
        let is_affected = self.kind() == SourceKind::Parquet && self.source().exists();
        let mut options = ReadOptions::clone(self.origin.narrowed.as_ref().filter(|_| is_affected)?);
        let (patterns, context) = (std::mem::take(&mut options.needed).splits?, Context::default());
        let all = Self::read(self.source(), &options, &context).ok()?;
        let rows =
            if patterns.is_empty() { all.clone() } else { all.select(all.rows_in_splits(&patterns).ok()?) };
        Some(rows.probe(&context).ok()?.fingerprint())
    }
}

fn read(source: AnySource, options: &ReadOptions, context: &Context, collect_faults: bool) -> Result<Read> {
    let read = match source {
        AnySource::Path(path) if path.as_os_str() == "-" => {
            standard_input::read(options, context, collect_faults)?
        }
        AnySource::Path(path) if options.from.is_none() && is_audio_file(&path) => {
            audio_files::read(&[path], options, context, collect_faults)?
        }
        AnySource::Path(path) => read_path(&path, options, context, collect_faults)?,
        AnySource::AudioFiles(files) => audio_files::read(&files, options, context, collect_faults)?,
        AnySource::Manifest(manifest) => (reopen(manifest, options)?, Vec::new()),
    };
    let (manifest, faults) = match supervisions::named(options) {
        Some(named) => supervisions::read(read, named, options, context, collect_faults)?,
        None => read,
    };
    Ok((amend::apply(manifest, options, context)?, faults))
}

fn reopen(mut manifest: Manifest, options: &ReadOptions) -> Result<Manifest> {
    let takes = supervisions::named(options).map_or(&[][..], |_| &["supervisions", "encoding", "columns"]);
    options.refuse_for("a Manifest, which is read already", takes)?;
    if let Some(root) = &options.audio_root {
        let mut roots = Roots::only(root)?;
        roots.variables = manifest.origin.roots.variables.clone();
        manifest.change_origin(|origin| origin.roots = roots);
    }
    if options.allow_commands {
        manifest.change_origin(|origin| origin.allow_commands = true);
    }
    Ok(manifest)
}

/// The rows of a file, a folder or a URL, before they are [amended](amend).
pub fn read_path(
    source: &Path,
    options: &ReadOptions,
    context: &Context,
    collect_faults: bool,
) -> Result<Read> {
    if source.is_dir() {
        Folder::finish_interrupted(source, context)?;
    }
    if let Some(shard) = crate::shar::shard_named(source) {
        return crate::shar::read(
            source,
            atomic::folder_of(source),
            &[shard],
            options,
            context,
            collect_faults,
        );
    }
    if let Some(read) = crate::shards::read(source, options, context, collect_faults)? {
        return Ok(read);
    }
    let metadata = source.metadata().in_file(source)?;
    let (kind, source) = if metadata.is_dir() {
        layouts::recognise(source, options.from, context)?
    } else if !metadata.is_file() {
        let error = Error::unsupported("a source must be a file or a folder, not a pipe or a device");
        return Err(error.with_remedy("pipe it to standard input, and name - as the source").in_file(source));
    } else if source.ends_with(Dataset::DESCRIPTION) {
        (SourceKind::Prepared, atomic::folder_of(source).to_owned())
    } else if source.ends_with("wav.scp") {
        (SourceKind::Kaldi, atomic::folder_of(source).to_owned())
    } else if let Some(kind) = layouts::of_listing(source, options) {
        (kind, atomic::folder_of(source).to_owned())
    } else {
        (options.from.map_or_else(|| formats::recognise(source, options), Ok)?, source.to_owned())
    };
    match kind {
        SourceKind::Prepared => {
            layouts::dataset_card::refuse_config(options).in_file(&source)?;
            prepared::read(&source, options, context, collect_faults)
        }
        _ => read_as(kind, &source, options, context, collect_faults),
    }
}

pub fn read_as(
    kind: SourceKind,
    source: &Path,
    options: &ReadOptions,
    context: &Context,
    collect_faults: bool,
) -> Result<(Manifest, Vec<RowFault>)> {
    let unsupervised = ReadOptions { supervisions: None, ..options.clone() };
    let options = match (supervisions::named(options), kind) {
        // Annotations are added once the recordings are read.
        (Some(_), SourceKind::Lhotse) => &unsupervised,
        (None, _) if options.supervisions.is_some() && kind != SourceKind::Lhotse => {
            let error = Error::usage(format!(
                "{} goes with a Lhotse recordings file, unless it names subtitles or annotations",
                option_name("supervisions")
            ));
            let remedy = "end their names in .srt, .vtt, .TextGrid, .stm, .rttm or .ctm";
            return Err(error.with_remedy(remedy).in_file(source));
        }
        _ => options,
    };
    context.begin("reading", None);
    let is_folder = source.is_dir() || voxmill_store::is_remote(source) && !formats::tables::is_named(source);
    let layout = layouts::ALL.iter().find(|layout| layout.kind == kind && is_folder);
    if !is_folder || !matches!(kind, SourceKind::Parquet | SourceKind::Folder) {
        layouts::dataset_card::refuse_config(options).in_file(source)?;
    }
    let folder = if is_folder { source } else { atomic::folder_of(source) };
    let mut roots = Roots::only(options.audio_root.as_deref().unwrap_or(folder))?;
    let mut builder = Builder::new(options, context, collect_faults);
    builder.inputs.push(source.to_owned());
    match layout {
        Some(layout) if kind != SourceKind::Kaldi => (layout.read)(source, &roots, &mut builder),
        _ if kind.is_annotation() && source.is_file() => {
            layouts::annotations::read_file(source, kind, &roots, &mut builder)
        }
        _ => {
            if options.audio_root.is_none() && !formats::is_own(kind, source, options) {
                roots = roots.or_working_folder();
            }
            formats::read(kind, source, &roots, &mut builder)
        }
    }
    .map_err(name_encoding_flag)
    .in_file(source)?;
    // A prepared dataset's labels were settled when it was made.
    if !formats::is_prepared(source) {
        builder.may_rename = true;
        builder.drop_byte_order_marks();
    }
    let mut inputs = std::mem::take(&mut builder.inputs);
    let (table, rows, faults) = builder.finish()?;
    inputs.extend(table.files.iter().map(|(_, file)| file.clone()));
    let origin = Origin::new(kind, inputs, roots, options);
    let manifest = Manifest::new(table, rows, Arc::new(origin));
    fields::bounds::require_read(&manifest.table, options, context).map(|()| (manifest, faults))
}

/// The text reader cannot know which option names an encoding.
fn name_encoding_flag(error: Error) -> Error {
    match (error.remedy().filter(|remedy| remedy.ends_with("its encoding")), error.path().zip(error.line())) {
        (Some(remedy), Some((path, line))) => Error::malformed(error.message())
            .with_remedy(format!("{remedy} with {}", option("encoding")))
            .in_file(path)
            .at_line(line),
        _ => error,
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::fs;

    use super::*;
    use crate::{Description, FaultKind, Probe, Staging};

    #[test]
    fn every_fault_is_collected_with_its_line() {
        let (folder, context) = (tempfile::tempdir().unwrap(), Context::default());
        let path = folder.path().join("m.csv");
        fs::write(&path, "wav,text\na.wav,\"open\nb.wav,x\nc.wav\nb.wav,y\n").unwrap();
        let (manifest, faults) =
            Manifest::read_with_faults(&path, &ReadOptions::default(), &context).unwrap();
        let found: Vec<_> = faults.iter().map(|fault| (fault.kind, fault.error.line().unwrap())).collect();
        assert_eq!(found, [(FaultKind::BadRow, 2), (FaultKind::BadRow, 4), (FaultKind::DuplicateId, 5)]);
        assert_eq!((manifest.len(), manifest.text(0)), (1, Some("x")));
        let (valid, faults) = manifest.probe_with_faults(Probe::All, &context).unwrap();
        assert_eq!((valid.len(), faults[0].kind), (0, FaultKind::MissingAudio));
    }

    #[test]
    fn the_fingerprint_and_caches_follow_the_contents_and_not_the_place() {
        let (folder, context) = (tempfile::tempdir().unwrap(), Context::default());
        let (here, there) = (folder.path().join("here"), folder.path().join("there"));
        let row = r#"{"audio": "a.wav", "sample_rate": 8000, "num_samples": 8, "text": "x"}"#;
        let staging = Staging::begin(&here, &context).unwrap();
        fs::write(staging.folder().join(Dataset::MANIFEST), row).unwrap();
        let description = staging.describe(Description::default()).unwrap();
        staging.publish(&description, |_| Ok(())).unwrap();
        drop(staging);
        let builds = Cell::new(0);
        let open = |dataset: &Path| {
            let manifest = Manifest::read(dataset, &ReadOptions::default(), &context).unwrap();
            let cached = manifest.cache("text", &context, |out| {
                builds.set(builds.get() + 1);
                Ok(out.write_all(manifest.text(0).unwrap().as_bytes())?)
            });
            assert_eq!(cached.unwrap().as_slice(), manifest.text(0).unwrap().as_bytes());
            (manifest.fingerprint(), builds.get())
        };
        let first = open(&here);
        fs::rename(&here, &there).unwrap();
        assert_eq!(open(&there), first);
        fs::write(there.join(Dataset::MANIFEST), row.replace("\"x\"", "\"yy\"")).unwrap();
        let (fingerprint, builds) = open(&there);
        assert_eq!((fingerprint == first.0, builds), (false, 2));
    }
}
