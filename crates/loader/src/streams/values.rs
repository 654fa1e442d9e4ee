//! Numbers from a field, or from the file that it names: scores, codec tokens, frame labels.

use std::ops::Range;

use serde_json::{Map, Value};
use voxmill_base::{Context, Error, Result, ResultExt};
use voxmill_corpus::{Axes, Manifest, NumberRows, Numbers};
use voxmill_formats::kaldi::{Object, Position};
use voxmill_formats::npy;

use super::{Needs, Output, Stream, ValuesOptions, lacks, require_field, value_of};
use crate::source::Source;
use crate::timing::{Period, Short};
use crate::{Example, Fill, Layout, Slot};

/// Frames may cover this many seconds more or less than their row, and two frames beyond that:
/// encoders differ in how they treat the edges.
const EDGE_SECONDS: f64 = 0.1;

pub struct Values {
    options: ValuesOptions,
    layout: Layout,
    /// Each source's numbers, parsed; `None` where its field names files.
    inline: Vec<Option<NumberRows>>,
}

/// The field's numbers in every row; `None` if it names files.
fn parse(manifest: &Manifest, field: &str, context: &Context) -> Result<Option<NumberRows>> {
    let mut rows = NumberRows::default();
    for row in 0..manifest.len() {
        context.check()?;
        let value = value_of(manifest, row, field).ok_or_else(|| manifest.locate(row, lacks(field)))?;
        match rows.push(value.as_str()) {
            Ok(()) => {}
            Err(_) if row == 0 && names_file(&value) => return Ok(None),
            Err(error) => {
                let error = Error::malformed(format!("its {field} {}", error.message()));
                let remedy =
                    "give every row numbers of one shape, or a .npy file or a place in a Kaldi archive";
                return Err(manifest.locate(row, error.with_remedy(remedy)));
            }
        }
    }
    Ok(Some(rows))
}

fn names_file(value: &voxmill_corpus::Value<'_>) -> bool {
    matches!(value, voxmill_corpus::Value::Text(text) if [".npy", ".npz", ".ark"].iter().any(|end| text.contains(end)))
}

/// What is in the file that the row's field names.
fn read_file(manifest: &Manifest, row: usize, field: &str) -> Result<(Numbers, Axes)> {
    let value = value_of(manifest, row, field).ok_or_else(|| lacks(field))?;
    let mut position = Position::parse(value.as_str())?;
    position.path = manifest.resolve_path(&position.path.to_string_lossy())?;
    if position.path.extension().is_some_and(|ending| ending == "npy" || ending == "npz") {
        let array = voxmill_store::files::read(&position.path).and_then(|bytes| npy::read(&bytes));
        let npy::Array { shape, elements } = array.in_file(&position.path)?;
        let axes = match shape[..] {
            [] => Axes::Scalar,
            [_] => Axes::List,
            [_, width] => Axes::Matrix(width),
            _ => {
                let error = Error::unsupported(format!("the array has the shape {shape:?}"));
                return Err(error
                    .with_remedy("save at most two axes, with time first")
                    .in_file(&position.path));
            }
        };
        return Ok(match elements {
            npy::Elements::Integers(values) => (Numbers::Integers(values), axes),
            npy::Elements::Floats(values) => (Numbers::Floats(values), axes),
        });
    }
    let narrow = |values: &[f64]| Numbers::Floats(values.iter().map(|&value| value as f32).collect());
    Ok(match position.read()? {
        Object::Ints(values) => (Numbers::Integers(values.into_iter().map(i64::from).collect()), Axes::List),
        Object::Vector(values) => (Numbers::Floats(values), Axes::List),
        Object::DoubleVector(values) => (narrow(&values), Axes::List),
        Object::DoubleMatrix(matrix) => (narrow(matrix.values()), Axes::Matrix(matrix.shape().1)),
        Object::Matrix(matrix) => {
            let axes = Axes::Matrix(matrix.shape().1);
            (Numbers::Floats(matrix.into_values()), axes)
        }
    })
}

impl Values {
    /// The type and the shape of the rows are those of all the numbers in the manifests, or of the
    /// first file that each names.
    pub fn new(options: &ValuesOptions, sources: &[Source], context: &Context) -> Result<Self> {
        let ValuesOptions { field, rate, pad } = options;
        if let Some(rate) = rate.filter(|rate| !(1e-3..=1e6).contains(rate)) {
            return Err(Error::usage(format!("rate is {rate}"))
                .with_remedy("give frames a second, from 0.001 to 1000000"));
        }
        let (mut inline, mut all_axes, mut any_float) = (Vec::new(), None, false);
        for Source { manifest, .. } in sources {
            require_field(manifest, field)?;
            let rows = parse(manifest, field, context)?;
            let (is_float, axes) = match &rows {
                Some(rows) => (matches!(rows.numbers, Numbers::Floats(_)), rows.axes.unwrap_or(Axes::List)),
                None => {
                    let (numbers, axes) =
                        read_file(manifest, 0, field).map_err(|error| manifest.locate(0, error))?;
                    (matches!(numbers, Numbers::Floats(_)), axes)
                }
            };
            require_axes(field, axes, *all_axes.get_or_insert(axes)).in_file(manifest.source())?;
            any_float |= is_float;
            inline.push(rows);
        }
        let axes = all_axes.unwrap_or(Axes::List);
        if rate.is_some() && axes == Axes::Scalar {
            return Err(Error::usage(format!("{field} is one number, so it has no frames"))
                .with_remedy("leave out rate"));
        }
        if !any_float && pad.fract() != 0.0 {
            return Err(Error::usage(format!("{field} holds integers, and pad is {pad}"))
                .with_remedy("pad with an integer"));
        }
        let fill = if any_float { Fill::Float(*pad as f32) } else { Fill::Integer(*pad as i64) };
        Ok(Self { options: options.clone(), layout: Layout { fill, ..Layout::integers(axes) }, inline })
    }

