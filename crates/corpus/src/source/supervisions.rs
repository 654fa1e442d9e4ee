//! Annotation files that the options name: cues in place of a source's rows, or word times for them.

use std::path::Path;
use std::sync::Arc;

use foldhash::HashSet;
use serde_json::json;
use voxmill_base::{Context, Error, Result, ResultExt, option, option_name};

use super::Read;
use crate::builder::Builder;
use crate::fields::between;
use crate::file_names::{annotation_kind, audio_stem};
use crate::formats::cues;
use crate::layouts::annotations::{AnnotationFile, Annotations, Recordings};
use crate::listing::Listing;
use crate::manifest::segments::WORDS;
use crate::manifest::stored::CHECKSUM;
use crate::paths::matches_pattern;
use crate::tally::Tally;
use crate::{Cell, Manifest, ReadOptions, Record, Row, SourceKind, Value};

const RECORDINGS_PER_PART: usize = 64;

pub fn kind_of(path: &Path) -> Option<SourceKind> {
    annotation_kind(path.file_name()?.to_str()?).map(|(_, kind)| kind)
}

/// The option `supervisions`, unless it is a file of Lhotse's.
pub fn named(options: &ReadOptions) -> Option<&Path> {
    options.supervisions.as_deref().filter(|path| kind_of(path).is_some() || path.is_dir())
}

/// The files that `named` means: itself, those below it, or those that fit it as a pattern. A pattern
/// with no directory is for the source's own.
fn files(named: &Path, source: &Manifest, context: &Context) -> Result<Vec<AnnotationFile>> {
    let name = named.file_name().unwrap_or_default().to_string_lossy();
    let (root, pattern) = match kind_of(named).filter(|_| !named.is_dir()) {
        Some(kind) if !name.contains('*') => return Ok(vec![AnnotationFile::named(named, kind)]),
        Some(_) => {
            let directory = named.parent().filter(|directory| !directory.as_os_str().is_empty());
            (directory.unwrap_or(&source.origin.roots.folder), Some(&*name))
        }
        None => (named, None),
    };
    let listings = Listing::walk(root, "", context)?;
    let fits = |file: &AnnotationFile| {
        let name = file.path.file_name().unwrap_or_default().to_string_lossy();
        pattern.is_none_or(|pattern| matches_pattern(pattern, &name))
    };
    let all = listings.iter().flat_map(|listing| AnnotationFile::among(root, listing));
    let files: Vec<_> = all.filter(fits).map(|file| AnnotationFile { stays_beside: false, ..file }).collect();
    if files.is_empty() {
        let error =
            Error::lookup(format!("{} names no subtitle or annotation file", option_name("supervisions")));
        return Err(error
            .with_remedy("give a file, a directory of them, or a pattern such as *.en.vtt")
            .in_file(named));
    }
    Ok(files)
}

/// A row for each cue that `named` has for the recordings of `source`.
pub fn read(
    (source, mut faults): Read,
    named: &Path,
    options: &ReadOptions,
    context: &Context,
    collect_faults: bool,
) -> Result<Read> {
    let (table, files) = (&*source.table, files(named, &source, context)?);
    let mut seen = HashSet::default();
    let is_first =
        |row: &usize| source.recording(source.at(*row)).is_some_and(|recording| seen.insert(recording));
    let rows: Vec<usize> = (0..source.len()).filter(is_first).collect();
    let paths: Vec<&str> =
        rows.iter().map(|row| table.audio.text(source.at(*row)).unwrap_or_default()).collect();
    let is_whole = |row: usize| source.start_seconds(row) == 0.0 && rows.len() == source.len();
    let ids: Vec<&str> = rows.iter().map(|&row| if is_whole(row) { source.id(row) } else { "" }).collect();
    // One file may have the cues of a whole corpus, of which the source is a part.
    let are_all = files.len() == 1 && !cues::names_recordings(files[0].kind);
    let are_paired = rows.len() == 1 && files.len() == 1;
    let recordings = Recordings { paths: &paths, ids: &ids, transcribed: &[], are_all, are_paired };
    let mut builder = Builder::new(options, context, collect_faults);
    let annotations = Annotations::find(&files, &recordings, &mut builder)?;
    if annotations.is_empty() {
        let error = Error::lookup("none of its recordings has the name of one of the source's");
        return Err(error.with_remedy("name each as its audio file is named").in_file(named));
    }
    builder.extend((0..rows.len()).step_by(RECORDINGS_PER_PART).map(Ok), |first, builder| {
        for at in first..rows.len().min(first + RECORDINGS_PER_PART) {
            if !annotations.cover(at) {
                builder.tally.count("recordings left out for having no cues", paths[at]);
            }
            let Row {
                audio,
                language,
                split,
                sample_rate,
                byte_offset,
                byte_length,
                embedded,
                mut custom,
                ..
            } = source.row(rows[at]);
            custom.retain(|(name, _)| name == CHECKSUM);
            let id = Some(ids[at].into()).filter(|_| !ids[at].is_empty());
            let fields = Row {
                id,
                audio,
                language,
                split,
                sample_rate,
                byte_offset,
                byte_length,
                embedded,
                custom,
                ..Row::default()
            };
            annotations.push_rows(at, fields, builder)?;
        }
        Ok(())
    })?;
    let (table, kept, more) = builder.finish()?;
    faults.extend(more);
    let mut manifest = Manifest::new(table, kept, Arc::clone(&source.origin));
    manifest.change_origin(|origin| origin.inputs.extend(files.into_iter().map(|file| file.path)));
    Ok((manifest, faults))
}

