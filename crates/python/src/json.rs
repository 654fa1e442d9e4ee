//! JSON straight into Python objects.

use std::collections::HashMap;
use std::fmt;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString};
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

/// Field names are shared between objects. Ids are keys too, so only the first few are kept.
const MAX_SHARED_KEYS: usize = 256;

struct Builder<'py> {
    py: Python<'py>,
    keys: HashMap<String, Bound<'py, PyAny>>,
    in_key: bool,
}

/// What `json.loads` gives. `None` where that might differ or must say what is wrong: at bad
/// syntax, `NaN`, a lone surrogate, an integer past 64 bits or deep nesting.
pub fn loads<'py>(py: Python<'py>, text: &str) -> Option<Bound<'py, PyAny>> {
    let mut parser = serde_json::Deserializer::from_str(text);
    let document = Builder { py, keys: HashMap::default(), in_key: false }.deserialize(&mut parser).ok()?;
    parser.end().is_ok().then_some(document)
}

impl<'de, 'py> DeserializeSeed<'de> for &mut Builder<'py> {
    type Value = Bound<'py, PyAny>;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Self::Value, D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de, 'py> Visitor<'de> for &mut Builder<'py> {
    type Value = Bound<'py, PyAny>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(self.py.None().into_bound(self.py))
    }

    fn visit_bool<E: de::Error>(self, flag: bool) -> Result<Self::Value, E> {
        flag.into_bound_py_any(self.py).map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Self::Value, E> {
        number.into_bound_py_any(self.py).map_err(E::custom)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self::Value, E> {
        number.into_bound_py_any(self.py).map_err(E::custom)
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Self::Value, E> {
        // serde_json makes floats of `-0` and of integers that do not fit.
        if number.abs() >= i64::MAX as f64 || (number == 0.0 && number.is_sign_negative()) {
            return Err(E::custom("this may be an integer"));
        }
        number.into_bound_py_any(self.py).map_err(E::custom)
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        if self.in_key
            && let Some(key) = self.keys.get(text)
        {
            return Ok(key.clone());
        }
        let string = PyString::new(self.py, text).into_any();
        if self.in_key && self.keys.len() < MAX_SHARED_KEYS {
            self.keys.insert(text.to_owned(), string.clone());
        }
        Ok(string)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let list = PyList::empty(self.py);
        while let Some(item) = items.next_element_seed(&mut *self)? {
            list.append(item).map_err(de::Error::custom)?;
        }
        Ok(list.into_any())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let dict = PyDict::new(self.py);
        loop {
            self.in_key = true;
            let key = entries.next_key_seed(&mut *self)?;
            self.in_key = false;
            let Some(key) = key else { return Ok(dict.into_any()) };
            dict.set_item(key, entries.next_value_seed(&mut *self)?).map_err(de::Error::custom)?;
        }
    }
}
