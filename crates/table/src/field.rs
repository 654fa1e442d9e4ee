//! The column of a custom field.

use std::borrow::Cow;

use crate::cells::{JSON, TEXT};
use crate::{Cells, Column, Storage, Value};

/// A field that is absent from more rows in a row than this stops keeping a place for each row.
const LONGEST_GAP: usize = 4;

/// A custom field's values. Its memory grows with the rows that have one, not with all rows.
#[derive(Clone, Debug, Default)]
pub struct Field {
    cells: Cells,
    /// The row of each cell, rising. Empty while cell `n` is that of row `n`.
    rows: Column<u32>,
}

impl Field {
    /// Where the cell of `row` is; past all cells if it has none.
    #[inline]
    fn place(&self, row: usize) -> usize {
        if self.rows.is_empty() {
            return row;
        }
        self.rows.binary_search(&(row as u32)).unwrap_or(self.rows.len())
    }

    /// The row's value, if it has one.
    #[inline]
    pub fn value(&self, row: usize) -> Option<Value<'_>> {
        self.cells.value(self.place(row))
    }

    /// The bytes of the row's value; none if it is absent.
    pub fn raw(&self, row: usize) -> &[u8] {
        self.cells.raw(self.place(row))
    }

    /// Each row that has a value, with the value.
    pub fn values(&self) -> impl Iterator<Item = (usize, Value<'_>)> {
        let row_of = |cell: usize| self.rows.get(cell).map_or(cell, |row| *row as usize);
        (0..self.cells.kinds.len()).filter_map(move |cell| Some((row_of(cell), self.cells.value(cell)?)))
    }

    /// The row after the last that has a value.
    #[inline]
    pub(crate) fn end(&self) -> usize {
        self.rows.last().map_or(self.cells.kinds.len(), |last| *last as usize + 1)
    }

    #[inline]
    fn stays_dense_with(&self, row: usize) -> bool {
        self.rows.is_empty() && row <= self.cells.kinds.len() + LONGEST_GAP
    }

    /// Each cell's row, to be added to.
    fn listed_rows(&mut self) -> &mut Vec<u32> {
        let (cells, rows) = (self.cells.kinds.len(), self.rows.to_mut());
        rows.extend(rows.len() as u32..cells as u32);
        rows
    }

    /// Fills `row`, which must not be before [`Field::end`].
    #[inline]
    pub(crate) fn push(&mut self, row: usize, value: &Value<'_>) {
        let mut place = row;
        if !self.stays_dense_with(row) {
            place = self.cells.kinds.len();
            self.listed_rows().push(row as u32);
        }
        self.cells.push(place, if matches!(value, Value::Json(_)) { JSON } else { TEXT }, value.as_str());
    }

    /// Puts `other`'s rows at `first` and after.
    pub(crate) fn append(&mut self, first: usize, other: &Self) {
        let mut place = first;
        if !(self.stays_dense_with(first) && other.rows.is_empty()) {
            place = self.cells.kinds.len();
            let row_of = |cell: usize| first as u32 + other.rows.get(cell).map_or(cell as u32, |row| *row);
            self.listed_rows().extend((0..other.cells.kinds.len()).map(row_of));
        }
        self.cells.append(place, &other.cells);
    }

    pub(crate) fn as_dense(&self) -> Option<&Cells> {
        self.rows.is_empty().then_some(&self.cells)
    }

    /// The cells, with a place for each row.
    pub(crate) fn to_dense(&self) -> Cow<'_, Cells> {
        let spread = || {
            let mut dense = Cells::default();
            for (cell, row) in self.rows.iter().enumerate() {
                if let Some(text) = self.cells.text(cell) {
                    dense.push(*row as usize, self.cells.kinds[cell], text);
                }
            }
            Cow::Owned(dense)
        };
        self.as_dense().map_or_else(spread, Cow::Borrowed)
    }

    pub(crate) fn storage(&mut self) -> [&mut dyn Storage; 4] {
        let [kinds, offsets, bytes] = self.cells.storage();
        [kinds, offsets, bytes, &mut self.rows]
    }
}

#[cfg(test)]
mod tests {
    use voxmill_base::random::Rng;

    use super::*;

    #[test]
    fn a_field_built_in_parts_equals_plain_cells_at_any_density() {
        let mut rng = Rng::new(&[7]);
        for one_in in [1, 2, 5, 40] {
            let (mut whole, mut plain, mut first) = (Field::default(), Cells::default(), 0);
            for _ in 0..20 {
                let (mut part, len) = (Field::default(), rng.below(30) as usize);
                for row in (0..len).filter(|_| rng.below(one_in) == 0) {
                    part.push(row, &Value::number(first + row));
                    plain.push(first + row, JSON, &(first + row).to_string());
                }
                if part.end() > 0 {
                    whole.append(first, &part);
                }
                first += len;
            }
            assert!((0..first).all(|row| whole.value(row) == plain.value(row)), "one in {one_in}");
            let dense = whole.to_dense();
            assert_eq!((&*dense.kinds, &*dense.offsets), (&*plain.kinds, &*plain.offsets));
        }
    }

    #[test]
    fn a_rare_field_takes_no_room_for_other_rows() {
        let mut field = Field::default();
        field.push(1_000_000, &Value::number(1));
        assert_eq!((field.cells.kinds.len(), field.raw(1_000_000), field.raw(0)), (1, &b"1"[..], &b""[..]));
    }
}
