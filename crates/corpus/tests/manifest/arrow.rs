//! To Arrow and back.

use std::sync::Arc;

use arrow_array::types::Int8Type;
use arrow_array::{ArrayRef, DictionaryArray, Float32Array, StringViewArray};
use arrow_schema::DataType;
use serde_json::{Value as Json, json};
use voxmill_base::Context;
use voxmill_base::random::Rng;
use voxmill_corpus::{Manifest, ReadOptions, RecordBatch};

use crate::{Corpus, column, rows};

fn from_arrow(batches: &[RecordBatch], picks: Option<&[u64]>) -> Manifest {
    Manifest::from_arrow(batches, picks, &ReadOptions::default(), &Context::default()).unwrap()
}

/// A value whose kind at each depth is mostly that of `habit`, so that rows often share a type.
fn any_value(rng: &mut Rng, habit: &[u64]) -> Json {
    let Some((usual, deeper)) = habit.split_first() else { return json!("é\"\n") };
    match if rng.below(12) == 0 { rng.below(9) } else { *usual } {
        0 => Json::Null,
        1 => json!(rng.below(2) == 0),
        2 => json!(u64::MAX >> rng.below(11)),
        3 => json!(rng.unit()),
        4 => json!("null"),
        5 | 6 => (0..rng.below(3)).map(|_| any_value(rng, deeper)).collect(),
        _ => (0..rng.below(3)).map(|_| (["a", "b"][rng.below(2) as usize], any_value(rng, deeper))).collect(),
    }
}

#[test]
fn any_values_come_back_equal() {
    let corpus = Corpus::new();
    for seed in 0..300 {
        let mut rng = Rng::new(&[seed]);
        let habit = [5 + rng.below(4), rng.below(9), rng.below(9)];
        let row = |number| json!({"audio": format!("{number}.wav"), "x": [any_value(&mut rng, &habit)]});
        let manifest = corpus.manifest("m.jsonl", &(0..5).map(row).collect());
        let batch = manifest.to_arrow().unwrap();
        assert_eq!(
            rows(&from_arrow(&[batch.slice(0, 2), batch.slice(2, 3)], None)),
            rows(&manifest),
            "seed {seed}"
        );
    }
}

#[test]
fn times_and_names_keep_their_meaning() {
    let listed = json!([
        {"audio": "a.wav", "duration": 1.5, "whole_file": true, "stop": "word", "sentence": "x", "text": "y"},
        {"audio": "b.wav", "duration": 1.5, "segments": [{"offset": 0.5, "duration": 1.5}]},
        {"audio": "c.ogg", "sample_rate": 16000, "start": 7, "num_samples": 9, "channel": 1},
        {"audio": "d.tar", "byte_offset": 0, "byte_length": 44, "offset": 0.25},
    ]);
    let manifest = Corpus::new().manifest("m.jsonl", &listed);
    let batch = manifest.to_arrow().unwrap();
    let DataType::LargeList(item) = batch["segments"].data_type() else { panic!("not a list") };
    assert!(matches!(item.data_type(), DataType::Struct(members) if members.len() == 2));
    let (back, expected) = (from_arrow(&[batch], Some(&[3, 2, 1, 0])), manifest.select(vec![3, 2, 1, 0]));
    assert_eq!(rows(&back), rows(&expected));
    assert!((0..4).all(|row| back.row(row).extent == expected.row(row).extent));
}

#[test]
fn columns_go_by_their_usual_names() {
    let columns: [(&str, ArrayRef); 3] = [
        ("path", Arc::new(StringViewArray::from(vec!["/a.wav", "/b.wav"]))),
        ("locale", Arc::new([Some("de"), None].into_iter().collect::<DictionaryArray<Int8Type>>())),
        ("cer", Arc::new(Float32Array::from(vec![f32::NAN, 0.1]))),
    ];
    let manifest = from_arrow(&[RecordBatch::try_from_iter(columns).unwrap()], None);
    assert_eq!(column(&manifest, "audio"), json!(["/a.wav", "/b.wav"]));
    assert_eq!(
        (column(&manifest, "language"), column(&manifest, "cer")),
        (json!(["de", null]), json!([null, 0.1]))
    );
}
