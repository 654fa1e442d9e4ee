//! Lexicons and the lang directories that icefall, k2 and Kaldi train from.
//!
//! [`build_phone`] and [`build_bpe`] fill a directory with [`SymbolTable`]s, [`Lexicon`]s and L
//! graphs ([`Fsa`]). [`WordLookup`] turns transcripts into token ids with one.
//!
//! ```
//! use voxmill_base::Context;
//! use voxmill_lang::{PhoneOptions, WordCounts, WordLookup, build_phone};
//!
//! let lang = tempfile::tempdir()?;
//! std::fs::write(lang.path().join("lexicon.txt"), "TWO T UW\n")?;
//! let (counts, options) = (WordCounts::default(), PhoneOptions::default());
//! build_phone(lang.path(), None, &counts, &options, false, &Context::default())?;
//! let mut phones = Vec::new();
//! WordLookup::load(lang.path())?.encode("TWO THREE", &mut phones)?;
//! assert_eq!(phones, [3, 4, 2]); // T UW SPN
//! # Ok::<(), voxmill_base::Error>(())
//! ```

mod bpe;
mod coverage;
mod dictionary;
mod directory;
mod entry;
mod fsa;
mod graph;
mod lexicon;
mod lookup;
mod phone;
mod sorting;

pub use bpe::{BpeOptions, build_bpe};
pub use coverage::{Coverage, WordCounts, count_block_words, count_words};
pub use directory::Report;
pub use fsa::Fsa;
pub use lexicon::Lexicon;
pub use lookup::{Pronunciations, WordLookup};
pub use phone::{PhoneOptions, build_phone};
pub use voxmill_text::SymbolTable;

const EPSILON: &str = SymbolTable::EPSILON;
const SILENCE_WORD: &str = "!SIL";
const NOISE_WORD: &str = "<SPOKEN_NOISE>";
const UNKNOWN_WORD: &str = "<UNK>";
/// The grammar's back-off symbol, in both tables.
const BACKOFF: &str = "#0";
/// What `words.txt` lists after the words.
const CLOSING_WORDS: [&str; 3] = [BACKOFF, "<s>", "</s>"];
