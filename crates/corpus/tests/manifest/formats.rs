//! What is written in any format reads back the same.

use serde_json::{Value as Json, json};
use voxmill_base::Context;
use voxmill_base::random::Rng;
use voxmill_corpus::{Format, WriteOptions};

use crate::{Corpus, RATE, read, rows, wav};

const WORDS: [&str; 12] =
    ["say", "\"hi\"", "a,b", "{laugh}", "é", "007", "=1+1", "it's", "a;b|c", "back\\slash", "你好", "null"];

/// Six rows with awkward text: whole files and, if `has_segments`, parts of them.
fn awkward(rng: &mut Rng, has_segments: bool) -> Json {
    let row = |number: u64| {
        let text: Vec<&str> =
            (0..=rng.below(4)).map(|_| WORDS[rng.below(WORDS.len() as u64) as usize]).collect();
        let (speaker, audio) =
            (format!("s{}", number / 2), ["my clips/a.b.wav", "é.wav"][rng.below(2) as usize]);
        let mut row = json!({"id": format!("{speaker}-{number}.x"), "audio": audio, "text": text.join(" "), "speaker": speaker});
        if has_segments && rng.below(2) == 0 {
            (row["start"], row["num_samples"]) =
                ((1 + rng.below(4000)).into(), (500 + rng.below(3000)).into());
        }
        row
    };
    (0..6).map(row).collect()
}

#[test]
fn each_format_gives_back_the_same_speech() {
    use Format::{Csv, Jsonl, Kaldi, Lhotse, Nemo, Paddle, Parquet, SpeechbrainCsv, SpeechbrainJson, Tsv};
    let (corpus, context) = (Corpus::new(), Context::default());
    corpus.put("my clips/a.b.wav", wav(RATE));
    corpus.put("é.wav", wav(RATE + 1));
    let formats = [Jsonl, SpeechbrainCsv, SpeechbrainJson, Nemo, Paddle, Lhotse, Kaldi, Csv, Tsv, Parquet];
    for format in formats.into_iter().filter(|format| cfg!(feature = "parquet") || *format != Parquet) {
        for seed in 0..8 {
            let manifest = corpus.manifest("m.jsonl", &awkward(&mut Rng::new(&[seed]), format != Paddle));
            let dest = corpus.path(&format!("{format:?}{seed}"));
            manifest.write(&dest, &WriteOptions { to: Some(format), overwrite: false }, &context).unwrap();
            let [written, back] = [manifest, read(&dest)].map(|manifest| {
                let fields = ["id", "audio", "sample_rate", "start", "num_samples", "text", "speaker"];
                let mut rows = rows(&manifest.probe(&context).unwrap());
                // SpeechBrain's formats give a whole file the start 0.
                for row in &mut rows {
                    row.entry("start").or_insert(json!(0));
                }
                rows.iter().map(|row| fields.map(|field| row.get(field).cloned())).collect::<Vec<_>>()
            });
            assert_eq!(back, written, "{format:?}, seed {seed}");
        }
    }
}
