//! Rows that have parts.

use std::ops::Range;

use voxmill_base::Result;

use crate::{Row, Table};

/// The parts of each row, such as its segments or its tracks: `[row][child]`.
#[derive(Clone, Debug, Default)]
pub struct Children {
    /// Where each row's children end in `table`.
    ends: Vec<usize>,
    /// The children of all rows, in order.
    pub table: Table,
}

impl Children {
    /// Adds the children of the next row, which its file has at `line`.
    pub fn push<'a>(&mut self, children: impl IntoIterator<Item = Row<'a>>, line: u64) -> Result<()> {
        children.into_iter().try_for_each(|mut child| self.table.push(&mut child, line))?;
        self.ends.push(self.table.len);
        Ok(())
    }

    /// Adds the rows of `later`, with their children.
    pub fn append(&mut self, later: Self) -> Result<()> {
        self.ends.extend(later.ends.iter().map(|end| self.table.len + end));
        self.table.append(later.table)
    }

    /// The row that has `child`.
    pub fn parent(&self, child: usize) -> usize {
        self.ends.partition_point(|&end| end <= child)
    }

    /// Where the children of `row` are in [`Children::table`]. Rows past the last one added have none.
    pub fn of(&self, row: usize) -> Range<usize> {
        self.ends.get(row).map_or(0..0, |&end| row.checked_sub(1).map_or(0, |before| self.ends[before])..end)
    }
}
