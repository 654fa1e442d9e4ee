//! Selecting, merging and changing rows, and their segments and tracks.

use serde_json::json;
use voxmill_base::Context;
use voxmill_corpus::{Cell, Extent, FilterOptions, MAIN_ROLE, Manifest, Value};

use crate::{Corpus, RATE, column, rows, wav};

fn three(corpus: &Corpus) -> Manifest {
    let row = |id: &str, split: &str, seconds: u32| {
        corpus.put(&format!("{id}.wav"), wav(seconds * RATE));
        json!({"audio": format!("{id}.wav"), "split": split, "text": id})
    };
    corpus.manifest("m.jsonl", &json!([row("a", "train", 1), row("b", "dev", 2), row("c", "train", 3)]))
}

#[test]
fn selections_compose() {
    let (corpus, context) = (Corpus::new(), Context::default());
    let reversed = three(&corpus).select(vec![2, 1, 0]);
    let training = reversed.select(reversed.rows_in_splits(&["tr*"]).unwrap());
    assert_eq!(column(&training, "id"), json!(["c", "a"]));
    assert_ne!(training.fingerprint(), reversed.fingerprint());
    let short = training.filter(&FilterOptions { max_duration: Some(2.0), ..Default::default() }, &context);
    assert_eq!(column(&short.unwrap(), "id"), json!(["a"]));
}

#[test]
fn a_merge_keeps_paths_and_refuses_shared_ids() {
    let (one, other, context) = (Corpus::new(), Corpus::new(), Context::default());
    let parts = [three(&one).select(vec![0]), three(&other).select(vec![0])];
    assert!(Manifest::merge(&parts, false, &context).unwrap_err().message().contains("duplicate id"));
    let merged = Manifest::merge(&parts, true, &context).unwrap();
    assert_eq!(column(&merged, "id"), json!(["1-a", "2-a"]));
    assert_eq!(column(&merged, "audio"), json!([one.path("a.wav"), other.path("a.wav")]));
}

#[test]
fn segments_are_parsed_and_their_texts_rewritten() {
    let (corpus, context) = (Corpus::new(), Context::default());
    let segments =
        json!([{"offset": 0.5, "duration": 1, "text": "one"}, {"id": "x", "offset": 2, "duration": 1}]);
    let listed = json!([{"audio": "a.wav", "text": "one", "segments": segments}, {"audio": "b.wav"}]);
    let manifest =
        corpus.manifest("m.jsonl", &listed).map_texts(|text| text.to_uppercase().into(), &context).unwrap();
    let segments = manifest.segments(&context).unwrap();
    let found: Vec<_> = segments.listed(0).unwrap().map(|one| (one.id, one.offset, one.text)).collect();
    assert_eq!(found, [("a".into(), 0.5, Some("ONE".into())), ("x".into(), 2.0, None)]);
    assert_eq!((manifest.text(0), segments.listed(1).is_none()), (Some("ONE"), true));
}

#[test]
fn a_mix_lasts_until_its_last_track_ends() {
    let (corpus, context) = (Corpus::new(), Context::default());
    three(&corpus);
    let mix = json!([{"id": "m", "tracks": [{"audio": "b.wav"}, {"audio": "a.wav", "at": 1.5}]}]);
    let manifest = corpus.manifest("mix.jsonl", &mix).probe(&context).unwrap();
    assert_eq!((manifest.is_mix(0), manifest.seconds(0)), (true, Some(2.5)));
    assert_eq!(manifest.tracks(MAIN_ROLE, true, &context).unwrap().of(0), 0..2);
}

#[test]
fn a_change_drops_what_it_outdates() {
    let (corpus, context) = (Corpus::new(), Context::default());
    let whole = three(&corpus).select(vec![1]).probe(&context).unwrap();
    let with = |manifest: &Manifest, name: &'static str, value: Value<'static>| {
        let changed =
            manifest.map(|_| Ok(vec![(name.into(), Cell::Value(value.clone()))]), &context).unwrap();
        changed.probe(&context).unwrap()
    };
    let span = |manifest: &Manifest| (manifest.start_seconds(0), manifest.seconds(0).unwrap());
    let (tail, longer) = (with(&whole, "offset", Value::number(0.5)), Value::Text("c.wav".into()));
    assert_eq!(span(&tail), (0.5, 1.5));
    assert_eq!(span(&with(&whole, "duration", Value::number(0.25))), (0.0, 0.25));
    assert_eq!(span(&with(&whole, "audio", longer.clone())), (0.0, 3.0));
    assert_eq!(span(&with(&tail, "audio", longer)), (0.5, 1.5));
    let silent = with(&whole, "text", Value::Json("null".into()));
    assert_eq!((silent.text(0), silent.row(0).extent), (None, Extent::Whole));
}

#[test]
fn a_manifest_comes_back_from_its_bytes() {
    let corpus = Corpus::new();
    let manifest = three(&corpus).select(vec![2, 0]);
    let bytes = manifest.to_bytes().unwrap();
    let back = Manifest::from_bytes(&bytes).unwrap();
    assert_eq!((rows(&back), back.fingerprint()), (rows(&manifest), manifest.fingerprint()));
    assert!((0..bytes.len()).step_by(7).all(|len| Manifest::from_bytes(&bytes[..len]).is_err()));
}
