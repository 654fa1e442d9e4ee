//! Opt-in clean-up of transcripts, ahead of any tokenizer.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;
use unicode_properties::{GeneralCategoryGroup, UnicodeGeneralCategory};
use unicode_script::{Script, UnicodeScript};
use voxmill_base::text_file;

/// What to change in each transcript. The steps run in the order of the fields; by default there
/// are none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Normalization {
    /// Bring transcripts into a Unicode normal form
    pub unicode_form: UnicodeForm,
    /// Change the case of transcripts
    pub case: Case,
    /// Remove punctuation from transcripts, except apostrophes inside words
    pub punctuation: Punctuation,
    /// Collapse runs of whitespace in transcripts to one space, or remove all of it
    pub whitespace: Whitespace,
}

/// A Unicode normal form.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum UnicodeForm {
    /// As written.
    #[default]
    Keep,
    /// Composed.
    Nfc,
    /// Decomposed.
    Nfd,
    /// Composed, with ligatures and width variants replaced.
    Nfkc,
    /// Decomposed, with ligatures and width variants replaced.
    Nfkd,
}

/// A letter case, by Unicode's rules for no particular language.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Case {
    /// As written.
    #[default]
    Keep,
    /// Lower case.
    Lower,
    /// Upper case.
    Upper,
}

/// What becomes of Unicode's punctuation characters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Punctuation {
    /// As written.
    #[default]
    Keep,
    /// Removed. It leaves a space where words would otherwise fuse.
    Remove,
}

/// What becomes of whitespace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Whitespace {
    /// As written.
    #[default]
    Keep,
    /// One space between words, and none at the ends.
    Collapse,
    /// Removed, as for segmented Chinese.
    Remove,
}

impl Normalization {
    /// Whether it changes nothing.
    pub fn is_identity(&self) -> bool {
        *self == Self::default()
    }

    /// These steps, and those of `other` where these change nothing.
    #[must_use]
    pub fn or(&self, other: &Self) -> Self {
        fn first<T: Default + PartialEq>(own: T, other: T) -> T {
            if own == T::default() { other } else { own }
        }
        Self {
            unicode_form: first(self.unicode_form, other.unicode_form),
            case: first(self.case, other.case),
            punctuation: first(self.punctuation, other.punctuation),
            whitespace: first(self.whitespace, other.whitespace),
        }
    }

    /// `text` after every step.
    pub fn apply<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let text = self.unicode_form.apply(text.into());
        // A change of case can leave the normal form.
        let text = match self.case {
            Case::Keep => text,
            Case::Lower => self.unicode_form.apply(text.to_lowercase().into()),
            Case::Upper => self.unicode_form.apply(text.to_uppercase().into()),
        };
        let text = match self.punctuation {
            Punctuation::Keep => text,
            Punctuation::Remove => remove_punctuation(&text).into(),
        };
        match self.whitespace {
            Whitespace::Keep => text,
            Whitespace::Collapse => text_file::words(&text).collect::<Vec<_>>().join(" ").into(),
            Whitespace::Remove => text_file::words(&text).collect(),
        }
    }
}

impl UnicodeForm {
    fn apply(self, text: Cow<'_, str>) -> Cow<'_, str> {
        match self {
            Self::Keep => text,
            _ if text.is_ascii() => text,
            Self::Nfc => text.nfc().collect(),
            Self::Nfd => text.nfd().collect(),
            Self::Nfkc => text.nfkc().collect(),
            Self::Nfkd => text.nfkd().collect(),
        }
    }
}

pub(crate) fn is_punctuation(character: char) -> bool {
    !(character.is_ascii_alphanumeric() || character == ' ')
        && character.general_category_group() == GeneralCategoryGroup::Punctuation
}

/// Whether `character` is part of a word that spaces would set apart.
fn is_spaced(character: char) -> bool {
    !text_file::is_whitespace(character)
        && (character.is_ascii()
            || !matches!(character.script(), Script::Han | Script::Hiragana | Script::Katakana))
}

fn remove_punctuation(mut text: &str) -> String {
    let mut kept = String::with_capacity(text.len());
    while let Some(start) = text.find(is_punctuation) {
        kept += &text[..start];
        let rest = text[start..].trim_start_matches(is_punctuation);
        if kept.ends_with(is_spaced) && rest.starts_with(is_spaced) {
            let is_apostrophe = matches!(&text[start..text.len() - rest.len()], "'" | "’");
            kept.push(if is_apostrophe { '\'' } else { ' ' });
        }
        text = rest;
    }
    kept + text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_changes_nothing() {
        assert!(matches!(Normalization::default().apply(" Ａ,  b "), Cow::Borrowed(" Ａ,  b ")));
    }

    #[test]
    fn every_step_applies() {
        let mut steps = Normalization {
            unicode_form: UnicodeForm::Nfkc,
            case: Case::Upper,
            punctuation: Punctuation::Remove,
            whitespace: Whitespace::Collapse,
        };
        assert_eq!(
            steps.apply(" “Don’t—a well-known ﬁ\u{301}n,”\t'she' said… "),
            "DON'T A WELL KNOWN FÍN SHE SAID"
        );
        assert_eq!(steps.apply("你好，世界。 再见"), "你好世界 再见");
        (steps.case, steps.whitespace) = (Case::Lower, Whitespace::Remove);
        assert_eq!(steps.apply("甚至 出现\u{3000}ＡＢ"), "甚至出现ab");
    }
}
