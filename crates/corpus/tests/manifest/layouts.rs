//! Each corpus is recognised as it is published.

use serde_json::json;
use voxmill_corpus::SourceKind;

use crate::{Corpus, column, read, wav};

/// Checks the kind, and the id, text, speaker and split, of a corpus with one utterance.
fn check(kind: SourceKind, (listing, text): (&str, &str), audio: &str, expected: [Option<&str>; 4]) {
    let corpus = Corpus::new();
    corpus.put(listing, text);
    let audio = corpus.put(audio, wav(800));
    let manifest = read(&corpus.path(""));
    assert_eq!((manifest.kind(), column(&manifest, "audio")), (kind, json!([audio])));
    assert_eq!([Some(manifest.id(0)), manifest.text(0), manifest.speaker(0), manifest.split(0)], expected);
}

#[test]
fn librispeech() {
    let (listing, expected) =
        (("dev-clean/1/2/1-2.trans.txt", "1-2-0000 HI\n"), ["1-2-0000", "HI", "1", "dev-clean"]);
    check(SourceKind::Librispeech, listing, "dev-clean/1/2/1-2-0000.flac", expected.map(Some));
}

#[test]
fn libritts() {
    let listing = ("dev/1/2/1_2.trans.tsv", "1_2_0\tMr. X\tMister X\n");
    check(SourceKind::Libritts, listing, "dev/1/2/1_2_0.wav", ["1_2_0", "Mister X", "1", "dev"].map(Some));
}

#[test]
fn aishell() {
    let listing = ("transcript/aishell_transcript_v0.8.txt", "B1 你 好\n");
    check(SourceKind::Aishell, listing, "wav/dev/S1/B1.wav", ["B1", "你 好", "S1", "dev"].map(Some));
}

#[test]
fn ljspeech() {
    let listing = ("metadata.csv", "LJ1|in 2|in two\n");
    check(SourceKind::Ljspeech, listing, "wavs/LJ1.wav", [Some("LJ1"), Some("in two"), None, None]);
}

#[test]
fn mls() {
    let listing = ("dev/transcripts.txt", "1_2_0\thallo\n");
    check(SourceKind::Mls, listing, "dev/audio/1/2/1_2_0.flac", ["1_2_0", "hallo", "1", "dev"].map(Some));
}

#[test]
fn an4() {
    let listing = ("etc/an4_train.transcription", "<s> YES </s> (an1-fa-b)\n");
    check(
        SourceKind::An4,
        listing,
        "wav/an4_clstk/fa/an1-fa-b.wav",
        ["an1-fa-b", "YES", "fa", "train"].map(Some),
    );
}

#[test]
fn common_voice() {
    let listing = ("test.tsv", "client_id\tpath\tsentence\nc\ta.wav\tHi\n");
    check(SourceKind::CommonVoice, listing, "clips/a.wav", ["a", "Hi", "c", "test"].map(Some));
}

#[test]
fn kaldi() {
    check(SourceKind::Kaldi, ("wav.scp", "u a.wav\n"), "a.wav", [Some("u"), None, None, None]);
}

#[test]
fn transcripts_beside_audio() {
    let expected = [Some("train/a"), Some("one two"), None, Some("train")];
    check(SourceKind::Folder, ("train/a.txt", "one\r\ntwo\r\n"), "train/a.wav", expected);
}

#[test]
fn a_table_beside_audio() {
    let listing = ("test/metadata.csv", "file_name,transcription\na.wav,hi\n");
    check(SourceKind::Folder, listing, "test/a.wav", [Some("test/a"), Some("hi"), None, Some("test")]);
}

#[cfg(feature = "parquet")]
#[test]
fn hugging_face() {
    let (corpus, context) = (Corpus::new(), voxmill_base::Context::default());
    let clip = voxmill_corpus::Cell::Audio { bytes: wav(800).into(), name: Some("a.wav".into()) };
    let rows = voxmill_corpus::Manifest::from_records(
        &[vec![("audio".into(), clip)]],
        &Default::default(),
        &context,
    );
    std::fs::create_dir(corpus.path("data")).unwrap();
    rows.unwrap()
        .write(corpus.path("data/train-00000-of-00001.parquet"), &Default::default(), &context)
        .unwrap();
    let manifest = read(&corpus.path(""));
    assert_eq!((manifest.id(0), manifest.split(0)), ("a", Some("train")));
    assert_eq!(manifest.row(0).embedded.unwrap().read().unwrap(), wav(800));
}
