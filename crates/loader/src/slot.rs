//! One array of a batch, while its rows are written.
//!
//! A stream writes each row straight into the batch's memory. Rows start a fixed stride apart,
//! which is right from the start if the stream knows their lengths ahead. At the end they are moved
//! to the stride of the longest, if that is another, and padded.

use std::sync::Arc;

use voxmill_base::{Error, Result};
use voxmill_corpus::Axes;

use crate::buffer::Pool;
use crate::{Array, Elements, Fill, Layout, PooledBuffer, Side};

enum Memory {
    Floats(PooledBuffer),
    Integers(Vec<i64>),
    Bytes(Vec<u8>),
}

#[derive(Clone, Copy, Default)]
struct Written {
    positions: usize,
    /// How many of the positions are not padding.
    len: usize,
}

/// Where a [`Stream`](crate::Stream) writes one example's row.
pub struct Slot {
    layout: Layout,
    memory: Memory,
    /// The most rows that will be written.
    capacity: usize,
    /// The positions that each row has room for.
    stride: usize,
    finished: Vec<Written>,
    current: Written,
}

impl Slot {
    /// `longest` is the most positions that a row is expected to have, if that is known.
    pub(crate) fn new(layout: Layout, capacity: usize, longest: Option<usize>, pool: &Pool) -> Result<Self> {
        let stride = if layout.axes == Axes::Scalar { 1 } else { longest.unwrap_or(0) };
        let len = capacity * stride * per_position(&layout);
        let memory = match layout.fill {
            Fill::Float(_) if longest.is_some() => Memory::Floats(pool.take(len)?),
            Fill::Float(_) => Memory::Floats(vec![0.0; len].into()),
            Fill::Integer(_) => Memory::Integers(vec![0; len]),
            Fill::Byte(_) => Memory::Bytes(vec![0; len]),
        };
        Ok(Self { layout, memory, capacity, stride, finished: Vec::new(), current: Written::default() })
    }

    /// The row's floats, `[plane][position][value]`, all of which must be written.
    pub fn floats(&mut self, positions: usize) -> Result<&mut [f32]> {
        let row = self.begin(positions)?;
        let Memory::Floats(values) = &mut self.memory else { return Err(misuse("floats")) };
        Ok(&mut values[row])
    }

    /// As [`Slot::floats`], for a layout of integers.
    pub fn integers(&mut self, positions: usize) -> Result<&mut [i64]> {
        let row = self.begin(positions)?;
        let Memory::Integers(values) = &mut self.memory else { return Err(misuse("integers")) };
        Ok(&mut values[row])
    }

    /// As [`Slot::floats`], for a layout of bytes.
    pub fn bytes(&mut self, positions: usize) -> Result<&mut [u8]> {
        let row = self.begin(positions)?;
        let Memory::Bytes(values) = &mut self.memory else { return Err(misuse("bytes")) };
        Ok(&mut values[row])
    }

    /// Says that only the first `len` of the positions just written are data. The stream has padded
    /// the rest in its own way.
    pub fn set_len(&mut self, len: usize) {
        self.current.len = len.min(self.current.positions);
    }

    /// The positions of the current row that are data.
    pub(crate) fn current_len(&self) -> usize {
        self.current.len
    }

    fn begin(&mut self, positions: usize) -> Result<std::ops::Range<usize>> {
        if self.layout.axes == Axes::Scalar && positions != 1 {
            return Err(misuse("a list"));
        }
        let size = per_position(&self.layout);
        if positions > self.stride {
            let (old, new) = (self.stride * size, (positions + positions / 2) * size);
            match &mut self.memory {
                Memory::Floats(values) => *values = widened(values, self.capacity, old, new).into(),
                Memory::Integers(values) => *values = widened(values, self.capacity, old, new),
                Memory::Bytes(values) => *values = widened(values, self.capacity, old, new),
            }
            self.stride = positions + positions / 2;
        }
        self.current = Written { positions, len: positions };
        let start = self.finished.len() * self.stride * size;
        Ok(start..start + positions * size)
    }

    /// Ends the current row. One that is not kept is written over by the next.
    pub(crate) fn end_row(&mut self, keep: bool) {
        let written = std::mem::take(&mut self.current);
        self.finished.extend(keep.then_some(written));
    }

