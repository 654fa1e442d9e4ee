//! The character maps of the models that `prepare` trains.
//!
//! Such a model changes no text, but for making tabs and line breaks spaces. If a [`Normalization`]
//! was chosen, voxmill applies it exactly, before the model. SentencePiece knows only character
//! maps, so the file's map is that normalisation as nearly as longest-match rules can give it, and
//! leaves normalised text as it is.

use std::collections::{BTreeMap, HashSet};

use unicode_normalization::UnicodeNormalization;
use voxmill_base::text_file;

use super::character_map::compile;
use crate::normalization::is_punctuation;
use crate::{Normalization, Punctuation, UnicodeForm, Whitespace};

/// The name of the normaliser in these models.
pub const NAME: &str = "voxmill";

/// A line of `tokens.txt` could not hold these as tokens.
const SEPARATORS: &str = "\t\n\u{b}\u{c}\r\u{1c}\u{1d}\u{1e}\u{1f}\u{85}\u{2028}\u{2029}";

fn separator_rules(space: &str) -> BTreeMap<String, String> {
    SEPARATORS.chars().map(|separator| (separator.into(), space.into())).collect()
}

/// The map for text that is normalised already.
pub fn plain() -> Vec<u8> {
    compile(&separator_rules(" "))
}

/// The characters that a step may change. Ideographs, syllabaries and private use are most of the rest.
fn changeable(form: UnicodeForm) -> impl Iterator<Item = char> {
    let hangul = ('\u{ac00}'..='\u{d7a3}').filter(move |_| form != UnicodeForm::Keep);
    let ranges = [
        '\u{1}'..='\u{33ff}',
        '\u{a4fe}'..='\u{abff}',
        '\u{f900}'..='\u{11fff}',
        '\u{16a00}'..='\u{16fff}',
        '\u{1cc00}'..='\u{1fbff}',
        '\u{2f800}'..='\u{2fa1f}',
    ];
    ranges.into_iter().flatten().chain(hangul)
}

/// The map that gives SentencePiece `normalization`, for a model whose pieces hold only `alphabet`.
pub fn with_normalization(normalization: &Normalization, alphabet: &HashSet<char>) -> Vec<u8> {
    let space = if normalization.whitespace == Whitespace::Remove { "" } else { " " };
    let removes_punctuation = normalization.punctuation == Punctuation::Remove;
    let form_and_case =
        Normalization { punctuation: Punctuation::Keep, whitespace: Whitespace::Keep, ..*normalization };
    let rewrite = |pattern: &str| {
        // Wide punctuation stands between ideographs, where it leaves no space.
        let is_wide =
            pattern.starts_with(|first| matches!(first, '\u{3001}'..='\u{303f}' | '\u{ff01}'..='\u{ff65}'));
        let mut replacement = String::new();
        for character in form_and_case.apply(pattern).chars() {
            match character {
                '\'' | '’' if removes_punctuation => replacement.push('\''),
                _ if removes_punctuation && is_punctuation(character) => {
                    replacement += if is_wide { "" } else { space }
                }
                _ if normalization.whitespace != Whitespace::Keep && text_file::is_whitespace(character) => {
                    replacement += space
                }
                _ => replacement.push(character),
            }
        }
        replacement
    };
    let mut rules = separator_rules(space);
    let mut add = |pattern: String| {
        let replacement = rewrite(&pattern);
        // Text that the model lacks before and after is unknown either way.
        let matters = |character: char| character == ' ' || alphabet.contains(&character);
        if replacement != pattern
            && (replacement.is_empty() || replacement.contains(matters) || pattern.contains(matters))
        {
            rules.insert(pattern, replacement);
        }
    };
    let composes = matches!(normalization.unicode_form, UnicodeForm::Nfc | UnicodeForm::Nfkc);
    for character in changeable(normalization.unicode_form) {
        add(character.into());
        let parts: Vec<char> = if composes { character.nfd().collect() } else { Vec::new() };
        if let [start @ .., last] = &parts[..]
            && !start.is_empty()
        {
            add(String::from_iter(&parts));
            add(start.iter().copied().nfc().chain([*last]).collect());
        }
    }
    if removes_punctuation {
        // An apostrophe stays only inside a word.
        for apostrophe in ['\'', '’'] {
            for beside in " .,;:!?\"“”()-—".chars() {
                rules.insert(format!("{apostrophe}{beside}"), space.into());
                rules.insert(format!("{beside}{apostrophe}"), space.into());
            }
        }
    }
    compile(&rules)
}
