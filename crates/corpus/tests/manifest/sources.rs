//! The forms of a source, and the options that all of them take.

use serde_json::{Value as Json, json};
use voxmill_base::{Context, Result};
use voxmill_corpus::{AnySource, Manifest};

use crate::{Corpus, column, wav};

fn read(source: impl Into<AnySource>, options: Json) -> Result<Manifest> {
    Manifest::read(source, &serde_json::from_value(options).unwrap(), &Context::default())
}

#[test]
fn audio_files_are_rows() {
    let corpus = Corpus::new();
    let files = vec![corpus.put("x/a.wav", wav(8)), corpus.put("y/a.wav", wav(8))];
    corpus.put("x/a.txt", "hello\n");
    let manifest = read(AnySource::AudioFiles(files.clone()), json!({})).unwrap();
    assert_eq!(column(&manifest, "id"), json!(["x/a", "y/a"]));
    assert_eq!(
        (column(&manifest, "audio"), column(&manifest, "text")),
        (json!(files), json!(["hello", null]))
    );
    assert_eq!(column(&read(&files[1], json!({})).unwrap(), "id"), json!(["a"]));
}

#[test]
fn a_manifest_takes_options_or_refuses_them() {
    let corpus = Corpus::new();
    let manifest =
        corpus.manifest("m.jsonl", &json!([{"audio": "a.wav"}, {"audio": "b.wav", "split": "dev"}]));
    let options =
        json!({"audio_root": corpus.path("far"), "defaults": {"split": "train"}, "splits": ["train"]});
    assert_eq!(column(&read(&manifest, options).unwrap(), "audio"), json!([corpus.path("far/a.wav")]));
    assert!(read(&manifest, json!({"header": ["audio"]})).unwrap_err().message().contains("--header"));
}

#[test]
fn a_join_loses_no_value_and_changes_no_audio() {
    let corpus = Corpus::new();
    let manifest = corpus.manifest(
        "m.jsonl",
        &json!([{"audio": "a.wav", "text": "own"}, {"audio": "b.wav"}, {"audio": "c.wav"}]),
    );
    let table = corpus.put("t.csv", "utt_id,sentence,duration\nb,two,2\na,one,1\nz,none,3\n");
    let joined = read(manifest, json!({"join": table})).unwrap();
    assert_eq!(column(&joined, "text"), json!(["own", "two", null]));
    assert_eq!(column(&joined, "joined_text"), json!(["one", null, null]));
    assert_eq!((column(&joined, "joined_duration"), joined.seconds(0)), (json!(["1", "2", null]), None));
}
