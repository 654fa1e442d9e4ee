//! Options in messages, spelt as the user writes them.
//!
//! A library does not know whether its messages reach the command or Python, so it never writes a
//! flag. It formats an [`option`], which reads as a flag or as a keyword:
//!
//! | In the library | The command | Python |
//! |---|---|---|
//! | `option("audio_root")` | `--audio-root` | `audio_root=` |
//! | `option_name("max_duration")` | `--max-duration` | `max_duration` |
//! | `option("overwrite").set(true)` | `--overwrite` | `overwrite=True` |
//! | `option("case").set("lower")` | `--case lower` | `case="lower"` |
//! | `option("columns").entry("audio", "NAME")` | `--column audio=NAME` | `columns={"audio": "NAME"}` |
//!
//! ```
//! use voxmill_base::{Error, option};
//!
//! let error = Error::usage("no text").with_remedy(format!("pass {}", option("tokens").set(false)));
//! assert_eq!(error.to_string(), "no text; pass --tokens=false");
//! ```
//!
//! The spelling is chosen as the text is made, and no finished text is rewritten. So it is right
//! in reports and notes too, and a path or a transcript that looks like a flag stays as it is.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde::Serialize;
use serde_json::{Map, Value};

/// The options whose flag takes one entry at a time, and so has a name in the singular.
const SINGULAR_FLAGS: [(&str, &str); 5] = [
    ("columns", "column"),
    ("defaults", "default"),
    ("shares", "share"),
    ("streams", "stream"),
    ("variables", "var"),
];

static SPELLS_KEYWORDS: AtomicBool = AtomicBool::new(false);

/// How the users of this process write options.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spelling {
    /// As the command's flags. This holds until another is chosen.
    Flags,
    /// As Python's keywords.
    Keywords,
}

impl Spelling {
    /// The spelling that is in use.
    pub fn current() -> Self {
        if SPELLS_KEYWORDS.load(Relaxed) { Self::Keywords } else { Self::Flags }
    }

    /// Uses this spelling on every thread from now on. A front end calls it as it starts.
    pub fn choose(self) {
        SPELLS_KEYWORDS.store(self == Self::Keywords, Relaxed);
    }
}

/// An option in a message, perhaps with a value. It displays in the current [`Spelling`].
#[derive(Clone, Debug, PartialEq)]
pub struct Mention<'a> {
    name: &'a str,
    form: Form,
}

#[derive(Clone, Debug, PartialEq)]
enum Form {
    Name,
    ToGive,
    Set(Value),
}

/// An option for the user to give, as in "pass `audio_root=`". `name` is its Python keyword.
pub const fn option(name: &str) -> Mention<'_> {
    Mention { name, form: Form::ToGive }
}

/// An option that a sentence is about, as in "`max_duration` is 0".
pub const fn option_name(name: &str) -> Mention<'_> {
    Mention { name, form: Form::Name }
}

impl Mention<'_> {
    /// The option with this value.
    #[must_use]
    pub fn set(self, value: impl Serialize) -> Self {
        Self { name: self.name, form: Form::Set(serde_json::to_value(value).unwrap_or_default()) }
    }

    /// The option, which is a map, with one more entry. `()` is an entry with no value.
    #[must_use]
    pub fn entry(self, key: impl fmt::Display, value: impl Serialize) -> Self {
        let mut entries =
            if let Form::Set(Value::Object(entries)) = self.form { entries } else { Map::new() };
        entries.insert(key.to_string(), serde_json::to_value(value).unwrap_or_default());
        Self { name: self.name, form: Form::Set(entries.into()) }
    }

    fn as_flag(&self) -> String {
        let singular = SINGULAR_FLAGS.iter().find(|(name, _)| *name == self.name);
        let flag = format!("--{}", singular.map_or(self.name, |(_, flag)| flag).replace('_', "-"));
        match &self.form {
            Form::Name | Form::ToGive | Form::Set(Value::Bool(true)) => flag,
            Form::Set(Value::Bool(false)) => format!("{flag}=false"),
            // An option that is one JSON object, such as `feature_options`, is given whole.
            Form::Set(Value::Object(entries)) if !self.name.ends_with("_options") => {
                let argument = |(key, value)| quoted(&format!("{key}={}", plain(value)));
                entries
                    .iter()
                    .map(|entry| format!("{flag} {}", argument(entry)))
                    .collect::<Vec<_>>()
                    .join(" ")
            }
            Form::Set(value) => format!("{flag} {}", quoted(&plain(value))),
        }
    }

    fn as_keyword(&self) -> String {
        let keyword = if self.name == "from" { "from_" } else { self.name };
        match &self.form {
            Form::Name => keyword.to_owned(),
            Form::ToGive => format!("{keyword}="),
            Form::Set(value) => format!("{keyword}={}", python(value)),
        }
    }
}

impl fmt::Display for Mention<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&match Spelling::current() {
            Spelling::Flags => self.as_flag(),
            Spelling::Keywords => self.as_keyword(),
        })
    }
}

/// `value` as a flag takes it.
fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}

/// `argument` as one word of a shell.
fn quoted(argument: &str) -> String {
    let is_safe = |character: char| character.is_alphanumeric() || "+,-./:=@_".contains(character);
    if !argument.is_empty() && argument.chars().all(is_safe) {
        return argument.to_owned();
    }
    format!("'{}'", argument.replace('\'', r"'\''"))
}

/// `value` as a Python literal.
fn python(value: &Value) -> String {
    match value {
        Value::Null => "None".into(),
        Value::Bool(true) => "True".into(),
        Value::Bool(false) => "False".into(),
        Value::Array(items) => format!("[{}]", items.iter().map(python).collect::<Vec<_>>().join(", ")),
        Value::Object(entries) => {
            let entry =
                |(key, value): (&String, &Value)| format!("{}: {}", Value::from(&**key), python(value));
            format!("{{{}}}", entries.iter().map(entry).collect::<Vec<_>>().join(", "))
        }
        Value::Number(_) | Value::String(_) => value.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_front_end_has_its_spelling() {
        for (mention, flag, keyword) in [
            (option("audio_root"), "--audio-root", "audio_root="),
            (option_name("from"), "--from", "from_"),
            (option("overwrite").set(true), "--overwrite", "overwrite=True"),
            (option("tokens").set(false), "--tokens=false", "tokens=False"),
            (option("split").set("it's *"), r"--split 'it'\''s *'", r#"split="it's *""#),
            (option("speed").set([0.9, 1.1]), "--speed 0.9,1.1", "speed=[0.9, 1.1]"),
            (
                option("columns").entry("audio", "NAME").entry("split", ()),
                "--column audio=NAME --column split=",
                r#"columns={"audio": "NAME", "split": None}"#,
            ),
        ] {
            assert_eq!((&*mention.as_flag(), &*mention.as_keyword()), (flag, keyword));
        }
    }
}
