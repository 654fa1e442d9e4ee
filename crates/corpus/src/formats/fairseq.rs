//! fairseq's wav2vec manifest: a root directory, then `PATH<TAB>SAMPLES` lines. The transcripts are
//! in a `.wrd` or `.ltr` file of the same name, a line for each row.

use std::path::Path;

use voxmill_base::text_file::{self, lines, trim, words};
use voxmill_base::{Error, Result};

use super::keyed::KeyedFile;
use crate::Row;
use crate::builder::Builder;
use crate::file_names::audio_stem;

/// Whether a file that starts with `text` is such a manifest.
pub fn fits(text: &str) -> bool {
    let mut filled = lines(text).map(trim).filter(|line| !line.is_empty());
    filled.next().is_some_and(|root| !root.contains('\t'))
        && filled.next().and_then(entry).is_some_and(|(audio, _)| audio_stem(audio).is_some())
}

fn entry(line: &str) -> Option<(&str, u64)> {
    let (audio, samples) = line.split_once('\t')?;
    Some((trim(audio), trim(samples).parse().ok()?))
}

pub fn read(path: &Path, builder: &mut Builder<'_>) -> Result<()> {
    let file = KeyedFile::read(path, builder)?;
    let mut entries = file.lines();
    let root =
        entries.next().map(|(_, root)| Path::new(root)).filter(|_| builder.options.audio_root.is_none());
    let mut texts = transcripts(path, file.lines().skip(1).count(), builder)?.into_iter();
    for (line, text) in entries {
        let transcript = texts.next();
        let row = entry(text).map(|(audio, samples)| Row {
            id: audio_stem(audio).map(Into::into),
            audio: Some(root.map_or(audio.into(), |root| root.join(audio).display().to_string().into())),
            num_samples: Some(samples),
            text: transcript.map(Into::into),
            ..Row::default()
        });
        let wrong = || {
            Error::malformed("expected a path, a tab and a number of samples").with_remedy("correct the line")
        };
        builder.push(path, line, row.ok_or_else(wrong))?;
    }
    Ok(())
}

/// A transcript for each of the manifest's rows, or none at all.
fn transcripts(manifest: &Path, rows: usize, builder: &mut Builder<'_>) -> Result<Vec<String>> {
    let is_zipped = manifest.extension().is_some_and(|extension| extension == "gz");
    let unzipped = if is_zipped { manifest.with_extension("") } else { manifest.to_owned() };
    let beside = ["wrd", "ltr"].map(|extension| unzipped.with_extension(extension));
    let Some(path) = beside.iter().find(|path| path.is_file()) else { return Ok(Vec::new()) };
    builder.inputs.push(path.clone());
    let text = text_file::read(path, builder.options.encoding.as_deref())?;
    // Letters have spaces between them, and a bar after each word.
    let spelled = |line: &str| trim(&words(line).collect::<String>().replace('|', " ")).to_owned();
    let mut texts: Vec<String> = lines(&text)
        .map(|line| if *path == beside[1] { spelled(line) } else { trim(line).to_owned() })
        .collect();
    while texts.len() > rows && texts.last().is_some_and(String::is_empty) {
        texts.pop();
    }
    if texts.len() != rows {
        let message = format!("has {} lines, but {} has {rows} rows", texts.len(), manifest.display());
        return Err(Error::malformed(message).with_remedy("write one line for each row").in_file(path));
    }
    Ok(texts)
}
