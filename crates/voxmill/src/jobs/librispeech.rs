//! LibriSpeech as Efficient Conformer prepares it: a tokenizer, and label files beside the audio.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use voxmill_base::atomic::{self, AtomicFile};
use voxmill_base::{Context, Error, Ragged, Result, ResultExt, output, text_file};
use voxmill_formats::torch::{self, Tensor, Value};
use voxmill_store::Location;
use voxmill_text::{ModelType, TrainOptions, Trainer};

/// A line of a transcript file.
#[derive(Clone, Debug)]
pub struct Utterance {
    /// The transcript's folder joined with the utterance's id.
    pub stem: PathBuf,
    /// In lower case.
    pub sentence: String,
}

/// What `folder` holds that is not hidden, sorted.
fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in folder.read_dir().in_file(folder)? {
        let entry = entry.in_file(folder)?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            paths.push(entry.path());
        }
    }
    paths.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    Ok(paths)
}

fn read_chapter(folder: &Path) -> Result<Vec<Utterance>> {
    let mut utterances = Vec::new();
    for path in
        children(folder)?.iter().filter(|path| path.extension().is_some_and(|extension| extension == "txt"))
    {
        for (number, line) in (1..).zip(text_file::lines(&text_file::read(path, None)?)) {
            let line = line.trim_start_matches(text_file::is_whitespace);
            let (id, sentence) = line.split_once(text_file::is_whitespace).unwrap_or((line, ""));
            if id.contains(std::path::is_separator) || id == "." || id == ".." {
                return Err(Error::malformed(format!("the id {id:?} is not a file name"))
                    .in_file(path)
                    .at_line(number));
            }
            if !id.is_empty() {
                utterances.push(Utterance { stem: folder.join(id), sentence: sentence.to_lowercase() });
            }
        }
    }
    Ok(utterances)
}

/// The lines of every `ROOT/*/*/*/*.txt`, in the order of their paths.
pub fn read_transcripts(root: &Path, context: &Context) -> Result<Vec<Utterance>> {
    let mut folders = vec![root.to_owned()];
    for _level in ["split", "speaker", "chapter"] {
        folders = folders.iter().map(|folder| children(folder)).collect::<Result<Vec<_>>>()?.concat();
        folders.retain(|path| path.is_dir());
    }
    folders.sort_by_cached_key(|folder| folder.join("").into_os_string());
    context.begin("reading transcripts", Some(folders.len() as u64));
    let read = |folder: &PathBuf| context.advance(1).and_then(|()| read_chapter(folder));
    let chapters: Vec<_> = context.install(|| folders.par_iter().map(read).collect::<Result<_>>())?;
    let utterances: Vec<_> = chapters.into_iter().flatten().collect();
    if utterances.is_empty() {
        let error = Error::malformed("holds no transcripts as SPLIT/SPEAKER/CHAPTER/*.txt");
        return Err(error.with_remedy("name the folder that holds the splits").in_file(root));
    }
    Ok(utterances)
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut path = path.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

/// Writes `ROOT/LibriSpeech_corpus.txt` unless it exists, and trains on it. `model`, less any
/// `.model`, is the prefix of the two files written.
pub fn create_tokenizer(
    root: &Path,
    model: &Path,
    model_type: ModelType,
    vocab_size: u32,
    context: &Context,
) -> Result<()> {
    let corpus = root.join("LibriSpeech_corpus.txt");
    if !corpus.exists() {
        let utterances = read_transcripts(root, context)?;
        let mut file = AtomicFile::create(&corpus)?;
        utterances.iter().try_for_each(|utterance| writeln!(file, "{}", utterance.sentence))?;
        file.commit()?;
    }
    let options = TrainOptions {
        model_type,
        vocab_size,
        character_coverage: 1.0,
        bos_id: -1,
        eos_id: -1,
        unk_surface: String::new(),
        ..TrainOptions::default()
    };
    let tokenizer = Trainer::from_files(&[&corpus], None, &options, context)?.train()?;
    let prefix = if model.extension().is_some_and(|extension| extension == "model") {
        &model.with_extension("")
    } else {
        model
    };
    // The function that this stands in for replaces them, and has no option to say so.
    output::publish(tokenizer.files_with_vocab(prefix, &[&corpus])?, true, context)
}

/// A rename costs half as much again as the rest, and one over a file makes ext4 flush it. So a
/// new file is written in place, where a part of a zip could not pass for a whole one, and an old
/// file is replaced only if it differs.
fn write_small(path: &Path, bytes: &[u8]) -> Result<()> {
    if let Ok(mut file) = fs::File::create_new(path) {
        return file.write_all(bytes).in_file(path);
    }
    if fs::read(path).is_ok_and(|old| old == bytes) {
        return Ok(());
    }
    atomic::write_unsynced(path, bytes)
}

/// Writes three `torch.save` files for each utterance: its row of `ids` to `ID.{extension}`,
/// their number to `ID.{extension}_len`, and the length of `ID.flac` to `ID.flac_len`.
pub fn write_labels(
    utterances: &[Utterance],
    ids: &Ragged<i32>,
    extension: &str,
    context: &Context,
) -> Result<()> {
    let suffixes = [format!(".{extension}"), format!(".{extension}_len"), ".flac_len".to_owned()];
    let write = |(row, utterance): (usize, &Utterance)| {
        let samples =
            voxmill_audio::probe(&Location::File(with_suffix(&utterance.stem, ".flac")))?.num_samples;
        let ids: Vec<i64> = ids.row(row).iter().map(|&id| id.into()).collect();
        let values = [
            Value::Tensor(Tensor::new(vec![ids.len()], &ids)?),
            Value::Int(ids.len() as i64),
            Value::Int(samples.0 as i64),
        ];
        for (suffix, value) in suffixes.iter().zip(&values) {
            write_small(&with_suffix(&utterance.stem, suffix), &torch::to_bytes(value)?)?;
        }
        context.advance(1)
    };
    context.begin("writing labels", Some(utterances.len() as u64));
    context.install(|| utterances.par_iter().enumerate().try_for_each(write))
}
