//! What a stream puts in a batch.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_corpus::Axes;

use crate::PooledBuffer;

/// The end of a row at which it is padded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "the names say it all, and help would repeat any comment")]
pub enum Side {
    #[default]
    Right,
    Left,
}

/// The type of an array's elements, with the value that pads it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fill {
    /// `i64`.
    Integer(i64),
    /// `f32`.
    Float(f32),
    /// `u8`.
    Byte(u8),
}

/// The form of one of a stream's arrays: `[row][plane][position][value]`, less the axes it lacks.
#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    /// The element type, and the padding.
    pub fill: Fill,
    /// Whether a row is one number, a list of positions, or a list of several values a position.
    pub axes: Axes,
    /// The length of an axis before the positions, such as the channels of a waveform.
    pub planes: Option<usize>,
    /// Where rows are padded.
    pub side: Side,
    /// What follows the stream's name in the array's. Only the array that has none gets lengths.
    pub suffix: &'static str,
}

impl Layout {
    /// Rows of integers, padded with 0.
    pub fn integers(axes: Axes) -> Self {
        Self { fill: Fill::Integer(0), axes, planes: None, side: Side::Right, suffix: "" }
    }

    /// Rows of floats, padded with 0.
    pub fn floats(axes: Axes) -> Self {
        Self { fill: Fill::Float(0.0), ..Self::integers(axes) }
    }

    /// Values at each position of one plane.
    pub(crate) fn width(&self) -> usize {
        if let Axes::Matrix(width) = self.axes { width } else { 1 }
    }
}

/// The elements of an [`Array`], row-major.
#[derive(Clone, Debug)]
pub enum Elements {
    /// Samples, features or scores. Their memory goes back to the loader with the last clone.
    Floats(Arc<PooledBuffer>),
    /// Ids.
    Integers(Vec<i64>),
    /// Flags.
    Bytes(Vec<u8>),
}

/// One array of a batch, with a row for each example.
#[derive(Clone, Debug)]
pub struct Array {
    /// All rows, padded to one length.
    pub elements: Elements,
    /// Its first axis is the batch.
    pub shape: Vec<usize>,
    /// How many of each row's positions are not padding; `None` if a row is one number.
    pub lengths: Option<Vec<i64>>,
    /// Its form, which says where the positions and the padding are.
    pub layout: Layout,
}

impl Array {
    /// The elements, if they are floats.
    pub fn floats(&self) -> Option<&[f32]> {
        if let Elements::Floats(values) = &self.elements { Some(values) } else { None }
    }

    /// The elements, if they are integers.
    pub fn integers(&self) -> Option<&[i64]> {
        if let Elements::Integers(values) = &self.elements { Some(values) } else { None }
    }

    /// The elements, if they are bytes.
    pub fn bytes(&self) -> Option<&[u8]> {
        if let Elements::Bytes(values) = &self.elements { Some(values) } else { None }
    }

    /// The length of the padded axis; 1 if a row is one number.
    pub fn positions(&self) -> usize {
        self.shape.get(1 + usize::from(self.layout.planes.is_some())).copied().unwrap_or(1)
    }
}
