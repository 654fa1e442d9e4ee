//! The cells of an Arrow array of any type, as text or as JSON.

use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type, DecimalType, DurationMicrosecondType,
    DurationMillisecondType, DurationNanosecondType, DurationSecondType, Float16Type, Float32Type,
    Float64Type,
};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, OffsetSizeTrait, downcast_integer_array, downcast_temporal_array,
};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Field, TimeUnit};
use bytes::Bytes;
use serde_json::value::RawValue;
use voxmill_base::{Error, Result};

use super::JSON_MEMBER;
use crate::json;

/// An array, ready to have any of its cells read.
pub struct Cells<'a> {
    /// For a dictionary, its values.
    array: &'a ArrayRef,
    nulls: Option<NullBuffer>,
    /// For a dictionary, where each cell is among its values.
    keys: Option<Vec<usize>>,
    kind: Kind<'a>,
}

type Texts<'a> = Box<dyn Fn(usize) -> &'a str + Sync + 'a>;
/// Appends a cell's JSON, or nothing for a NaN.
type Scalars<'a> = Box<dyn Fn(usize, &mut String) + Sync + 'a>;
type Ranges<'a> = Box<dyn Fn(usize) -> Range<usize> + Sync + 'a>;

enum Kind<'a> {
    Text(Texts<'a>),
    /// Strings that hold JSON.
    Json(Box<Cells<'a>>),
    Scalar(Scalars<'a>),
    Binary,
    List(Ranges<'a>, Box<Cells<'a>>),
    Map(Ranges<'a>, Box<[Cells<'a>; 2]>),
    Struct(Vec<(&'a str, Cells<'a>)>),
}

/// What [`Cells::write_json`] found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Found {
    Value,
    /// A null or a NaN. Nothing was written.
    Null,
    /// Raw bytes, at any depth. What was written is of no use.
    Binary,
}

impl<'a> Cells<'a> {
    /// The cells of `field`, which may have Arrow's extension type for JSON.
    pub fn of_field(field: &Field, array: &'a ArrayRef) -> Result<Self> {
        let cells = Self::new(array)?;
        if field.extension_type_name() != Some("arrow.json") {
            return Ok(cells);
        }
        Ok(Self { array, nulls: None, keys: None, kind: Kind::Json(Box::new(cells)) })
    }

    pub fn new(array: &'a ArrayRef) -> Result<Self> {
        let nulls = array.logical_nulls();
        let Some(dictionary) = array.as_any_dictionary_opt() else {
            return Ok(Self { array, nulls, keys: None, kind: Kind::of(array)? });
        };
        // With no values, every cell is null.
        let (array, has_values) = (dictionary.values(), !dictionary.values().is_empty());
        Ok(Self {
            array,
            nulls,
            keys: has_values.then(|| dictionary.normalized_keys()),
            kind: Kind::of(array)?,
        })
    }

    /// Where the cell is in `self.array`, unless it is null.
    #[inline]
    fn at(&self, row: usize) -> Option<usize> {
        let is_valid = self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        is_valid.then(|| self.keys.as_ref().map_or(row, |keys| keys[row]))
    }

