//! Whole jobs: what a command or a top-level Python function does.
pub mod audio;
pub mod kaldi;
