//! Probing, decoding and encoding of audio.
//!
//! [`probe`] gives a recording's rate and exact length, and [`read`] its samples. A [`Decoder`]
//! serves a data loader: many mono segments at once, into the caller's memory. Formats are told by
//! their content, and damage is always an error.
//!
//! ```
//! use voxmill_audio::{FileFormat, ReadOptions, encode, read};
//! use voxmill_store::Location;
//!
//! let bytes = encode(FileFormat::Flac, &[0.0, 0.5, -0.25], 1, 16_000)?.into();
//! let options = ReadOptions { start: 1, ..ReadOptions::default() };
//! let audio = read(&Location::Memory { name: "clip".into(), bytes }, &options)?;
//! assert_eq!(audio.samples, [0.5, -0.25]);
//! # Ok::<(), voxmill_base::Error>(())
//! ```

mod aac;
mod adpcm;
mod aiff;
mod au;
mod bits;
mod cache;
mod codec;
mod command;
mod decoder;
mod flac;
mod gsm;
mod huffman;
mod imdct;
mod info;
mod mix;
mod mpeg;
mod ogg;
mod opus;
mod pcm;
mod read;
mod recording;
mod sink;
mod sniff;
mod sphere;
mod stream;
mod tags;
mod track;
mod wav;
mod write;

pub use command::command_input;
pub use decoder::{DecodeRequest, Decoded, Decoder};
pub use info::{AudioInfo, MAX_CHANNELS, MAX_SAMPLE_RATE, MAX_SAMPLES_PER_READ, OVERRUN_TOLERANCE};
pub use mix::{energy, mix_to_mono};
pub use read::{Audio, ReadOptions, read};
pub use recording::{Recording, probe};
pub use sink::Channels;
pub use write::{FileFormat, encode, write};
