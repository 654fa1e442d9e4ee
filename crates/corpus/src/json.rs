//! JSON objects as lists of fields, which keeps repeated keys and leaves nested values as text.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use voxmill_base::{Error, Result};

use crate::Value;

/// How deep the value of a field may nest.
pub const MAX_DEPTH: usize = 64;

pub(crate) type Fields<'a> = Vec<(Cow<'a, str>, Value<'a>)>;

/// A string that is borrowed unless it has escapes.
#[derive(Debug, Deserialize)]
pub(crate) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// Calls its function with each key and value of an object.
pub(crate) struct Entries<F>(pub F);

impl<'a, F: FnMut(Cow<'a, str>, &'a RawValue)> Visitor<'a> for Entries<F> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<(), A::Error> {
        while let Some((Text(key), value)) = map.next_entry()? {
            (self.0)(key, value);
        }
        Ok(())
    }
}

impl<'a, F: FnMut(Cow<'a, str>, &'a RawValue)> DeserializeSeed<'a> for Entries<F> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

/// Calls `visit` with each entry of the object that is all of `json`.
pub(crate) fn entries<'a>(
    json: &'a str,
    visit: impl FnMut(Cow<'a, str>, &'a RawValue),
) -> serde_json::Result<()> {
    let mut deserializer = serde_json::Deserializer::from_str(json);
    Entries(visit).deserialize(&mut deserializer)?;
    deserializer.end()
}

/// Adds the fields of the object `json` to `fields`.
pub(crate) fn read_object<'a>(json: &'a str, fields: &mut Fields<'a>) -> Result<()> {
    let before = fields.len();
    if read_plain_object(json, fields).is_some() {
        return Ok(());
    }
    fields.truncate(before);
    let mut outcome = Ok(());
    let add = |key, raw: &'a RawValue| match value(raw.get()) {
        Ok(value) => fields.push((key, value)),
        Err(error) => outcome = Err(error),
    };
    entries(json, add).map_err(error)?;
    outcome
}

/// Reads the usual line, which has only strings without escapes and unsigned decimals, and gives
/// up on any other. serde took a third of the time of reading such lines.
#[inline]
fn read_plain_object<'a>(json: &'a str, fields: &mut Fields<'a>) -> Option<()> {
    let after = |text: &'a str, mark: char| {
        text.strip_prefix(mark).map(|rest| rest.strip_prefix(' ').unwrap_or(rest))
    };
    let mut rest =
        after(json, '{').filter(|_| memchr::memchr3(b'\\', b'\t', b'\n', json.as_bytes()).is_none())?;
    loop {
        let quoted = rest.strip_prefix('"')?;
        let (key, tail) = quoted.split_at(quoted.bytes().position(|byte| byte == b'"')?);
        rest = after(&tail[1..], ':')?;
        let len = if let Some(quoted) = rest.strip_prefix('"') {
            let text = &quoted[..memchr::memchr(b'"', quoted.as_bytes())?];
            fields.push((key.into(), Value::Text(text.into())));
            text.len() + 2
        } else {
            let digits = |text: &str| {
                Some(text.bytes().take_while(u8::is_ascii_digit).count()).filter(|count| *count > 0)
            };
            let whole = digits(rest).filter(|count| *count == 1 || !rest.starts_with('0'))?;
            let len = rest[whole..]
                .strip_prefix('.')
                .map_or(Some(whole), |fraction| Some(whole + 1 + digits(fraction)?))?;
            fields.push((key.into(), Value::Json(rest[..len].into())));
            len
        };
        if &rest[len..] == "}" {
            return Some(());
        }
        rest = after(&rest[len..], ',')?;
    }
}

pub(crate) fn object(json: &str) -> Result<Fields<'_>> {
    let mut fields = Fields::new();
    read_object(json, &mut fields).map(|()| fields)
}

/// The value that the valid JSON `raw` spells.
#[inline]
pub(crate) fn value(raw: &str) -> Result<Value<'_>> {
    Ok(match raw.as_bytes().first() {
        Some(b'"') if memchr::memchr(b'\\', raw.as_bytes()).is_none() => {
            Value::Text(raw[1..raw.len() - 1].into())
        }
        Some(b'"') => Value::Text(serde_json::from_str::<String>(raw).map_err(error)?.into()),
        Some(b'[' | b'{') => Value::Json(compact(raw)?),
        _ => Value::Json(raw.into()),
    })
}

/// `json` without the space between its tokens.
fn compact(json: &str) -> Result<Cow<'_, str>> {
    let (mut depth, mut in_string, mut escaped, mut kept_to) = (0, false, false, 0);
    let mut compact = String::new();
    for (at, byte) in json.bytes().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'[' | b'{' if depth == MAX_DEPTH => {
                return Err(
                    Error::limit(format!("a field nests over {MAX_DEPTH} deep")).with_remedy("flatten it")
                );
            }
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            b' ' | b'\t' | b'\n' | b'\r' => {
                compact += &json[kept_to..at];
                kept_to = at + 1;
            }
            _ => {}
        }
    }
    Ok(if kept_to == 0 { json.into() } else { (compact + &json[kept_to..]).into() })
}

/// serde's message, without the line that it counted from the start of its own input.
pub(crate) fn error(error: serde_json::Error) -> Error {
    if error.is_eof() {
        return Error::malformed("the JSON is cut off").with_remedy("complete it, or copy the file again");
    }
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    Error::malformed(format!("bad JSON at column {}: {cause}", error.column()))
        .with_remedy("correct the record")
}

#[cfg(test)]
mod tests {
    use voxmill_base::random::Rng;

    use super::*;

    #[test]
    fn the_short_way_agrees_with_serde() {
        let (mut rng, mut taken) = (Rng::new(&[1]), 0);
        for _ in 0..20_000 {
            let mut json: Vec<char> = r#"{"a": "é b","c":10.25, "d": 0}"#.chars().collect();
            for _ in 0..rng.below(3) {
                let (at, marks) = (rng.below(json.len() as u64) as usize, b"{}\",: .01e\\");
                json[at] = marks[rng.below(marks.len() as u64) as usize].into();
            }
            let json: String = json.into_iter().collect();
            let (mut ours, mut theirs) = (Fields::new(), Fields::new());
            if read_plain_object(&json, &mut ours).is_some() {
                entries(&json, |key, raw| theirs.push((key, value(raw.get()).unwrap()))).unwrap();
                assert_eq!(ours, theirs);
                taken += 1;
            }
        }
        assert!(taken > 1000);
    }
}
