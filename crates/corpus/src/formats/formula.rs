//! Keeps a spreadsheet from running a cell's text: such a cell is written after an apostrophe.
//!
//! Text that would look escaped already, such as `'=1`, gets an apostrophe too, so that reading
//! gives back exactly what was written.

/// Whether `text` must be written after an apostrophe.
#[inline]
pub fn needs_escape(text: &str) -> bool {
    text.trim_start_matches(|c: char| c == '\'' || c.is_whitespace()).starts_with(['=', '+', '-', '@'])
}

/// The text of a cell that was written after an apostrophe, if it was.
#[inline]
pub fn unescaped(cell: &str) -> Option<&str> {
    cell.strip_prefix('\'').filter(|text| needs_escape(text))
}
