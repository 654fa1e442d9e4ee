//! Dense tensors, held as their little-endian bytes.

use voxmill_base::{Error, Result};

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dtype {
    /// Its name in NumPy and PyTorch.
    pub name: &'static str,
    /// Bytes per element.
    pub size: usize,
    /// Its class in a pickle.
    pub(super) storage: &'static str,
}

impl Dtype {
    /// Every type that is read and written.
    pub const ALL: [Self; 9] = [
        Self { name: "int32", size: 4, storage: "IntStorage" },
        Self { name: "int64", size: 8, storage: "LongStorage" },
        Self { name: "float32", size: 4, storage: "FloatStorage" },
        Self { name: "float64", size: 8, storage: "DoubleStorage" },
        Self { name: "float16", size: 2, storage: "HalfStorage" },
        Self { name: "int16", size: 2, storage: "ShortStorage" },
        Self { name: "int8", size: 1, storage: "CharStorage" },
        Self { name: "uint8", size: 1, storage: "ByteStorage" },
        Self { name: "bool", size: 1, storage: "BoolStorage" },
    ];
}

/// A Rust type with a [`Dtype`].
pub trait Element: bytemuck::Pod {
    /// Its counterpart.
    const DTYPE: Dtype;
}

impl Element for i32 {
    const DTYPE: Dtype = Dtype::ALL[0];
}

impl Element for i64 {
    const DTYPE: Dtype = Dtype::ALL[1];
}

impl Element for f32 {
    const DTYPE: Dtype = Dtype::ALL[2];
}

/// A row-major tensor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tensor {
    dtype: Dtype,
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

/// The bytes that a tensor of this shape takes, unless they overflow.
pub(super) fn size_of_shape(dtype: Dtype, shape: &[usize]) -> Option<usize> {
    shape.iter().try_fold(dtype.size, |size, &len| size.checked_mul(len))
}

impl Tensor {
    /// Copies `values`, which must fill `shape`.
    pub fn new<T: Element>(shape: Vec<usize>, values: &[T]) -> Result<Self> {
        Self::from_bytes(T::DTYPE, shape, bytemuck::cast_slice(values).to_vec())
    }

    /// Wraps elements, which must fill `shape`.
    pub fn from_bytes(dtype: Dtype, shape: Vec<usize>, bytes: Vec<u8>) -> Result<Self> {
        if size_of_shape(dtype, &shape) != Some(bytes.len()) {
            return Err(Error::usage(format!(
                "{} bytes of {} do not fill {shape:?}",
                bytes.len(),
                dtype.name
            )));
        }
        Ok(Self { dtype, shape, bytes })
    }

    /// Copies a view of `storage`. The offset and strides count elements.
    pub(super) fn from_view(
        dtype: Dtype,
        storage: &[u8],
        offset: usize,
        shape: Vec<usize>,
        strides: &[usize],
    ) -> Result<Self> {
        if shape.contains(&0) {
            return Ok(Self { dtype, shape, bytes: Vec::new() });
        }
        let reach =
            |last: usize, (len, stride): (&usize, &usize)| last.checked_add((len - 1).checked_mul(*stride)?);
        let last = shape.iter().zip(strides).try_fold(offset, reach);
        if shape.len() != strides.len() || last.is_none_or(|last| last >= storage.len() / dtype.size) {
            return Err(Error::malformed(format!("a tensor of shape {shape:?} reaches outside its storage")));
        }
        // The trailing axes that lie side by side are copied as one run.
        let (mut outer, mut run) = (shape.len(), 1);
        while outer > 0 && (strides[outer - 1] == run || shape[outer - 1] == 1) {
            (outer, run) = (outer - 1, run * shape[outer - 1]);
        }
        let mut bytes = Vec::new();
        for mut index in 0..shape[..outer].iter().product() {
            let mut start = offset;
            for axis in (0..outer).rev() {
                start += index % shape[axis] * strides[axis];
                index /= shape[axis];
            }
            bytes.extend_from_slice(&storage[start * dtype.size..][..run * dtype.size]);
        }
        Ok(Self { dtype, shape, bytes })
    }

    /// The type of the elements.
    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements, little-endian.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The elements, if they are of type `T`.
    pub fn to_vec<T: Element>(&self) -> Option<Vec<T>> {
        (self.dtype == T::DTYPE).then(|| bytemuck::pod_collect_to_vec(&self.bytes))
    }

    /// These items of the first axis. Panics if one does not exist.
    #[must_use]
    pub fn select(&self, items: &[u32]) -> Self {
        let size = self.bytes.len() / self.shape[0].max(1);
        let bytes =
            items.iter().flat_map(|&item| &self.bytes[item as usize * size..][..size]).copied().collect();
        Self { dtype: self.dtype, shape: [&[items.len()], &self.shape[1..]].concat(), bytes }
    }
}