    /// The cell, if it is a string.
    #[inline]
    pub fn text(&self, row: usize) -> Option<&'a str> {
        let Kind::Text(texts) = &self.kind else { return None };
        self.at(row).map(texts)
    }

    /// If the cell is a struct with this member: the member's cells, and its place in them.
    pub fn member(&self, name: &str, row: usize) -> Option<(&Self, usize)> {
        let Kind::Struct(members) = &self.kind else { return None };
        Some((&members.iter().find(|member| member.0 == name)?.1, self.at(row)?))
    }

    /// The cell, if it is some bytes. They are not copied.
    pub fn bytes(&self, row: usize) -> Option<Bytes> {
        let at = self.at(row).filter(|_| matches!(self.kind, Kind::Binary))?;
        Some(Bytes::from_owner(BinaryCell(Arc::clone(self.array), at))).filter(|bytes| !bytes.is_empty())
    }

    /// If the cell is a list of some floats: their memory, and the size of each.
    pub fn floats(&self, row: usize) -> Result<Option<(Bytes, u8)>> {
        let (Kind::List(ranges, items), Some(at)) = (&self.kind, self.at(row)) else { return Ok(None) };
        let (memory, size) = match items.array.data_type() {
            DataType::Float32 => (items.array.as_primitive::<Float32Type>().values().inner(), 4),
            DataType::Float64 => (items.array.as_primitive::<Float64Type>().values().inner(), 8),
            _ => return Ok(None),
        };
        let range = ranges(at);
        if items.nulls.as_ref().is_some_and(|nulls| nulls.slice(range.start, range.len()).null_count() > 0) {
            return Err(
                Error::malformed("an array of samples has a null in it").with_remedy("remove that row")
            );
        }
        let floats = memory.slice_with_length(range.start * size, range.len() * size);
        Ok((!range.is_empty()).then(|| (Bytes::from_owner(floats), size as u8)))
    }

    /// Appends the cell as JSON. An object leaves out its members that are null.
    pub fn write_json(&self, row: usize, out: &mut String) -> Result<Found> {
        let (Some(at), before) = (self.at(row), out.len()) else { return Ok(Found::Null) };
        match &self.kind {
            Kind::Scalar(write) => write(at, out),
            Kind::Text(texts) => write_string(texts(at), out),
            Kind::Binary => return Ok(Found::Binary),
            Kind::Json(texts) => {
                if let Some(text) = texts.text(at) {
                    *out += serde_json::from_str::<&RawValue>(text).map_err(json::error)?.get();
                }
            }
            Kind::List(ranges, items) => {
                return write_each(['[', ']'], ranges(at), out, |item, out| items.write_item(item, out));
            }
            Kind::Map(ranges, entries) => {
                let [keys, values] = &**entries;
                return write_each(['{', '}'], ranges(at), out, |entry, out| {
                    let mut spelt = String::new();
                    if keys.text(entry).is_none() && keys.write_json(entry, &mut spelt)? == Found::Binary {
                        return Ok(Found::Binary);
                    }
                    write_string(keys.text(entry).unwrap_or(spelt.trim_matches('"')), out);
                    out.push(':');
                    values.write_item(entry, out)
                });
            }
            Kind::Struct(members) => {
                return write_each(['{', '}'], members, out, |(name, cells), out| {
                    write_string(name, out);
                    out.push(':');
                    cells.write_json(at, out)
                });
            }
        }
        Ok(if out.len() > before { Found::Value } else { Found::Null })
    }

    /// As [`Cells::write_json`], where a null keeps its place.
    fn write_item(&self, row: usize, out: &mut String) -> Result<Found> {
        match self.write_json(row, out)? {
            Found::Null => *out += "null",
            found => return Ok(found),
        }
        Ok(Found::Value)
    }
}

impl<'a> Kind<'a> {
    fn of(array: &'a ArrayRef) -> Result<Self> {
        let cells = |array: &'a ArrayRef| Cells::new(array).map(Box::new);
        Ok(match array.data_type() {
            DataType::Null => scalar(|_, _| ()),
            DataType::Utf8 => text(array.as_string::<i32>(), |array, at| array.value(at)),
            DataType::LargeUtf8 => text(array.as_string::<i64>(), |array, at| array.value(at)),
            DataType::Utf8View => text(array.as_string_view(), |array, at| array.value(at)),
            DataType::Binary
            | DataType::LargeBinary
            | DataType::BinaryView
            | DataType::FixedSizeBinary(_) => Self::Binary,
            DataType::Boolean => {
                scalar(|at, out| *out += if array.as_boolean().value(at) { "true" } else { "false" })
            }
            DataType::Float16 => floats::<Float16Type, _>(array, |number| number.to_f32()),
            DataType::Float32 => floats::<Float32Type, _>(array, |number| number),
            DataType::Float64 => floats::<Float64Type, _>(array, |number| number),
            DataType::Decimal32(..) => decimals::<Decimal32Type>(array),
            DataType::Decimal64(..) => decimals::<Decimal64Type>(array),
            DataType::Decimal128(..) => decimals::<Decimal128Type>(array),
            DataType::Decimal256(..) => decimals::<Decimal256Type>(array),
            DataType::Duration(unit) => match unit {
                TimeUnit::Second => floats::<DurationSecondType, _>(array, |count| count as f64),
                TimeUnit::Millisecond => floats::<DurationMillisecondType, _>(array, |n| n as f64 / 1e3),
                TimeUnit::Microsecond => floats::<DurationMicrosecondType, _>(array, |n| n as f64 / 1e6),
                TimeUnit::Nanosecond => floats::<DurationNanosecondType, _>(array, |n| n as f64 / 1e9),
            },
            DataType::List(_) => {
                let list = array.as_list::<i32>();
                Self::List(between(list.value_offsets()), cells(list.values())?)
            }
            DataType::LargeList(_) => {
                let list = array.as_list::<i64>();
                Self::List(between(list.value_offsets()), cells(list.values())?)
            }
            DataType::ListView(_) => list_view::<i32>(array)?,
            DataType::LargeListView(_) => list_view::<i64>(array)?,
            DataType::FixedSizeList(_, len) => {
                let len = *len as usize;
                let ranges = Box::new(move |at| at * len..(at + 1) * len);
                Self::List(ranges, cells(array.as_fixed_size_list().values())?)
            }
            DataType::Map(..) => {
                let map = array.as_map();
                let entries = [Cells::new(map.keys())?, Cells::new(map.values())?];
                Self::Map(between(map.value_offsets()), Box::new(entries))
            }
            DataType::Struct(fields) => match (&fields[..], array.as_struct().columns()) {
                ([only], [json]) if only.name() == JSON_MEMBER => Self::Json(cells(json)?),
                (_, arrays) => {
                    let members = fields
                        .iter()
                        .zip(arrays)
                        .map(|(field, array)| Ok((field.name().as_str(), Cells::of_field(field, array)?)));
                    Self::Struct(members.collect::<Result<_>>()?)
                }
            },
            _ => Self::of_integers_or_times(array.as_ref())?,
        })
    }

