//! The Arrow type that holds all of a field's values and changes none, and arrays of that type.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, LargeListArray, LargeStringArray, StructArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::Field;
use indexmap::IndexMap;
use serde_json::value::RawValue;
use voxmill_base::{Error, Result};

use super::JSON_MEMBER;
use crate::{Value, json};

/// Objects with more keys than this between them are maps, for which a struct has no room.
const MAX_MEMBERS: usize = 256;

/// A type of array.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Shape {
    /// Nothing but nulls so far.
    #[default]
    Unknown,
    Boolean,
    Integer {
        /// Whether a float holds each of them exactly.
        fits_float: bool,
    },
    Float,
    Text,
    List(Box<Shape>),
    /// A null member is one that the object lacks.
    Struct(IndexMap<String, Shape>),
    /// Anything, as text in a struct of [`JSON_MEMBER`].
    Json,
}

impl Shape {
    pub fn of<'a>(values: impl Iterator<Item = Value<'a>>) -> Self {
        let mut shape = Self::Unknown;
        values.for_each(|value| shape.widen(&value));
        shape
    }

    /// Makes this hold `value` too.
    fn widen(&mut self, value: &Value<'_>) {
        if *self != Self::Json && !value.is_null() {
            *self = std::mem::take(self).with(value).unwrap_or(Self::Json);
        }
    }

    /// `None` if only JSON holds both.
    fn with(self, value: &Value<'_>) -> Option<Self> {
        let Value::Json(json) = value else {
            return matches!(self, Self::Unknown | Self::Text).then_some(Self::Text);
        };
        match (json.as_bytes().first()?, self) {
            (b'[', Self::Unknown) => Self::List(Box::default()).with(value),
            (b'[', Self::List(mut item)) => {
                items(json).ok()?.iter().for_each(|value| item.widen(value));
                Some(Self::List(item))
            }
            (b'{', Self::Unknown) => Self::Struct(IndexMap::new()).with(value),
            (b'{', Self::Struct(mut members)) => {
                for (name, value) in json::object(json).ok()? {
                    let member = members.entry(name.into_owned()).or_default();
                    // A null in the array would come back as no member at all.
                    if value.is_null() {
                        *member = Self::Json;
                    }
                    member.widen(&value);
                }
                let is_plain = members.len() <= MAX_MEMBERS && !members.contains_key(JSON_MEMBER);
                is_plain.then_some(Self::Struct(members))
            }
            (b't' | b'f', Self::Unknown | Self::Boolean) => Some(Self::Boolean),
            (b'-' | b'0'..=b'9', shape) => shape.with_number(json),
            _ => None,
        }
    }

    fn with_number(self, number: &str) -> Option<Self> {
        if number.contains(['.', 'e', 'E']) {
            let is_exact = matches!(self, Self::Unknown | Self::Float | Self::Integer { fits_float: true });
            return (is_exact && number.parse::<f64>().is_ok()).then_some(Self::Float);
        }
        let fits = number.parse::<i64>().ok()?.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS;
        match self {
            Self::Unknown => Some(Self::Integer { fits_float: fits }),
            Self::Integer { fits_float } => Some(Self::Integer { fits_float: fits_float && fits }),
            Self::Float if fits => Some(Self::Float),
            _ => None,
        }
    }

    /// The array of `values`, all of which this shape holds.
    pub fn array(&self, values: &[Option<Value<'_>>]) -> Result<ArrayRef> {
        let texts =
            || values.iter().map(|value| value.as_ref().filter(|value| !value.is_null()).map(Value::as_str));
        let nulls = || Some(texts().map(|text| text.is_some()).collect::<NullBuffer>());
        Ok(match self {
            Self::Unknown | Self::Text => Arc::new(texts().collect::<LargeStringArray>()),
            Self::Boolean => Arc::new(texts().map(|text| Some(text? == "true")).collect::<BooleanArray>()),
            Self::Integer { .. } => Arc::new(texts().map(|text| text?.parse().ok()).collect::<Int64Array>()),
            Self::Float => Arc::new(texts().map(|text| text?.parse().ok()).collect::<Float64Array>()),
            Self::List(item) => {
                let lists = texts().map(|json| json.map_or(Ok(Vec::new()), items));
                let lists = lists.collect::<Result<Vec<_>>>()?;
                let offsets = OffsetBuffer::from_lengths(lists.iter().map(Vec::len));
                let all = item.array(&lists.into_iter().flatten().map(Some).collect::<Vec<_>>())?;
                let field = Arc::new(Field::new_list_field(all.data_type().clone(), true));
                Arc::new(LargeListArray::try_new(field, offsets, all, nulls()).map_err(Error::malformed)?)
            }
            Self::Struct(members) if !members.is_empty() => {
                let mut columns = vec![vec![None; values.len()]; members.len()];
                for (row, json) in texts().enumerate() {
                    for (name, value) in json.map_or(Ok(Vec::new()), json::object)? {
                        columns[members.get_index_of(&*name).expect("the shape has each key")][row] =
                            Some(value);
                    }
                }
                let arrays = members.iter().zip(&columns);
                let arrays = arrays.map(|((name, shape), values)| Ok((name.as_str(), shape.array(values)?)));
                struct_of(arrays.collect::<Result<_>>()?, nulls())?
            }
            // Parquet has no struct without members.
            Self::Struct(_) | Self::Json => {
                let spell = |value: &Value<'_>| match value {
                    Value::Text(text) => serde_json::Value::from(&**text).to_string(),
                    Value::Json(json) => json.to_string(),
                };
                let json: LargeStringArray = values.iter().map(|value| value.as_ref().map(spell)).collect();
                let nulls = values.iter().map(Option::is_some).collect();
                struct_of(vec![(JSON_MEMBER, Arc::new(json))], Some(nulls))?
            }
        })
    }
}

pub fn struct_of(members: Vec<(&str, ArrayRef)>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    let fields = members.iter().map(|(name, array)| Field::new(*name, array.data_type().clone(), true));
    let (fields, arrays) = (fields.collect(), members.iter().map(|(_, array)| Arc::clone(array)).collect());
    Ok(Arc::new(StructArray::try_new(fields, arrays, nulls).map_err(Error::malformed)?))
}

fn items(list: &str) -> Result<Vec<Value<'_>>> {
    let items: Vec<&RawValue> = serde_json::from_str(list).map_err(json::error)?;
    items.into_iter().map(|item| json::value(item.get())).collect()
}
