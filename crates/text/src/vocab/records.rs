//! The texts under one key of a JSON Lines file.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use voxmill_base::text_file::{self, Block};
use voxmill_base::{Error, Result, ResultExt, option};

/// A string, borrowed unless it has escapes, or a list of strings.
enum Texts<'a> {
    One(Cow<'a, str>),
    Many(Vec<String>),
}

struct TextsVisitor;

impl<'a> Visitor<'a> for TextsVisitor {
    type Value = Texts<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string or a list of strings")
    }

    fn visit_borrowed_str<E: de::Error>(self, text: &'a str) -> Result<Texts<'a>, E> {
        Ok(Texts::One(text.into()))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Texts<'a>, E> {
        Ok(Texts::One(text.to_owned().into()))
    }

    fn visit_seq<A: SeqAccess<'a>>(self, items: A) -> Result<Texts<'a>, A::Error> {
        Vec::deserialize(de::value::SeqAccessDeserializer::new(items)).map(Texts::Many)
    }
}

impl<'a> Deserialize<'a> for Texts<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextsVisitor)
    }
}

/// Reads one key of an object, and skips the others.
struct Under<'k>(&'k str);

impl<'a> Visitor<'a> for Under<'_> {
    type Value = Option<Texts<'a>>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON object on each line")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let mut found = None;
        while let Some(key) = entries.next_key()? {
            match key {
                Texts::One(key) if key == self.0 => found = Some(entries.next_value()?),
                _ => _ = entries.next_value::<IgnoredAny>()?,
            }
        }
        Ok(found)
    }
}

impl<'a> DeserializeSeed<'a> for Under<'_> {
    type Value = Option<Texts<'a>>;

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_map(self)
    }
}

/// Visits the texts under `key` in each record of `block`. Errors get their line.
pub fn each_text(block: &Block, key: &str, mut visit: impl FnMut(&str) -> Result<()>) -> Result<()> {
    let mut read = |line: &str| {
        let mut parser = serde_json::Deserializer::from_str(line);
        match Under(key).deserialize(&mut parser).and_then(|texts| parser.end().map(|()| texts)) {
            Ok(Some(Texts::One(text))) => visit(&text),
            Ok(Some(Texts::Many(texts))) => texts.iter().try_for_each(|text| visit(text)),
            Ok(None) => Err(Error::malformed(format!("the record has no key {key:?}"))
                .with_remedy(format!("name its key with {}", option("text_keys")))),
            Err(error) => Err(Error::malformed(error.to_string().replace(" line 1 column", " column"))),
        }
    };
    let mut records = block.lines().filter(|(_, line)| !text_file::trim(line).is_empty());
    records.try_for_each(|(number, line)| read(line).at_line(number))
}
