//! Kaldi's `ali-to-pdf`, `ali-to-phones` and `copy-feats`, and the labels of an experiment folder.

use std::io::Write;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_base::atomic::AtomicFile;
use voxmill_base::{Context, Error, Result, ResultExt, inputs, option_name, options, output};
use voxmill_formats::kaldi::{
    Chunk, Compression, Object, Raw, Records, Sink, TableReader, TableWriter, TransitionModel,
};

/// What `ali-to-phones` writes in place of a phone per segment.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PhonesOptions {
    /// Write a phone for each frame
    pub per_frame: bool,
    /// Write each phone with its number of frames
    pub write_lengths: bool,
    /// Write a CTM file; OUT is then a file name, or -
    pub ctm_output: bool,
    /// Seconds from frame to frame, for the CTM file
    pub frame_shift: f64,
}

impl Default for PhonesOptions {
    fn default() -> Self {
        Self { per_frame: false, write_lengths: false, ctm_output: false, frame_shift: 0.01 }
    }
}

/// How `copy-feats` writes.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CopyOptions {
    /// Compress the matrices, with some loss
    pub compress: bool,
    /// 1 automatic, 2 speech features, 3 two bytes, 4 16-bit integers, 5 one byte, 6 bytes, 7 values from 0 to 1
    pub compression_method: u8,
    /// Also write each key's number of frames to this table, such as ark,t:utt2num_frames
    pub write_num_frames: Option<String>,
}

impl Default for CopyOptions {
    fn default() -> Self {
        Self { compress: false, compression_method: 1, write_num_frames: None }
    }
}

/// What a tool reads and writes.
#[derive(Clone, Copy, Debug)]
pub struct Tables<'a> {
    /// The specifier of the table to read.
    pub input: &'a str,
    /// That of the table to write.
    pub output: &'a str,
    /// Whether files of other content are replaced.
    pub overwrite: bool,
}

impl Tables<'_> {
    /// Puts `files` in place, unless one is the `model` or was read.
    fn publish(
        &self,
        files: Vec<AtomicFile>,
        reader: &TableReader,
        model: Option<&Path>,
        context: &Context,
    ) -> Result<()> {
        files
            .iter()
            .try_for_each(|file| inputs::keep_apart(file.path(), reader.files_read().chain(model)))?;
        output::publish_unsynced(files, self.overwrite, context)
    }
}

/// As [`TableReader::process`], but an empty table is an error: in a pipe, it is all that shows of
/// an earlier failure.
fn process<T: Send>(
    reader: &mut TableReader,
    context: &Context,
    work: impl Fn(&Chunk) -> Result<T> + Sync,
    mut deliver: impl FnMut(T) -> Result<()> + Send,
) -> Result<()> {
    let mut is_empty = true;
    reader.process(context, work, |made| deliver(made).map(|()| is_empty = false))?;
    if is_empty { Err(Error::malformed("the input table has no entries")) } else { Ok(()) }
}

/// Writes what `convert` makes of each alignment, and returns how many there were.
fn map_alignments(
    model_path: &Path,
    tables: Tables<'_>,
    context: &Context,
    convert: impl Fn(&TransitionModel, &str, Vec<i32>, &mut Records) -> Result<()> + Sync,
) -> Result<u64> {
    let (model, mut reader) = (TransitionModel::read(model_path)?, TableReader::open(tables.input)?);
    let mut writer = TableWriter::create(tables.output)?;
    let blank = writer.records();
    let work = |chunk: &Chunk| {
        let mut records = blank.clone();
        chunk.for_each(|key, raw| convert(&model, key, raw.ints()?, &mut records)).map(|()| records)
    };
    context.begin("converting alignments", None);
    process(&mut reader, context, work, |records| writer.append(&records))?;
    let (files, count) = writer.close()?;
    tables.publish(files, &reader, Some(model_path), context).map(|()| count)
}

/// Maps each frame's transition id to its pdf. Returns the number of alignments.
pub fn ali_to_pdf(model: &Path, tables: Tables<'_>, context: &Context) -> Result<u64> {
    map_alignments(model, tables, context, |model, key, alignment, records| {
        records.push(key, &Object::Ints(model.to_pdfs(alignment)?))
    })
}

/// Maps transition ids to phones. Returns the number of alignments.
pub fn ali_to_phones(
    model: &Path,
    tables: Tables<'_>,
    options: &PhonesOptions,
    context: &Context,
) -> Result<u64> {
    if [options.per_frame, options.write_lengths, options.ctm_output].iter().filter(|&&given| given).count()
        > 1
    {
        return Err(Error::usage(format!(
            "give only one of {}, {} and {}",
            option_name("per_frame"),
            option_name("write_lengths"),
            option_name("ctm_output")
        )));
    }
    if options.ctm_output {
        return write_ctm(model, tables, options.frame_shift as f32, context);
    }
    map_alignments(model, tables, context, |model, key, alignment, records| {
        if !options.write_lengths {
            return records.push(key, &Object::Ints(model.to_phones(alignment, options.per_frame)?));
        }
        let segments = model.segments(&alignment)?.into_iter();
        records.push_pairs(
            key,
            &segments.map(|segment| [segment.phone, segment.frames as i32]).collect::<Vec<_>>(),
        )
    })
}

