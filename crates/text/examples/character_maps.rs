//! Compiles Unicode's data into the character maps of `maps/`, which trained models embed.
//!
//! The maps are kept as files because compiling them takes far longer than training a small model.
//! After a Unicode release, run `cargo run -p voxmill-text --example character_maps`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use foldhash::HashMap;
use unicode_normalization::UnicodeNormalization;

type Rules = HashMap<String, String>;

fn all_characters() -> impl Iterator<Item = char> {
    '\u{1}'..=char::MAX
}

/// NFKC as far as a longest-match table can hold it: each character's normal form, and each way
/// to write the parts of a composed character.
fn nfkc() -> Rules {
    let (mut rules, mut decompositions) = (Rules::default(), BTreeSet::new());
    let mut variants = BTreeMap::<char, Vec<char>>::new();
    for character in all_characters() {
        let parts: Vec<char> = character.nfkd().collect();
        if parts == [character] {
            continue;
        }
        rules.insert(character.into(), character.nfkc().collect());
        match parts[..] {
            [part] => variants.entry(part).or_default().push(character),
            _ => _ = decompositions.insert(String::from_iter(parts)),
        }
    }
    for parts in decompositions.iter().filter(|parts| !unicode_normalization::is_nfc(parts)) {
        let mut spellings = vec![String::new()];
        for part in parts.chars() {
            let choices = || variants.get(&part).into_iter().flatten().chain([&part]);
            spellings = spellings
                .iter()
                .flat_map(|start| choices().map(move |next| format!("{start}{next}")))
                .collect();
        }
        let composed: String = parts.nfc().collect();
        rules.extend(spellings.into_iter().map(|spelling| (spelling, composed.clone())));
    }
    without_redundant(rules)
}

/// SentencePiece's changes for translation: controls go, and invisible separators become spaces.
fn for_nmt(mut rules: Rules) -> Rules {
    let controls = ('\u{1}'..='\u{1f}').chain(['\u{7f}', '\u{8f}', '\u{9f}']);
    rules.extend(controls.map(|control| (control.into(), String::new())));
    let separators =
        "\t\n\u{c}\r\u{61c}\u{1680}\u{200b}\u{200c}\u{200e}\u{200f}\u{2028}\u{2029}▁\u{feff}\u{fffd}";
    rules.extend(separators.chars().map(|separator| (separator.into(), " ".into())));
    // Japanese tells the full-width tilde from the ASCII one.
    rules.remove("～");
    without_redundant(rules)
}

fn case_folded(mut rules: Rules) -> Rules {
    let fold =
        |character| unicode_case_mapping::case_folded(character).and_then(|code| char::from_u32(code.get()));
    for replacement in rules.values_mut() {
        *replacement = replacement.chars().map(|character| fold(character).unwrap_or(character)).collect();
    }
    for (character, folded) in all_characters().filter_map(|character| Some((character, fold(character)?))) {
        rules.entry(character.into()).or_insert(folded.into());
    }
    without_redundant(rules)
}

/// Drops the rules whose effect shorter ones already have.
fn without_redundant(rules: Rules) -> Rules {
    let mut rules = Vec::from_iter(rules);
    rules.sort_by_cached_key(|(pattern, _)| pattern.chars().count());
    let mut kept = Rules::default();
    for (pattern, replacement) in rules {
        if apply(&kept, &pattern) != replacement {
            kept.insert(pattern, replacement);
        }
    }
    kept
}

fn apply(rules: &Rules, mut text: &str) -> String {
    let mut result = String::new();
    while let Some(first) = text.chars().next() {
        let mut prefixes = (1..=text.len()).rev().filter_map(|len| text.get(..len));
        let rule = prefixes.find_map(|prefix| Some((prefix.len(), rules.get(prefix)?.as_str())));
        let (len, replacement) = rule.unwrap_or((first.len_utf8(), &text[..first.len_utf8()]));
        result += replacement;
        text = &text[len..];
    }
    result
}

fn maps() -> [(PathBuf, Vec<u8>); 4] {
    let plain = nfkc();
    let nmt = for_nmt(plain.clone());
    let all = [
        ("nfkc_cf", case_folded(plain.clone())),
        ("nmt_nfkc_cf", case_folded(nmt.clone())),
        ("nfkc", plain),
        ("nmt_nfkc", nmt),
    ];
    all.map(|(name, rules)| {
        (
            format!("{}/maps/{name}.bin", env!("CARGO_MANIFEST_DIR")).into(),
            voxmill_text::compile_character_map(&rules.into_iter().collect()),
        )
    })
}

fn main() -> std::io::Result<()> {
    maps().into_iter().try_for_each(|(path, map)| std::fs::write(path, map))
}

#[test]
fn the_stored_maps_are_what_this_program_writes() {
    for (path, map) in maps() {
        assert!(std::fs::read(&path).unwrap() == map, "{} is out of date", path.display());
    }
}
