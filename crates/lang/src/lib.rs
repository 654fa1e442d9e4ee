//! Symbol tables, lexicons and L graphs.
