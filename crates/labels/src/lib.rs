//! What turns a source's transcripts into ids.
//!
//! [`Labels`] are the [`Units`] together with the normalisation that they were made for. A
//! [`Request`] holds what the user named, and [`Request::resolve`] is the one rule for which labels
//! then apply to a source. The loaders, `check`, `stats` and `prepare` all go through it.
//!
//! ```
//! use voxmill_labels::{Request, Units};
//! use voxmill_text::{Case, Normalization, Tokenizer};
//!
//! let table = Tokenizer::from_table("<unk>\nn\no\n".into(), None)?;
//! let normalization = Normalization { case: Case::Lower, ..Normalization::default() };
//! let request = Request { units: Some(Units::Tokenizer(table)), normalization, ..Request::default() };
//! let labels = request.resolve(None)?;
//! let (mut encoder, mut ids) = (labels.encoder().unwrap(), Vec::new());
//! let unknown = encoder.encode(&labels.normalize("NO!"), None, &mut ids)?;
//! assert_eq!((ids, unknown), (vec![1, 2, 0], 1));
//! # Ok::<(), voxmill_base::Error>(())
//! ```

mod coverage;
mod labels;
mod request;
mod stored;

pub use coverage::sample_texts;
pub use labels::{Encode, LabelEncoder, Labels, MAX_TOKENS, Units};
pub use request::Request;
