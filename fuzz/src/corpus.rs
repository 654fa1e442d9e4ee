//! Manifests, corpus folders, tars, datasets and loader states.
//!
//! Nothing here probes, writes or loads a fuzzed row, since those open the audio that it names.

use std::cell::RefCell;
use std::path::Path;

use serde_json::Value;
use voxmill_base::{Error, Result};
use voxmill_corpus::{Archive, Dataset, Manifest, ReadOptions, WindowOptions, hash_file};
use voxmill_loader::{Hooks, Placement, State, TextLoader, TextLoaderOptions, TextSource};
use voxmill_text::Tokenizer;

use crate::checksums;
use crate::scratch::{self, context, files, folder};

/// Every row has its length, so that indexing it opens no audio.
const MANIFEST: &[u8] = include_bytes!("../manifest.jsonl");
const INDEX: &str = "index";

#[rustfmt::skip]
const SOURCE_FILES: &[&str] = &[
    "manifest", "recordings.jsonl", "supervisions.jsonl",
    "kaldi/wav.scp", "kaldi/segments", "kaldi/text", "kaldi/feats.scp", "kaldi/reco2dur", "kaldi/utt2spk",
    "kaldi/utt2dur", "kaldi/utt2num_frames", "kaldi/spk2gender",
    "tars/a_0.tar", "tars/tarred_audio_manifest.json",
    "ljspeech/metadata.csv", "ljspeech/wavs/a.wav",
    "an4/etc/an4_test.transcription", "an4/wav/a.sph",
    "voice/train.tsv", "voice/clips/a.mp3",
    "libritts/1/2/1_2.trans.tsv", "librispeech/1/2/1-2.trans.txt",
    "plain/metadata.csv", "plain/a.txt", "plain/a.wav",
    "hub/README.md", "hub/data/train.parquet", "saved/state.json", "saved/data.arrow",
    "shar/cuts.0.jsonl", "shar/recording.0.tar", "shar/score.0.jsonl", "shar/clean.0.tar",
];

/// With one root, no file is opened to tell which of two a path means.
fn options(root: &Path) -> ReadOptions {
    let variables = [("root".to_owned(), "data".to_owned())].into();
    ReadOptions { audio_root: Some(root.to_owned()), variables, ..ReadOptions::default() }
}

fn exercise(manifest: &Manifest) -> Result<()> {
    let (lengths, splits) = (manifest.num_samples().len(), manifest.split_codes().len());
    assert_eq!([lengths, splits, manifest.sample_rates().len()], [manifest.len(); 3]);
    let _ = (manifest.fingerprint(), manifest.is_probed(), manifest.rows_in_splits(&["*"]));
    for index in 0..manifest.len() {
        let row = manifest.row(index);
        row.fields().for_each(drop);
        // This reads only the fuzzed file itself.
        drop(row.embedded.as_ref().map(|recording| recording.read()));
        // Without a length, the file would be asked for its size.
        if row.byte_offset.is_none() || row.byte_length.is_some() {
            drop(manifest.request(index).map_err(|error| manifest.locate(index, error)));
        }
    }
    manifest.to_arrow().map(drop)
}

/// The source is the first file, or the folder that it is in.
pub fn source(input: &[u8]) -> Result<()> {
    let (files, folder) = (files(input, SOURCE_FILES), folder());
    for (name, contents) in &files {
        let fixed = name.ends_with(".tar").then(|| checksums::tar(contents));
        scratch::write(folder.join(name), fixed.as_deref().unwrap_or(contents));
    }
    let Some(top) = files.first().and_then(|(name, _)| name.split('/').next()) else { return Ok(()) };
    // A list of shards would have the tars that it names opened. In UTF-16 it has a NUL for each letter.
    let letters: Vec<u8> = files[0].1.iter().copied().filter(|byte| *byte != 0).collect();
    if top == files[0].0 && letters.windows(4).any(|window| window == b".tar") {
        return Ok(());
    }
    exercise(&Manifest::read_with_faults(folder.join(top), &options(&folder), &context())?.0)
}

/// A corpus in an archive. Its name does not decide whether it is compressed.
pub fn archive(input: &[u8]) -> Result<()> {
    let path = scratch::write(folder().join("corpus.tar.gz"), &checksums::tar(input));
    let archive = Archive::at(&path.into())?.unwrap();
    let manifest = archive.read(&ReadOptions::default(), &context(), &mut |_, _| Ok(()))?;
    (0..manifest.len()).for_each(|row| manifest.row(row).fields().for_each(drop));
    Ok(())
}