    pub(crate) fn finish(self) -> Array {
        let Self { layout, mut memory, stride, finished: rows, .. } = self;
        let is_scalar = layout.axes == Axes::Scalar;
        let longest = rows.iter().map(|row| row.positions).max().unwrap_or(0).max(usize::from(is_scalar));
        let len = rows.len() * longest * per_position(&layout);
        match (&mut memory, layout.fill) {
            (Memory::Floats(values), Fill::Float(padding)) => {
                pad(values, &rows, (stride, longest), &layout, padding);
                values.truncate(len);
            }
            (Memory::Integers(values), Fill::Integer(padding)) => {
                pad(values, &rows, (stride, longest), &layout, padding);
                values.truncate(len);
            }
            (Memory::Bytes(values), Fill::Byte(padding)) => {
                pad(values, &rows, (stride, longest), &layout, padding);
                values.truncate(len);
            }
            _ => unreachable!("the memory was made for the layout"),
        }
        let width = matches!(layout.axes, Axes::Matrix(_)).then(|| layout.width());
        let axes = [Some(rows.len()), layout.planes, (!is_scalar).then_some(longest), width];
        Array {
            elements: match memory {
                Memory::Floats(values) => Elements::Floats(Arc::new(values)),
                Memory::Integers(values) => Elements::Integers(values),
                Memory::Bytes(values) => Elements::Bytes(values),
            },
            shape: axes.into_iter().flatten().collect(),
            lengths: (!is_scalar).then(|| rows.iter().map(|row| row.len as i64).collect()),
            layout,
        }
    }
}

fn per_position(layout: &Layout) -> usize {
    layout.planes.unwrap_or(1) * layout.width()
}

fn misuse(what: &str) -> Error {
    Error::usage(format!("a stream wrote {what}, which its layout does not hold"))
}

/// `rows` rows of `old` values, each at the start of a row of `new`.
fn widened<T: Copy + Default>(values: &[T], rows: usize, old: usize, new: usize) -> Vec<T> {
    let mut wider = vec![T::default(); rows * new];
    for (from, to) in values.chunks_exact(old.max(1)).zip(wider.chunks_exact_mut(new.max(1))) {
        to[..from.len()].copy_from_slice(from);
    }
    wider
}

/// Moves rows that are `stride` positions apart to `longest` apart, and pads each of their planes.
fn pad<T: Copy>(
    values: &mut [T],
    rows: &[Written],
    (stride, longest): (usize, usize),
    layout: &Layout,
    padding: T,
) {
    let (planes, padded) = (layout.planes.unwrap_or(1), longest * layout.width());
    for (index, row) in rows.iter().enumerate() {
        let (from, to) = (index * stride * per_position(layout), index * planes * padded);
        let len = row.positions * layout.width();
        if from != to {
            values.copy_within(from..from + planes * len, to);
        }
        let before = if layout.side == Side::Left { padded - len } else { 0 };
        // From the last plane, so that none is written over before it has moved.
        for plane in (0..planes).rev() {
            let (from, to) = (to + plane * len, to + plane * padded);
            if from != to + before {
                values.copy_within(from..from + len, to + before);
            }
            values[to..to + before].fill(padding);
            values[to + before + len..to + padded].fill(padding);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn rows_come_out_as_plain_padding_would_leave_them(
            rows in prop::collection::vec((0usize..9, any::<bool>()), 0..6),
            expected in prop::option::of(0usize..12),
            planes in 1usize..4,
            width in 1usize..3,
            left: bool,
        ) {
            let side = if left { Side::Left } else { Side::Right };
            let layout = Layout { fill: Fill::Integer(-1), planes: Some(planes), side, ..Layout::integers(Axes::Matrix(width)) };
            let mut slot = Slot::new(layout, rows.len(), expected, &Pool::default()).unwrap();
            let longest = rows.iter().filter(|row| row.1).map(|row| row.0).max().unwrap_or(0);
            let mut plain = Vec::new();
            for (index, &(len, keep)) in rows.iter().enumerate() {
                let values: Vec<i64> = (0..planes * len * width).map(|at| (1000 * index + at) as i64).collect();
                slot.integers(len).unwrap().copy_from_slice(&values);
                slot.end_row(keep);
                for plane in (0..planes).filter(|_| keep) {
                    let (data, padding) = (&values[plane * len * width..][..len * width], vec![-1; (longest - len) * width]);
                    plain.extend(if left { [&padding[..], data] } else { [data, &padding[..]] }.concat());
                }
            }
            let array = slot.finish();
            prop_assert_eq!(array.integers().unwrap(), plain);
            prop_assert_eq!(&array.shape[1..], [planes, longest, width]);
        }
    }
}
