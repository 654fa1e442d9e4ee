//! Probing, decoding and encoding of audio.
