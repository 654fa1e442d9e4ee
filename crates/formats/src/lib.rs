//! Other toolkits' files, without those toolkits: [`kaldi`] tables and transition models,
//! [`torch`] files, and [`cmvn`] statistics.
//!
//! ```
//! use voxmill_formats::kaldi::{Object, TableReader, TableWriter};
//!
//! let folder = tempfile::tempdir()?;
//! let specifier = format!("ark:{}/ali.gz", folder.path().display());
//! let mut writer = TableWriter::create(&specifier)?;
//! writer.write("utt1", &Object::Ints(vec![4, 4, 2]))?;
//! writer.finish()?;
//! let entries: Vec<_> = TableReader::open(&specifier)?.collect::<Result<_, _>>()?;
//! assert_eq!(entries, [("utt1".to_owned(), Object::Ints(vec![4, 4, 2]))]);
//! # Ok::<(), voxmill_base::Error>(())
//! ```

pub mod cmvn;
pub mod kaldi;
pub mod npy;
pub mod torch;