/// Gives each row the field [`WORDS`], from a CTM file that names either the rows or their recordings.
/// A word of a recording goes to the rows that hold its middle.
pub fn with_word_times(
    manifest: &Manifest,
    path: &Path,
    options: &ReadOptions,
    context: &Context,
) -> Result<Manifest> {
    let recordings = cues::read(path, SourceKind::Ctm, &mut Builder::new(options, context, false))?;
    for word in recordings.values().flat_map(|words| &words.cues) {
        word.duration().map_err(|error| error.at_line(word.line)).in_file(path)?;
    }
    let stem = |row: usize| audio_stem(manifest.table.audio.text(manifest.at(row))?.rsplit('/').next()?);
    let of_recording = |row: usize| recordings.get(stem(row)?);
    if !(0..manifest.len())
        .any(|row| recordings.contains_key(manifest.id(row)) || of_recording(row).is_some())
    {
        let error = Error::lookup("it names none of the source's utterances or recordings");
        return Err(error
            .with_remedy(format!("give {} the CTM file of this source", option("join")))
            .in_file(path));
    }
    let changes = |row: usize, tally: &mut Tally| {
        let channel = manifest.table.channel.at(manifest.at(row));
        let (words, start, end) = match (recordings.get(manifest.id(row)), of_recording(row)) {
            (Some(words), _) if stem(row) != Some(manifest.id(row)) => (&words.cues, 0.0, f64::INFINITY),
            (_, Some(words)) => {
                let start = manifest.start_seconds(row);
                (&words.cues, start, start + manifest.seconds(row).unwrap_or(f64::INFINITY))
            }
            _ => {
                tally.count("utterances with no word times", manifest.id(row));
                return Ok(Record::new());
            }
        };
        let mut heard = Vec::new();
        let mut rest = &words[..];
        while let Some(first) = rest.first() {
            let (side, later) = rest.split_at(rest.partition_point(|word| word.channel == first.channel));
            if channel.is_none() || first.channel.is_none() || first.channel == channel {
                let from = side.partition_point(|word| word.start < start).saturating_sub(1);
                let near = side[from..].iter().take_while(|word| word.start < end);
                heard.extend(near.filter(|word| (start..end).contains(&f64::midpoint(word.start, word.end))));
            }
            rest = later;
        }
        heard.sort_by(|a, b| a.start.total_cmp(&b.start));
        let listed = heard.into_iter().map(|word| {
            let (from, to) = (word.start.max(start), word.end.min(end));
            let mut entry =
                json!({"offset": between(start, from), "duration": between(from, to), "text": word.text});
            if let Some((name, score)) = &word.extra {
                entry[*name] = score.as_str().parse::<f64>().ok().into();
            }
            entry
        });
        Ok(vec![(
            WORDS.into(),
            Cell::Value(Value::Json(listed.collect::<serde_json::Value>().to_string().into())),
        )])
    };
    let mut manifest = manifest.map_counting(changes, context)?;
    manifest.change_origin(|origin| origin.inputs.push(path.to_owned()));
    Ok(manifest)
}
