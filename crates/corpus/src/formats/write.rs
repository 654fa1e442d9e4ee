//! Writes a manifest in any format. Each format's writer lies beside its reader.
//!
//! What a format cannot hold is an error if its tool would then read other audio, and a note otherwise.

use std::io::{self, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_base::atomic::{AtomicFile, folder_of};
use voxmill_base::{Context, Error, Result, ResultExt};

use super::writer::Writer;
use super::{delimited, jsonl, kaldi, lhotse};
use crate::file_names::annotation_kind;
use crate::{Dataset, Manifest, Probe, paths};

/// The formats that can be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "the names say it all, and help would repeat any comment")]
pub enum Format {
    Jsonl,
    SpeechbrainCsv,
    SpeechbrainJson,
    Nemo,
    Paddle,
    Lhotse,
    Kaldi,
    Csv,
    Tsv,
    Parquet,
}

/// How to write a manifest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WriteOptions {
    /// The format to write [default: jsonl, unless the name ends in .csv, .tsv or .parquet]
    pub to: Option<Format>,
    /// Replace files of other content
    pub overwrite: bool,
}

impl WriteOptions {
    fn format(&self, dest: &Path) -> Result<Format> {
        let name = dest.to_string_lossy().to_lowercase();
        if self.to.is_none() && annotation_kind(&name).is_some() {
            let error = Error::usage("subtitles and annotations can be read, but not written");
            return Err(error.in_file(dest).with_remedy("end the name in .jsonl, .csv, .tsv or .parquet"));
        }
        Ok(self.to.unwrap_or(match name.trim_end_matches(".gz").rsplit('.').next() {
            Some("csv") => Format::Csv,
            Some("tsv") => Format::Tsv,
            Some("parquet") => Format::Parquet,
            _ => Format::Jsonl,
        }))
    }
}

impl Manifest {
    /// Writes the rows to `dest`, which appears whole or not at all. `-` is standard output, and a
    /// name that ends in `.gz` is compressed.
    pub fn write(&self, dest: impl AsRef<Path>, options: &WriteOptions, context: &Context) -> Result<()> {
        let dest = dest.as_ref();
        let format = options.format(dest)?;
        // A corpus folder has no lengths but those of its files.
        let is_layout = self.kind().is_corpus();
        let manifest = if is_layout { self.probe_strictly(Probe::Missing, context)? } else { self.clone() };
        let mut writer = Writer::new(manifest, context);
        if dest == Path::new("-") {
            return writer.write(format, &mut io::stdout());
        }
        self.refuse_input(dest)?;
        let real = paths::real(folder_of(dest))?.join(dest.file_name().unwrap_or_default());
        if format == Format::Kaldi {
            writer.audio_folder = Some(paths::real(dest)?.join("audio"));
            return kaldi::write::write(writer, dest, options.overwrite);
        }
        if dest.is_dir() {
            return Err(Error::usage("this is a folder").with_remedy("name a file to write").in_file(dest));
        }
        let name = real.file_name().unwrap_or_default().to_string_lossy();
        writer.audio_folder =
            Some(real.with_file_name(format!("{}_audio", name.split('.').next().unwrap_or_default())));
        // Other tools start relative paths at the working folder, so they get absolute ones.
        let is_own = matches!(format, Format::Jsonl | Format::Csv | Format::Tsv | Format::Parquet);
        writer.folder = is_own.then(|| folder_of(&real).to_owned());
        let mut file = AtomicFile::create(dest)?;
        if name.ends_with(".gz") && format != Format::Parquet {
            let mut zipped = GzEncoder::new(&mut file, Compression::new(3));
            writer.write(format, &mut zipped)?;
            zipped.finish().in_file(dest)?;
        } else {
            writer.write(format, &mut file)?;
        }
        let mut labels = self.stored_labels()?;
        if !is_own && !std::mem::take(&mut labels).is_empty() {
            context.note("this format has no place for the dataset's tokenizer and normalisation: name the tokenizer when you load it");
        }
        labels.publish_with(file, options.overwrite, context)
    }

    /// Writes `manifest.jsonl` into `staging`, for the dataset that will be at `dataset`.
    pub fn write_for_dataset(&self, staging: &Path, dataset: &Path, context: &Context) -> Result<()> {
        let (mut writer, real) = (Writer::new(self.clone(), context), paths::real(dataset)?);
        (writer.audio_folder, writer.folder) = (Some(real.join("audio")), Some(real));
        let mut file = AtomicFile::create(staging.join(Dataset::MANIFEST))?;
        writer.write(Format::Jsonl, &mut file)?;
        file.commit()
    }
}

impl Writer<'_> {
    fn write(mut self, format: Format, out: &mut (dyn Write + Send)) -> Result<()> {
        self.has_prefixes = matches!(format, Format::Jsonl | Format::Nemo);
        match format {
            Format::Jsonl => jsonl::write::voxmill(self, out),
            Format::Nemo => jsonl::write::nemo(self, out),
            Format::Paddle => jsonl::write::paddle(self, out),
            Format::SpeechbrainJson => jsonl::write::speechbrain(self, out),
            Format::SpeechbrainCsv => delimited::write::speechbrain(self, out),
            Format::Csv => delimited::write::plain(self, b',', out),
            Format::Tsv => delimited::write::plain(self, b'\t', out),
            #[cfg(feature = "parquet")]
            Format::Parquet => super::parquet::write::write(self, out),
            #[cfg(not(feature = "parquet"))]
            Format::Parquet => Err(crate::formats::parquet::refusal()),
            Format::Lhotse => lhotse::write::write(self, out),
            Format::Kaldi => Err(Error::usage("a Kaldi data directory cannot go to standard output")),
        }?;
        Ok(out.flush()?)
    }
}
