//! Ids as padded matrices.

use serde_json::Value;
use voxmill_base::Ragged;

/// Rows of ids, padded with zeros.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Padded {
    /// `[row][position]`.
    pub values: Vec<i64>,
    /// Positions per row.
    pub width: usize,
    /// How many of each row's positions hold ids.
    pub lengths: Vec<i64>,
}

impl Padded {
    /// The inputs and the targets of next-token prediction: `bos` before each row, and `eos` after.
    pub(crate) fn shifted(rows: &Ragged<i32>, (bos, eos): (i32, i32)) -> (Self, Self) {
        (Self::between(Some(bos), rows, None), Self::between(None, rows, Some(eos)))
    }

    fn between(before: Option<i32>, rows: &Ragged<i32>, after: Option<i32>) -> Self {
        let added = before.iter().chain(&after).count();
        let (values, width) = rows.pad_between(before, after, 0);
        Self { values, width, lengths: rows.rows().map(|row| (row.len() + added) as i64).collect() }
    }
}

/// A fingerprint as text, since some JSON readers round integers past 53 bits.
pub fn hex(fingerprint: u64) -> Value {
    format!("{fingerprint:016x}").into()
}
