//! Rows of unequal length in two flat arrays.

use crate::{Error, Result};

/// `[row][item]`. `offsets` starts at 0, never decreases and ends at `values.len()`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ragged<T> {
    offsets: Vec<usize>,
    values: Vec<T>,
}

impl<T> Default for Ragged<T> {
    fn default() -> Self {
        Self { offsets: vec![0], values: Vec::new() }
    }
}

impl<T> Ragged<T> {
    /// Checks the invariant and wraps the two arrays.
    pub fn from_parts(offsets: Vec<usize>, values: Vec<T>) -> Result<Self> {
        if offsets.first() != Some(&0) || offsets.last() != Some(&values.len()) || !offsets.is_sorted() {
            return Err(Error::malformed("row offsets must rise from 0 to the number of values"));
        }
        Ok(Self { offsets, values })
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Where each row starts, and where the last one ends.
    pub fn offsets(&self) -> &[usize] {
        &self.offsets
    }

    /// All rows, end to end.
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// One row. Panics if there is no such row.
    pub fn row(&self, index: usize) -> &[T] {
        &self.values[self.offsets[index]..self.offsets[index + 1]]
    }

    /// The rows in order.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = &[T]> + Clone {
        self.offsets.windows(2).map(|ends| &self.values[ends[0]..ends[1]])
    }

    /// Adds a row.
    pub fn push(&mut self, row: impl IntoIterator<Item = T>) {
        self.push_with(|values| values.extend(row));
    }

    /// Adds the row that `fill` appends to the values. It must leave earlier values alone.
    pub fn push_with<R>(&mut self, fill: impl FnOnce(&mut Vec<T>) -> R) -> R {
        let result = fill(&mut self.values);
        self.offsets.push(self.values.len());
        result
    }
}

impl<T: Copy> Ragged<T> {
    /// The rows of all `parts`, in order.
    pub fn concat(parts: &[Self]) -> Self {
        let mut all = Self::default();
        all.offsets.reserve_exact(parts.iter().map(Self::len).sum());
        all.values.reserve_exact(parts.iter().map(|part| part.values.len()).sum());
        for part in parts {
            let base = all.values.len();
            all.offsets.extend(part.offsets[1..].iter().map(|end| base + end));
            all.values.extend_from_slice(&part.values);
        }
        all
    }

    /// A row-major matrix as wide as the longest row, and that width.
    pub fn pad<U: Copy + From<T>>(&self, padding: U) -> (Vec<U>, usize) {
        self.pad_between(None, None, padding)
    }

    /// As [`Ragged::pad`], with `before` at the start of each row and `after` at its end.
    pub fn pad_between<U: Copy + From<T>>(
        &self,
        before: Option<T>,
        after: Option<T>,
        padding: U,
    ) -> (Vec<U>, usize) {
        let added = before.iter().chain(&after).count();
        let width = self.rows().map(|row| row.len() + added).max().unwrap_or(0);
        let mut matrix = Vec::with_capacity(self.len() * width);
        for row in self.rows() {
            matrix.extend(before.iter().chain(row).chain(&after).map(|&value| U::from(value)));
            matrix.resize(matrix.len() + width - row.len() - added, padding);
        }
        (matrix, width)
    }
}

impl<T, Row: IntoIterator<Item = T>> FromIterator<Row> for Ragged<T> {
    fn from_iter<Rows: IntoIterator<Item = Row>>(rows: Rows) -> Self {
        let mut ragged = Self::default();
        rows.into_iter().for_each(|row| ragged.push(row));
        ragged
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn concat_keeps_empty_rows() {
        let part: Ragged<u8> = [vec![], vec![1, 2]].into_iter().collect();
        let all = Ragged::concat(&[part.clone(), Ragged::default(), part]);
        assert_eq!((all.offsets, all.values), (vec![0, 0, 2, 2, 4], vec![1, 2, 1, 2]));
    }

    #[test]
    fn bad_offsets_are_refused() {
        for offsets in [vec![], vec![1, 2], vec![0, 1], vec![0, 3, 2]] {
            assert!(Ragged::from_parts(offsets, vec![7, 8]).is_err());
        }
    }
}
