//! `torch.save` files of tensors, numbers, strings and containers of those.
//!
//! The reader interprets the pickle itself and executes nothing. What the writer makes loads with
//! `torch.load(weights_only=True)`.

mod pickle;
mod tensor;
mod unpickle;

use std::fs;
use std::io::{self, Cursor, Read, Write};
use std::path::Path;

use voxmill_base::atomic::AtomicFile;
use voxmill_base::{Error, Result, ResultExt};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

pub use tensor::{Dtype, Element, Tensor};

/// A Python object.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// `None`.
    None,
    /// A `bool`.
    Bool(bool),
    /// An `int`.
    Int(i64),
    /// A `float`.
    Float(f64),
    /// A `str`.
    Str(String),
    /// A dense tensor.
    Tensor(Tensor),
    /// A `tuple`.
    Tuple(Vec<Value>),
    /// A `list`.
    List(Vec<Value>),
    /// A `dict` or `OrderedDict`, in order.
    Dict(Vec<(Value, Value)>),
}

/// Reads a file.
pub fn load(path: impl AsRef<Path>) -> Result<Value> {
    from_bytes(&fs::read(&path).in_file(&path)?).in_file(path)
}

/// Replaces a file, whole or not at all, without waiting for the disk.
pub fn save(path: impl AsRef<Path>, value: &Value) -> Result<()> {
    save_pickled(path.as_ref(), pickle::write(value)?)
}

/// As [`save`] for a dict, but its first items, `tensors`, are not copied. Each is a name, a shape
/// and the values; it panics unless those fill the shape.
pub fn save_dict<T: Element>(
    path: impl AsRef<Path>,
    tensors: &[(&str, &[usize], &[T])],
    rest: &[(String, Value)],
) -> Result<()> {
    save_pickled(path.as_ref(), pickle::write_dict(tensors, rest)?)
}

fn save_pickled(path: &Path, pickled: pickle::Pickled<'_>) -> Result<()> {
    let mut file = AtomicFile::create(path)?;
    write(pickled, &mut file).in_file(path)?;
    file.commit_unsynced()
}

/// Reads a file's contents.
pub fn from_bytes(bytes: &[u8]) -> Result<Value> {
    if bytes.starts_with(b"\x80") {
        return Err(Error::unsupported("this is a bare pickle, or from before PyTorch 1.6")
            .with_remedy("load it and save it again with a current torch.save"));
    }
    let damaged =
        |error: &dyn std::fmt::Display| Error::malformed(format!("not a whole torch.save file ({error})"));
    let mut zip = ZipArchive::new(Cursor::new(bytes)).map_err(|error| damaged(&error))?;
    let top = zip.file_names().flatten().find_map(|name| name.strip_suffix("/data.pkl").map(str::to_owned));
    let top = top.ok_or_else(|| damaged(&"it has no data.pkl"))?;
    let mut entry = |name: &str| {
        let mut file =
            zip.by_name(&format!("{top}/{name}")).map_err(|error| damaged(&format!("{name}: {error}")))?;
        let mut contents = Vec::with_capacity(file.size().min(bytes.len() as u64) as usize);
        // Entries are stored, so none is larger than the file, even with a decompressor built in.
        (&mut file).take(bytes.len() as u64).read_to_end(&mut contents).map_err(|error| damaged(&error))?;
        Ok(contents)
    };
    if entry("byteorder").is_ok_and(|order| order != b"little") {
        return Err(Error::unsupported("the file was saved on a big-endian machine"));
    }
    unpickle::read(&entry("data.pkl")?, bytes.len(), &mut |key| entry(&format!("data/{key}")))
}

/// A file's contents.
pub fn to_bytes(value: &Value) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    write(pickle::write(value)?, &mut bytes).map(|()| bytes)
}

fn write((pickle, storages): pickle::Pickled<'_>, out: &mut dyn Write) -> Result<()> {
    let mut zip = ZipWriter::new_stream(out);
    let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    let mut add = |name: &str, contents: &[u8], alignment| {
        let options = stored.with_alignment(alignment).large_file(contents.len() >= u32::MAX as usize);
        zip.start_file(format!("archive/{name}"), options).map_err(io::Error::from)?;
        Ok::<_, Error>(zip.write_all(contents)?)
    };
    add("data.pkl", &pickle, 1)?;
    for (key, storage) in storages.iter().enumerate() {
        // Aligned as PyTorch aligns them, for `torch.load(mmap=True)`.
        add(&format!("data/{key}"), storage, 64)?;
    }
    add("version", b"3\n", 1)?;
    Ok(zip.finish().map(drop).map_err(io::Error::from)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Value {
        let tensor = Value::Tensor(Tensor::new(vec![2, 3], &[1_i32, 2, 3, 4, 5, -6]).unwrap());
        let empty = Value::Tensor(Tensor::new::<i64>(vec![0], &[]).unwrap());
        let scalars = vec![Value::None, Value::Bool(true), Value::Int(-1 << 40), Value::Float(0.1)];
        Value::Dict(vec![
            (Value::Str("é".into()), Value::List(vec![tensor, empty])),
            (Value::Int(7), Value::Tuple(scalars)),
        ])
    }

    #[test]
    fn values_survive_a_round_trip() {
        assert_eq!(from_bytes(&to_bytes(&sample()).unwrap()).unwrap(), sample());
    }

    #[test]
    fn damaged_pickles_never_panic() {
        let value = sample();
        let (pickle, storages) = pickle::write(&value).unwrap();
        let mut refused = 0;
        for at in 0..pickle.len() {
            for byte in [0, 1, 0x7f, 0xff, b'(', b't', b'R', b'h', b'Q', b's'] {
                let mut damaged = pickle.clone();
                damaged[at] = byte;
                let mut storage = |key: &str| Ok(storages[usize::from(key == "1")].to_vec());
                refused += usize::from(unpickle::read(&damaged, 1000, &mut storage).is_err());
            }
        }
        assert!(refused > pickle.len());
    }
}