/// A brace pattern, for names in an empty folder.
pub fn pattern(input: &[u8]) -> Result<()> {
    let name = format!("x{}", String::from_utf8_lossy(input).replace('/', ""));
    Manifest::read(folder().join(name), &ReadOptions::default(), &context()).map(drop)
}

/// A file of cues for the recording `a`, or GigaSpeech's JSON. Windows between cues open no audio.
pub fn cues(input: &[u8]) -> Result<()> {
    let names = ["a.srt", "a.vtt", "a.TextGrid", "a.stm", "a.rttm", "a.ctm", "GigaSpeech.json"];
    let folder = folder();
    let Some((name, contents)) = files(input, &names).pop() else { return Ok(()) };
    scratch::write(folder.join("a.wav"), b"");
    let path = scratch::write(folder.join(name), contents);
    let (manifest, _) = Manifest::read_with_faults(path, &options(&folder), &context())?;
    exercise(&manifest)?;
    // A manifest of another kind, under the name of the JSON, may have rows whose lengths would be probed.
    if manifest.has_field(voxmill_corpus::CUE) && !name.ends_with(".json") {
        exercise(&manifest.windows(&WindowOptions::default(), &context())?)?;
    }
    Ok(())
}

/// The description and the index of a prepared or packed dataset.
pub fn dataset(input: &[u8]) -> Result<()> {
    let folder = folder();
    scratch::write(folder.join(Dataset::MANIFEST), MANIFEST);
    for (name, contents) in files(input, &[Dataset::DESCRIPTION, INDEX]) {
        if name == INDEX {
            let name = format!(".voxmill/index-v2-{}", hash_file(&folder.join(Dataset::MANIFEST))?);
            let trailer = [xxhash_rust::xxh3::xxh3_64(contents), contents.len() as u64].map(u64::to_le_bytes);
            scratch::write(folder.join(name), &[contents, trailer.as_flattened()].concat());
        } else {
            scratch::write(folder.join(name), contents);
        }
    }
    let options = ReadOptions { variables: Default::default(), ..options(&folder) };
    let manifest = Manifest::read(&folder, &options, &context())?;
    drop(voxmill_labels::Request::default().resolve(Some(&manifest)));
    exercise(&manifest)
}

fn loader() -> Result<TextLoader> {
    let manifest =
        Manifest::read(scratch::write(folder().join("m.jsonl"), MANIFEST), &Default::default(), &context())?;
    let hooks =
        Hooks { tokenizer: Some(Tokenizer::from_table("<unk> 0\ne 1\n".into(), None)?), ..Hooks::default() };
    let (weights, max_utterances) = (Some(vec![1.0, 2.0, 4.0]), Some(3));
    let options = TextLoaderOptions {
        split: vec!["*".into()],
        weights,
        max_utterances,
        eos_id: Some(1),
        ..TextLoaderOptions::default()
    };
    TextLoader::new(vec![TextSource::Transcripts(manifest); 3], &options, hooks, &context())
}

/// The number of ranks, then a state, which gets the loader's own settings unless it has some.
pub fn state(input: &[u8]) -> Result<()> {
    thread_local!(static LOADER: RefCell<TextLoader> = RefCell::new(loader().unwrap()));
    let Some((ranks, json)) = input.split_first() else { return Ok(()) };
    let mut saved: Value = serde_json::from_slice(json).map_err(Error::malformed)?;
    LOADER.with_borrow_mut(|loader| {
        if let Value::Object(fields) = &mut saved {
            fields.entry("settings").or_insert(loader.state().settings.into());
        }
        let world_size = 1 + usize::from(ranks % 16);
        loader.place(Placement {
            rank: Some(usize::from(ranks / 16) % world_size),
            world_size: Some(world_size),
        });
        loader.load_state(&State::from_json(saved)?)?;
        let steps = loader.steps_to_run().unwrap();
        let last = loader.state_after(steps).unwrap();
        assert_eq!(loader.iter().unwrap().map(Result::unwrap).count() as u64, steps);
        assert_eq!(loader.state(), last);
        Ok(())
    })
}
