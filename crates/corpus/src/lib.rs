//! The manifest, and the formats and layouts it is read from.