/// Times add up in `f32`, as Kaldi's do, so that the digits are the same.
fn write_ctm(model_path: &Path, tables: Tables<'_>, shift: f32, context: &Context) -> Result<u64> {
    if shift <= 0.0 || tables.output.starts_with("ark:") || tables.output.starts_with("ark,") {
        return Err(Error::usage(format!(
            "{} needs a positive {}, and a plain file name or - as OUT",
            option_name("ctm_output"),
            option_name("frame_shift")
        )));
    }
    let (model, mut reader) = (TransitionModel::read(model_path)?, TableReader::open(tables.input)?);
    let (mut sink, mut count, decimals) =
        (Sink::create(tables.output)?, 0, if shift <= 0.01 { 3 } else { 2 });
    let work = |chunk: &Chunk| {
        let (mut lines, mut count) = (Vec::new(), 0);
        chunk.for_each(|key, raw| {
            let mut start = 0.0;
            for segment in model.segments(&raw.ints()?)? {
                let duration = shift * segment.frames as f32;
                writeln!(lines, "{key} 1 {start:.decimals$} {duration:.decimals$} {}", segment.phone)?;
                start += duration;
            }
            count += 1;
            Ok(())
        })?;
        Ok((lines, count))
    };
    context.begin("converting alignments", None);
    process(&mut reader, context, work, |(lines, entries)| sink.write(&lines).map(|()| count += entries))?;
    tables.publish(Vec::from_iter(sink.close()?), &reader, Some(model_path), context).map(|()| count)
}

/// Copies matrices as `f32`, compressed or not. Returns their number.
pub fn copy_feats(tables: Tables<'_>, options: &CopyOptions, context: &Context) -> Result<u64> {
    let compression = Some(Compression::method(options.compression_method)?).filter(|_| options.compress);
    let (mut reader, mut writer) = (TableReader::open(tables.input)?, TableWriter::create(tables.output)?);
    let mut lengths = options.write_num_frames.as_deref().map(TableWriter::create).transpose()?;
    let blank = (writer.records().compressed(compression), lengths.as_ref().map(TableWriter::records));
    let work = |chunk: &Chunk| {
        let (mut records, mut frames) = blank.clone();
        chunk.for_each(|key, raw| {
            let matrix = raw.matrix()?;
            frames.iter_mut().try_for_each(|frames| frames.push_count(key, matrix.shape().0))?;
            records.push(key, &Object::Matrix(matrix))
        })?;
        Ok((records, frames))
    };
    context.begin("copying matrices", None);
    process(&mut reader, context, work, |(records, frames)| {
        lengths.iter_mut().zip(&frames).try_for_each(|(lengths, frames)| lengths.append(frames))?;
        writer.append(&records)
    })?;
    let mut files = lengths.map(TableWriter::close).transpose()?.unwrap_or_default().0;
    let (table, count) = writer.close()?;
    files.extend(table);
    tables.publish(files, &reader, None, context).map(|()| count)
}

/// Whether `command` asks for phones, with its options, rather than for pdfs.
fn parse_mapping(command: &str) -> Result<Option<PhonesOptions>> {
    let mut words = command.split_whitespace();
    let tool = words.next().unwrap_or_default();
    let flags: Option<serde_json::Map<_, _>> = words
        .map(|flag| {
            let (name, value) = flag.split_once('=').unwrap_or((flag, "true"));
            let value = serde_json::from_str(&value.to_lowercase()).ok()?;
            Some((name.strip_prefix("--")?.replace('-', "_"), value))
        })
        .collect();
    match (tool, flags.map(|flags| (flags.is_empty(), options::from_map::<PhonesOptions>(flags)))) {
        ("ali-to-pdf", Some((true, _))) => Ok(None),
        ("ali-to-phones", Some((_, Ok(options)))) if !options.write_lengths && !options.ctm_output => {
            Ok(Some(options))
        }
        _ => Err(Error::usage(format!("{command:?} is not a known mapping"))
            .with_remedy("use ali-to-pdf, ali-to-phones or ali-to-phones --per-frame=true")),
    }
}

/// The alignments of every `ali*.gz` in `folder`, in the order of their names, mapped through its
/// `final.mdl` as `command` would, such as `ali-to-phones --per-frame=true`.
pub fn read_labels(folder: &Path, command: &str, context: &Context) -> Result<Vec<(String, Vec<i32>)>> {
    let phones = parse_mapping(command)?;
    let mut archives = Vec::new();
    for entry in folder.read_dir().in_file(folder)? {
        let entry = entry.in_file(folder)?;
        if entry.file_name().to_str().is_some_and(|name| name.starts_with("ali") && name.ends_with(".gz")) {
            archives.push(entry.path());
        }
    }
    if archives.is_empty() {
        return Err(Error::malformed("holds no ali*.gz")
            .with_remedy("name a folder of alignments")
            .in_file(folder));
    }
    archives.sort();
    let model = TransitionModel::read(folder.join("final.mdl"))?;
    TableReader::archives(archives).read_all(context, |raw: Raw<'_>| match &phones {
        None => model.to_pdfs(raw.ints()?),
        Some(options) => model.to_phones(raw.ints()?, options.per_frame),
    })
}
