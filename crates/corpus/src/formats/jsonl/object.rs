//! Writes JSON a field at a time, since values are already text.

use crate::{Extent, Row, Value};

/// Writes one JSON object, a field at a time.
pub struct Object<'a> {
    out: &'a mut Vec<u8>,
    separator: &'static [u8],
}

impl<'a> Object<'a> {
    pub fn begin(out: &'a mut Vec<u8>) -> Self {
        out.push(b'{');
        Self { out, separator: b"" }
    }

    /// Writes the key, and returns where its value goes.
    pub fn key(&mut self, name: &str) -> &mut Vec<u8> {
        self.out.extend_from_slice(std::mem::replace(&mut self.separator, b", "));
        write(self.out, name);
        self.out.extend_from_slice(b": ");
        self.out
    }

    pub fn put(&mut self, name: &str, value: &Value<'_>) {
        match value {
            Value::Text(text) => write(self.key(name), &**text),
            Value::Json(json) => self.key(name).extend_from_slice(json.as_bytes()),
        }
    }

    pub fn end(self) {
        self.out.push(b'}');
    }
}

pub fn write(out: &mut Vec<u8>, value: &(impl serde::Serialize + ?Sized)) {
    serde_json::to_writer(out, value).expect("plain values can be written to memory");
}

/// A line of voxmill's own manifest.
pub fn write_row(row: &Row<'_>, out: &mut Vec<u8>) {
    let mut object = Object::begin(out);
    row.fields().for_each(|(name, value)| object.put(name, &value));
    // A length alone would be read as the file's first part, and so hide that the file has grown.
    let has_length = row.num_samples.is_some() || row.duration.is_some();
    let is_file = row.audio.is_some() && row.byte_length.is_none();
    if row.extent == Extent::Whole && has_length && is_file && row.get("whole_file").is_none() {
        object.put("whole_file", &Value::Json("true".into()));
    }
    object.end();
    out.push(b'\n');
}
