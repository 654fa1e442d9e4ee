//! Bytes by location: files, ranges and memory.
