//! The characters that a model covers, and the rules for which runs of them may be a piece.

use std::cmp::Reverse;

use unicode_script::{Script, UnicodeScript};

use super::TrainOptions;
use super::specials::Specials;
use super::words::{GAP, Words};
use crate::model::normalizer::SPACE_MARK;

/// A covered character's place in the alphabet, from 1. 0 is any other, and ends a run.
pub type Letter = u32;

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Space,
    /// A combining mark, of the script before it.
    Mark,
    /// May join any script.
    Free,
    /// Is always a piece of its own.
    Alone,
    Of(Script),
}

pub struct Alphabet<'a> {
    /// As pieces spell them, with their counts, commonest first.
    pub characters: Vec<(char, u64)>,
    /// By character of normalised text.
    letters: Vec<Letter>,
    /// By letter.
    classes: Vec<Class>,
    options: &'a TrainOptions,
}

fn class(character: char, options: &TrainOptions) -> Class {
    let is_digit = matches!(character, '0'..='9' | '０'..='９');
    match character.script() {
        _ if character == SPACE_MARK => Class::Space,
        _ if is_digit && options.split_digits => Class::Alone,
        _ if is_digit && !options.split_by_number || !options.split_by_unicode_script => Class::Free,
        // Japanese words mix kana, the long vowel mark and kanji.
        _ if character == 'ー' => Class::Of(Script::Han),
        Script::Hiragana | Script::Katakana => Class::Of(Script::Han),
        Script::Inherited => Class::Mark,
        Script::Unknown => Class::Of(Script::Common),
        script => Class::Of(script),
    }
}

impl<'a> Alphabet<'a> {
    pub fn new(words: &Words, specials: &Specials, options: &'a TrainOptions) -> Self {
        // Zeroed pages cost nothing until they are touched.
        let (mut counts, mut seen) = (vec![0; char::MAX as usize + 1], Vec::new());
        let required = options.required_chars.replace(SPACE_MARK, " ");
        let is_special =
            |&character: &char| specials.values().any(|(piece, _)| piece.chars().eq([spell(character)]));
        let required: String = required.chars().filter(|character| !is_special(character)).collect();
        for (word, count) in
            words.counts.iter().map(|(word, count)| (&**word, *count)).chain([(&*required, 0)])
        {
            for character in word.chars() {
                if counts[character as usize] == 0 {
                    seen.push(character);
                }
                counts[character as usize] += count;
            }
        }
        let mut characters =
            Vec::from_iter(seen.iter().map(|&character| (spell(character), counts[character as usize])));
        characters.sort_unstable_by_key(|&(character, count)| (Reverse(count), character));
        characters.dedup();

        let is_required = |character: char| required.contains(unspell(character));
        let total: u64 = characters.iter().map(|entry| entry.1).sum();
        let mut covered: u64 =
            characters.iter().filter(|entry| is_required(entry.0)).map(|entry| entry.1).sum();
        let takes_all = options.use_all_vocab || options.character_coverage == 1.0;
        characters.retain(|&(character, count)| {
            let wanted = takes_all || ((covered as f64 / total as f64) as f32) < options.character_coverage;
            covered += if wanted && !is_required(character) { count } else { 0 };
            // As in SentencePiece, the places of special pieces count as covered text.
            (wanted || is_required(character)) && character != GAP
        });

        let mut letters = vec![0; seen.iter().max().map_or(0, |&last| last as usize + 1)];
        (1..).zip(&characters).for_each(|(letter, entry)| letters[unspell(entry.0) as usize] = letter);
        let classes = [Class::Alone]
            .into_iter()
            .chain(characters.iter().map(|entry| class(entry.0, options)))
            .collect();
        Self { characters, letters, classes, options }
    }

    /// The letter of a character of the training text.
    #[inline]
    pub fn letter(&self, character: char) -> Letter {
        self.letters.get(character as usize).copied().unwrap_or(0)
    }

    /// The piece that `letters` make.
    pub fn spell<'l>(&self, letters: impl IntoIterator<Item = &'l Letter>) -> String {
        letters.into_iter().map(|&letter| self.characters[letter as usize - 1].0).collect()
    }

    /// Whether any piece can hold these two side by side.
    #[inline]
    pub fn may_touch(&self, left: Letter, right: Letter) -> bool {
        match (self.classes[left as usize], self.classes[right as usize]) {
            (Class::Alone, _) | (_, Class::Alone) => false,
            (Class::Of(left), Class::Of(right)) => left == right,
            _ => true,
        }
    }

    /// Whether two or more `letters`, whose neighbours all [may touch](Self::may_touch), can be a piece.
    pub fn is_piece(&self, letters: &[Letter]) -> bool {
        let (options, last) = (self.options, letters.len() - 1);
        let classes = letters.iter().map(|&letter| self.classes[letter as usize]);
        if last >= options.max_sentencepiece_length as usize {
            return false;
        } else if options.allow_whitespace_only_pieces && classes.clone().all(|class| class == Class::Space) {
            return true;
        }
        let (own_end, far_end) = if options.treat_whitespace_as_suffix { (last, 0) } else { (0, last) };
        let mut script = None;
        classes.enumerate().all(|(at, class)| match class {
            Class::Space if options.split_by_whitespace => at == own_end,
            Class::Space => at != far_end,
            Class::Of(own) => script.replace(own).is_none_or(|before| before == own),
            Class::Mark => true,
            Class::Free | Class::Alone => {
                script = None;
                true
            }
        })
    }
}

/// A character of normalised text as pieces have it.
pub fn spell(character: char) -> char {
    if character == ' ' { SPACE_MARK } else { character }
}

fn unspell(character: char) -> char {
    if character == SPACE_MARK { ' ' } else { character }
}
