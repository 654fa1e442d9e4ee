//! Writes `data.pkl`, in pickle protocol 2.

use voxmill_base::{Error, Result};

use super::{Dtype, Element, Value};

#[derive(Default)]
struct Pickler<'a> {
    out: Vec<u8>,
    storages: Vec<&'a [u8]>,
}

/// A pickle, and the storages that it names by their position.
pub(super) type Pickled<'a> = (Vec<u8>, Vec<&'a [u8]>);

pub(super) fn write(value: &Value) -> Result<Pickled<'_>> {
    let mut pickler = Pickler::default();
    pickler.raw(b"\x80\x02").value(value)?.raw(b".");
    Ok((pickler.out, pickler.storages))
}

/// See [`save_dict`](super::save_dict).
pub(super) fn write_dict<'a, T: Element>(
    tensors: &[(&str, &[usize], &'a [T])],
    rest: &'a [(String, Value)],
) -> Result<Pickled<'a>> {
    let mut pickler = Pickler::default();
    pickler.raw(b"\x80\x02}(");
    for &(name, shape, values) in tensors {
        assert_eq!(shape.iter().product::<usize>(), values.len(), "the values must fill the shape");
        pickler.str(name)?.tensor(T::DTYPE, shape, bytemuck::cast_slice(values))?;
    }
    rest.iter().try_fold(&mut pickler, |pickler, (name, value)| pickler.str(name)?.value(value))?.raw(b"u.");
    Ok((pickler.out, pickler.storages))
}

impl<'a> Pickler<'a> {
    fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.out.extend_from_slice(bytes);
        self
    }

    fn int(&mut self, value: i64) -> &mut Self {
        match i32::try_from(value) {
            Ok(small) => self.raw(b"J").raw(&small.to_le_bytes()),
            Err(_) => self.raw(b"\x8a\x08").raw(&value.to_le_bytes()),
        }
    }

    fn str(&mut self, text: &str) -> Result<&mut Self> {
        let len = u32::try_from(text.len()).map_err(|_| Error::limit("a string is over 4 GiB"))?;
        Ok(self.raw(b"X").raw(&len.to_le_bytes()).raw(text.as_bytes()))
    }

    fn sizes(&mut self, sizes: &[usize]) -> &mut Self {
        sizes.iter().fold(self.raw(b"("), |pickler, &size| pickler.int(size as i64)).raw(b"t")
    }

    fn tensor(&mut self, dtype: Dtype, shape: &[usize], bytes: &'a [u8]) -> Result<&mut Self> {
        let key = self.storages.len().to_string();
        let strides: Vec<usize> = (1..=shape.len())
            .map(|axis| shape[axis..].iter().fold(1, |stride, &len| len.max(1).saturating_mul(stride)))
            .collect();
        self.storages.push(bytes);
        self.raw(b"ctorch._utils\n_rebuild_tensor_v2\n((").str("storage")?;
        self.raw(b"ctorch\n").raw(dtype.storage.as_bytes()).raw(b"\n").str(&key)?.str("cpu")?;
        self.int((bytes.len() / dtype.size) as i64).raw(b"tQ");
        Ok(self.int(0).sizes(shape).sizes(&strides).raw(b"\x89ccollections\nOrderedDict\n)RtR"))
    }

    fn items(&mut self, items: impl IntoIterator<Item = &'a Value>) -> Result<&mut Self> {
        items.into_iter().try_fold(self.raw(b"("), Self::value)
    }

    fn value(&mut self, value: &'a Value) -> Result<&mut Self> {
        Ok(match value {
            Value::None => self.raw(b"N"),
            Value::Bool(flag) => self.raw(if *flag { b"\x88" } else { b"\x89" }),
            Value::Int(number) => self.int(*number),
            Value::Float(number) => self.raw(b"G").raw(&number.to_be_bytes()),
            Value::Str(text) => self.str(text)?,
            Value::Tensor(tensor) => self.tensor(tensor.dtype(), tensor.shape(), tensor.bytes())?,
            Value::Tuple(items) => self.items(items)?.raw(b"t"),
            Value::List(items) => self.raw(b"]").items(items)?.raw(b"e"),
            Value::Dict(pairs) => {
                self.raw(b"}").items(pairs.iter().flat_map(|(key, item)| [key, item]))?.raw(b"u")
            }
        })
    }
}
