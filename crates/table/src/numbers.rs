//! A field whose values are numbers, lists of numbers or lists of such lists, parsed once.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error as _, SeqAccess, Visitor};
use voxmill_base::{Error, Result};

/// How the numbers of one row are arranged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axes {
    /// One number.
    Scalar,
    /// A list of any length.
    List,
    /// A list of lists that each hold this many numbers.
    Matrix(usize),
}

impl fmt::Display for Axes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scalar => f.write_str("one number"),
            Self::List => f.write_str("a list of numbers"),
            Self::Matrix(width) => write!(f, "a list of lists of {width} numbers"),
        }
    }
}

/// Numbers of one type.
#[derive(Clone, Debug, PartialEq)]
pub enum Numbers {
    /// Whole numbers. `true` and `false` are 1 and 0.
    Integers(Vec<i64>),
    /// What all become once one has a fraction.
    Floats(Vec<f32>),
}

impl Numbers {
    /// How many there are.
    pub fn count(&self) -> usize {
        match self {
            Self::Integers(values) => values.len(),
            Self::Floats(values) => values.len(),
        }
    }

    fn push_integer(&mut self, number: i64) {
        match self {
            Self::Integers(values) => values.push(number),
            Self::Floats(values) => values.push(number as f32),
        }
    }

    fn push_float(&mut self, number: f32) {
        match self {
            Self::Integers(values) => {
                *self = Self::Floats(values.iter().map(|&value| value as f32).chain([number]).collect());
            }
            Self::Floats(values) => values.push(number),
        }
    }
}

/// The numbers of many rows, which are all arranged alike: `[row][number]`.
#[derive(Clone, Debug)]
pub struct NumberRows {
    /// All rows' numbers, end to end.
    pub numbers: Numbers,
    /// Starts at 0, and ends at the count of `numbers`.
    pub offsets: Vec<usize>,
    /// `None` until a row has some numbers.
    pub axes: Option<Axes>,
}

impl Default for NumberRows {
    fn default() -> Self {
        Self { numbers: Numbers::Integers(Vec::new()), offsets: vec![0], axes: None }
    }
}

impl NumberRows {
    /// Adds the row that `json` spells. After an error the rows are of no more use.
    pub fn push(&mut self, json: &str) -> Result<()> {
        let (mut parser, before) = (serde_json::Deserializer::from_str(json), self.numbers.count());
        let axes = Collect(&mut self.numbers).deserialize(&mut parser);
        let axes = axes.and_then(|axes| parser.end().map(|()| axes));
        let axes =
            axes.map_err(|_| Error::malformed("is not a number, a list of them, or a list of equal lists"))?;
        let is_empty = self.numbers.count() == before;
        match self.axes {
            None if is_empty && axes == Axes::List => {}
            None if axes != Axes::Scalar || self.offsets.len() == 1 => self.axes = Some(axes),
            Some(earlier) if earlier == axes || (is_empty && earlier != Axes::Scalar) => {}
            earlier => {
                let earlier = earlier.unwrap_or(Axes::List);
                return Err(Error::malformed(format!("is {axes}, but in earlier rows it is {earlier}")));
            }
        }
        self.offsets.push(self.numbers.count());
        Ok(())
    }
}

/// Appends the numbers of one value, and gives their arrangement.
struct Collect<'a>(&'a mut Numbers);

impl<'de> DeserializeSeed<'de> for Collect<'_> {
    type Value = Axes;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Axes, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Collect<'_> {
    type Value = Axes;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("numbers")
    }

    fn visit_bool<E: serde::de::Error>(self, flag: bool) -> Result<Axes, E> {
        self.visit_i64(flag.into())
    }

    fn visit_u64<E: serde::de::Error>(self, number: u64) -> Result<Axes, E> {
        self.visit_i64(number.try_into().map_err(E::custom)?)
    }

    fn visit_i64<E>(self, number: i64) -> Result<Axes, E> {
        self.0.push_integer(number);
        Ok(Axes::Scalar)
    }

    fn visit_f64<E>(self, number: f64) -> Result<Axes, E> {
        self.0.push_float(number as f32);
        Ok(Axes::Scalar)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Axes, A::Error> {
        let (mut all, mut before) = (None, self.0.count());
        while let Some(item) = items.next_element_seed(Collect(self.0))? {
            let axes = match item {
                Axes::Scalar => Axes::List,
                Axes::List if self.0.count() > before => Axes::Matrix(self.0.count() - before),
                _ => return Err(A::Error::custom("an empty list or a third axis")),
            };
            if *all.get_or_insert(axes) != axes {
                return Err(A::Error::custom("lists of unequal length"));
            }
            before = self.0.count();
        }
        Ok(all.unwrap_or(Axes::List))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(rows: &[&str]) -> Result<NumberRows> {
        let mut parsed = NumberRows::default();
        rows.iter().try_for_each(|row| parsed.push(row)).map(|()| parsed)
    }

    #[test]
    fn integers_stay_integers_until_one_has_a_fraction() {
        let rows = parse(&["[]", "[[1, 2], [3, true]]"]).unwrap();
        assert_eq!((rows.numbers, rows.offsets), (Numbers::Integers(vec![1, 2, 3, 1]), vec![0, 0, 4]));
        assert_eq!(rows.axes, Some(Axes::Matrix(2)));
        assert_eq!(parse(&["1", "2.5"]).unwrap().numbers, Numbers::Floats(vec![1.0, 2.5]));
    }

    #[test]
    fn rows_of_other_shapes_are_refused() {
        for rows in
            [&["1", "[1]"][..], &["[]", "1"], &["1", "[]"], &["[[1], [1, 2]]"], &["[1, [1]]"], &["\"x\""]]
        {
            assert!(parse(rows).is_err(), "{rows:?}");
        }
    }
}
