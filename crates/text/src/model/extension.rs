//! What voxmill adds to a `.model` file, so that a copy of that one file gives the same labels.
//!
//! Each addition is a field after the model's own, numbered in the range that SentencePiece leaves
//! for extensions and passes over.

use prost::Message;
use voxmill_base::{Error, Result};

use crate::Normalization;

#[derive(Clone, Message)]
pub struct Extension {
    /// The text of a token table that gives the pieces their ids.
    #[prost(string, optional, tag = "7301")]
    pub table: Option<String>,
    /// A [`Normalization`], as JSON.
    #[prost(string, optional, tag = "7302")]
    steps: Option<String>,
}

impl Extension {
    /// The additions to a model that has been parsed.
    pub fn of(model: &[u8]) -> Result<Self> {
        Self::decode(model).map_err(|_| Error::malformed("not a usable SentencePiece model: it is damaged"))
    }

    pub fn normalization(&self) -> Result<Normalization> {
        self.steps.as_deref().map_or(Ok(Normalization::default()), serde_json::from_str).map_err(|error| {
            Error::unsupported(format!("the model's normalisation cannot be read: {error}"))
                .with_remedy("upgrade voxmill")
        })
    }
}

/// The bytes to append to a model for `table`.
pub fn table_field(table: &str) -> Vec<u8> {
    Extension { table: Some(table.to_owned()), steps: None }.encode_to_vec()
}

/// The bytes to append last to a model for `normalization`: none if it changes nothing.
pub fn normalization_field(normalization: &Normalization) -> Vec<u8> {
    let json = serde_json::to_string(normalization).expect("options are JSON");
    Extension { table: None, steps: Some(json).filter(|_| !normalization.is_identity()) }.encode_to_vec()
}
