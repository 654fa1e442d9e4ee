//! A column of strings.

use std::borrow::Cow;

use crate::{Column, Number, Storage, Value};

pub(crate) const TEXT: u8 = 1;
pub(crate) const JSON: u8 = 2;

/// A column of [`Value`]s. Offsets and bytes are those of an Arrow large string array.
#[derive(Clone, Debug, Default)]
pub struct Cells {
    /// Whether each cell is text, JSON or absent.
    pub kinds: Column<u8>,
    /// One more than there are kinds, unless there are none.
    pub offsets: Column<i64>,
    /// All cells, end to end.
    pub bytes: Column<u8>,
}

impl<T: AsRef<str>> FromIterator<Option<T>> for Cells {
    fn from_iter<I: IntoIterator<Item = Option<T>>>(texts: I) -> Self {
        let mut cells = Self::default();
        for (row, text) in texts.into_iter().enumerate() {
            if let Some(text) = text {
                cells.push(row, TEXT, text.as_ref());
            }
        }
        cells
    }
}

impl Cells {
    /// The cell's bytes, unchecked; empty if it is absent.
    #[inline]
    pub fn raw(&self, row: usize) -> &[u8] {
        let Some(&[start, end]) = self.offsets.get(row..row + 2) else { return &[] };
        self.bytes.get(start as usize..end as usize).unwrap_or_default()
    }

    /// Cells are checked as they are read, so that opening an index touches none of them.
    #[inline]
    pub fn text(&self, row: usize) -> Option<&str> {
        self.kinds.at(row).map(|_| simdutf8::basic::from_utf8(self.raw(row)).unwrap_or("\u{fffd}"))
    }

    /// The cell, if it is there.
    pub fn value(&self, row: usize) -> Option<Value<'_>> {
        let text = Cow::Borrowed(self.text(row)?);
        Some(if self.kinds[row] == JSON { Value::Json(text) } else { Value::Text(text) })
    }

    /// Whether any cell is JSON.
    pub fn has_json(&self) -> bool {
        self.kinds.contains(&JSON)
    }

    pub(crate) fn pad_to(&mut self, row: usize) {
        let end = self.bytes.len() as i64;
        self.kinds.to_mut().resize(row, u8::ABSENT);
        self.offsets.to_mut().resize(row + 1, end);
    }

    /// Fills `row`, which must come after every row filled so far.
    #[inline(always)]
    pub(crate) fn push(&mut self, row: usize, kind: u8, text: &str) {
        if self.offsets.len() != row + 1 {
            self.pad_to(row);
        }
        self.bytes.to_mut().extend_from_slice(text.as_bytes());
        self.kinds.to_mut().push(kind);
        self.offsets.to_mut().push(self.bytes.len() as i64);
    }

    /// Puts `other`'s rows at `row` and after.
    pub(crate) fn append(&mut self, row: usize, other: &Self) {
        if other.kinds.is_empty() {
            return;
        }
        self.pad_to(row);
        let base = self.bytes.len() as i64;
        self.offsets
            .with_room(row + other.offsets.len())
            .extend(other.offsets[1..].iter().map(|end| base + end));
        self.kinds.append(row, &other.kinds);
        self.bytes.append(base as usize, &other.bytes);
    }

    pub(crate) fn storage(&mut self) -> [&mut dyn Storage; 3] {
        [&mut self.kinds, &mut self.offsets, &mut self.bytes]
    }
}
