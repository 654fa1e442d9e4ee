//! Columns in Arrow's memory layout, which grow while a source is read and are shared afterwards.
//!
//! A column may be shorter than its table: the rows past its end are absent. A field that a
//! source never uses therefore costs nothing.

use std::ops::Deref;

use arrow_buffer::{ArrowNativeType, Buffer, ScalarBuffer};

/// A number with one value set aside to mean "absent".
pub trait Number: ArrowNativeType {
    /// The value that stands for none.
    const ABSENT: Self;
}

macro_rules! absent_is {
    ($($type:ty = $value:expr),*) => { $(impl Number for $type { const ABSENT: Self = $value; })* };
}
absent_is!(u8 = 0, u16 = u16::MAX, u32 = 0, u64 = u64::MAX, i64 = -1, f64 = -1.0);

/// A number for each row.
#[derive(Clone, Debug)]
pub enum Column<T: Number> {
    /// While rows are added.
    Growing(Vec<T>),
    /// On the heap, or in a mapped index.
    Shared(ScalarBuffer<T>),
}

impl<T: Number> Default for Column<T> {
    fn default() -> Self {
        Self::Growing(Vec::new())
    }
}

impl<T: Number> Deref for Column<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        match self {
            Self::Growing(values) => values,
            Self::Shared(values) => values,
        }
    }
}

impl<T: Number> Column<T> {
    /// The value of `row`, if it has one.
    #[inline]
    pub fn at(&self, row: usize) -> Option<T> {
        self.get(row).copied().filter(|value| *value != T::ABSENT)
    }

    #[cold]
    fn thaw(&mut self) {
        *self = Self::Growing(self.to_vec());
    }

    #[inline(always)]
    pub(crate) fn to_mut(&mut self) -> &mut Vec<T> {
        if let Self::Shared(_) = self {
            self.thaw();
        }
        let Self::Growing(values) = self else { unreachable!("just made so") };
        values
    }

    /// Changes or fills `row`.
    #[inline]
    pub fn set(&mut self, row: usize, value: Option<T>) {
        if row < self.len() {
            self.to_mut()[row] = value.unwrap_or(T::ABSENT);
        } else {
            self.push(row, value);
        }
    }

    /// Fills `row`, which must come after every row filled so far.
    #[inline(always)]
    pub fn push(&mut self, row: usize, value: Option<T>) {
        if let Some(value) = value {
            let values = self.to_mut();
            if values.len() < row {
                values.resize(row, T::ABSENT);
            }
            values.push(value);
        }
    }

    /// The values, with room for `len` of them.
    ///
    /// Moving a full column and faulting its pages in took half the time of reading a million rows.
    /// Room that is never touched costs nothing, so it grows eightfold, in huge pages. A large
    /// column grows by a quarter, since a job's limit on memory may count untouched room too.
    pub(crate) fn with_room(&mut self, len: usize) -> &mut Vec<T> {
        let values = self.to_mut();
        if len > values.capacity() {
            let spare = (7 * len).min((len / 4).max((128 << 20) / size_of::<T>()));
            if values.try_reserve_exact(len + spare - values.len()).is_ok() {
                ask_for_huge_pages(values.spare_capacity_mut());
            }
        }
        values
    }

    /// Puts `other`'s rows at `row` and after.
    pub fn append(&mut self, row: usize, other: &Self) {
        if !other.is_empty() {
            self.with_room(row + other.len()).resize(row, T::ABSENT);
            self.to_mut().extend_from_slice(other);
        }
    }

    /// The values, without a copy once the column is frozen.
    pub fn shared(&self) -> ScalarBuffer<T> {
        match self {
            Self::Growing(values) => values.clone().into(),
            Self::Shared(values) => values.clone(),
        }
    }
}

#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "the standard library has no madvise")]
fn ask_for_huge_pages<T>(memory: &mut [T]) {
    const HUGE_PAGE: usize = 2 << 20;
    let start = memory.as_mut_ptr().cast::<u8>();
    let skipped = start.align_offset(HUGE_PAGE);
    let len = size_of_val(memory).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if len > 0 {
        // SAFETY: the range lies within `memory`, and this advice changes no contents.
        unsafe { libc::madvise(start.wrapping_add(skipped).cast(), len, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
fn ask_for_huge_pages<T>(_: &mut [T]) {}

/// A column of any type, as the index stores it.
pub trait Storage {
    /// Makes clones of the column share its memory, and returns that memory.
    fn freeze(&mut self) -> Buffer;
    /// Takes `buffer`, which is aligned to 8 bytes, as the values.
    fn adopt(&mut self, buffer: Buffer);
}

impl<T: Number> Storage for Column<T> {
    fn freeze(&mut self) -> Buffer {
        if let Self::Growing(values) = self {
            values.shrink_to_fit();
            *self = Self::Shared(std::mem::take(values).into());
        }
        self.shared().into_inner()
    }

    fn adopt(&mut self, buffer: Buffer) {
        let len = buffer.len() / size_of::<T>();
        *self = Self::Shared(ScalarBuffer::new(buffer, 0, len));
    }
}
