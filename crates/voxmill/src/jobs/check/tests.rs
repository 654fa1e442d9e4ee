use std::fs;

use voxmill_base::random::Rng;

use super::*;

/// Twelve rows over five files, of which one is missing and one silent.
fn checker(folder: &Path, rules: Rules) -> Checker {
    let mut rng = Rng::new(&[7]);
    for (name, gain) in [("0", 0.5), ("1", 0.5), ("2", 0.5), ("3", 0.0)] {
        let samples: Vec<f32> = (0..4000).map(|_| gain * rng.unit() as f32).collect();
        voxmill_audio::write(folder.join(format!("{name}.flac")), &samples, 1, 16_000).unwrap();
    }
    let row = |row: usize| {
        let (audio, split) = (format!("{}.flac", row % 5), ["train", "dev"][row % 2]);
        format!("{}\n", json!({"id": format!("u{row}"), "audio": audio, "text": "a b", "split": split}))
    };
    fs::write(folder.join("m.jsonl"), (0..12).map(row).collect::<String>()).unwrap();
    fs::write(folder.join("lexicon.txt"), "a AH\n").unwrap();
    let options = CheckOptions { lexicon: Some(folder.join("lexicon.txt")), ..Default::default() };
    let (settings, context) = (CheckSettings { options, rules, ..Default::default() }, Context::default());
    let manifest = Manifest::read(folder.join("m.jsonl"), &settings.read, &context).unwrap();
    Checker::new(&manifest, &settings, &context).unwrap()
}

#[test]
fn serialised_parts_give_the_findings_of_the_whole_wherever_they_are_cut() {
    let (folder, context) = (tempfile::tempdir().unwrap(), Context::default());
    let checker = checker(folder.path(), Rules::default());
    let whole = checker.all(Vec::new(), &context).unwrap().0;
    let kinds: Vec<_> = whole.groups().map(|group| group[0].kind).collect();
    assert_eq!(
        kinds,
        [Kind::MissingAudio, Kind::SplitLeak, Kind::Silence, Kind::DuplicateAudio, Kind::UnknownWords]
    );
    for cut in 0..=12 {
        let parts = [cut..12, 0..cut].map(|rows| {
            let json = serde_json::to_string(&checker.part(rows, &context).unwrap()).unwrap();
            serde_json::from_str::<Part>(&json).unwrap()
        });
        assert_eq!(checker.finish(Vec::new(), parts.into(), &context).unwrap(), whole, "cut at {cut}");
    }
}

#[test]
fn parts_that_are_missing_repeated_or_foreign_are_refused() {
    let (folder, context) = (tempfile::tempdir().unwrap(), Context::default());
    let ours = checker(folder.path(), Rules::default());
    let theirs = checker(folder.path(), Rules { subsampling: 2, ..Rules::default() });
    let refusal = |second: &Checker, rows| {
        let parts = vec![ours.part(0..6, &context).unwrap(), second.part(rows, &context).unwrap()];
        ours.finish(Vec::new(), parts, &context).unwrap_err().to_string()
    };
    assert!(refusal(&ours, 7..12).contains("no part has rows 6..7"));
    assert!(refusal(&ours, 6..11).contains("no part has rows 11..12"));
    assert!(refusal(&ours, 5..12).contains("two parts have row 5"));
    assert!(refusal(&theirs, 6..12).contains("other data, settings or release"));
}
