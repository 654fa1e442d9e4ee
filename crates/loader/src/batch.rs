//! What a [`Loader`](crate::Loader) yields.

use std::ops::Index;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;
use voxmill_corpus::Segment;

use crate::{Array, Elements, Padded, PooledBuffer};

/// Rows, as named arrays. It has none if a rank had nothing left, or all were skipped.
///
/// `batch["name"]` is the array of a stream. Those of plain speech recognition are fields too.
#[derive(Debug, Default)]
pub struct Batch {
    /// Each row's id. That of a concatenated row is its utterances', joined by `+`.
    pub ids: Vec<String>,
    /// Each transcript, after the dataset's normalisation.
    pub texts: Vec<Option<String>>,
    /// Which of the loader's sources each is from.
    pub sources: Vec<i64>,
    /// Where each starts in its recording, in seconds, with any crop.
    pub offsets: Vec<f64>,
    /// How much faster each is played.
    pub speeds: Vec<f64>,
    /// Each row's segments, as they are heard.
    pub segments: Vec<Vec<Segment>>,
    /// The rate of the first stream of audio, if there is one.
    pub sample_rate: Option<u32>,
    /// The fields that were asked for, each with a value or null for every row.
    pub fields: Vec<(String, Vec<Value>)>,
    /// Every stream's arrays, by name.
    pub streams: IndexMap<String, Array>,
    /// Whether those arrays are a pretrained model's arguments, to which no lengths may be added.
    pub is_for_model: bool,
    /// The floats of the stream `inputs`, without a copy; none if there is no such stream.
    pub inputs: Arc<PooledBuffer>,
    /// Their shape: `[utterance, frame, value]` or `[utterance, sample]`.
    pub input_shape: Vec<usize>,
    /// Each utterance's frames or samples among them.
    pub input_lengths: Vec<i64>,
    /// The stream `tokens`, if there is one.
    pub tokens: Option<Padded>,
    /// Those tokens after a start symbol, and before an end symbol, if asked for.
    pub tokens_bos_eos: Option<(Padded, Padded)>,
    /// A label for each frame, if asked for.
    pub alignments: Option<Padded>,
}

impl Batch {
    /// A batch of these arrays, with nothing yet said of its rows.
    pub(crate) fn of_streams(streams: IndexMap<String, Array>) -> Self {
        let padded = |name: &str| {
            let array = streams.get(name)?;
            Some(Padded {
                values: array.integers()?.to_vec(),
                width: array.positions(),
                lengths: array.lengths.clone()?,
            })
        };
        let mut batch = Self {
            tokens: padded("tokens"),
            tokens_bos_eos: padded("tokens_bos").zip(padded("tokens_eos")),
            alignments: padded("alignments"),
            ..Self::default()
        };
        if let Some(Array { elements: Elements::Floats(floats), shape, lengths, .. }) = streams.get("inputs")
        {
            batch.inputs = Arc::clone(floats);
            batch.input_shape = shape.clone();
            batch.input_lengths = lengths.clone().unwrap_or_default();
        }
        Self { streams, ..batch }
    }
}

impl Index<&str> for Batch {
    type Output = Array;

    /// Panics if there is no array of that name.
    fn index(&self, name: &str) -> &Array {
        &self.streams[name]
    }
}

/// A field's value as JSON.
pub(crate) fn to_json(value: voxmill_corpus::Value<'_>) -> Value {
    match value {
        voxmill_corpus::Value::Text(text) => text.into(),
        voxmill_corpus::Value::Json(json) => serde_json::from_str(&json).unwrap_or_else(|_| json.into()),
    }
}
