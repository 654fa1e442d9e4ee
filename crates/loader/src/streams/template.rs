//! Text with fields in braces, such as `<s>{language}: {text}</s>`.
//!
//! A template is cut at its special tokens when it is parsed, before any field is filled in. So a
//! transcript that spells a special token stays text.

use voxmill_base::{Error, Result};
use voxmill_text::Tokenizer;

/// The name in braces that stands for the row's audio.
const AUDIO: &str = "audio";

/// Part of a run of text.
#[derive(Debug, PartialEq, Eq)]
pub enum Text {
    Literal(String),
    Field(String),
}

#[derive(Debug, PartialEq, Eq)]
pub enum Part {
    /// Filled in, and encoded as one text.
    Text(Vec<Text>),
    Special(i32),
    /// The placeholders for the row's audio.
    Audio,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Template(pub Vec<Part>);

impl Template {
    /// `{{` and `}}` are braces. Without a tokenizer, nothing is a special token.
    pub fn parse(template: &str, tokenizer: Option<&Tokenizer>) -> Result<Self> {
        let (mut parsed, mut rest) = (Self::default(), template);
        let unmatched = || {
            Error::usage(format!("the template {template:?} has a brace that is not around a field's name"))
                .with_remedy("write a brace that is meant as text twice")
        };
        while let Some(next) = rest.chars().next() {
            let len = if let Some((id, len)) = tokenizer.and_then(|tokenizer| tokenizer.special_at(rest)) {
                parsed.0.push(Part::Special(id));
                len
            } else if rest.starts_with("{{") || rest.starts_with("}}") {
                parsed.push_character(next);
                2
            } else if next == '{' || next == '}' {
                let name = rest.strip_prefix('{').and_then(|rest| rest.split_once('}')).map(|(name, _)| name);
                let name =
                    name.filter(|name| !name.is_empty() && !name.contains('{')).ok_or_else(unmatched)?;
                match name {
                    AUDIO => parsed.0.push(Part::Audio),
                    _ => parsed.open_text().push(Text::Field(name.to_owned())),
                }
                name.len() + 2
            } else {
                parsed.push_character(next);
                next.len_utf8()
            };
            rest = &rest[len..];
        }
        Ok(parsed)
    }

    /// The run of text that the template ends in, which is begun if there is none.
    fn open_text(&mut self) -> &mut Vec<Text> {
        if !matches!(self.0.last(), Some(Part::Text(_))) {
            self.0.push(Part::Text(Vec::new()));
        }
        let Some(Part::Text(texts)) = self.0.last_mut() else { unreachable!("it was just pushed") };
        texts
    }

    fn push_character(&mut self, character: char) {
        let texts = self.open_text();
        match texts.last_mut() {
            Some(Text::Literal(literal)) => literal.push(character),
            _ => texts.push(Text::Literal(character.into())),
        }
    }

    fn texts(&self) -> impl Iterator<Item = &Text> {
        self.0.iter().flat_map(|part| if let Part::Text(texts) = part { &texts[..] } else { &[] })
    }

    /// The fields that it names.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.texts().filter_map(|text| if let Text::Field(name) = text { Some(name.as_str()) } else { None })
    }

    /// Its own text, between fields and special tokens.
    pub fn literals(&self) -> impl Iterator<Item = &str> {
        self.texts()
            .filter_map(|text| if let Text::Literal(literal) = text { Some(literal.as_str()) } else { None })
    }

    /// How many times it has `{audio}`.
    pub fn audio_parts(&self) -> usize {
        self.0.iter().filter(|part| **part == Part::Audio).count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_tokenizers_own_tags_are_special() {
        let tokenizer = Tokenizer::from_table("<unk>\n<s>\na\n".into(), None).unwrap();
        let text = vec![Text::Literal("<b>{".into()), Text::Field("text".into())];
        assert_eq!(
            Template::parse("<s><b>{{{text}{audio}", Some(&tokenizer)).unwrap().0,
            [Part::Special(1), Part::Text(text), Part::Audio]
        );
        for wrong in ["{", "{}", "a}", "{a{b}"] {
            assert!(Template::parse(wrong, None).is_err(), "{wrong}");
        }
    }
}