    /// Dates and times are strings, in ISO 8601.
    fn of_integers_or_times(array: &'a dyn Array) -> Result<Self> {
        let kind = array.data_type();
        Ok(downcast_integer_array!(
            array => scalar(move |at, out| *out += itoa::Buffer::new().format(array.value(at))),
            _ => downcast_temporal_array!(
                array => scalar(move |at, out| {
                    let zone = if matches!(kind, DataType::Timestamp(_, Some(_))) { "Z" } else { "" };
                    let _ = match kind {
                        DataType::Timestamp(..) => array.value_as_datetime(at).map(|time| write!(out, "\"{time:?}{zone}\"")),
                        DataType::Date32 | DataType::Date64 => array.value_as_date(at).map(|day| write!(out, "\"{day}\"")),
                        _ => array.value_as_time(at).map(|time| write!(out, "\"{time}\"")),
                    };
                }),
                _ => return Err(Error::unsupported(format!("a manifest cannot hold the type {kind}"))),
            ),
        ))
    }
}

fn scalar<'a>(write: impl Fn(usize, &mut String) + Sync + 'a) -> Kind<'a> {
    Kind::Scalar(Box::new(write))
}

fn text<'a, A: Sync>(array: &'a A, value: impl Fn(&'a A, usize) -> &'a str + Sync + 'a) -> Kind<'a> {
    Kind::Text(Box::new(move |at| value(array, at)))
}

fn floats<'a, T: ArrowPrimitiveType, F: zmij::Float + Into<f64> + Copy>(
    array: &'a ArrayRef,
    float: impl Fn(T::Native) -> F + Sync + 'a,
) -> Kind<'a> {
    let numbers = array.as_primitive::<T>();
    scalar(move |at, out| write_float(float(numbers.value(at)), out))
}

fn decimals<T: DecimalType>(array: &ArrayRef) -> Kind<'_> {
    let numbers = array.as_primitive::<T>();
    scalar(move |at, out| *out += &numbers.value_as_string(at))
}

fn between<O: OffsetSizeTrait>(offsets: &[O]) -> Ranges<'_> {
    Box::new(move |at| offsets[at].as_usize()..offsets[at + 1].as_usize())
}

fn list_view<O: OffsetSizeTrait>(array: &ArrayRef) -> Result<Kind<'_>> {
    let list = array.as_list_view::<O>();
    let range =
        move |at| list.value_offset(at).as_usize()..(list.value_offset(at) + list.value_size(at)).as_usize();
    Ok(Kind::List(Box::new(range), Box::new(Cells::new(list.values())?)))
}

/// Appends a number as JSON: nothing for a NaN, and for an infinity a number too large for a float.
pub fn write_float<F: zmij::Float + Into<f64> + Copy>(number: F, out: &mut String) {
    match number.into() {
        wide if wide.is_finite() => *out += zmij::Buffer::new().format(number),
        f64::INFINITY => *out += "1e999",
        f64::NEG_INFINITY => *out += "-1e999",
        _ => {}
    }
}

fn write_string(text: &str, out: &mut String) {
    *out += &serde_json::to_string(text).expect("a string can be written to memory");
}

/// Appends `parts` between `brackets`, with commas, and takes back each one that is null.
fn write_each<T>(
    brackets: [char; 2],
    parts: impl IntoIterator<Item = T>,
    out: &mut String,
    write: impl Fn(T, &mut String) -> Result<Found>,
) -> Result<Found> {
    out.push(brackets[0]);
    let first = out.len();
    for part in parts {
        let before = out.len();
        if before > first {
            out.push(',');
        }
        match write(part, out)? {
            Found::Value => {}
            Found::Null => out.truncate(before),
            Found::Binary => return Ok(Found::Binary),
        }
    }
    out.push(brackets[1]);
    Ok(Found::Value)
}

/// Keeps an array alive for the bytes of one cell.
struct BinaryCell(ArrayRef, usize);

impl AsRef<[u8]> for BinaryCell {
    fn as_ref(&self) -> &[u8] {
        let Self(array, at) = self;
        match array.data_type() {
            DataType::Binary => array.as_binary::<i32>().value(*at),
            DataType::LargeBinary => array.as_binary::<i64>().value(*at),
            DataType::BinaryView => array.as_binary_view().value(*at),
            _ => array.as_fixed_size_binary().value(*at),
        }
    }
}