    /// Which of a row's `frames` the example has, and how many of those positions are data. `None`
    /// is padding.
    fn picks(&self, example: &Example<'_>, frames: usize) -> Result<(Vec<Option<usize>>, usize)> {
        let all = || Ok(((0..frames).map(Some).collect(), frames));
        let Some(rate) = self.options.rate else { return all() };
        let (seconds, covered) = (example.whole().seconds(), frames as f64 / rate);
        if (covered - seconds).abs() > EDGE_SECONDS + 2.0 / rate {
            let field = &self.options.field;
            return Err(Error::malformed(format!(
                "lasts {seconds:.3} s, but its {frames} frames of {field} last {covered:.3} s at {rate} a second"
            ))
            .with_remedy("correct rate; frames start at the row's own start, and time is their first axis"));
        }
        let Some(crop) = example.crop() else { return all() };
        let (first, wanted) =
            ((example.span().start_seconds() * rate).round() as usize, (crop * rate).round() as usize);
        let own = frames.saturating_sub(first).min(wanted);
        let within = |at: usize| (at < own).then_some(first + at);
        Ok(match example.short() {
            Short::Keep => ((0..own).map(within).collect(), own),
            Short::Repeat if seconds < crop && frames > 0 => {
                let frame = |at: usize| ((at as f64 + 0.5) % (seconds * rate)) as usize;
                ((0..wanted).map(|at| Some(frame(at).min(frames - 1))).collect(), wanted)
            }
            Short::Pad | Short::Repeat => ((0..wanted).map(within).collect(), own),
        })
    }

    fn write_numbers(
        &self,
        example: &Example<'_>,
        numbers: &Numbers,
        row: Range<usize>,
        slot: &mut Slot,
    ) -> Result<()> {
        let width = self.layout.width().max(1);
        let (picks, len) = self.picks(example, row.len() / width)?;
        fn gather<T: Copy, U: Copy>(
            from: &[T],
            picks: &[Option<usize>],
            to: &mut [U],
            pad: U,
            convert: fn(T) -> U,
        ) {
            let width = to.len() / picks.len().max(1);
            for (pick, to) in picks.iter().zip(to.chunks_exact_mut(width.max(1))) {
                match pick {
                    Some(frame) => {
                        to.iter_mut().zip(&from[frame * width..]).for_each(|(to, &from)| *to = convert(from))
                    }
                    None => to.fill(pad),
                }
            }
        }
        match (numbers, self.layout.fill) {
            (Numbers::Integers(values), Fill::Integer(pad)) => {
                gather(&values[row], &picks, slot.integers(picks.len())?, pad, |value| value)
            }
            (Numbers::Integers(values), Fill::Float(pad)) => {
                gather(&values[row], &picks, slot.floats(picks.len())?, pad, |value| value as f32)
            }
            (Numbers::Floats(values), Fill::Float(pad)) => {
                gather(&values[row], &picks, slot.floats(picks.len())?, pad, |value| value)
            }
            (_, Fill::Byte(_)) => unreachable!("its layout is of integers or floats"),
            (Numbers::Floats(_), Fill::Integer(_)) => {
                let error = Error::malformed(format!(
                    "its {} holds floats, but the first row's holds integers",
                    self.options.field
                ));
                return Err(error.with_remedy("save all with one type"));
            }
        }
        slot.set_len(len);
        Ok(())
    }
}

fn require_axes(field: &str, axes: Axes, first: Axes) -> Result<()> {
    if axes == first {
        return Ok(());
    }
    Err(Error::malformed(format!("its {field} is {axes}, but the first row's is {first}"))
        .with_remedy("give all one shape, with time as the first axis"))
}

impl Stream for Values {
    fn layouts(&self) -> Vec<Layout> {
        vec![self.layout.clone()]
    }

    fn needs(&self) -> Needs {
        Needs { frame: self.options.rate.map(Period::of_rate), ..Needs::default() }
    }

    fn write(&self, example: &Example<'_>, _: &mut [f32], out: &mut Output<'_>) -> Result<()> {
        let (row, field, slot) = (example.row(), &self.options.field, &mut out.slots[0]);
        match &self.inline[example.source()] {
            Some(rows) => {
                self.write_numbers(example, &rows.numbers, rows.offsets[row]..rows.offsets[row + 1], slot)
            }
            None => {
                let read = || read_file(example.manifest(), row, field);
                let (numbers, axes) = crate::run::timed(&mut out.stats.seconds.read, read)?;
                require_axes(field, axes, self.layout.axes)?;
                self.write_numbers(example, &numbers, 0..numbers.count(), slot)
            }
        }
    }

    fn identity(&self) -> Map<String, Value> {
        crate::run::settings(&self.options, [("pad", None)])
    }
}
