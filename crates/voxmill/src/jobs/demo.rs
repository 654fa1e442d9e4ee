//! The main job, on a small built-in corpus of synthesised speech.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{EpochReport, PrepareOptions, PrepareSettings, epoch, prepare};
use crate::base::atomic::AtomicFile;
use crate::base::output;
use crate::loader::{Loader, LoaderOptions};
use crate::{Context, Result};

const SENTENCES: &str = include_str!("../../demo/sentences.txt");

macro_rules! recordings {
    ($($number:literal)*) => { &[$(include_bytes!(concat!("../../demo/", $number, ".flac"))),*] };
}

/// Two voices take turns.
const RECORDINGS: &[&[u8]] = recordings!(0 1 2 3 4 5 6 7 8 9 10 11);

/// What the demo made, and what a model would have been given.
#[derive(Clone, Debug, Serialize)]
pub struct DemoReport {
    /// The corpus, in LibriSpeech's layout.
    pub corpus: PathBuf,
    /// The prepared dataset.
    pub dataset: PathBuf,
    /// The shape of the first batch's features.
    pub input_shape: Vec<usize>,
    /// That batch's utterances: id, transcript and token ids.
    pub utterances: Vec<(String, String, Vec<i64>)>,
    /// A whole epoch.
    pub epoch: EpochReport,
}

/// Writes the corpus into `folder`, prepares it, and runs an epoch.
pub fn demo(folder: &Path, overwrite: bool, context: &Context) -> Result<DemoReport> {
    let (corpus, dataset) = (folder.join("corpus"), folder.join("data"));
    let mut files = Vec::new();
    for voice in 1..=2 {
        let (chapter, mut transcript) = (corpus.join(format!("train/{voice}/1")), String::new());
        for (number, (sentence, audio)) in
            SENTENCES.lines().zip(RECORDINGS).skip(voice - 1).step_by(2).enumerate()
        {
            let id = format!("{voice}-1-{number:04}");
            files.push(AtomicFile::with_contents(chapter.join(format!("{id}.flac")), audio)?);
            transcript += &format!("{id} {sentence}\n");
        }
        files.push(AtomicFile::with_contents(chapter.join(format!("{voice}-1.trans.txt")), transcript)?);
    }
    output::publish(files, overwrite, context)?;
    let options = PrepareOptions { vocab_size: Some(80), overwrite, ..Default::default() };
    prepare(&corpus, &dataset, &PrepareSettings { options, ..Default::default() }, context)?;

    let open =
        || Loader::open(&dataset, &LoaderOptions { max_duration: Some(10.0), ..Default::default() }, context);
    let batch = open()?.iter()?.next().expect("an epoch has a batch")?;
    let tokens = batch.tokens.unwrap_or_default();
    let rows = tokens
        .values
        .chunks(tokens.width.max(1))
        .zip(&tokens.lengths)
        .map(|(row, &len)| row[..len as usize].to_vec());
    let utterances = batch
        .ids
        .into_iter()
        .zip(batch.texts)
        .zip(rows)
        .map(|((id, text), ids)| (id, text.unwrap_or_default(), ids));
    let (utterances, epoch) = (utterances.collect(), epoch(&mut open()?, 1, context)?);
    Ok(DemoReport { corpus, dataset, input_shape: batch.input_shape, utterances, epoch })
}

impl fmt::Display for DemoReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Prepared {} as {}.\n", self.corpus.display(), self.dataset.display())?;
        writeln!(f, "The first batch has fbank features of shape {:?}, and these tokens:", self.input_shape)?;
        for (id, text, tokens) in &self.utterances {
            writeln!(f, "  {id}  {text}\n  {:width$}  {tokens:?}", "", width = id.len())?;
        }
        write!(f, "\nOne epoch:\n{}", self.epoch)
    }
}
